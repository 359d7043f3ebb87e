"""What a benchmark measures, and in which order."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field

from blkkin.bench.jobs import Job
from blkkin.bench.workloads import VOLUME_BYTES
from blkkin.errors import BadInput

UPSTREAM = "upstream"
MODES = ("off", "stopped", "live", UPSTREAM)
CONTROL = "control"
"""The baseline a second time. Its difference from that is the noise of the measurement."""

MAX_ROUNDS = 999
MAX_SECONDS = 600


@dataclass(frozen=True)
class Mode:
    name: str
    sample: str | None = None

    @property
    def folder(self) -> str:
        if self.sample in (None, "all"):
            return self.name
        return f"{self.name}-{str(self.sample).replace('/s', 'ps').replace('/', 'in')}"


@dataclass(frozen=True)
class Trial:
    """One run of the tool."""

    path: str
    workload: str
    mode: Mode
    round: int
    build: str
    """Of the programs: `stock`, `patched` or `upstream`."""

    @property
    def name(self) -> str:
        return f"{self.path}/{self.workload}/{self.mode.folder}/{self.round:03}"


@dataclass(frozen=True)
class Plan:
    workloads: dict[str, list[str]]
    """By path."""
    modes: list[str]
    samples: list[str]
    rounds: int
    """Those after them are made only to narrow the intervals."""
    seconds: float
    jobs: dict[str, list[Job]] = field(default_factory=dict)
    """The workloads that came from job files."""
    guest: bool = False
    kernel: bool = False
    """`live` traces the kernel too."""
    volume_bytes: int = VOLUME_BYTES
    max_iops: int | None = None
    max_mb_per_s: int | None = None
    """The load cap has both or neither."""
    shared: bool = False
    """The cluster is not one that BlkKin made, so others depend on it."""
    without_off: list[str] = field(default_factory=list)
    """Paths on which `off` cannot be measured."""
    budget: float | None = field(default=None, compare=False)
    """The overhead that the user accepts, in percent."""
    notes: list[str] = field(default_factory=list, compare=False)
    """What a reader of the figures has to know."""

    def __post_init__(self) -> None:
        for mode in self.modes:
            if mode not in MODES:
                raise BadInput(f"There is no mode {mode!r}. Choose from {', '.join(MODES)}.")
        if not 1 <= self.rounds <= MAX_ROUNDS:
            raise BadInput(f"--rounds must be from 1 to {MAX_ROUNDS}.")
        if not 0.1 <= self.seconds <= MAX_SECONDS:
            raise BadInput(f"--seconds must be from 0.1 to {MAX_SECONDS}.")

    def _modes(self, path: str) -> list[str]:
        return [mode for mode in self.modes if mode != "off" or path not in self.without_off]

    def baseline(self, path: str) -> Mode | None:
        """What the other modes are compared with."""
        modes = self._modes(path)
        if "off" in modes:
            return Mode("off")
        return Mode("stopped") if "stopped" in modes and "live" in modes else None

    def variants(self, path: str) -> list[Mode]:
        """The baseline and its control come first."""
        modes, baseline = self._modes(path), self.baseline(path)
        variants = [baseline, Mode(CONTROL)] if baseline else []
        variants += [Mode("stopped")] * ("stopped" in modes and baseline != Mode("stopped"))
        variants += [Mode("live", sample) for sample in self.samples if "live" in modes]
        return variants + [Mode(UPSTREAM)] * (UPSTREAM in modes and path == "librbd")

    def round(self, path: str, workload: str, number: int) -> list[Trial]:
        """Every mode once, in an order of this round's own, so that drift hits all alike."""
        modes = self.variants(path)
        random.Random(f"{path}/{workload}/{number}").shuffle(modes)
        builds = {"off": "stock", UPSTREAM: UPSTREAM}
        if self.baseline(path) == Mode("off"):
            builds[CONTROL] = "stock"
        return [Trial(path, workload, m, number, builds.get(m.name, "patched")) for m in modes]

    def trials(self, path: str, workload: str) -> Iterator[Trial]:
        for number in range(1, self.rounds + 1):
            yield from self.round(path, workload, number)

    def cases(self) -> list[tuple[str, str]]:
        """Path and workload."""
        return [(path, name) for path, names in self.workloads.items() for name in names]
