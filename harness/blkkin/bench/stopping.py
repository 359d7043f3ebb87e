"""When a workload has had enough rounds."""

import math
import time
from dataclasses import dataclass

from blkkin.bench import summary
from blkkin.bench.folder import RunFolder
from blkkin.bench.plan import CONTROL, MAX_ROUNDS
from blkkin.errors import BadInput

DEFAULT_MINUTES = 30


@dataclass(frozen=True)
class Limits:
    precision: float | None = None
    """Rounds go on until no interval is wider than twice this, in percentage points."""
    minutes: float | None = None

    def __post_init__(self) -> None:
        for option, value in (("--precision", self.precision), ("--time-limit", self.minutes)):
            if value is not None and not 0 < value < math.inf:
                raise BadInput(f"{option} must be above 0.")

    @property
    def seconds(self) -> float:
        return 60 * (self.minutes or (DEFAULT_MINUTES if self.precision else math.inf))


def half_width(rows: list[summary.Row]) -> float:
    """Of the widest interval, the control's apart."""
    compared = [row for row in rows if row["baseline"] and row["mode"] != CONTROL]
    if any(row["overhead_low"] is None for row in compared):
        return math.inf
    return float(max((row["overhead_high"] - row["overhead_low"]) / 2 for row in compared))


def is_enough(folder: RunFolder, case: tuple[str, str], rounds: int, limits: Limits) -> bool:
    """It looks only at the intervals' width. Stopping at a wished-for verdict would bias them."""
    if rounds < folder.plan.rounds:
        return False
    if limits.precision is None or rounds >= MAX_ROUNDS:
        return True
    return half_width(summary.case_rows(folder, *case)) <= limits.precision


def next_round(
    folder: RunFolder, case: tuple[str, str], limits: Limits, deadline: float = math.inf
) -> int | None:
    """A round that was begun is finished, and however late it is, there is a first."""
    finished = folder.finished(*case)
    if not finished:
        return 1
    last = finished[-1].round
    if any(trial not in finished for trial in folder.plan.round(*case, last)):
        return last
    if time.monotonic() > deadline or is_enough(folder, case, last, limits):
        return None
    return last + 1
