"""One face for the three kinds of workload: built-in fio jobs, users' job files and IOZone."""

from dataclasses import dataclass
from typing import Protocol

from blkkin.bench import fio, iozone, jobs, workloads
from blkkin.bench.machine import Command
from blkkin.bench.paths import Target
from blkkin.bench.plan import Plan
from blkkin.bench.result import Result

WARM_UP = 0
"""In place of a round's number."""

_WARM_UP_SECONDS = 3
# At the cap itself, requests would wait for librbd's throttle.
_PACE_OF_CAP = 0.8

# Rough, for announcing the time that a run takes.
_GIB_SECONDS = 25
_OTHER_SECONDS = 10


class Load(Protocol):
    @property
    def suffix(self) -> str:
        """Of the tool's output."""

    @property
    def files(self) -> int:
        """How many it needs. With none, it works on the volume itself."""

    @property
    def paced(self) -> bool:
        """Whether it sets its own rate, so that overhead shows only in its latency."""

    @property
    def trial_seconds(self) -> float: ...

    def command(self, target: Target, number: int) -> Command:
        """For the round with this number. All modes of a round get the same requests."""

    def parse(self, output: str) -> Result: ...


@dataclass(frozen=True)
class _Fio:
    plan: Plan
    name: str
    suffix = ".json"
    files = 0

    def parse(self, output: str) -> Result:
        return fio.parse(output)


class _BuiltIn(_Fio):
    @property
    def paced(self) -> bool:
        return self.plan.max_iops is not None

    @property
    def trial_seconds(self) -> float:
        sized = workloads.named(self.name).total_bytes
        return _GIB_SECONDS / self.plan.rounds if sized else self.plan.seconds

    def command(self, target: Target, number: int) -> Command:
        plan, workload = self.plan, workloads.named(self.name)
        if number == WARM_UP:
            options = workload.timed(number=number, seconds=_WARM_UP_SECONDS)
        else:
            options = workload.options(number=number, rounds=plan.rounds, seconds=plan.seconds)
        if plan.max_iops and plan.max_mb_per_s:
            rates = plan.max_iops, plan.max_mb_per_s * 1e6
            options |= workload.paced(*(rate * _PACE_OF_CAP for rate in rates))
        return Command(fio.command({**target.fio_options, **options}))


class _JobFile(_Fio):
    @property
    def paced(self) -> bool:
        return jobs.is_paced(self.plan.jobs[self.name])

    @property
    def trial_seconds(self) -> float:
        return jobs.longest_seconds(self.plan.jobs[self.name], _OTHER_SECONDS)

    def command(self, target: Target, number: int) -> Command:
        chosen = self.plan.jobs[self.name]
        if number == WARM_UP:
            chosen = jobs.shortened(chosen, _WARM_UP_SECONDS)
        return Command(fio.JOB_FILE_COMMAND, jobs.render(chosen, target.fio_options))


@dataclass(frozen=True)
class _Iozone:
    plan: Plan
    name: str
    suffix = ".txt"
    paced = False

    @property
    def files(self) -> int:
        return iozone.FILES[self.name]

    @property
    def trial_seconds(self) -> float:
        return _GIB_SECONDS / self.plan.rounds if self.name == "iozone" else _OTHER_SECONDS

    def command(self, target: Target, number: int) -> Command:
        files = target.files, target.file_bytes
        return Command(
            iozone.command(str(target.iozone), self.name, *files, number, self.plan.rounds)
        )

    def parse(self, output: str) -> Result:
        return iozone.parse(output)


def of(plan: Plan, workload: str) -> Load:
    if workload in plan.jobs:
        return _JobFile(plan, workload)
    return _Iozone(plan, workload) if workload in iozone.FILES else _BuiltIn(plan, workload)
