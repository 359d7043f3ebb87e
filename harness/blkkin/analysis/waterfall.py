"""One request's spans, laid out along its time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from blkkin.analysis import units
from blkkin.output import printable
from blkkin.store import Store
from blkkin.store.reader import Row


@dataclass(frozen=True)
class Bar:
    """`span` is a row of `spans`. An open span reaches to the end of the waterfall."""

    span: Row
    depth: int
    offset_ns: int
    length_ns: int
    on_path: bool
    encloses: bool
    """It has children, which take most of its time."""
    annotations: list[Row]
    links: list[Row]

    @property
    def place(self) -> str:
        here = f"{self.span['service']}@{self.span['host']}"
        return f"{here} → {self.span['peer']}" if self.span["peer"] else here

    @property
    def took(self) -> str:
        return "open" if self.span["duration_ns"] is None else units.duration(self.length_ns)

    @property
    def own(self) -> str:
        """Its share of the request's latency."""
        return units.duration(self.span["critical_ns"]) if self.span["critical_ns"] else ""

    @property
    def remarks(self) -> list[str]:
        return [
            row["key"] if row["value"] is None else f"{row['key']}={row['value']}"
            for row in self.annotations
        ] + [f"waits for trace {row['to_trace_id']}" for row in self.links]


@dataclass(frozen=True)
class Waterfall:
    trace: Row
    bars: list[Bar]
    length_ns: int

    def title(self) -> str:
        trace = self.trace
        words = [trace["op"] or "request"]
        if trace["byte_count"]:
            words.append(f"of {units.size(trace['byte_count'])} at {trace['byte_offset']}")
        if trace["volume"]:
            words.append(f"on {trace['volume']}")
        if trace["vm"]:
            words.append(f"from {trace['vm']}")
        took = trace["duration_ns"]
        facts = ["not ended" if took is None else units.duration(took)]
        if trace["error"]:
            facts.append(f"failed with errno {trace['error']}")
        if trace["state"] == "cut":
            facts.append(f"cut at {trace['cut_at']}, which does not record")
        elif trace["state"] == "incomplete":
            facts.append("incomplete: records were lost")
        if trace["root_only"]:
            facts.append("not sampled, so only its root is known")
        return f"{' '.join(words)}: {', '.join(facts)}"


def _by(rows: list[Row], column: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _depth_first(spans: list[Row]) -> Iterator[tuple[Row, int]]:
    children = _by(sorted(spans, key=lambda s: (s["start_ns"], s["span_id"])), "parent_id")
    stack = [(span, 0) for span in reversed(children[None])]
    while stack:
        span, depth = stack.pop()
        yield span, depth
        stack.extend((child, depth + 1) for child in reversed(children[span["span_id"]]))


def waterfall(store: Store, trace_id: str) -> Waterfall:
    tables = store.trace(trace_id)
    trace, spans = tables["traces"][0], tables["spans"]
    first = min(span["start_ns"] for span in spans)
    last = max(span["start_ns"] + (span["duration_ns"] or 0) for span in spans)
    if trace["state"] == "in_flight":
        last = max(last, store.now_ns)
    ordered = list(_depth_first(spans))
    on_path, parents = set(), {span["parent_id"] for span in spans}
    for span, _ in reversed(ordered):
        holds = span["duration_ns"] is None and span["critical_ns"] is None
        if span["critical_ns"] or holds or span["span_id"] in on_path:
            on_path |= {span["span_id"], span["parent_id"]}
    annotations, links = _by(tables["annotations"], "span_id"), _by(tables["links"], "span_id")
    bars = [
        Bar(
            span,
            depth,
            span["start_ns"] - first,
            last - span["start_ns"] if span["duration_ns"] is None else span["duration_ns"],
            span["span_id"] in on_path,
            span["span_id"] in parents
            and 2 * (span["critical_ns"] or 0) <= (span["duration_ns"] or 0),
            annotations[span["span_id"]],
            links[span["span_id"]],
        )
        for span, depth in ordered
    ]
    return Waterfall(trace, bars, max(last - first, 1))


def json_rows(fall: Waterfall) -> list[Row]:
    return [
        {name: value for name, value in bar.span.items() if name != "trace_key"}
        | {"depth": bar.depth, "on_critical_path": bar.on_path, "remarks": bar.remarks}
        for bar in fall.bars
    ]


def _stripe(bar: Bar, length_ns: int, width: int) -> str:
    first = min(bar.offset_ns * width // length_ns, width - 1)
    end = max(first + 1, round((bar.offset_ns + bar.length_ns) * width / length_ns))
    return (" " * first + ("█" if bar.on_path else "░") * (end - first)).ljust(width)


def lines(fall: Waterfall, width: int, *, critical_only: bool = False) -> list[str]:
    """The waterfall as text. A place is named where it differs from the parent's."""
    rows = [("stage", "where", "took", "own")]
    bars = [bar for bar in fall.bars if bar.on_path or not critical_only]
    places: dict[int | None, str] = {}
    for bar in bars:
        span = bar.span
        here = places[span["span_id"]] = f"{span['service']}@{span['host']}"
        where = "" if here == places.get(span["parent_id"]) else here
        where += f"→{span['peer']}" if span["peer"] else ""
        rows.append(
            (printable(" " * bar.depth + span["stage"]), printable(where), bar.took, bar.own)
        )
    names, wheres = (max(len(row[column]) for row in rows) for column in (0, 1))
    room = max(12, min(60, width - names - wheres - 22))
    stripes = [units.duration(fall.length_ns).rjust(room)]
    stripes += [_stripe(bar, fall.length_ns, room) for bar in bars]
    remarks = ["", *(printable(", ".join(bar.remarks)) for bar in bars)]
    objects = sorted({bar.span["object"] for bar in bars} - {None})
    groups = sorted({bar.span["pg"] for bar in bars} - {None})
    return [
        printable(fall.title()),
        printable(
            f"trace {fall.trace['trace_id']}, {units.moment(fall.trace['start_ns'])}"
            + "".join(f", object {name}" for name in objects[:3])
            + "".join(f", PG {name}" for name in groups[:3])
        ),
        "",
        *(
            f"{name:<{names}} {where:<{wheres}} {took:>8} {own:>8} |{stripe}| {remark}".rstrip()
            for (name, where, took, own), stripe, remark in zip(rows, stripes, remarks, strict=True)
        ),
        "",
        "█ is the critical path. `own` is a span's share of it, and adds up to the latency.",
    ]
