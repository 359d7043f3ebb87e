"""Where a benchmark's tool runs: on the client node, or in a guest there."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from blkkin.cluster import Cluster


@dataclass(frozen=True)
class Command:
    argv: list[str]
    input: str = ""
    timeout: float = 24 * 3600
    """A user's job may be long, and a load cap makes any job so."""


@dataclass(frozen=True)
class DiskCounts:
    """A guest kernel's own count of the reads and writes to the volume."""

    requests: int
    """Linux counts a flush that a program asked for as a write of no bytes."""
    bytes: int
    flushes: int


@dataclass(frozen=True)
class Outcome:
    output: str
    disk: DiskCounts | None = None


class Machine(Protocol):
    def run(self, command: Command, measured: AbstractContextManager[object]) -> Outcome:
        """The command, and as little else as possible, runs inside `measured`."""


@dataclass(frozen=True)
class Client:
    cluster: Cluster
    stock: bool

    def run(self, command: Command, measured: AbstractContextManager[object]) -> Outcome:
        with measured:
            output = self.cluster.run(
                self.cluster.client,
                command.argv,
                stock=self.stock,
                input=command.input,
                timeout=command.timeout,
            )
        return Outcome(output)
