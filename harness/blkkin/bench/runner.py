"""Runs a plan's trials on a cluster."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from blkkin import host, progress
from blkkin.bench import (
    debian_guest,
    environment,
    fio,
    guest,
    iozone,
    jobs,
    loads,
    paths,
    primaries,
    stopping,
    tenancy,
    tracing,
    trial,
    upstream,
    workloads,
)
from blkkin.bench.folder import RunFolder
from blkkin.bench.machine import Command
from blkkin.bench.plan import UPSTREAM, Plan
from blkkin.cluster import Cluster
from blkkin.errors import BadInput, Failure

Case = tuple[str, str]

_PACKAGES = ("ceph-common", "qemu-utils", "lttng-tools", "fio")
_SCRATCH = "/var/cache/blkkin-bench"
_ACCELERATORS = {"kvm": "KVM", "tcg": "TCG, which emulates the CPU and so hides overhead"}

# Rough, for announcing the time and disk space that a run takes.
_SETUP_SECONDS = 10.0
_TRIAL_OVERHEAD_SECONDS = {"live": 4.0, "other": 0.8}
_STORE_GIB_PER_SECOND = 0.01


def cost(plan: Plan) -> tuple[float, float]:
    """Seconds, and GiB of disk."""
    seconds = _SETUP_SECONDS * (len(plan.workloads) + len(plan.cases()))
    gib = 0.1
    for path, name in plan.cases():
        busy = loads.of(plan, name).trial_seconds * plan.rounds
        for mode in plan.variants(path):
            live = mode.name == "live"
            seconds += busy + plan.rounds * _TRIAL_OVERHEAD_SECONDS["live" if live else "other"]
            gib += busy * _STORE_GIB_PER_SECOND * live
    return seconds, gib


def _check_job_files(cluster: Cluster, plan: Plan) -> None:
    """fio is the judge of values. Parsing, it opens no target."""
    for name, found in plan.jobs.items():
        text = jobs.render(found, {"ioengine": "libaio", "filename": "/dev/null"})
        try:
            cluster.run(cluster.client, ["fio", "--parse-only", "-"], stock=True, input=text)
        except Failure as failure:
            raise BadInput(f"fio does not accept the workload {name}. {failure}") from None


def _environment(cluster: Cluster, plan: Plan) -> dict[str, str]:
    facts = environment.of_client(cluster, _PACKAGES)
    facts["nodes"] = ", ".join(cluster.nodes)
    if plan.guest:
        facts["guest"] = (
            f"Debian 13 on virtio-blk, under {_ACCELERATORS[guest.accelerator(cluster)]}"
        )
    return facts


@contextmanager
def _equipped(cluster: Cluster, plan: Plan) -> Iterator[paths.Setup]:
    """Gives the cluster what this run needs beyond `blkkin up`, for the block."""
    needs_iozone = any(name in iozone.FILES for _, name in plan.cases())
    if any(paths.named(path).needs_ceph for path, _ in plan.cases()):
        primaries.even_out(cluster)
    with ExitStack() as stack:
        if needs_iozone or plan.guest:
            stack.callback(cluster.run, cluster.client, ["rm", "-rf", _SCRATCH])
        yield paths.Setup(
            plan.volume_bytes,
            iozone=iozone.provide(cluster, _SCRATCH) if needs_iozone else None,
            guest_image=debian_guest.provide(cluster, _SCRATCH) if plan.guest else None,
            pool=stack.enter_context(tenancy.pool(cluster, plan)),
            image_settings=tenancy.image_settings(plan),
        )


@contextmanager
def _resumable(what: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Failure(
            f"{what} failed. {failure}\nFinished trials are kept, and the same command resumes."
        ) from None


class _Run:
    def __init__(
        self, cluster: Cluster, folder: RunFolder, limits: stopping.Limits, step: progress.Step
    ) -> None:
        self._cluster, self._folder, self._limits, self._step = cluster, folder, limits, step
        self._deadline = time.monotonic() + limits.seconds
        self._cases_left = 0
        plan = folder.plan
        planned = (each for case in plan.cases() for each in plan.trials(*case))
        self._pending = sum(each.name not in folder.measured for each in planned)
        self._made = 0

    def _filled(self, stack: ExitStack, path: str, build: str, setup: paths.Setup) -> paths.Target:
        target = stack.enter_context(
            upstream.serve(self._cluster, setup)
            if build == UPSTREAM
            else paths.named(path).serve(self._cluster, build == "stock", setup)
        )
        options = {**workloads.FILL, "size": setup.volume_bytes, **target.fio_options}
        trial.prepare(self._cluster, self._folder, target, build, Command(fio.command(options)))
        return target

    def _advance(self) -> None:
        self._made += 1
        by_trials = 0 if self._limits.precision else self._made / max(self._pending, 1)
        self._step.fraction = min(1, max(by_trials, self._step.elapsed() / self._limits.seconds))

    def _case(self, case: Case, targets: dict[str, paths.Target]) -> None:
        cluster, folder = self._cluster, self._folder
        # What one workload leaves of its share of the time goes to the later ones.
        now = time.monotonic()
        deadline = now + (self._deadline - now) / self._cases_left
        self._cases_left -= 1
        with _resumable(f"The warm-up of {'/'.join(case)}"):
            for build, target in targets.items():
                command = loads.of(folder.plan, case[1]).command(target, loads.WARM_UP)
                trial.prepare(cluster, folder, target, build, command)
        while number := stopping.next_round(folder, case, self._limits, deadline):
            for each in folder.plan.round(*case, number):
                if each.name not in folder.measured:
                    with _resumable(f"The trial {each.name}"):
                        trial.measure(cluster, folder, each, targets[each.build])
                    self._advance()

    def measure(self, cases: list[Case], setup: paths.Setup) -> None:
        """Workloads that reach a path's volume in the same way share it."""
        plan, self._cases_left = self._folder.plan, len(cases)
        groups: dict[tuple[str, int], list[Case]] = {}
        for path, name in cases:
            groups.setdefault((path, loads.of(plan, name).files), []).append((path, name))
        for (path, files), group in groups.items():
            builds = sorted({each.build for each in plan.round(*group[0], 1)})
            with ExitStack() as stack:
                own = replace(setup, files=files)
                targets = {build: self._filled(stack, path, build, own) for build in builds}
                for case in group:
                    self._case(case, targets)


def run(cluster: Cluster, plan: Plan, out: Path, limits: stopping.Limits | None = None) -> None:
    """Makes the trials that `out` does not hold yet."""
    limits = limits or stopping.Limits()
    seconds, gib = cost(plan)
    host.require_disk(out, gib * min(1, limits.seconds / seconds))
    _check_job_files(cluster, plan)
    folder = RunFolder.open(out, plan, _environment(cluster, plan))
    if folder.measured:
        progress.note(f"{out} holds {len(folder.measured)} trials of this run; they are kept.")
    cases = [case for case in plan.cases() if stopping.next_round(folder, case, limits)]
    if not cases:
        return
    planned = sum(len(plan.variants(path)) for path, _ in plan.cases()) * plan.rounds
    seconds *= max(0, 1 - len(folder.measured) / planned)
    expected = limits.seconds if limits.precision else min(seconds, limits.seconds)
    tracing.reset(cluster, plan)
    with _equipped(cluster, plan) as setup, progress.step("Measuring", expected) as step:
        _Run(cluster, folder, limits, step).measure(cases, setup)
    for case in cases:
        if stopping.next_round(folder, case, limits):
            rounds = folder.finished(*case)[-1].round
            progress.note(
                f"The time limit ended {'/'.join(case)} after round {rounds}. "
                "The same command adds more."
            )
