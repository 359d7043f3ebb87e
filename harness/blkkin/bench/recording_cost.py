"""The CPU time per request that recording adds on librbd: ours, and that of Ceph's own tracing."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean

from blkkin import progress
from blkkin.bench import audit, environment, fio, paired, paths, primaries, turns, upstream, usage
from blkkin.cluster import Cluster
from blkkin.cluster.handle import PATCHED

_WORKLOADS = ("randread-4k", "randwrite-4k")
_POOLS = {"off": paths.STOCK_POOL, "live": paths.POOL, "upstream": upstream.POOL}
_TRACERS = ("live", "upstream")
_PACKAGES = ("ceph-common", "lttng-tools", "fio")
_SECONDS_AROUND_A_ROUND = 25
# Enough to fill each PG's log. A write costs less until then.
_WARM_UP_WRITES = {"rw": "randwrite", "bs": "4k", "iodepth": 16, "number_ios": 20000}

Parts = dict[str, float]
"""CPU microseconds per request, by part of the stack."""


def _osd_units(cluster: Cluster, pool: str) -> set[str]:
    groups = primaries.groups_of(cluster, pool)
    return {f"ceph-osd@{osd}" for osds in groups.values() for osd in osds}


def parts(share: turns.Share, used: dict[str, float], osds: set[str], *, traced: bool) -> Parts:
    """`used` is by unit. A side has its own OSDs, and only one side uses tracing's daemons."""
    seconds = defaultdict(float, fio=share.fio_cpu_seconds)
    for unit, cpu in used.items():
        part = usage.part_of(unit)
        if unit in osds or (traced and part in ("lttng", *usage.COLLECTING_PARTS)):
            seconds[part] += cpu
    return {part: cpu * 1e6 / share.requests for part, cpu in seconds.items()}


def _recording(cpu: Parts) -> float:
    return sum(us for part, us in cpu.items() if part not in usage.COLLECTING_PARTS)


def summarise(pairs: dict[str, list[tuple[Parts, Parts]]]) -> Iterator[dict[str, object]]:
    """For each tracer, `pairs` has each round's `off` and the tracer's own."""
    added = {
        tracer: [_recording(own) - _recording(off) for off, own in rounds]
        for tracer, rounds in pairs.items()
    }
    for tracer, rounds in pairs.items():
        by_part = {
            part: round(fmean(own.get(part, 0) - off.get(part, 0) for off, own in rounds), 2)
            for part in ("fio", "osds", "lttng", *usage.COLLECTING_PARTS)
        }
        share = paired.ratio_of_sums(added[tracer], added["upstream"])
        yield {
            "mode": tracer,
            "off_us": round(fmean(_recording(off) for off, _ in rounds), 1),
            "recording_us": round(fmean(added[tracer]), 2),
            "of_upstream": share.estimate,
            "ci_low": share.low,
            "ci_high": share.high,
            **{f"{part}_us": us for part, us in by_part.items()},
        }


class _Run:
    def __init__(self, cluster: Cluster, out: Path, seconds: float) -> None:
        self._cluster, self._out, self._seconds = cluster, out, seconds
        self._osds = {mode: _osd_units(cluster, pool) for mode, pool in _POOLS.items()}
        self._sides: dict[str, turns.Side] = {}
        self._volume = ""

    @contextmanager
    def new_volumes(self) -> Iterator[None]:
        """For each round, so that the interval covers where their objects fall."""
        cluster, librbd = self._cluster, paths.named("librbd")
        with ExitStack() as stack:
            off, live = (stack.enter_context(librbd.serve(cluster, s)) for s in (True, False))
            peer = stack.enter_context(upstream.serve(cluster, paths.Setup()))
            self._volume = live.volume
            self._sides = {
                "off": turns.Side(off.fio_options),
                "live": turns.Side(live.fio_options, PATCHED),
                "upstream": turns.Side(peer.fio_options, upstream.WITH_ITS_LIBRARIES),
            }
            for side in self._sides.values():
                turns.ready(cluster, side)
            yield

    def warm_up(self) -> None:
        with self.new_volumes():
            for side in self._sides.values():
                turns.prepare(self._cluster, side, _WARM_UP_WRITES)

    def pair(self, tracer: str, workload: str, number: int) -> tuple[Parts, Parts]:
        """The daemons' time counts until all is stored. Fails unless all was recorded."""
        cluster, start_ns = self._cluster, time.time_ns()
        sides = {mode: self._sides[mode] for mode in ("off", tracer)}
        with tempfile.TemporaryDirectory(dir=self._out) as store, ExitStack() as stack:
            if tracer == "live":
                stack.callback(cluster.stop_tracing)
                cluster.start_tracing("all", out=Path(store), volumes=[self._volume])
            else:
                stack.enter_context(upstream.session(cluster))
            before = cluster.cpu_seconds()
            shares = turns.take(cluster, sides, workload, number, self._seconds)
            if tracer == "live":
                cluster.stop_tracing()
            else:
                upstream.stop(cluster, shares[tracer].requests)
            used = {unit: cpu - before.get(unit, 0) for unit, cpu in cluster.cpu_seconds().items()}
            if tracer == "live":
                counts = audit.count(
                    Path(store), self._volume, start_ns, time.time_ns(), alone=True
                )
                made = audit.made(fio.parse(shares[tracer].output), None, through_files=False)
                audit.check(counts, made, "all")
        for mode, share in shares.items():
            file = self._out / "raw" / workload / tracer / f"{number:03}-{mode}.json"
            share.keep(file, osds=sorted(self._osds[mode]), cpu_seconds=used)
        off, own = (parts(shares[m], used, self._osds[m], traced=m == tracer) for m in sides)
        return off, own


def run(cluster: Cluster, out: Path, rounds: int, seconds: float) -> list[dict[str, object]]:
    """Keeps fio's output, each unit's CPU time and a summary in `out`."""
    pairs: dict[str, dict[str, list[tuple[Parts, Parts]]]] = defaultdict(lambda: defaultdict(list))
    each = _SECONDS_AROUND_A_ROUND + 2 * len(_WORKLOADS) * len(_TRACERS) * seconds
    out.mkdir(parents=True, exist_ok=True)
    cluster.stop_tracing()
    with progress.step("Measuring", _SECONDS_AROUND_A_ROUND + rounds * each):
        primaries.even_out(cluster)
        measuring = _Run(cluster, out, seconds)
        measuring.warm_up()
        for number in range(1, rounds + 1):
            with measuring.new_volumes():
                for workload in _WORKLOADS:
                    for tracer in _TRACERS[:: 1 if number % 2 else -1]:
                        pairs[workload][tracer].append(measuring.pair(tracer, workload, number))
    rows = [{"workload": name, **row} for name in _WORKLOADS for row in summarise(pairs[name])]
    environment.write_summary(cluster, _PACKAGES, out, rounds=rounds, seconds=seconds, rows=rows)
    return rows
