"""What a benchmark measures, and in which order."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from blkkin.errors import BadInput

MODES = ("off", "stopped", "live")
CONTROL = "control"
"""`off` a second time. Its difference from `off` is the noise of the measurement."""

MAX_ROUNDS = 999
MAX_SECONDS = 600


@dataclass(frozen=True)
class Mode:
    name: str
    sample: str | None = None

    @property
    def stock(self) -> bool:
        return self.name in ("off", CONTROL)

    @property
    def folder(self) -> str:
        if self.sample in (None, "all"):
            return self.name
        return f"{self.name}-{str(self.sample).replace('/s', 'ps').replace('/', 'in')}"


@dataclass(frozen=True)
class Trial:
    """One run of fio."""

    path: str
    workload: str
    mode: Mode
    round: int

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
    seconds: float

    def __post_init__(self) -> None:
        for mode in self.modes:
            if mode not in MODES:
                raise BadInput(f"There is no mode {mode!r}. Choose from {', '.join(MODES)}.")
        if not 1 <= self.rounds <= MAX_ROUNDS:
            raise BadInput(f"--rounds must be from 1 to {MAX_ROUNDS}.")
        if not 0.1 <= self.seconds <= MAX_SECONDS:
            raise BadInput(f"--seconds must be from 0.1 to {MAX_SECONDS}.")

    def variants(self) -> list[Mode]:
        variants = [Mode("off"), Mode(CONTROL)] * ("off" in self.modes)
        variants += [Mode("stopped")] * ("stopped" in self.modes)
        return variants + [Mode("live", sample) for sample in self.samples if "live" in self.modes]

    def trials(self, path: str, workload: str) -> Iterator[Trial]:
        """Each round has every mode once, in an order of its own, so that drift hits all alike."""
        for number in range(1, self.rounds + 1):
            modes = self.variants()
            random.Random(f"{path}/{workload}/{number}").shuffle(modes)
            yield from (Trial(path, workload, mode, number) for mode in modes)

    def cases(self) -> list[tuple[str, str]]:
        """Path and workload."""
        return [(path, name) for path, names in self.workloads.items() for name in names]
