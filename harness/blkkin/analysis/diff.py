"""Which stages changed between two selections, with intervals.

Requests that follow each other are alike, so they are not independent observations. Each side is
cut into consecutive blocks, and Welch's interval is taken over the blocks' means.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, variance

from blkkin.analysis import sample, units
from blkkin.analysis.filters import Selection
from blkkin.analysis.view import Block, Table
from blkkin.errors import Failure

WHOLE = "(request)"
_BLOCKS = 20
_FEWEST_BLOCKS = 5
_ERROR_RATE = 0.05
# A change counts from this part of its stage, and this part of the request.
_OF_THE_STAGE = 0.05
_OF_THE_REQUEST = 0.005
_LISTED = 15

Blocks = dict[str, dict[str, list[float]]]
"""By operation and stage, the mean critical time per request in each block."""


@dataclass(frozen=True)
class Change:
    op: str
    stage: str
    before_ns: float
    after_ns: float
    margin_ns: float
    verdict: str
    """`slower`, `faster`, or `same` if no change is established."""

    @property
    def change_ns(self) -> float:
        return self.after_ns - self.before_ns

    @property
    def percent(self) -> float | None:
        return 100 * self.change_ns / self.before_ns if self.before_ns else None

    def exceeds(self, percent: float) -> bool:
        return self.verdict == "slower" and (self.percent is None or self.percent > percent)


def measure(selection: Selection) -> Blocks:
    store = selection.store
    if not sample.draw(store, f"SELECT *, op AS stratum FROM {selection.timed}").taken:
        raise selection.absence()
    rows = store.execute(f"""
        WITH blocked AS (
            SELECT trace_key, op, w,
                   ntile({_BLOCKS}) OVER (PARTITION BY op ORDER BY start_ns, trace_key) AS block
            FROM request),
        part AS (
            SELECT trace_key, op, block, max(block) OVER (PARTITION BY op) AS blocks,
                   w / sum(w) OVER (PARTITION BY op, block) AS part
            FROM blocked)
        SELECT op, coalesce(stage, '{WHOLE}'), blocks, block, sum(part * critical_ns)
        FROM piece JOIN part USING (trace_key) WHERE critical_ns > 0
        GROUP BY GROUPING SETS ((op, blocks, block, stage), (op, blocks, block))
    """).fetchall()
    means: Blocks = defaultdict(dict)
    for op, stage, blocks, block, mean in rows:
        means[op].setdefault(stage, [0.0] * blocks)[block - 1] = mean
    return means


def student_quantile(probability: float, freedom: float) -> float:
    """By Fisher's series, since importing SciPy takes as long as the whole command may."""
    z = NormalDist().inv_cdf(probability)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def _margin(before: Sequence[float], after: Sequence[float], error_rate: float) -> float:
    spreads = [(variance(side) / len(side), len(side) - 1) for side in (before, after)]
    total = sum(spread for spread, _ in spreads)
    if not total:
        return 0
    freedom = 1 / sum((spread / total) ** 2 / count for spread, count in spreads)
    return student_quantile(1 - error_rate / 2, freedom) * math.sqrt(total)


def compare(before: Blocks, after: Blocks) -> list[Change]:
    """The intervals hold together with 95% confidence. Changes come first, the largest first."""
    ops = [
        op
        for op in before.keys() & after.keys()
        if min(len(before[op][WHOLE]), len(after[op][WHOLE])) >= _FEWEST_BLOCKS
    ]
    if not ops:
        raise Failure(
            f"the two sides have no operation in common with at least {_FEWEST_BLOCKS} traces each."
        )
    pairs = [(op, stage) for op in ops for stage in before[op].keys() | after[op].keys()]
    changes = []
    for op, stage in pairs:
        old, new = (side[op].get(stage, [0.0] * len(side[op][WHOLE])) for side in (before, after))
        margin, change = _margin(old, new, _ERROR_RATE / len(pairs)), fmean(new) - fmean(old)
        least = max(_OF_THE_STAGE * fmean(old), _OF_THE_REQUEST * fmean(before[op][WHOLE]), margin)
        verdict = "same" if abs(change) <= least else "slower" if change > 0 else "faster"
        changes.append(Change(op, stage, fmean(old), fmean(new), margin, verdict))
    return sorted(
        changes,
        key=lambda c: (c.stage == WHOLE, c.verdict == "same", -abs(c.change_ns), c.op, c.stage),
    )


def json_rows(changes: list[Change]) -> list[dict[str, object]]:
    return [
        {
            "op": change.op,
            "stage": change.stage,
            "before_us": units.microseconds(change.before_ns),
            "after_us": units.microseconds(change.after_ns),
            "change_us": units.microseconds(change.change_ns),
            "ci_low_us": units.microseconds(change.change_ns - change.margin_ns),
            "ci_high_us": units.microseconds(change.change_ns + change.margin_ns),
            "change_percent": change.percent and round(change.percent, 2),
            "verdict": change.verdict,
        }
        for change in changes
    ]


def blocks(changes: list[Change]) -> list[Block]:
    stages = [change for change in changes if change.stage != WHOLE]
    changed = sum(change.verdict != "same" for change in stages)
    shown = [change for change in changes if change.stage == WHOLE] + stages[
        : max(changed, _LISTED)
    ]
    rows = [
        {
            "op": change.op,
            "stage": change.stage,
            "before µs": units.cell_us(change.before_ns),
            "after µs": units.cell_us(change.after_ns),
            "change µs": units.cell_us(change.change_ns),
            "± µs": units.cell_us(change.margin_ns),
            "%": change.percent and round(change.percent, 1),
            "verdict": "" if change.verdict == "same" else change.verdict,
        }
        for change in shown
    ]
    return [
        f"{units.counted(changed, 'stage')} changed." if changed else "No stage changed.",
        Table("Critical time per request, with intervals that hold together at 95%", rows),
    ]
