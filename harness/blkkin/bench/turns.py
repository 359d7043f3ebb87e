"""Comparing two loads finely: they take turns that are shorter than the host's drift."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from blkkin.bench import fio, workloads
from blkkin.cluster import Cluster

# A request that waits out the other side's turn must not count as slow, which is 100 ms.
_TURN_SECONDS = 0.075
_SPARE_SECONDS = 0.2
# The comment cuts off the redirection to a file that fio appends.
_STOP_WHEN_READY = {"thread": 1, "exec_prerun": "kill -STOP $PPID #"}


@dataclass(frozen=True)
class Side:
    fio_options: Mapping[str, object]
    through: Sequence[str] = ()
    """What gives fio other libraries than Debian's."""

    def command(self, job: Mapping[str, object]) -> list[str]:
        return [*self.through, *fio.command({**self.fio_options, **job})]


@dataclass(frozen=True)
class Share:
    """What one side did in its turns. fio's start and end are not part of it."""

    seconds: float
    busy_seconds: float
    """Of all the client's CPUs, which the local nodes share."""
    output: str

    @property
    def requests(self) -> int:
        return fio.parse(self.output).requests

    @property
    def iops(self) -> float:
        return self.requests / self.seconds

    def keep(self, file: Path, **more: object) -> None:
        """fio's output, unedited, and beside it what else was measured."""
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.output)
        facts = {"seconds": self.seconds, "busy_seconds": self.busy_seconds, **more}
        file.with_suffix(".turns.json").write_text(json.dumps(facts, indent=1) + "\n")


def take(
    cluster: Cluster, sides: Mapping[str, Side], workload: str, number: int, seconds: float
) -> dict[str, Share]:
    """The round with this number, in which each side runs for about `seconds` in all."""
    names = list(sides)[:: 1 if number % 2 else -1]
    turns = max(1, round(seconds / _TURN_SECONDS))
    runtime = turns * len(names) * _TURN_SECONDS + _SPARE_SECONDS
    job = workloads.named(workload).timed(number=number, seconds=runtime)
    job |= _STOP_WHEN_READY | fio.NO_HISTOGRAMS
    commands = [sides[name].command(job) for name in names]
    played = cluster.run(
        cluster.client,
        ["python3", "-c", (files(__package__) / "umpire.py").read_text()],
        stock=True,
        input=json.dumps(
            {"commands": commands, "turns": turns, "turn": _TURN_SECONDS, "runtime": runtime}
        ),
        timeout=runtime + 300,
    )
    return {name: Share(**share) for name, share in zip(names, json.loads(played), strict=True)}


def ready(cluster: Cluster, side: Side) -> None:
    """Fills the volume, and reads it into the OSDs' caches."""
    for job in (workloads.FILL, workloads.FILL | {"rw": "read"}):
        cluster.run(cluster.client, side.command(job), stock=True, timeout=900)
