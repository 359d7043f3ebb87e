"""One frame of the live view: volumes, OSDs, stages and stuck requests."""

from blkkin.analysis import sample, units
from blkkin.analysis.filters import Selection
from blkkin.analysis.view import Block, Table
from blkkin.analysis.why import stuck
from blkkin.store.reader import Row

WINDOW_NS = 5 * units.SECOND
_SPAN_BUDGET = 200_000


def frame(selection: Selection) -> dict[str, list[Row]]:
    """The last seconds of the selection, unless it says when to begin."""
    store = selection.store
    end = min(store.now_ns, selection.until_ns)
    recent = selection if selection.since_ns else selection.starting_at(end - WINDOW_NS)
    (first,) = store.rows("SELECT coalesce(min(start_ns), 0) AS ns FROM traces")
    seconds = max(end - max(recent.since_ns, first["ns"]), 1) / units.SECOND
    sample.draw(store, f"SELECT *, 0 AS stratum FROM {recent.timed}", _SPAN_BUDGET)
    volumes = store.rows(f"""
        SELECT volume, mode(vm) AS vm, round(sum(weight) / {seconds})::BIGINT AS iops,
               round(sum(weight * byte_count * (op IN ('read', 'write'))::INT) / 1e6 / {seconds}, 2)
               AS mb_per_s,
               round(sum(weight::DOUBLE * duration_ns) / sum(weight) / 1e3)::BIGINT AS mean_us,
               max(duration_ns) // 1000 AS max_us, count(*) FILTER (error <> 0) AS errors
        FROM {recent.traces} WHERE duration_ns IS NOT NULL AND state IN ('complete', 'cut')
        GROUP BY volume HAVING sum(weight) > 0
        ORDER BY sum(weight::DOUBLE * duration_ns) DESC, volume
    """)
    osds = store.rows(f"""
        WITH spent AS (
            SELECT service, host, trace_key, w, stage, sum(critical_ns) AS time,
                   1 / count(*) OVER (PARTITION BY service, trace_key) AS part
            FROM piece JOIN request USING (trace_key)
            WHERE service LIKE 'osd.%' AND peer_host IS NULL
            GROUP BY service, host, trace_key, w, stage),
        staged AS (
            SELECT service, host, stage, sum(w * part) AS requests, sum(w * time) AS time
            FROM spent GROUP BY ALL)
        SELECT service, host, round(sum(requests) / {seconds})::BIGINT AS iops,
               round(sum(time) / sum(requests) / 1e3)::BIGINT AS critical_us,
               round(100 * sum(time) / (SELECT sum(time) FROM stratum), 1) AS percent,
               arg_max(stage, time) AS mostly_in
        FROM staged GROUP BY ALL ORDER BY percent DESC, service
    """)
    stages = store.rows("""
        SELECT stage, kind,
               round(sum(w * critical_ns) / (SELECT sum(weights) FROM stratum) / 1e3, 1) AS mean_us,
               round(100 * sum(w * critical_ns) / (SELECT sum(time) FROM stratum), 1) AS percent
        FROM piece JOIN request USING (trace_key) WHERE critical_ns > 0
        GROUP BY ALL ORDER BY mean_us DESC, stage
    """)
    held = [
        {
            "held_by": finding.place.service,
            "host": finding.place.host,
            "stage": finding.stage,
            "requests": finding.requests,
            "oldest_s": round(finding.observed_ns / units.SECOND, 1),
            "trace_id": finding.trace_id,
        }
        for finding in stuck.findings(selection)
    ]
    return {"stuck": held, "volumes": volumes, "osds": osds, "stages": stages}


def json_rows(views: dict[str, list[Row]]) -> list[Row]:
    return [{"view": name} | row for name, rows in views.items() for row in rows]


def blocks(views: dict[str, list[Row]], now_ns: int, height: int) -> list[Block]:
    """Fits `height` lines, with at least three rows of each table."""
    titles = {"stuck": "Stuck requests", "volumes": "Volumes", "osds": "OSDs", "stages": "Stages"}
    filled = {name: rows for name, rows in views.items() if rows}
    if not filled:
        return [f"{units.moment(now_ns)}: no traced request in the last seconds."]
    room, tables = height - 2 - 4 * len(filled), {}
    for index, name in enumerate(sorted(filled, key=lambda name: len(filled[name]))):
        rows = filled[name][: max(3, room // (len(filled) - index))]
        room -= len(rows)
        part = f" ({len(rows)} of {len(filled[name])})" if len(rows) < len(filled[name]) else ""
        tables[name] = Table(titles[name] + part, rows)
    heading = units.moment(now_ns) + ("" if views["stuck"] else ": no stuck request")
    return [heading, *(tables[name] for name in filled)]
