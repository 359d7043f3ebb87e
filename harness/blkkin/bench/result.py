"""What one run of a benchmark tool did, whichever tool it was."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    requests: int
    bytes: int
    seconds: float
    latency_ns: float
    """Summed over the requests."""
    histogram: Counter[int] = field(default_factory=Counter)
    """Requests by latency in nanoseconds. Empty if the tool does not time single requests."""
    untimed_bytes: int = 0
    """What the tool moved besides, before it started its clock."""
    discards: int = 0
    """How many of the requests were neither reads nor writes."""

    @property
    def iops(self) -> float:
        return self.requests / self.seconds

    @property
    def mean_latency_ns(self) -> float:
        return self.latency_ns / (self.histogram.total() or self.requests)
