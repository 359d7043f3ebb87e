"""The evidence: the sample's spans as the table `visit`, and its sums by stage and place."""

from dataclasses import dataclass

from blkkin.analysis.units import MILLISECOND
from blkkin.analysis.why.finding import Finding, Place
from blkkin.analysis.why.periods import CLASS
from blkkin.catalogue import stages
from blkkin.store import Store, literal

_MOMENT_NS = 250 * MILLISECOND
_LASTING_MOMENTS = 4
_LONG_STALL_NS = 1000 * MILLISECOND


@dataclass(frozen=True)
class Cell:
    """The visits of one class of requests to one stage in one place. Sums are weighted."""

    slow: bool
    request_class: int
    detour: str | None
    """The outermost detour that the visits are part of."""
    stage: str
    kind: str
    layer: str
    place: Place
    critical_ns: float
    own_ns: float
    """Like `critical_ns`, but with the visits that were off the critical path."""
    visits: float
    samples: int
    worst: tuple[float, int]
    """The longest critical time, and its trace."""


@dataclass(frozen=True)
class Evidence:
    cells: list[Cell]
    requests: dict[tuple[bool, int], float]
    """By whether they were slow, and their class."""
    reached: dict[tuple[int, str], dict[Place, float]]
    """By class and layer, how many slow requests came to each service."""


def _create(store: Store) -> None:
    """A round trip's own time is the peer's: nothing else shows a peer that is silent.

    A link is the same in both directions, since clock correction evens the two out.
    """
    detours = ", ".join(literal(name) for name, stage in stages().items() if stage.detour)
    store.execute(f"""
        CREATE OR REPLACE TEMP TABLE visit AS
        WITH detour AS (
            SELECT trace_key, stage, start_ns, start_ns + duration_ns AS end_ns FROM piece
            WHERE stage IN ({detours or "NULL"}) AND critical_ns > 0
            QUALIFY start_ns >= coalesce(max(end_ns) OVER (
                PARTITION BY trace_key ORDER BY start_ns, end_ns DESC
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)),
        parent AS (SELECT DISTINCT trace_key, parent_id AS span_id FROM piece),
        home AS (SELECT service, min(host) AS host FROM piece GROUP BY service),
        phased AS (
            SELECT trace_key, stratum, w, volume, byte_count, {CLASS} AS class, phase
            FROM request LEFT JOIN phase ON start_ns >= first_ns AND start_ns < last_ns)
        SELECT r.*, p.stage, p.kind, p.layer, p.start_ns, p.duration_ns, p.critical_ns, p.object,
               detour.stage AS detour, p.peer AS receiver, p.peer_host AS receiver_host,
               CASE WHEN parent.span_id IS NULL AND p.span_id IS NOT NULL THEN p.duration_ns
                    WHEN p.critical_ns > 0 THEN p.critical_ns END AS own_ns,
               CASE WHEN p.peer_host IS NOT NULL THEN least(p.host, p.peer_host)
                    WHEN p.kind = 'group' AND p.peer IS NOT NULL THEN home.host
                    ELSE p.host END AS host,
               CASE WHEN p.peer_host IS NOT NULL THEN NULL
                    WHEN p.kind = 'group' THEN coalesce(p.peer, p.service)
                    ELSE p.service END AS service,
               CASE WHEN p.peer_host IS NOT NULL THEN greatest(p.host, p.peer_host) END AS peer_host
        FROM piece p JOIN phased r USING (trace_key)
        LEFT JOIN parent ON parent.trace_key = p.trace_key AND parent.span_id = p.span_id
        LEFT JOIN home ON home.service = p.peer
        LEFT JOIN detour ON detour.trace_key = p.trace_key AND p.start_ns >= detour.start_ns
                        AND p.start_ns + p.duration_ns <= detour.end_ns
        WHERE own_ns IS NOT NULL
    """)


def gather(store: Store) -> Evidence:
    _create(store)
    sums = store.rows("""
        SELECT stratum = 'slow' AS slow, class AS request_class, detour, stage, kind, layer,
               (host, service, peer_host) AS place,
               sum(w * critical_ns) AS critical_ns, sum(w * own_ns) AS own_ns, sum(w) AS visits,
               count(*) AS samples, (max(critical_ns), arg_max(trace_key, critical_ns)) AS worst
        FROM visit WHERE stratum <> 'other'
        GROUP BY stratum, class, detour, stage, kind, layer, host, service, peer_host ORDER BY ALL
    """)
    cells = [Cell(place=Place(*row.pop("place")), **row) for row in sums]
    requests = store.execute(
        f"SELECT stratum = 'slow', {CLASS}, sum(w) FROM request"
        " WHERE stratum <> 'other' GROUP BY ALL"
    ).fetchall()
    reached: dict[tuple[int, str], dict[Place, float]] = {}
    for group, layer, host, service, count in store.execute("""
        SELECT class, layer, host, service, sum(w)
        FROM (SELECT DISTINCT trace_key, w, class, layer, host, service FROM visit
              WHERE stratum = 'slow' AND kind <> 'group' AND service IS NOT NULL)
        GROUP BY ALL
    """).fetchall():
        reached.setdefault((group, layer), {})[Place(host, service)] = count
    return Evidence(cells, {(slow, group): count for slow, group, count in requests}, reached)


def is_lasting(store: Store, finding: Finding) -> bool:
    """One brief stall holds up every request in flight, and could have struck anywhere."""
    (row,) = store.rows(f"""
        SELECT sum(time) ** 2 / sum(time ** 2) AS moments, max(longest) AS longest
        FROM (SELECT sum(w * critical_ns) AS time, max(critical_ns) AS longest
              FROM visit WHERE stratum = 'slow' AND {finding.scope}
              GROUP BY start_ns // {_MOMENT_NS})
    """)
    return bool(row["moments"] >= _LASTING_MOMENTS or row["longest"] >= _LONG_STALL_NS)


def delayed_volumes(store: Store, finding: Finding) -> list[str]:
    rows = store.rows(f"""
        SELECT volume FROM visit WHERE stratum = 'slow' AND volume IS NOT NULL AND {finding.scope}
        GROUP BY volume HAVING sum(w * critical_ns) > 0 ORDER BY sum(w * critical_ns) DESC, volume
    """)
    return [row["volume"] for row in rows]
