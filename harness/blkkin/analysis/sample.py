"""The working set of an analysis: the temporary tables `request` and `piece`.

`request` holds rows of `traces`, each with `w`, the number of requests that it stands for.
`piece` holds their spans. A small selection is taken whole. Of a large one, a sample is taken,
so that time and memory stay bounded. It is the same sample each time.
"""

from dataclasses import dataclass

from blkkin.store import Store

SPAN_BUDGET = 1_000_000

_PIECE = (
    "span_id, parent_id, host, service, layer, stage, kind, start_ns, duration_ns, object, pg,"
    " peer, peer_host"
)


@dataclass(frozen=True)
class Sample:
    traces: int
    """How many there were to choose from."""
    taken: int

    def note(self) -> list[str]:
        if self.taken == self.traces:
            return []
        return [f"Stage times are estimated from {self.taken:,} of the {self.traces:,} traces."]


def draw(store: Store, population: str, budget: int = SPAN_BUDGET) -> Sample:
    """`population` is a query on `traces` with the added column `stratum`.

    Each stratum gets an equal part of the budget. Half of that goes by weight and half by time
    taken, so a rare slow request is not missed. The weights are then scaled so that each
    stratum's total time is exact.
    """
    store.execute(f"""
        CREATE OR REPLACE TEMP TABLE stratum AS
        SELECT stratum, count(*) AS traces, sum(span_count) AS spans,
               sum(weight)::DOUBLE AS weights,
               greatest(sum(weight::DOUBLE * duration_ns), 1) AS time
        FROM ({population}) GROUP BY stratum;

        CREATE OR REPLACE TEMP TABLE request AS
        WITH allowed AS (
            SELECT *,
                   sum(spans) OVER () <= {budget} OR spans <= {budget} / count(*) OVER () AS whole,
                   {budget} / count(*) OVER () * traces / spans AS wanted
            FROM stratum),
        chosen AS (
            SELECT trace_key, stratum, op, volume, byte_count, start_ns, duration_ns, weight,
                   time, whole,
                   CASE WHEN whole THEN 1
                        ELSE least(1, wanted * weight * (0.5 / weights + 0.5 * duration_ns / time))
                   END AS chance
            FROM ({population}) JOIN allowed USING (stratum)
            WHERE hash(trace_key) % 1000000007 < chance * 1000000007)
        SELECT * EXCLUDE (weight, time, whole, chance),
               weight / chance * CASE WHEN whole THEN 1
                   ELSE time / sum(weight / chance * duration_ns) OVER (PARTITION BY stratum)
               END AS w
        FROM chosen;

        CREATE OR REPLACE TEMP TABLE piece AS
        SELECT trace_key, {_PIECE}, critical_ns::DOUBLE AS critical_ns
        FROM spans SEMI JOIN request USING (trace_key)
    """)
    (counts,) = store.rows("""
        SELECT (SELECT coalesce(sum(traces), 0) FROM stratum) AS traces,
               (SELECT count(*) FROM request) AS taken,
               EXISTS (FROM links SEMI JOIN request USING (trace_key)) AS linked
    """)
    if counts["linked"]:
        _follow_links(store)
    return Sample(counts["traces"], counts["taken"])


def _follow_links(store: Store) -> None:
    """Passes the time that a request waited for another to the stages that the other was in."""
    store.execute(f"""
        CREATE OR REPLACE TEMP TABLE waiter AS
        SELECT trace_key, span_id AS wait_id, to_trace_key, to_span_id, critical_ns AS waited,
               start_ns AS wait_start, start_ns + duration_ns AS wait_end
        FROM piece JOIN links USING (trace_key, span_id) WHERE critical_ns > 0;

        CREATE OR REPLACE TEMP TABLE carried AS
        WITH carrier AS MATERIALIZED (
            SELECT trace_key AS to_trace_key, {_PIECE}, critical_ns,
                   start_ns + duration_ns AS end_ns
            FROM spans WHERE trace_key IN (SELECT to_trace_key FROM waiter)),
        target AS (
            SELECT to_trace_key, span_id AS to_span_id, start_ns AS first, end_ns AS last
            FROM carrier),
        shared AS (
            SELECT trace_key, wait_id, waited, {_PIECE},
                   critical_ns / duration_ns
                   * (least(end_ns, wait_end) - greatest(start_ns, wait_start)) AS part
            FROM waiter JOIN target USING (to_trace_key, to_span_id)
                 JOIN carrier USING (to_trace_key)
            WHERE critical_ns > 0 AND start_ns >= first AND end_ns <= last
              AND end_ns > wait_start AND start_ns < wait_end)
        SELECT trace_key, wait_id, {_PIECE},
               part * least(1, waited / sum(part) OVER (PARTITION BY trace_key, wait_id))
               AS critical_ns
        FROM shared;

        UPDATE piece SET critical_ns = greatest(piece.critical_ns - passed, 0)
        FROM (SELECT trace_key, wait_id, sum(critical_ns) AS passed FROM carried GROUP BY ALL) c
        WHERE piece.trace_key = c.trace_key AND piece.span_id = c.wait_id;

        INSERT INTO piece BY NAME
        SELECT * EXCLUDE (wait_id) REPLACE (NULL AS span_id, wait_id AS parent_id) FROM carried
    """)
