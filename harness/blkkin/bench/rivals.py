"""Archipelago's speed beside QEMU's own drivers for the same storage, all without tracing."""

import json
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from blkkin import progress
from blkkin.bench import environment, fio, paired, paths, workloads
from blkkin.bench.archipelago import UNTRACED_QEMU, Instance
from blkkin.bench.export import nbd_export
from blkkin.cluster import Cluster

RIVALS = {"archipelago-file": "file", "archipelago": "rbd"}
_WORKLOADS = ("randread-4k", "randwrite-4k", "paper")
_PACKAGES = ("ceph-common", "qemu-utils", "fio")
_WARM_UP_SECONDS = 4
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


@dataclass(frozen=True)
class _Trial:
    iops: float
    cpu_us_per_op: float


def _measure(cluster: Cluster, options: dict[str, object], raw: Path) -> _Trial:
    before = sum(cluster.cpu_seconds().values())
    output = fio.run(cluster, options, stock=True)
    cpu = sum(cluster.cpu_seconds().values()) - before
    raw.parent.mkdir(parents=True, exist_ok=True)
    raw.write_text(output)
    result = fio.parse(output)
    return _Trial(result.iops, cpu * 1e6 / result.requests)


def _figures(ours: list[_Trial], theirs: list[_Trial]) -> dict[str, object]:
    ratio = paired.ratio([trial.iops for trial in ours], [trial.iops for trial in theirs])
    return {
        "iops": round(fmean(trial.iops for trial in ours)),
        "rival_iops": round(fmean(trial.iops for trial in theirs)),
        "ratio": ratio.estimate,
        "ci_low": ratio.low,
        "ci_high": ratio.high,
        "cpu_us_per_op": round(median(trial.cpu_us_per_op for trial in ours), 1),
        "rival_cpu_us_per_op": round(median(trial.cpu_us_per_op for trial in theirs), 1),
    }


def _compare(
    cluster: Cluster, path: str, out: Path, rounds: int, seconds: float
) -> Iterator[dict[str, object]]:
    sides = [path, RIVALS[path]]
    with ExitStack() as stack:
        targets = {side: stack.enter_context(_serve(cluster, side)).fio_options for side in sides}
        for target in targets.values():
            fio.run(cluster, {**target, **workloads.FILL}, stock=True)
        for name in _WORKLOADS:
            workload = workloads.named(name)
            warm_up = workload.timed(number=0, seconds=_WARM_UP_SECONDS)
            for target in targets.values():
                fio.run(cluster, target | warm_up, stock=True)
            trials: dict[str, list[_Trial]] = {side: [] for side in sides}
            for number in range(1, rounds + 1):
                options = workload.timed(number=number, seconds=seconds)
                for side in random.Random(number).sample(sides, len(sides)):
                    raw = out / "raw" / side / name / f"{number:03}.json"
                    trials[side].append(_measure(cluster, targets[side] | options, raw))
            yield {"path": path, "rival": sides[1], "workload": name, **_figures(*trials.values())}


def run(
    cluster: Cluster, names: list[str], out: Path, rounds: int, seconds: float
) -> list[dict[str, object]]:
    """Interleaves each path with its rival. Keeps fio's output and a summary in `out`."""
    each = _WARM_UP_SECONDS + rounds * (seconds + _SECONDS_AROUND_A_TRIAL)
    with progress.step("Measuring", 2 * len(names) * len(_WORKLOADS) * each):
        rows = [row for path in names for row in _compare(cluster, path, out, rounds, seconds)]
    facts = environment.describe(lambda argv: cluster.run(cluster.client, argv), _PACKAGES)
    summary = {"environment": facts, "rounds": rounds, "seconds": seconds, "rows": rows}
    (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return rows
