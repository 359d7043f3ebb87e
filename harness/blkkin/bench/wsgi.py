"""The cost of the WSGI middleware, beside OpenTelemetry's."""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from blkkin import host, progress
from blkkin.bench import environment, paired
from blkkin.build import builder, root
from blkkin.errors import Failure
from blkkin.paths import PROJECT

REQUESTS = 10_240
_ROUND_SECONDS = 12
_PEER = PROJECT / "python/bench/requirements.txt"


def summarise(trials: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A tracer's cost is what it adds to the application alone in the same round."""
    alone = {(t["one_in"], t["round"]): t["cpu_ns"] for t in trials if t["tracer"] == "none"}
    costs = defaultdict(list)
    shares = defaultdict(list)
    for trial in trials:
        key = trial["one_in"], trial["tracer"]
        added_ns = trial["cpu_ns"] - alone[trial["one_in"], trial["round"]]
        costs[key].append(added_ns / trial["requests"] / 1000)
        shares[key].append(trial["traced"] / trial["requests"])

    rows = []
    for one_in in sorted({trial["one_in"] for trial in trials}):
        ours, theirs = costs[one_in, "blkkin"], costs[one_in, "opentelemetry"]
        if min(*ours, *theirs) <= 0:
            raise Failure("The application alone took longer than with a tracer: too much noise.")
        ratio = paired.ratio(ours, theirs)
        rows.append(
            {
                "sample": f"1/{one_in}" if one_in > 1 else "all",
                "blkkin_us": round(fmean(ours), 2),
                "opentelemetry_us": round(fmean(theirs), 2),
                "of_opentelemetry": round(ratio.estimate, 3),
                "ci_low": ratio.low and round(ratio.low, 3),
                "ci_high": ratio.high and round(ratio.high, 3),
                "blkkin_traced": round(fmean(shares[one_in, "blkkin"]), 5),
                "opentelemetry_traced": round(fmean(shares[one_in, "opentelemetry"]), 5),
            }
        )
    return rows


def _install(binding: Path, folder: Path) -> str:
    """Unpacks the binding and OpenTelemetry for the build root. Returns Python's search path."""
    host.run(["dpkg-deb", "--extract", binding, folder])
    modules = folder / "usr/lib/python3/dist-packages"
    version = root.run("python3", "--version").split()[1]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
    wheels = ["--only-binary=:all:", f"--python-version={version}", f"--requirement={_PEER}"]
    host.run([*pip, *wheels, f"--target={modules}"])
    return root.inside(modules)


def run(out: Path | None, rounds: int) -> list[dict[str, Any]]:
    binding = builder.build(["python"])["python"]
    root.prepare(["lttng-tools"])
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=root.WORK) as scratch,
        progress.step("Timing WSGI requests", rounds * _ROUND_SECONDS + 10),
    ):
        raw = root.run(
            *("env", f"PYTHONPATH={_install(binding, Path(scratch))}"),
            *("/project/libblkkin/bench/private-lttng.sh", "python3"),
            *("/project/python/bench/middleware.py", str(rounds), str(REQUESTS)),
        )
    rows = summarise([json.loads(line) for line in raw.splitlines()])
    if out:
        facts = environment.describe(lambda command: root.run(*command), ["lttng-tools", "python3"])
        facts |= dict(line.split("==") for line in _PEER.read_text().split())
        (out / "trials.jsonl").write_text(raw)
        summary = {"format": 1, "environment": facts, "rows": rows}
        (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return rows
