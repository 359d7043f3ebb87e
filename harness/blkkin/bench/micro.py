"""The cost of one span in libblkkin, beside its peers."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from blkkin import progress
from blkkin.bench import environment
from blkkin.build import builder, root
from blkkin.build.series import Series


def summarise(trials: list[dict[str, Any]]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial["shape"], trial["threads"], trial["tracer"]].append(trial)
    totals = {
        key: median(t["process_ns_per_span"] + t["consumer_ns"] / t["spans"] for t in group)
        for key, group in groups.items()
    }
    return [
        {
            "shape": shape,
            "threads": threads,
            "tracer": tracer,
            "process_ns": round(median(t["process_ns_per_span"] for t in group), 1),
            "with_consumer_ns": round(totals[shape, threads, tracer], 1),
            "of_upstream": round(
                totals[shape, threads, tracer] / totals[shape, threads, "upstream"], 3
            ),
        }
        for (shape, threads, tracer), group in groups.items()
    ]


def run(out: Path | None, trials: int) -> list[dict[str, Any]]:
    builder.install_in_root(builder.build(["libblkkin"])["libblkkin"])
    root.prepare(["lttng-tools", "sysvinit-utils", "cargo-web", "rustc-web"])
    ceph = root.inside(Series.named("rados").upstream())
    with progress.step("Timing spans", 30 + 12 * trials):
        scripts = "/project/libblkkin/bench"
        arguments = [ceph, root.inside(root.WORK / "microbench"), str(trials)]
        raw = root.run(f"{scripts}/private-lttng.sh", f"{scripts}/run.sh", *arguments)
    rows = summarise([json.loads(line) for line in raw.splitlines()])
    if out:
        packages = ["lttng-tools", "gcc", "rustc-web"]
        facts = environment.describe(lambda command: root.run(*command), packages)
        out.mkdir(parents=True, exist_ok=True)
        (out / "trials.jsonl").write_text(raw)
        summary = {"format": 1, "environment": facts, "rows": rows}
        (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return rows
