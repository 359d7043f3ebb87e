"""What was in the way of a stage that stands out."""

from blkkin.analysis import units
from blkkin.analysis.why.finding import Cause, Finding, Place, silence
from blkkin.catalogue import stages
from blkkin.store import Store

_MOMENT_NS = 500 * units.MILLISECOND
_MOST = 0.6
# How much more often background work must be there in slow times than in calm ones.
_LIFT = 1.5
_UNDECLARED_LIFT = 3
_LOAD_RISE = 2
_BYTES_LIKE_A_REQUEST = 64 * 1024
_CONCURRENT = 2
_TCP_TIMEOUT_NS = 200 * units.MILLISECOND
_SILENCE_NS = units.SECOND


def _looks_like_loss(store: Store, finding: Finding) -> bool:
    """Loss holds up some messages for long. A link that delays all alike has another fault."""
    (row,) = store.rows(f"""
        SELECT quantile_disc(own_ns, 0.5) < sum(w * own_ns) / sum(w) / 2 AS uneven,
               coalesce(sum(w * own_ns) FILTER (own_ns >= {_TCP_TIMEOUT_NS}), 0)
               >= {_MOST} * sum(w * own_ns) AS timed_out
        FROM visit WHERE stratum = 'slow' AND {finding.scope}
    """)
    return bool(row["timed_out"] or (row["uneven"] and finding.basis == "peers"))


def _background(store: Store, finding: Finding, changed: bool) -> Cause | None:
    """Work that ran in the same service, or at an end of the same link, at about that time."""
    rows = store.rows(f"""
        WITH delay AS (
            SELECT host, service, peer_host, start_ns // {_MOMENT_NS} AS moment,
                   sum(w * critical_ns) FILTER (stratum = 'slow') AS time
            FROM visit WHERE {finding.scope} AND stratum = 'slow' GROUP BY ALL),
        place AS (SELECT host, service, peer_host, sum(time) AS time FROM delay GROUP BY ALL),
        calm AS (
            SELECT DISTINCT unnest(generate_series(first_ns // {_MOMENT_NS},
                                                   (last_ns - 1) // {_MOMENT_NS})) AS moment
            FROM phase WHERE phase = 'calm'),
        home AS (SELECT service AS peer, min(host) AS peer_host FROM piece GROUP BY service),
        turn AS (
            SELECT stage, kind, host, service, home.peer_host, start_ns // {_MOMENT_NS} AS first,
                   coalesce(start_ns + duration_ns, {store.now_ns}) // {_MOMENT_NS} AS last,
                   sum(duration_ns) AS busy
            FROM background LEFT JOIN home USING (peer)
            WHERE start_ns <= (SELECT max(last_ns) FROM phase) + 2 * {_MOMENT_NS}
              AND coalesce(start_ns + duration_ns, {store.now_ns})
                  >= (SELECT min(first_ns) FROM phase) - 2 * {_MOMENT_NS}
            GROUP BY ALL),
        present AS (
            SELECT stage, kind, host, service, peer_host, time, moment, sum(busy) AS busy
            FROM (SELECT stage, kind, p.*, busy,
                         unnest(generate_series(first - 1, last + 1)) AS moment
                  FROM turn t JOIN place p
                    ON (t.host = p.host AND t.service = p.service)
                    OR (p.peer_host IS NOT NULL AND t.host IN (p.host, p.peer_host)
                        AND coalesce(t.peer_host, t.host) IN (p.host, p.peer_host)))
            GROUP BY ALL)
        SELECT stage, kind, sum(d.time) / (SELECT sum(time) FROM place) AS while_slow,
               coalesce(sum(p.time) FILTER (p.moment IN (FROM calm)) / (SELECT sum(time) FROM place)
                        / (SELECT count(*) FROM calm), 0) AS while_calm
        FROM present p LEFT JOIN delay d
          ON d.moment = p.moment AND d.host = p.host AND d.service IS NOT DISTINCT FROM p.service
         AND d.peer_host IS NOT DISTINCT FROM p.peer_host
        GROUP BY ALL HAVING while_slow >= {_MOST}
        ORDER BY sum(busy * d.time) DESC NULLS LAST, stage
    """)
    catalogue = stages()
    declared = catalogue[finding.stage].hindered_by if finding.stage in catalogue else ()
    for row in sorted(rows, key=lambda row: row["stage"] not in declared):
        if row["kind"] == "network":
            # Loss strikes at random, so its calm times are only the lucky ones.
            fits = finding.kind == "network" and _looks_like_loss(store, finding)
        elif row["stage"] in declared:
            fits = row["while_slow"] >= _LIFT * row["while_calm"]
        else:
            fits = changed and row["while_slow"] >= _UNDECLARED_LIFT * row["while_calm"]
        if fits:
            means = catalogue[row["stage"]].means if row["stage"] in catalogue else ""
            return Cause(
                row["stage"],
                f"{row['stage']}, seen there during {units.percent(row['while_slow'])} of the"
                f" delay. {means}".strip(),
            )
    return None


def _receiver(store: Store, finding: Finding, changed: bool) -> Cause | None:
    """Messages lay in the socket of a service that did nothing for most of that time."""
    if finding.kind != "network":
        return None
    rows = store.rows(f"""
        WITH message AS (FROM visit WHERE stratum = 'slow' AND {finding.scope})
        SELECT receiver, receiver_host, max(duration_ns) AS longest
        FROM (FROM message WHERE duration_ns >= {_SILENCE_NS} AND receiver IS NOT NULL) m
        ANTI JOIN piece p ON p.service = m.receiver AND p.host = m.receiver_host
         AND p.start_ns - m.start_ns BETWEEN m.duration_ns // 4 AND m.duration_ns // 4 * 3
        GROUP BY ALL
        HAVING sum(w * critical_ns) >= {_MOST} * (SELECT sum(w * critical_ns) FROM message)
    """)
    if not rows:
        return None
    (row,) = rows
    return silence(
        Place(row["receiver_host"], row["receiver"]),
        f"{row['receiver']} read nothing for {units.duration(row['longest'])}."
        " It was stopped, hung or cut off.",
    )


def _volume(store: Store, finding: Finding, changed: bool) -> Cause | None:
    """A volume that makes most of the load on the stage, while others wait in it."""
    if not changed and finding.basis == "peers":
        return None
    rows = store.rows(f"""
        WITH load AS (
            SELECT volume, phase, stratum,
                   w * (1 + coalesce(byte_count, 0) / {_BYTES_LIKE_A_REQUEST}) AS load
            FROM (SELECT DISTINCT trace_key, volume, phase, stratum, w, byte_count
                  FROM visit WHERE {finding.scope}))
        SELECT volume, bool_or(stratum = 'slow') AS suffers,
               coalesce(sum(load) FILTER (phase = 'slow') / slow_ns, 0) AS while_slow,
               coalesce(sum(load) FILTER (phase = 'calm') / calm_ns, 0) AS while_calm
        FROM load, (SELECT sum(last_ns - first_ns) FILTER (phase = 'slow') AS slow_ns,
                           sum(last_ns - first_ns) FILTER (phase = 'calm') AS calm_ns FROM phase)
        GROUP BY volume, slow_ns, calm_ns ORDER BY while_slow DESC, volume
    """)
    if not any(row["suffers"] for row in rows[1:]) or not rows[0]["while_slow"]:
        return None
    top = rows[0]
    part = top["while_slow"] / sum(row["while_slow"] for row in rows)
    if part < _MOST or top["while_slow"] < _LOAD_RISE * top["while_calm"] or not top["volume"]:
        return None
    return Cause(
        f"volume {top['volume']}",
        f"volume {top['volume']}, which made {units.percent(part)} of the load there.",
    )


def _object(store: Store, finding: Finding, changed: bool) -> Cause | None:
    """One object that is busy, while several requests for it wait."""
    if finding.kind != "wait":
        return None
    (top,) = store.rows(f"""
        WITH slow AS (FROM visit WHERE stratum = 'slow'),
        wall AS (SELECT sum(last_ns - first_ns) AS ns FROM phase WHERE phase = 'slow'),
        target AS (
            SELECT trace_key, min(object) AS target FROM slow
            GROUP BY trace_key HAVING target = max(object)),
        wanted AS (
            SELECT coalesce(object, target) AS name, sum(w * critical_ns) AS time
            FROM slow LEFT JOIN target USING (trace_key) WHERE {finding.scope} GROUP BY name)
        SELECT name AS object, time / sum(time) OVER () AS part, time / ns AS waiting,
               (SELECT sum(w * critical_ns) FROM slow WHERE slow.object = name) / ns AS busy
        FROM wanted, wall ORDER BY time DESC, name LIMIT 1
    """)
    if top["object"] is None or min(top["part"], top["busy"]) < _MOST:
        return None
    if top["waiting"] < _CONCURRENT:
        return None
    return Cause(
        f"object {top['object']}",
        f"other requests for the object {top['object']}, which has {units.percent(top['part'])}"
        f" of this wait. On average {top['waiting']:.1f} requests were waiting for it.",
    )


def find(store: Store, finding: Finding, *, changed: bool) -> Cause | None:
    found = (rule(store, finding, changed) for rule in (_volume, _background, _receiver, _object))
    return next(filter(None, found), None)
