"""The slowest requests, each with the stage that took most of its time."""

from blkkin.analysis import units
from blkkin.analysis.filters import Selection
from blkkin.analysis.view import Table
from blkkin.store.reader import Row


def slowest(selection: Selection, limit: int) -> list[Row]:
    """Includes the requests that were kept only for being slow."""
    store = selection.store
    store.execute(
        f"CREATE OR REPLACE TEMP TABLE slowest AS FROM {selection.traces}"
        f" WHERE duration_ns IS NOT NULL ORDER BY duration_ns DESC, trace_key LIMIT {limit}"
    )
    return store.rows("""
        WITH worst AS (
            SELECT trace_key, stage, host, service, sum(critical_ns) AS critical_ns
            FROM spans SEMI JOIN (FROM slowest WHERE NOT root_only) USING (trace_key)
            GROUP BY trace_key, stage, host, service
            QUALIFY row_number() OVER (
                PARTITION BY trace_key ORDER BY sum(critical_ns) DESC, stage, service) = 1)
        SELECT trace_id, start_ns, duration_ns, op, byte_count, vm, volume, state, error,
               stage, worst.host, worst.service,
               round(critical_ns / nullif(duration_ns, 0), 6) AS share
        FROM slowest LEFT JOIN worst USING (trace_key) ORDER BY duration_ns DESC, trace_key
    """)


def table(rows: list[Row]) -> Table:
    return Table(
        "Slowest requests",
        [
            {
                "trace": row["trace_id"],
                "start": units.moment(row["start_ns"]),
                "µs": units.cell_us(row["duration_ns"]),
                "request": _request(row),
                "volume": row["volume"],
                "mostly in": row["stage"] and f"{row['stage']} on {row['service']}",
                "%": units.cell_percent(row["share"]),
            }
            for row in rows
        ],
    )


def _request(row: Row) -> str:
    words = [row["op"], units.size(row["byte_count"]) if row["byte_count"] else None]
    words += [f"errno {row['error']}" if row["error"] else None]
    words += [row["state"] if row["state"] != "complete" else None]
    return " ".join(word for word in words if word)
