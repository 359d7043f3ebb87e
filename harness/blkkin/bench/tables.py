"""A run's summary as tables: for people, in Markdown and as CSV."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from blkkin.analysis import query
from blkkin.analysis.view import Table
from blkkin.output import printable

Row = dict[str, Any]
Summary = Mapping[str, Any]

# Kogias et al., 2014: MB/s, and ms per write.
_PUBLISHED = {"off": (12.7, 5.16), "stopped": (11.8, 5.56), "live all": (11.0, 5.94)}


def with_controls(summary: Summary) -> list[Row]:
    """The rows, with each control after the row that it repeats."""
    controls = {(row["path"], row["workload"], row["baseline"]): row for row in summary["controls"]}
    rows = []
    for row in summary["rows"]:
        rows.append(row)
        if control := controls.get((row["path"], row["workload"], row["mode"])):
            rows.append(control)
    return rows


def mode_label(row: Row) -> str:
    return " ".join(filter(None, (row["mode"], row["sample"])))


def _round(value: float | None, digits: int | None = None, unit: float = 1) -> float | None:
    return None if value is None else round(value / unit, digits)


def _overhead(row: Row) -> Row:
    compared = row["baseline"] and row["overhead_percent"] is not None
    bounded = compared and row["overhead_low"] is not None
    interval = f"{row['overhead_low']:.1f} to {row['overhead_high']:.1f}" if bounded else None
    return {
        "IOPS": round(row["iops"]),
        "MB/s": round(row["mb_per_s"], 1),
        "mean ms": _round(row["latency_us"]["mean"], 3, 1000),
        "CPU µs/op": round(row["cpu_us_per_op"], 1),
        "overhead %": round(row["overhead_percent"], 1) if compared else None,
        "95% interval": interval,
        "added µs/op": round(row["added_us_per_op"], 1) if compared else None,
        "budget %": row["budget_percent"],
        "verdict": row["verdict"],
        "traces": row["traces_complete"] if row["mode"] == "live" else None,
    }


def _latency(row: Row) -> Row:
    return {name: _round(us, 3, 1000) for name, us in row["latency_us"].items()}


def _added_cpu(row: Row) -> Row:
    if not row["baseline"] or row["added_cpu_us_per_op"] is None:
        return {}
    recording = row["recording_cpu_us_per_op"]
    return {
        "traced programs and LTTng": round(recording, 1),
        "agent, collector and Zipkin": round(row["added_cpu_us_per_op"] - recording, 1),
    }


def _traffic(row: Row) -> Row:
    return {
        "rounds": row["rounds"],
        "network bytes/op": _round(row["network_bytes_per_op"]),
        "stored trace bytes/op": row["trace_bytes_per_op"],
        **{
            name.replace("_", " "): row[name]
            for name in ("traces_cut", "traces_incomplete", "records_lost")
        },
    }


def _by_part(rows: list[Row], field: str) -> list[Row]:
    parts = sorted({part for row in rows for part in row[field]})
    return [{part: _round(row[field].get(part), 1) for part in parts} for row in rows]


def _labelled(title: str, rows: list[Row], figures: list[Row]) -> Table:
    lines = [
        {"path": row["path"], "workload": row["workload"], "mode": mode_label(row), **own}
        for row, own in zip(rows, figures, strict=True)
        if own
    ]
    return Table(title, lines)


def overhead(summary: Summary) -> Table:
    rows = with_controls(summary)
    return _labelled("Throughput and overhead", rows, [*map(_overhead, rows)])


def _beside_the_paper(row: Row) -> Row:
    if row["workload"] not in ("paper", "iozone") or mode_label(row) not in _PUBLISHED:
        return {}
    rate, latency = _PUBLISHED[mode_label(row)]
    own = _overhead(row)
    return {"MB/s": own["MB/s"], "paper's MB/s": rate, "ms": own["mean ms"], "paper's ms": latency}


def details(summary: Summary) -> list[Table]:
    rows = with_controls(summary)
    figures = {
        "Latency in ms": [*map(_latency, rows)],
        "CPU µs per request, by part": _by_part(rows, "cpu_us_per_op_by_part"),
        "CPU µs per request, added to the baseline's": [*map(_added_cpu, rows)],
        "Resident memory in MiB, by part": _by_part(rows, "memory_mib_by_part"),
        "Network and trace data": [*map(_traffic, rows)],
        "Beside the 2014 BlkKin paper, which ran IOZone on other hardware, with FileStore": [
            *map(_beside_the_paper, rows)
        ],
    }
    tables = (_labelled(title, rows, own) for title, own in figures.items())
    return [table for table in tables if table.rows]


def _markdown_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return f"{value:,}"
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(value))


def _markdown_table(table: Table) -> str:
    columns = list(table.rows[0])
    textual = [any(isinstance(row[column], str) for row in table.rows) for column in columns]
    lines = [
        [*map(_markdown_text, columns)],
        ["---" if text else "--:" for text in textual],
        *([*map(_markdown_text, row.values())] for row in table.rows),
    ]
    return f"## {table.title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(summary: Summary) -> str:
    facts = [{"fact": name, "value": value} for name, value in summary["environment"].items()]
    tables = [overhead(summary), *details(summary), Table("Environment", facts)]
    blocks = [
        "# Tracing overhead",
        "\n".join(f"- {_markdown_text(note)}" for note in summary["notes"]),
        *(_markdown_table(table) for table in tables if table.rows),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _flat(row: Row) -> Iterator[tuple[str, object]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{part}", figure) for part, figure in value.items())
        else:
            yield name, value


def write_csv(summary: Summary, out: TextIO) -> None:
    """Every field of every row, the controls included."""
    rows = [dict(_flat(row)) for row in with_controls(summary)]
    columns = [*dict.fromkeys(name for row in rows for name in row)]
    query.write_csv(query.Result(columns, (tuple(map(row.get, columns)) for row in rows)), out)
