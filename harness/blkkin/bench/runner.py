"""Runs a plan's trials on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from blkkin import host, progress
from blkkin.bench import audit, environment, fio, paths, workloads
from blkkin.bench.folder import Measured, RunFolder
from blkkin.bench.plan import Plan, Trial
from blkkin.cluster import Cluster
from blkkin.errors import Failure

_PACKAGES = ("ceph-common", "qemu-utils", "lttng-tools", "fio")
_WARM_UP_SECONDS = 3
_TRACING_SERVICES = ("lttng-", "blkkin-relayd", "blkkin-agent", "blkkin-collector", "blkkin-zipkin")

# Rough, for announcing the time and disk space that a run takes.
_SETUP_SECONDS = 10.0
_SIZED_WORKLOAD_SECONDS = 25
_TRIAL_OVERHEAD_SECONDS = {"live": 3.0, "other": 0.7}
_STORE_GIB_PER_SECOND = 0.01


def cost(plan: Plan) -> tuple[float, float]:
    """Seconds, and GiB of disk."""
    seconds = _SETUP_SECONDS * (len(plan.workloads) + len(plan.cases()))
    gib = 0.1
    for _, name in plan.cases():
        sized = workloads.named(name).total_bytes
        busy = _SIZED_WORKLOAD_SECONDS if sized else plan.seconds * plan.rounds
        for mode in plan.variants():
            live = mode.name == "live"
            seconds += busy + plan.rounds * _TRIAL_OVERHEAD_SECONDS["live" if live else "other"]
            gib += busy * _STORE_GIB_PER_SECOND * live
    return seconds, gib


def _now_ns(cluster: Cluster) -> int:
    return int(cluster.run(cluster.client, ["date", "+%s%N"], stock=True))


def _since(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    return {name: round(used - before.get(name, 0), 6) for name, used in after.items()}


@contextmanager
def _tracing(cluster: Cluster, sample: str | None, volume: str, store: Path) -> Iterator[None]:
    try:
        if sample:
            cluster.start_tracing(sample, out=store, volumes=[volume])
        yield
    finally:
        if sample:
            cluster.stop_tracing()


def _measure(cluster: Cluster, folder: RunFolder, trial: Trial, target: paths.Target) -> None:
    plan, sample = folder.plan, trial.mode.sample
    options = workloads.named(trial.workload).options(
        number=trial.round, rounds=plan.rounds, seconds=plan.seconds
    )
    start_ns = _now_ns(cluster)
    with _tracing(cluster, sample, target.volume, folder.store):
        before = cluster.cpu_seconds()
        output = fio.run(cluster, {**target.fio_options, **options}, stock=trial.mode.stock)
        cpu = _since(before, cluster.cpu_seconds())
    end_ns = _now_ns(cluster)
    requests = fio.parse(output).requests
    if not sample:
        folder.add(trial, output, Measured(start_ns, end_ns, cpu))
        return

    # The tracing daemons trail the requests, so their time counts until all is stored.
    drained = _since(before, cluster.cpu_seconds())
    cpu |= {name: used for name, used in drained.items() if name.startswith(_TRACING_SERVICES)}
    counts = audit.count(folder.store, start_ns, end_ns)
    audit.check(counts, requests, sample)
    measured = Measured(start_ns, end_ns, cpu, counts.complete, counts.incomplete, counts.lost)
    folder.add(trial, output, measured)


def _filled(cluster: Cluster, stack: ExitStack, path: str, stock: bool) -> paths.Target:
    target = stack.enter_context(paths.named(path).serve(cluster, stock))
    fio.run(cluster, {**target.fio_options, **workloads.FILL}, stock=stock)
    return target


def _warm_up(cluster: Cluster, targets: dict[bool, paths.Target], workload: str) -> None:
    options = workloads.named(workload).timed(number=0, seconds=_WARM_UP_SECONDS)
    for stock, target in targets.items():
        fio.run(cluster, {**target.fio_options, **options}, stock=stock)


def _run_path(
    cluster: Cluster, folder: RunFolder, trials: list[Trial], step: progress.Step, share: float
) -> None:
    """Each trial is `share` of the step."""
    with ExitStack() as stack:
        sides = sorted({trial.mode.stock for trial in trials})
        targets = {stock: _filled(cluster, stack, trials[0].path, stock) for stock in sides}
        warm = None
        for trial in trials:
            try:
                if trial.workload != warm:
                    _warm_up(cluster, targets, warm := trial.workload)
                _measure(cluster, folder, trial, targets[trial.mode.stock])
            except Failure as failure:
                raise Failure(
                    f"The trial {trial.name} failed. {failure}\n"
                    "Finished trials are kept, and the same command resumes."
                ) from None
            step.fraction += share


def run(cluster: Cluster, plan: Plan, out: Path) -> None:
    """Makes the trials that `out` does not hold yet."""
    seconds, gib = cost(plan)
    host.require_disk(out, gib)
    if RunFolder.check(out, plan):
        folder = RunFolder(out)
        progress.note(f"{out} holds {len(folder.measured)} trials of this run; they are kept.")
    else:
        facts = environment.describe(lambda argv: cluster.run(cluster.client, argv), _PACKAGES)
        folder = RunFolder.create(out, plan, {**facts, "nodes": ", ".join(cluster.nodes)})

    planned = [trial for case in plan.cases() for trial in plan.trials(*case)]
    pending = [trial for trial in planned if trial.name not in folder.measured]
    if not pending:
        return
    cluster.stop_tracing()
    with progress.step("Measuring", seconds * len(pending) / len(planned)) as step:
        for path in dict.fromkeys(trial.path for trial in pending):
            trials = [trial for trial in pending if trial.path == path]
            _run_path(cluster, folder, trials, step, 1 / len(pending))
