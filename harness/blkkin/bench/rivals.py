"""Archipelago's speed beside QEMU's own drivers for the same storage, all without tracing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from statistics import fmean

from blkkin import progress
from blkkin.bench import environment, paired, paths, primaries, turns, workloads
from blkkin.bench.archipelago import UNTRACED_QEMU, Instance
from blkkin.bench.export import nbd_export
from blkkin.cluster import Cluster

RIVALS = {"archipelago-file": "file", "archipelago": "rbd"}
_WORKLOADS = ("randread-4k", "randwrite-4k", "paper")
_PACKAGES = ("ceph-common", "qemu-utils", "fio")
_SECONDS_AROUND_A_ROUND = 10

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
    if path == "file":
        return _qemu_on_a_file(cluster)
    # Two pools differ in their placement and their logs by more than the drivers do.
    shared = paths.Setup(stock_pool=Instance(cluster, "archipelago", traced=False).block_pool)
    return paths.named(path).serve(cluster, True, shared)


def _compare(
    cluster: Cluster, path: str, out: Path, rounds: int, seconds: float
) -> Iterator[dict[str, object]]:
    """Each round has new volumes, so that the interval covers where their objects fall."""
    rival = RIVALS[path]
    iops = defaultdict(list)
    if paths.named(path).needs_ceph:
        primaries.even_out(cluster)
    for number in range(1, rounds + 1):
        with ExitStack() as stack:
            sides = {
                name: turns.Side(stack.enter_context(_serve(cluster, name)).fio_options)
                for name in (path, rival)
            }
            for side in sides.values():
                turns.ready(cluster, side)
            for workload in _WORKLOADS:
                for name, share in turns.take(cluster, sides, workload, number, seconds).items():
                    share.keep(out / "raw" / name / workload / f"{number:03}.json")
                    iops[name, workload].append(share.iops)
    for workload in _WORKLOADS:
        ours, theirs = iops[path, workload], iops[rival, workload]
        ratio = paired.ratio(ours, theirs)
        yield {
            "path": path,
            "rival": rival,
            "workload": workload,
            "iops": round(fmean(ours)),
            "rival_iops": round(fmean(theirs)),
            "ratio": ratio.estimate,
            "ci_low": ratio.low,
            "ci_high": ratio.high,
        }


def run(
    cluster: Cluster, names: list[str], out: Path, rounds: int, seconds: float
) -> list[dict[str, object]]:
    """Keeps fio's output and a summary in `out`."""
    each = _SECONDS_AROUND_A_ROUND + 2 * len(_WORKLOADS) * seconds
    with progress.step("Measuring", len(names) * rounds * each):
        rows = [row for path in names for row in _compare(cluster, path, out, rounds, seconds)]
    environment.write_summary(cluster, _PACKAGES, out, rounds=rounds, seconds=seconds, rows=rows)
    return rows
