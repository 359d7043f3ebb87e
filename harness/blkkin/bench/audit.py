"""The check that a live round traced what it was meant to. An idle tracer has no overhead."""

from dataclasses import dataclass
from pathlib import Path

from blkkin.bench.machine import DiskCounts
from blkkin.bench.result import Result
from blkkin.errors import Failure
from blkkin.store import open_store
from blkkin.store.schema import MANIFEST
from blkkin.store.snapshot import read_json

# A trace that has lost its root has no volume. Counters are running totals, which go on from
# round to round where the session does.
_COUNTS = """
WITH made AS (
    SELECT state, root_only, span_count FROM traces
    WHERE start_ns BETWEEN $start AND $end AND coalesce(op IN ('read', 'write'), true)
      AND coalesce(volume = $volume, $alone)
), counted AS (
    SELECT max(requests) - coalesce(max(requests) FILTER (time_ns < $start), 0) AS requests,
           max(bytes) - coalesce(max(bytes) FILTER (time_ns < $start), 0) AS bytes
    FROM counters WHERE volume = $volume AND op IN ('read', 'write') GROUP BY stream, volume_id, op
)
SELECT
    (SELECT count(*) FROM made WHERE state = 'complete' AND NOT root_only) AS complete,
    (SELECT count(*) FROM made WHERE state NOT IN ('complete', 'cut')) AS incomplete,
    (SELECT coalesce(sum(requests), 0) FROM counted) AS counted,
    (SELECT coalesce(sum(greatest(records, batches)), 0) FROM losses
     WHERE time_ns >= $start) AS lost,
    (SELECT coalesce(sum(bytes), 0) FROM counted) AS counted_bytes,
    (SELECT count(*) FROM made WHERE state = 'cut') AS cut,
    (SELECT coalesce(sum(span_count) / (SELECT sum(span_count) FROM traces), 0) FROM made)
        * $store_bytes AS stored_bytes
"""
_TRACE_TABLES = ("traces", "spans", "annotations", "links")


@dataclass(frozen=True)
class Counts:
    complete: int
    incomplete: int
    counted: int
    """Requests by the root's own counters."""
    lost: int
    """Records. A lost batch of unknown size counts as one."""
    counted_bytes: int = 0
    cut: int = 0
    stored_bytes: int = 0
    """The round's share of the store, by its spans. Files hold several rounds."""


@dataclass(frozen=True)
class Made:
    """The reads and writes that reached the volume, by a witness other than the tracer."""

    witness: str
    requests: int | None
    """None where only the bytes are known."""
    bytes: int


def made(result: Result, disk: DiskCounts | None, *, through_files: bool) -> Made:
    """A kernel between the tool and QEMU splits and merges requests."""
    if disk:
        return Made("The guest", None if disk.flushes else disk.requests, disk.bytes)
    if through_files:
        return Made("IOZone", None, result.bytes + result.untimed_bytes)
    return Made("fio", result.requests - result.discards, result.bytes)


def count(store: Path, volume: str, start_ns: int, end_ns: int, *, alone: bool) -> Counts:
    """Of the volume's newest round. `alone` says that no other volume was traced."""
    with open_store(store) as opened:
        segments = read_json(opened.folder / MANIFEST)["segments"]
        size = sum(each["tables"].get(table, 0) for each in segments for table in _TRACE_TABLES)
        values = {"start": start_ns, "end": end_ns, "volume": volume, "alone": alone}
        row = opened.rows(_COUNTS, {**values, "store_bytes": size})[0]
    return Counts(**{name: int(value) for name, value in row.items()})


def check(counts: Counts, made: Made, sample: str, *, may_be_cut: bool = False) -> None:
    """A difference is accepted only if it is small and the tracer has itself reported a loss."""

    def agrees(found: int, expected: int) -> bool:
        return expected - (expected // 100 if counts.lost else 0) <= found <= expected

    requests = counts.counted if made.requests is None else made.requests
    whole = counts.complete + counts.cut * may_be_cut
    others = counts.complete + counts.cut + counts.incomplete - whole
    if (
        agrees(whole if sample == "all" else counts.counted, requests)
        and agrees(requests - others, requests)
        and (made.requests is not None or agrees(counts.counted_bytes, made.bytes))
    ):
        return
    did = f"moved {made.bytes} bytes" if made.requests is None else f"made {requests} requests"
    raise Failure(
        f"{made.witness} {did}, but the store has {whole} complete traces and {others} others, "
        f"the root counted {counts.counted} requests of {counts.counted_bytes} bytes, and "
        f"{counts.lost} records were lost. `blkkin doctor` checks the tracing set-up."
    )
