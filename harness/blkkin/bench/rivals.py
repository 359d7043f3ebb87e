"""Archipelago's speed beside QEMU's own drivers for the same storage, all without tracing."""

import json
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from statistics import fmean

from blkkin import progress
from blkkin.bench import environment, fio, paired, paths, workloads
from blkkin.bench.archipelago import UNTRACED_QEMU, Instance
from blkkin.bench.export import nbd_export
from blkkin.cluster import Cluster

RIVALS = {"archipelago-file": "file", "archipelago": "rbd"}
_WORKLOADS = ("randread-4k", "randwrite-4k", "paper")
_PACKAGES = ("ceph-common", "qemu-utils", "fio")
_SECONDS_AROUND_A_TRIAL = 0.5

# Beside filed's objects, to be on their file system.
_MAKE_FILE = """
file=$(mktemp -p "$(sed -n 's/^archip_dir=//p' "$0" | head -1)/..")
truncate -s "$1" "$file" && printf %s "$file"
"""


@contextmanager
def _qemu_on_a_file(cluster: Cluster) -> Iterator[paths.Target]:
    daemons = Instance(cluster, "archipelago-file", traced=False)
    file = daemons.run("sh", "-ec", _MAKE_FILE, daemons.config, str(workloads.VOLUME_BYTES))
    try:
        node = {"driver": "file", "filename": file}
        with nbd_export(cluster, node, program=UNTRACED_QEMU) as options:
            yield paths.Target(file, options)
    finally:
        daemons.run("rm", file)


def _serve(cluster: Cluster, path: str) -> AbstractContextManager[paths.Target]:
    return _qemu_on_a_file(cluster) if path == "file" else paths.named(path).serve(cluster, True)


def _compare(
    cluster: Cluster, path: str, out: Path, rounds: int, seconds: float
) -> Iterator[dict[str, object]]:
    sides = [path, RIVALS[path]]
    with ExitStack() as stack:
        targets = {side: stack.enter_context(_serve(cluster, side)) for side in sides}
        for target in targets.values():
            fio.run(cluster, {**target.fio_options, **workloads.FILL}, stock=True)
        for name in _WORKLOADS:
            iops: dict[str, list[float]] = {side: [] for side in sides}
            # Round 0 warms up.
            for number in range(rounds + 1):
                options = workloads.named(name).timed(number=number, seconds=seconds)
                for side in random.Random(number).sample(sides, len(sides)):
                    output = fio.run(cluster, {**targets[side].fio_options, **options}, stock=True)
                    if number:
                        raw = out / "raw" / side / name / f"{number:03}.json"
                        raw.parent.mkdir(parents=True, exist_ok=True)
                        raw.write_text(output)
                        iops[side].append(fio.parse(output).iops)
            ratio = paired.ratio(*iops.values())
            yield {
                "path": path,
                "rival": RIVALS[path],
                "workload": name,
                "iops": round(fmean(iops[path])),
                "rival_iops": round(fmean(iops[RIVALS[path]])),
                "ratio": ratio.estimate,
                "ci_low": ratio.low,
                "ci_high": ratio.high,
            }


def run(
    cluster: Cluster, names: list[str], out: Path, rounds: int, seconds: float
) -> list[dict[str, object]]:
    """Interleaves each path with its rival. Keeps fio's output and a summary in `out`."""
    trials = 2 * len(names) * len(_WORKLOADS) * (rounds + 1)
    with progress.step("Measuring", trials * (seconds + _SECONDS_AROUND_A_TRIAL)):
        rows = [row for path in names for row in _compare(cluster, path, out, rounds, seconds)]
    facts = environment.describe(lambda argv: cluster.run(cluster.client, argv), _PACKAGES)
    summary = {"environment": facts, "rounds": rounds, "seconds": seconds, "rows": rows}
    (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return rows
