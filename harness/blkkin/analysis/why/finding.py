"""One entry of a diagnosis."""

from dataclasses import dataclass, field
from typing import Literal

Basis = Literal["stuck", "peers", "time", "dominant"]
"""Requests are held there; or it is slower than its peers; or than at other times; or it is a
wait or detour that takes much of the latency."""


@dataclass(frozen=True)
class Place:
    """A service, a whole host, the link between two hosts, or with no field set everywhere."""

    host: str | None = None
    service: str | None = None
    peer_host: str | None = None


@dataclass(frozen=True)
class Cause:
    name: str
    sentence: str
    culprit: Place | None = None
    """A silent service, which takes the blame from the place that waited for it."""


def silence(culprit: Place, sentence: str) -> Cause:
    return Cause(f"no answer from {culprit.service}", sentence, culprit)


@dataclass
class Finding:
    stage: str
    kind: str
    layer: str
    place: Place
    basis: Basis
    excess_ns: float
    """The delay that it accounts for, summed over requests."""
    observed_ns: float
    expected_ns: float
    """These two are per visit against peers, and otherwise per request."""
    trace_key: int
    scope: str = "false"
    """Its rows of the table `visit`."""
    requests: int = 0
    """How many are stuck."""
    share: float = 0
    cause: Cause | None = None
    consequences: list[str] = field(default_factory=list)
    """Stages in which requests wait because of this one."""
    facts: list[str] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)
    """Those whose requests it delays, the most delayed first."""

    @property
    def trace_id(self) -> str:
        return f"{self.trace_key % 2**64:016x}"
