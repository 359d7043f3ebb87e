"""Statistics over rounds in which each mode was measured once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

CONFIDENCE = 0.95
_RESAMPLES = 4000


@dataclass(frozen=True)
class Ratio:
    estimate: float
    low: float | None
    high: float | None


def _bootstrap(count: int, of_rounds: Callable[[NDArray[np.intp]], NDArray[np.float64]]) -> Ratio:
    """`of_rounds` gives the figure for each row of round numbers. One round gives no interval."""
    estimate = float(of_rounds(np.arange(count)[np.newaxis])[0])
    if count < 2:
        return Ratio(estimate, None, None)
    figures = of_rounds(np.random.default_rng(0).choice(count, (_RESAMPLES, count)))
    # With few rounds, the bootstrap's own interval is too narrow: it knows neither that the
    # spread is itself an estimate, nor that resampling shrinks it.
    tail = (1 - CONFIDENCE) / 2
    widening = stats.t.ppf(tail, count - 1) / stats.norm.ppf(tail) * np.sqrt(count / (count - 1))
    low, high = estimate + widening * (np.quantile(figures, [tail, 1 - tail]) - estimate)
    return Ratio(estimate, float(low), float(high))


def ratio(values: Sequence[float], baselines: Sequence[float]) -> Ratio:
    """The geometric mean of the rounds' ratios. Comparing within a round cancels drift."""
    logs = np.log(np.divide(values, baselines))
    mean = _bootstrap(len(logs), lambda rounds: logs[rounds].mean(axis=1))
    low, high = (None if end is None else float(np.exp(end)) for end in (mean.low, mean.high))
    return Ratio(float(np.exp(mean.estimate)), low, high)


def ratio_of_sums(values: Sequence[float], baselines: Sequence[float]) -> Ratio:
    """For differences, which noise can make zero or negative in a round."""
    above, below = np.array(values), np.array(baselines)
    return _bootstrap(len(above), lambda rounds: above[rounds].sum(1) / below[rounds].sum(1))
