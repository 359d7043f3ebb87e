"""What `trace start --kernel` costs: the same sample, with the option and without it."""

import tempfile
from pathlib import Path
from statistics import fmean

from blkkin import progress
from blkkin.bench import environment, fio, paired, paths, workloads
from blkkin.bench.loads import WARM_UP
from blkkin.cluster import Cluster
from blkkin.errors import Failure
from blkkin.store import open_store

_WORKLOAD = workloads.named("randwrite-4k")
_PACKAGES = ("ceph-common", "qemu-utils", "fio")
_WARM_UP_SECONDS = 8
# It holds one burst.
_TRIAL_SECONDS = 1
_ROUND_SECONDS = 4

_RECORDED = """
SELECT (SELECT count(DISTINCT trace_key) FROM spans WHERE layer = 'kernel') AS kernel_traces,
       (SELECT count(DISTINCT trace_key) FROM annotations WHERE key = 'kernel.unwatched')
           AS partly_unwatched,
       (SELECT coalesce(sum(greatest(records, batches)), 0)::BIGINT FROM losses) AS records_lost
"""


def _measure(
    cluster: Cluster, export: dict[str, object], out: Path, sample: str, rounds: int
) -> dict[str, object]:
    iops: dict[bool, list[float]] = {False: [], True: []}
    with tempfile.TemporaryDirectory(dir=out) as store:
        try:
            now = None
            for number in range(1, rounds + 1):
                job = _WORKLOAD.timed(number=number, seconds=_TRIAL_SECONDS) | fio.NO_HISTOGRAMS
                # Each round begins as the last one ended, which halves the switching.
                for kernel in (False, True)[:: 1 if number % 2 else -1]:
                    if kernel != now:
                        cluster.start_tracing(sample, out=Path(store), kernel=(now := kernel))
                    side = "kernel" if kernel else "user"
                    raw = out / "raw" / side / f"{number:03}.json"
                    raw.parent.mkdir(parents=True, exist_ok=True)
                    raw.write_text(output := fio.run(cluster, export | job))
                    iops[kernel].append(fio.parse(output).iops)
        finally:
            cluster.stop_tracing()
        with open_store(Path(store)) as opened:
            recorded = opened.rows(_RECORDED)[0]
    if not recorded["kernel_traces"]:
        raise Failure(
            f"No trace has kernel spans at {sample}. Give more rounds or a denser sample."
        )
    ratio = paired.ratio(iops[True], iops[False])
    return {
        "sample": sample,
        "iops": round(fmean(iops[True])),
        "iops_without": round(fmean(iops[False])),
        "cost_percent": 100 * (1 - ratio.estimate),
        "ci_low": ratio.high and 100 * (1 - ratio.high),
        "ci_high": ratio.low and 100 * (1 - ratio.low),
        **recorded,
    }


def run(cluster: Cluster, out: Path, sample: str, rounds: int) -> list[dict[str, object]]:
    """Keeps fio's output and a summary in `out`."""
    out.mkdir(parents=True, exist_ok=True)
    cluster.stop_tracing()
    with (
        progress.step("Measuring", _WARM_UP_SECONDS + rounds * _ROUND_SECONDS),
        paths.named("rbd").serve(cluster, False) as target,
    ):
        for job in (workloads.FILL, _WORKLOAD.timed(number=WARM_UP, seconds=_WARM_UP_SECONDS)):
            fio.run(cluster, target.fio_options | job)
        rows = [_measure(cluster, target.fio_options, out, sample, rounds)]
    environment.write_summary(cluster, _PACKAGES, out, rounds=rounds, rows=rows)
    return rows
