"""Small synthetic stores, for tests of what reads them.

write_store(folder, [Trace(Span("qemu.request", 0, 900, [Span("osd.op", 100, 700)]))])
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from blkkin.catalogue import stages
from blkkin.store.schema import FORMAT, MANIFEST, ROUNDS, TABLES

EPOCH_NS = 1_800_000_000 * 10**9


@dataclass
class Span:
    """`start` counts nanoseconds from the trace's start. A `duration` of None is an open span.

    Host, service, object and PG default to the parent's, layer and kind to the catalogue's, and
    `critical` to what a walk back through the children that end last leaves to this span.
    """

    stage: str
    start: int
    duration: int | None
    children: list["Span"] = field(default_factory=list)
    host: str | None = None
    service: str | None = None
    layer: str | None = None
    kind: str | None = None
    object: str | None = None
    pg: str | None = None
    peer: str | None = None
    peer_host: str | None = None
    critical: int | None = None
    annotations: dict = field(default_factory=dict)
    links: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Trace:
    """`key` is the trace id as a number. By default traces are numbered from 1."""

    root: Span
    start_ns: int = EPOCH_NS
    key: int | None = None
    op: str = "write"
    vm: str = "vm"
    disk: str = "disk0"
    volume: str = "rbd/volume"
    byte_offset: int = 0
    byte_count: int = 4096
    error: int = 0
    state: str = "complete"
    weight: int = 1
    root_only: int = 0
    cut_at: str | None = None


def _critical(span, low, cursor, shares):
    own = 0
    for child in sorted(span.children, key=lambda c: -(c.start + (c.duration or 0))):
        start, end = max(child.start, low), min(child.start + (child.duration or 0), cursor)
        if start < end:
            _critical(child, start, end, shares)
            own, cursor = own + cursor - end, start
    shares[id(span)] = own + cursor - low


def _add_spans(trace, key, spans, annotations, links):
    shares, first = {}, len(spans)
    ended = trace.root.duration is not None
    if ended:
        _critical(trace.root, trace.root.start, trace.root.start + trace.root.duration, shares)

    def add(span, parent):
        known = stages().get(span.stage)
        place = {"trace_key": key, "span_id": len(spans) - first + 1}
        share = shares.get(id(span), 0) if ended else None
        row = place | {
            "parent_id": parent.get("span_id"),
            "layer": span.layer or (known.layer if known else span.stage.split(".")[0]),
            "stage": span.stage,
            "kind": span.kind or (known.kind if known else "work"),
            "start_ns": trace.start_ns + span.start,
            "duration_ns": span.duration,
            "critical_ns": share if span.critical is None else span.critical,
            "peer": span.peer,
            "peer_host": span.peer_host,
        }
        for name in ("host", "service", "object", "pg"):
            row[name] = getattr(span, name) or parent.get(name)
        spans.append(row)
        for name, value in span.annotations.items():
            column = "number" if isinstance(value, int) else "text"
            annotations.append(place | {"time_ns": row["start_ns"], "key": name, column: value})
        links.extend(place | {"to_trace_key": to, "to_span_id": at} for to, at in span.links)
        for child in span.children:
            add(child, row)

    add(trace.root, {"host": "client", "service": "qemu"})
    return spans[first:]


def write_store(folder, traces=(), background=(), rounds=None, now_ns=None, **rows):
    """Writes a store and returns its folder.

    `background` holds Traces too. Other tables are given as lists of dictionaries, such as
    `host_facts=[{"host": "node1", "key": "mtu", "value": "1500"}]`.
    """
    tables = {name: list(rows.pop(name, ())) for name in TABLES}
    assert not rows, f"no such table: {rows.keys()}"
    for number, trace in enumerate(traces, 1):
        key = trace.key or number
        spans = _add_spans(trace, key, tables["spans"], tables["annotations"], tables["links"])
        tables["traces"].append(spans[0] | vars(trace) | {"span_count": len(spans)})
    for number, trace in enumerate(background, 1 << 40):
        key = trace.key or number
        _add_spans(trace, key, tables["background"], tables["background_annotations"], [])

    folder, name = Path(folder), "date=2027-01-15/hour=08/0000000001"
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as database:
        sizes = {
            table: _write_table(database, TABLES[table], content, folder / table / name)
            for table, content in tables.items()
            if content
        }
    flying = sum(row["state"] == "in_flight" for row in tables["traces"])
    segment = {"name": name, "tables": sizes, "in_flight": flying}
    ends = (row["start_ns"] + (row["duration_ns"] or 0) for row in tables["spans"])
    now_ns = now_ns or max(ends, default=0)
    manifest = {"format": FORMAT, "now_ns": now_ns, "segments": [segment]}
    (folder / MANIFEST).write_text(json.dumps(manifest))
    if rounds is not None:
        (folder / ROUNDS).write_text(json.dumps(rounds))
    return folder


def _write_table(database, columns, rows, stem):
    stem.parent.mkdir(parents=True, exist_ok=True)
    source, file = stem.with_suffix(".json"), stem.with_suffix(".parquet")
    source.write_text("\n".join(json.dumps({c: row.get(c) for c in columns}) for row in rows))
    database.read_json(str(source), columns=columns).write_parquet(str(file))
    source.unlink()
    return file.stat().st_size
