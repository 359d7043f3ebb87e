"""When each volume was slow, compared with itself at other times.

Time is cut into slices. A slice's expected time is what its requests would have taken at the
latency that their volume reaches, for that operation and size, in its better slices.
"""

from dataclasses import dataclass

from blkkin.analysis.filters import TIMED, Selection
from blkkin.analysis.units import MILLISECOND, SECOND

CLASS = "hash(op, floor(log2(greatest(coalesce(byte_count, 0), 1)) / 2))"
"""Requests of one class have the same operation and about the same size."""

_SHORTEST_SLICE_NS = 250 * MILLISECOND
_MOST_SLICES = 400
_TRACES_PER_SLICE = 8
_HISTORY = 10  # Times the length of the selected range.
_BETTER_SLICES = 0.1
_SLOW = 2
_CALM = 1.5
# A volume is affected if it lost this part of its time, or was very slow for this long.
_LOST_PART = 0.3
_VERY_SLOW = 4
_SUSTAINED_NS = 5 * SECOND


@dataclass(frozen=True)
class Periods:
    """If no volume changed, all selected requests count as slow and none as calm."""

    changed: bool
    population: str
    """`traces` with the column `stratum`: `slow`, `calm`, or `other` for the rest of the load."""
    requests: int
    latency_ns: float
    first_ns: int
    last_ns: int
    usual_ns: float = 0
    load_ratio: float = 1
    """Requests per second while slow, to those while calm."""
    volumes: tuple[str, ...] = ()
    """The affected volumes, the worst first."""

    @property
    def delay_ns(self) -> float:
        return (self.latency_ns - self.usual_ns) * self.requests if self.changed else 0


def _slice(history: Selection, anchor_ns: int) -> None:
    history.store.execute(f"""
        CREATE OR REPLACE TEMP TABLE slice AS
        WITH named AS NOT MATERIALIZED (
            SELECT coalesce(volume, '') AS name, {CLASS} AS class, start_ns, duration_ns, weight
            FROM {history.timed}),
        grid AS (
            SELECT name, greatest(
                {_SHORTEST_SLICE_NS}, (max(start_ns) - min(start_ns))
                // greatest(1, least({_MOST_SLICES}, count(*) // {_TRACES_PER_SLICE}))) AS width
            FROM named GROUP BY name),
        classed AS (
            SELECT name, width, class, floor((start_ns - {anchor_ns}) / width)::BIGINT AS number,
                   sum(weight) AS requests, sum(weight::DOUBLE * duration_ns) AS time
            FROM named JOIN grid USING (name) GROUP BY ALL),
        usual AS (
            SELECT name, class, quantile_disc(time / requests, {_BETTER_SLICES}) AS latency
            FROM classed GROUP BY ALL),
        sliced AS (
            SELECT name, width, number, sum(requests) AS requests, sum(time) AS time,
                   sum(requests * latency) AS expected
            FROM classed JOIN usual USING (name, class) GROUP BY ALL),
        judged AS (
            SELECT *, CASE WHEN number >= 0 AND time > {_SLOW} * expected THEN 'slow'
                           WHEN time <= {_CALM} * expected THEN 'calm' END AS stratum
            FROM sliced),
        affected AS (
            SELECT name,
                   sum(time) FILTER (stratum = 'slow') / sum(expected) FILTER (stratum = 'slow')
                   AS slowdown
            FROM judged GROUP BY name
            HAVING count(*) FILTER (stratum = 'calm') > 0
               AND (sum(time - expected) FILTER (stratum = 'slow')
                        >= {_LOST_PART} * sum(time) FILTER (number >= 0)
                    OR sum(width) FILTER (stratum = 'slow' AND time >= {_VERY_SLOW} * expected)
                        >= {_SUSTAINED_NS}))
        SELECT *, {anchor_ns} + number * width AS first_ns, first_ns + width AS last_ns
        FROM judged JOIN affected USING (name) WHERE stratum IS NOT NULL;

        CREATE OR REPLACE TEMP TABLE phase AS
        SELECT stratum AS phase, first_ns, last_ns FROM slice
        WHERE name = (SELECT name FROM slice ORDER BY slowdown DESC, name LIMIT 1)
    """)


def find(selection: Selection) -> Periods | None:
    """Leaves the table `phase`: the slow and calm times of the worst volume."""
    store = selection.store
    (whole,) = store.rows(f"""
        SELECT sum(weight) AS requests, sum(weight::DOUBLE * duration_ns) / requests AS latency_ns,
               min(start_ns) AS first_ns, max(start_ns) + 1 AS last_ns
        FROM {selection.timed}
    """)
    if not whole["requests"]:
        return None
    first, last = whole["first_ns"], whole["last_ns"]
    history = selection.starting_at(first - _HISTORY * max(last - first, 6 * SECOND))
    _slice(history, first)
    (slow,) = store.rows("""
        SELECT sum(requests) AS requests, sum(time) / sum(requests) AS latency_ns,
               sum(expected) / sum(requests) AS usual_ns,
               min(first_ns) AS first_ns, max(last_ns) AS last_ns,
               sum(requests) / sum(width)
               / (SELECT sum(requests) / sum(width) FROM slice WHERE stratum = 'calm') AS load_ratio
        FROM slice WHERE stratum = 'slow'
    """)
    if not slow["requests"]:
        store.execute(f"INSERT INTO phase VALUES ('slow', {first}, {last})")
        population = f"""
            SELECT *, CASE WHEN {selection.where} THEN 'slow' ELSE 'other' END AS stratum
            FROM traces WHERE {TIMED} AND start_ns >= {first} AND start_ns < {last}"""
        return Periods(False, population, **whole)
    volumes = store.execute(
        "SELECT name FROM slice GROUP BY name, slowdown ORDER BY -slowdown, name"
    )
    population = f"""
        SELECT t.* EXCLUDE (chosen), coalesce(CASE WHEN chosen THEN stratum END, 'other') AS stratum
        FROM (SELECT *, {selection.condition} AS chosen FROM traces
              WHERE {TIMED} AND start_ns >= {history.since_ns} AND start_ns < {last}) t
        LEFT JOIN (SELECT DISTINCT name, width FROM slice) g ON g.name = coalesce(t.volume, '')
        LEFT JOIN slice s ON s.name = g.name
              AND s.number = floor((t.start_ns - {first}) / g.width)::BIGINT"""
    slow["last_ns"] = min(slow["last_ns"], last)
    return Periods(True, population, volumes=tuple(row[0] for row in volumes.fetchall()), **slow)
