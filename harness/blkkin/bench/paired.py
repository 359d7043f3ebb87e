"""Statistics over rounds in which each mode was measured once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
_RESAMPLES = 4000


@dataclass(frozen=True)
class Ratio:
    estimate: float
    low: float | None
    high: float | None


def ratio(values: Sequence[float], baselines: Sequence[float]) -> Ratio:
    """The geometric mean of the rounds' ratios, with a bootstrapped interval.

    Comparing within a round cancels drift. One round gives no interval.
    """
    logs = np.log(np.divide(values, baselines))
    count = len(logs)
    if count < 2:
        return Ratio(float(np.exp(logs[0])), None, None)
    means = np.random.default_rng(0).choice(logs, (_RESAMPLES, count)).mean(axis=1)
    # With few rounds, the bootstrap's own interval is too narrow: it knows neither that the
    # spread is itself an estimate, nor that resampling shrinks it.
    tail = (1 - CONFIDENCE) / 2
    widening = stats.t.ppf(tail, count - 1) / stats.norm.ppf(tail) * np.sqrt(count / (count - 1))
    low, high = logs.mean() + widening * (np.quantile(means, [tail, 1 - tail]) - logs.mean())
    return Ratio(float(np.exp(logs.mean())), float(np.exp(low)), float(np.exp(high)))
