"""Whether a mode's overhead is within its budget, as far as the rounds can tell."""

from blkkin.bench.plan import Mode
from blkkin.cluster.control import DEFAULT_SAMPLE

WITHIN, OVER, UNRESOLVED = "within budget", "over budget", "not resolved"

_STOPPED = 0.25
_DEFAULT_SAMPLING = 0.5
_LIVE = {"paper": 2.0, "iozone": 2.0, "randwrite-4k": 2.5, "mixed-4k": 2.5}
_LIVE_OTHERWISE = 5.0

Interval = tuple[float | None, float | None]


def target(workload: str, mode: Mode) -> float:
    """The project's own budget, in percent."""
    if mode.name == "stopped":
        return _STOPPED
    if mode.sample == DEFAULT_SAMPLE:
        return _DEFAULT_SAMPLING
    return _LIVE.get(workload, _LIVE_OTHERWISE)


def judge(overhead: Interval, control: Interval, budget: float) -> str:
    """A control that differs from its twin shows an error that the intervals do not cover."""
    (low, high), (control_low, control_high) = overhead, control
    if low is None or high is None or control_low is None or control_high is None:
        return UNRESOLVED
    doubt = max(control_low, -control_high, 0)
    if high + doubt <= budget:
        return WITHIN
    return OVER if low - doubt > budget else UNRESOLVED
