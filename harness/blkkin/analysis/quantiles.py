"""Weighted quantiles without sorting every request."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from blkkin.store import Store


def fine_bin(column: str) -> str:
    """Groups values that lie within 0.1% of each other."""
    return f"floor(ln(greatest({column}, 0) + 1) * 1000)"


class Distribution:
    """From narrow bins, each given as its least value, greatest value and weight."""

    def __init__(self, bins: Iterable[tuple[int, int, float]]) -> None:
        self._bins = sorted(bins)
        self._running = list(accumulate(weight for _, _, weight in self._bins))

    def __bool__(self) -> bool:
        return bool(self._bins)

    def around(self, quantile: float) -> tuple[int, int]:
        """The least and greatest value of the bin in which the quantile lies."""
        index = bisect_left(self._running, quantile * self._running[-1])
        return self._bins[index][:2]

    def quantile(self, quantile: float) -> int:
        return self.around(quantile)[1]

    def start_of_top(self, fraction: float) -> int:
        """The least value of the bins that hold the greatest `fraction` of the weight."""
        return self.around(1 - fraction + 1e-12)[0]


def distribution(store: Store, traces: str, column: str = "duration_ns") -> Distribution:
    query = (
        f"SELECT min({column}), max({column}), sum(weight) FROM {traces}"
        f" WHERE {column} IS NOT NULL GROUP BY {fine_bin(column)}"
    )
    return Distribution(store.execute(query).fetchall())
