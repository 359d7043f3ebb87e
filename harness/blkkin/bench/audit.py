"""The check that a live round traced what it was meant to. An idle tracer has no overhead."""

from dataclasses import dataclass
from pathlib import Path

from blkkin.errors import Failure
from blkkin.store import open_store

_COUNTS = """
WITH made AS (
    SELECT state, root_only, weight FROM traces
    WHERE start_ns BETWEEN $start AND $end AND coalesce(op IN ('read', 'write'), true)
), counted AS (
    SELECT max(requests) AS requests FROM counters
    WHERE time_ns >= $start AND op IN ('read', 'write') GROUP BY stream, volume_id, op
)
SELECT
    (SELECT count(*) FROM made WHERE state = 'complete' AND NOT root_only) AS complete,
    (SELECT count(*) FROM made WHERE state <> 'complete') AS incomplete,
    (SELECT coalesce(sum(requests), 0) FROM counted) AS counted,
    (SELECT coalesce(sum(greatest(records, batches)), 0) FROM losses
     WHERE time_ns >= $start) AS lost
"""


@dataclass(frozen=True)
class Counts:
    complete: int
    incomplete: int
    counted: int
    """Requests by the root's own counters."""
    lost: int
    """Records. A lost batch of unknown size counts as one."""


def count(store: Path, start_ns: int, end_ns: int) -> Counts:
    """Of the newest round in the store."""
    with open_store(store) as opened:
        row = opened.rows(_COUNTS, {"start": start_ns, "end": end_ns})[0]
    return Counts(**{name: int(value) for name, value in row.items()})


def check(counts: Counts, requests: int, sample: str) -> None:
    """A difference is accepted only if it is small and the tracer has itself reported a loss."""
    found = counts.complete if sample == "all" else counts.counted
    slack = requests // 100 if counts.lost else 0
    if not requests - slack <= found <= requests or counts.incomplete > slack:
        raise Failure(
            f"fio made {requests} requests, but the store has {counts.complete} complete traces "
            f"and {counts.incomplete} others, the root counted {counts.counted} requests, and "
            f"{counts.lost} records were lost. `blkkin doctor` checks the tracing set-up."
        )
