"""One measured run of a tool, in one mode."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace

from blkkin.bench import audit, loads, tracing, usage
from blkkin.bench.folder import Measured, RunFolder
from blkkin.bench.machine import Client, Command, Machine
from blkkin.bench.paths import Target
from blkkin.bench.plan import Trial
from blkkin.cluster import Cluster
from blkkin.errors import Failure

_ARRIVAL_SECONDS = 60


def _now_ns(cluster: Cluster) -> int:
    return int(cluster.run(cluster.client, ["date", "+%s%N"], stock=True))


def _machine(cluster: Cluster, target: Target, stock: bool) -> Machine:
    return target.guest or Client(cluster, stock)


def _patiently(attempt: Callable[[], audit.Counts], seconds: float) -> audit.Counts:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            return attempt()
        except Failure:
            time.sleep(1)
    return attempt()


def prepare(
    cluster: Cluster, folder: RunFolder, target: Target, stock: bool, command: Command
) -> None:
    """Runs a command that is neither measured nor traced."""
    with tracing.traced(cluster, folder, None, target.volume):
        _machine(cluster, target, stock).run(command, nullcontext())


def measure(cluster: Cluster, folder: RunFolder, trial: Trial, target: Target) -> None:
    plan, sample, volume = folder.plan, trial.mode.sample, target.volume
    load = loads.of(plan, trial.workload)
    meter = usage.Meter(cluster, stock=trial.stock, live=bool(sample))
    start_ns = _now_ns(cluster)
    with tracing.traced(cluster, folder, sample, volume) as recording:
        machine = _machine(cluster, target, trial.stock)
        outcome = machine.run(load.command(target, trial.round), meter.measuring())
    end_ns = _now_ns(cluster)
    result = load.parse(outcome.output)
    if sample and recording.alone:
        meter.add_trailing_cpu()
    measured = Measured(
        start_ns,
        end_ns,
        meter.cpu_seconds,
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
