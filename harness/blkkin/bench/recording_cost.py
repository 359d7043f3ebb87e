"""The CPU time per request that recording adds on librbd: ours, and that of Ceph's own tracing.

Each tracer's programs serve a traced volume and an untraced one in turns. Other OSDs would make
a poor baseline: two sets of them can differ by more than either tracer adds.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from blkkin import progress
from blkkin.bench import audit, environment, fio, paired, paths, primaries, turns, upstream, usage
from blkkin.cluster import Cluster
from blkkin.cluster.handle import PATCHED

_WORKLOADS = ("randread-4k", "randwrite-4k")
_TRACERS = ("live", "upstream")
_DAEMONS = ("lttng", *usage.COLLECTING_PARTS)
_PACKAGES = ("ceph-common", "lttng-tools", "fio")
_SECONDS_AROUND_A_ROUND = 25

Parts = dict[str, float]
"""CPU microseconds per request: of an `untraced` one, and what each part adds to a traced one."""


def parts(untraced: turns.Share, traced: turns.Share, used: dict[str, float]) -> Parts:
    """`used` is by unit. The daemons trail the requests, so they ran in both sides' turns."""
    daemons = dict.fromkeys(_DAEMONS, 0.0)
    for unit, seconds in used.items():
        if (part := usage.part_of(unit)) in daemons:
            daemons[part] += seconds
    without, within = (
        (share.busy_seconds - sum(daemons.values()) / 2) * 1e6 / share.requests
        for share in (untraced, traced)
    )
    added = {part: seconds * 1e6 / traced.requests for part, seconds in daemons.items()}
    return {"untraced": without, "programs": within - without, **added}


def summarise(rounds: dict[str, list[Parts]]) -> Iterator[dict[str, object]]:
    """`rounds` is by tracer."""
    recording = {
        tracer: [cpu["programs"] + cpu["lttng"] for cpu in own] for tracer, own in rounds.items()
    }
    for tracer, own in rounds.items():
        share = paired.ratio_of_sums(recording[tracer], recording["upstream"])
        yield {
            "mode": tracer,
            "recording_us": round(fmean(recording[tracer]), 2),
            "of_upstream": share.estimate,
            "ci_low": share.low,
            "ci_high": share.high,
            **{f"{part}_us": round(fmean(cpu[part] for cpu in own), 2) for part in own[0]},
        }


@dataclass(frozen=True)
class _Volumes:
    tracer: str
    sides: dict[str, turns.Side]
    traced_name: str


@contextmanager
def _new_volumes(cluster: Cluster, tracer: str) -> Iterator[_Volumes]:
    """For each round, so that the interval covers where their objects fall."""
    through = PATCHED if tracer == "live" else upstream.WITH_ITS_LIBRARIES
    with ExitStack() as stack:
        sides = {}
        for name in ("untraced", "traced"):
            target = stack.enter_context(
                paths.named("librbd").serve(cluster, False)
                if tracer == "live"
                else upstream.serve(cluster, paths.Setup(), traced=name == "traced")
            )
            sides[name] = turns.Side(target.fio_options, through)
            turns.ready(cluster, sides[name])
        yield _Volumes(tracer, sides, target.volume)


def _measure(
    cluster: Cluster, volumes: _Volumes, workload: str, number: int, seconds: float, out: Path
) -> Parts:
    """The daemons' time counts until all is stored. Fails unless all was recorded."""
    live, volume, start_ns = volumes.tracer == "live", volumes.traced_name, time.time_ns()
    with tempfile.TemporaryDirectory(dir=out) as store, ExitStack() as stack:
        if live:
            stack.callback(cluster.stop_tracing)
            cluster.start_tracing("all", out=Path(store), volumes=[volume])
        else:
            stack.enter_context(upstream.session(cluster))
        before = cluster.cpu_seconds()
        shares = turns.take(cluster, volumes.sides, workload, number, seconds)
        if live:
            cluster.stop_tracing()
        else:
            upstream.stop(cluster, shares["traced"].requests)
        used = {unit: cpu - before.get(unit, 0) for unit, cpu in cluster.cpu_seconds().items()}
        if live:
            made = audit.made(fio.parse(shares["traced"].output), None, through_files=False)
            counts = audit.count(Path(store), volume, start_ns, time.time_ns(), alone=True)
            audit.check(counts, made, "all")
    for name, share in shares.items():
        file = out / "raw" / workload / volumes.tracer / name / f"{number:03}.json"
        share.keep(file, cpu_seconds=used)
    return parts(shares["untraced"], shares["traced"], used)


def run(cluster: Cluster, out: Path, rounds: int, seconds: float) -> list[dict[str, object]]:
    """Keeps fio's output, each unit's CPU time and a summary in `out`."""
    found: dict[str, dict[str, list[Parts]]] = defaultdict(lambda: defaultdict(list))
    each = _SECONDS_AROUND_A_ROUND + 2 * len(_WORKLOADS) * len(_TRACERS) * seconds
    out.mkdir(parents=True, exist_ok=True)
    cluster.stop_tracing()
    with progress.step("Measuring", rounds * each):
        primaries.even_out(cluster)
        for number in range(1, rounds + 1):
            for tracer in _TRACERS:
                with _new_volumes(cluster, tracer) as volumes:
                    for name in _WORKLOADS:
                        cpu = _measure(cluster, volumes, name, number, seconds, out)
                        found[name][tracer].append(cpu)
    rows = [{"workload": name, **row} for name in _WORKLOADS for row in summarise(found[name])]
    environment.write_summary(cluster, _PACKAGES, out, rounds=rounds, seconds=seconds, rows=rows)
    return rows
