"""One measured run of a tool, in one mode."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace

from blkkin.bench import audit, loads, tracing, upstream, usage
from blkkin.bench.folder import Measured, RunFolder
from blkkin.bench.machine import Client, Command, Machine
from blkkin.bench.paths import Target
from blkkin.bench.plan import UPSTREAM, Trial
from blkkin.cluster import Cluster
from blkkin.errors import Failure

_ARRIVAL_SECONDS = 60


def _now_ns(cluster: Cluster) -> int:
    return int(cluster.run(cluster.client, ["date", "+%s%N"], stock=True))


def _machine(cluster: Cluster, target: Target, build: str) -> Machine:
    return target.machine or Client(cluster, stock=build == "stock")


def _patiently(attempt: Callable[[], audit.Counts], seconds: float) -> audit.Counts:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            return attempt()
        except Failure:
            time.sleep(1)
    return attempt()


def prepare(
    cluster: Cluster, folder: RunFolder, target: Target, build: str, command: Command
) -> None:
    """Runs a command that is neither measured nor traced."""
    with tracing.traced(cluster, folder, None, target.volume):
        _machine(cluster, target, build).run(command, nullcontext())


def measure(cluster: Cluster, folder: RunFolder, trial: Trial, target: Target) -> None:
    plan, sample, volume = folder.plan, trial.mode.sample, target.volume
    load = loads.of(plan, trial.workload)
    meter = usage.Meter(cluster, trial.build, live=bool(sample))
    start_ns = _now_ns(cluster)
    peer, is_peer = None, trial.build == UPSTREAM
    with (
        tracing.traced(cluster, folder, sample, volume) as recording,
        upstream.session(cluster) if is_peer else nullcontext(),
    ):
        machine = _machine(cluster, target, trial.build)
        outcome = machine.run(load.command(target, trial.round), meter.measuring())
        result = load.parse(outcome.output)
        if is_peer:
            peer = upstream.stop(cluster, result.requests)
            meter.add_trailing_cpu()
    end_ns = _now_ns(cluster)
    if sample and recording.alone:
        meter.add_trailing_cpu()
    measured = Measured(
        start_ns,
        end_ns,
        meter.cpu_seconds,
        records_lost=peer.lost if peer else None,
        trace_bytes=peer.bytes if peer else None,
        network_bytes=meter.network_bytes,
        memory_kib=meter.memory_kib,
        guest_disk=asdict(outcome.disk) if outcome.disk else None,
    )

    def audited() -> audit.Counts:
        counts = audit.count(recording.store(), volume, start_ns, end_ns, alone=recording.alone)
        made = audit.made(result, outcome.disk, through_files=bool(target.files))
        # Where only some OSDs have been switched, traces end at the others.
        audit.check(counts, made, str(sample), may_be_cut=plan.shared)
        return counts

    if sample:
        counts = _patiently(audited, 0 if recording.alone else _ARRIVAL_SECONDS)
        measured = replace(
            measured,
            traces_complete=counts.complete,
            traces_incomplete=counts.incomplete,
            records_lost=counts.lost,
            traces_cut=counts.cut,
            trace_bytes=counts.stored_bytes,
            beside_others=not recording.alone,
        )
    folder.add(trial, outcome.output, measured)
