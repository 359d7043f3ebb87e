"""Requests that have not come back, by the service that holds them."""

from blkkin.analysis.filters import Selection
from blkkin.analysis.units import SECOND
from blkkin.analysis.why.finding import Finding, Place, silence
from blkkin.store.reader import Row

_STUCK_NS = 2 * SECOND


def holders(selection: Selection) -> list[Row]:
    """A stuck request is stuck now, so it counts even if it began before the selected range."""
    store = selection.store
    flying = f"FROM {selection.starting_at(0).traces} WHERE state = 'in_flight'"
    flying += f" AND start_ns <= {store.now_ns - _STUCK_NS}"
    if not store.rows(f"SELECT 1 {flying} LIMIT 1"):
        return []
    return store.rows(f"""
        WITH held AS (
            SELECT stuck.*, root_only,
                   ({store.now_ns} - stuck.start_ns) / count(*) OVER (PARTITION BY trace_key) AS age
            FROM stuck JOIN (SELECT trace_key, root_only {flying}) USING (trace_key)),
        -- A lone root says nothing of where its request is.
        telling AS (FROM held WHERE NOT root_only OR (SELECT bool_and(root_only) FROM held)),
        home AS (
            SELECT service AS peer, arg_max(host, start_ns) AS host FROM spans
            WHERE service IN (SELECT peer FROM telling) GROUP BY service)
        SELECT held_by, CASE WHEN peer IS NULL THEN telling.host ELSE home.host END AS host,
               mode({{'stage': stage, 'kind': kind, 'layer': layer}} ORDER BY age DESC) AS "in",
               bool_or(peer IS NOT NULL) AS silent, count(DISTINCT trace_key) AS requests,
               sum(age) AS waited_ns, {store.now_ns} - min(start_ns) AS longest_ns,
               arg_min(trace_key, start_ns) AS trace_key,
               list_sort(list(DISTINCT coalesce(volume, ''))) AS volumes
        FROM telling LEFT JOIN home USING (peer) GROUP BY ALL ORDER BY waited_ns DESC, held_by
    """)


def findings(selection: Selection) -> list[Finding]:
    return [
        Finding(
            **row["in"],
            place=Place(row["host"], row["held_by"]),
            basis="stuck",
            excess_ns=row["waited_ns"],
            observed_ns=row["longest_ns"],
            expected_ns=0,
            trace_key=row["trace_key"],
            requests=row["requests"],
            volumes=[volume for volume in row["volumes"] if volume],
            cause=silence(
                Place(row["host"], row["held_by"]),
                f"{row['held_by']} does not answer. It is stopped, hung or cut off.",
            )
            if row["silent"]
            else None,
        )
        for row in holders(selection)
    ]
