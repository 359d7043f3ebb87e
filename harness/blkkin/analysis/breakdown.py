"""Where requests spend their time, along the critical path."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from blkkin.analysis import sample, units
from blkkin.analysis.filters import Selection
from blkkin.analysis.quantiles import distribution
from blkkin.analysis.view import Block, Table
from blkkin.errors import BadInput
from blkkin.store.reader import Row

COLUMNS = ("layer", "stage", "kind", "host", "service")
KINDS = {
    "work": "work",
    "wait": "wait",
    "network": "network",
    "device": "device",
    "group": "unexplained",
}
_LAYERS = ("app", "qemu", "archipelago", "librbd", "librados", "messenger", "osd", "bluestore")
_DISPATCH_QUEUE = "osd.queue"
_MEASURES = ("mean_ns", "median_ns", "slowest_ns", "visits")
_LISTED = 15


@dataclass(frozen=True)
class Breakdown:
    """A cell is one stage in one service. Its times are per request, so cells add up to latency.

    `median_ns` is over the tenth of the requests that lie around the median, and `slowest_ns`
    over the slowest 1%. `visits` is how often a request's critical path passes through the cell.
    """

    requests: int
    cells: list[Row]
    notes: list[str]

    def total(self, measure: str = "mean_ns", **match: object) -> float:
        cells = (cell for cell in self.cells if match.items() <= cell.items())
        return float(sum(cell[measure] for cell in cells))

    def by(self, *columns: str) -> list[Row]:
        """Sums of cells, the longest first."""
        sums: dict[tuple[Any, ...], Row] = defaultdict(lambda: dict.fromkeys(_MEASURES, 0.0))
        for cell in self.cells:
            row = sums[tuple(cell[column] for column in columns)]
            for measure in _MEASURES:
                row[measure] += cell[measure]
        latency = self.total() or 1
        rows = (
            dict(zip(columns, key, strict=True)) | row | {"share": row["mean_ns"] / latency}
            for key, row in sums.items()
        )
        return sorted(rows, key=lambda row: (-row["mean_ns"], str(row)))

    def layers(self) -> list[str]:
        """From the top of the stack."""
        present = {cell["layer"] for cell in self.cells}
        return [name for name in _LAYERS if name in present] + sorted(
            present - set(_LAYERS), key=str
        )


def breakdown(selection: Selection, budget: int = sample.SPAN_BUDGET) -> Breakdown:
    store = selection.store
    latency = distribution(store, selection.timed)
    if not latency:
        raise selection.absence()
    middle = f"duration_ns BETWEEN {latency.around(0.45)[0]} AND {latency.around(0.55)[1]}"
    slowest = f"duration_ns >= {latency.start_of_top(0.01)}"
    drawn = sample.draw(
        store,
        f"SELECT *, ({middle})::INT + 2 * ({slowest})::INT AS stratum FROM {selection.timed}",
        budget,
    )
    cells = store.rows("""
        WITH made AS (
            SELECT sum(weights) AS everyone, sum(weights) FILTER (stratum & 1 > 0) AS middle,
                   sum(weights) FILTER (stratum & 2 > 0) AS slowest
            FROM stratum),
        part AS (
            SELECT trace_key, w / everyone AS mean, (stratum & 1) * w / middle AS middle,
                   (stratum >> 1) * w / slowest AS slowest
            FROM request, made)
        SELECT layer, stage, kind, host, service,
               peer_host IS NOT NULL AND (service LIKE 'osd.%') <> (peer LIKE 'osd.%')
               AS client_link,
               sum(mean * critical_ns) AS mean_ns, sum(middle * critical_ns) AS median_ns,
               sum(slowest * critical_ns) AS slowest_ns, sum(mean) AS visits
        FROM piece JOIN part USING (trace_key) WHERE critical_ns > 0 GROUP BY ALL ORDER BY ALL
    """)
    (requests,) = store.rows("SELECT sum(weights)::BIGINT AS count FROM stratum")
    return Breakdown(requests["count"], cells, drawn.note() + state_notes(selection))


def state_notes(selection: Selection) -> list[str]:
    """What the figures leave out, or see only in part."""
    rows = selection.store.rows(
        f"SELECT state, count(*) AS count, mode(cut_at) AS cut_at FROM {selection.traces}"
        " WHERE state <> 'complete' GROUP BY state ORDER BY state"
    )
    texts = {
        "cut": "{traces} entered a program that does not record{mostly}. "
        "The time in there counts as unexplained.",
        "incomplete": "Left out: {traces} with lost records.",
        "in_flight": "Left out: {traces} still in flight.",
    }
    return [
        texts[row["state"]].format(
            traces=units.counted(row["count"], "trace"),
            mostly=f", mostly {row['cut_at']}" if row["cut_at"] else "",
        )
        for row in rows
    ]


def grouping(names: Iterable[str]) -> tuple[str, ...]:
    """The columns that `--by` asks for. A stage brings its layer and kind, a service its host."""
    asked = {part.strip().lower() for name in names for part in name.split(",")}
    if unknown := asked - set(COLUMNS):
        raise BadInput(f"cannot group by {min(unknown)!r}. Choose from {', '.join(COLUMNS)}.")
    asked |= {"layer", "kind"} if "stage" in asked else set()
    asked |= {"host"} if "service" in asked else set()
    return tuple(column for column in COLUMNS if column in asked)


def json_rows(result: Breakdown, columns: Sequence[str] = COLUMNS) -> list[Row]:
    return [
        {column: row[column] for column in columns}
        | {
            "share": round(row["share"], 6),
            "mean_us": units.microseconds(row["mean_ns"]),
            "median_us": units.microseconds(row["median_ns"]),
            "slowest_us": units.microseconds(row["slowest_ns"]),
            "visits": round(row["visits"], 6),
            "per_visit_us": units.microseconds(row["mean_ns"] / row["visits"]),
        }
        for row in result.by(*columns)
    ]


def table(result: Breakdown, columns: Sequence[str], limit: int | None = None) -> Table:
    rows = result.by(*columns)
    shown = [column for column in columns if column != "layer" or "stage" not in columns]
    title = f"By {' and '.join(c for c in shown if c != 'kind' or 'stage' not in columns)}"
    if limit and len(rows) > limit:
        rest = sum(row["share"] for row in rows[limit:])
        title += f" (the other {len(rows) - limit} take {units.percent(rest)})"
    longest = {
        tuple(row[column] for column in columns): row["stage"]
        for row in reversed(result.by(*dict.fromkeys((*columns, "stage"))))
    }
    return Table(
        title,
        [
            {column: row[column] for column in shown}
            | {
                "%": units.cell_percent(row["share"]),
                "mean µs": units.cell_us(row["mean_ns"]),
                "median µs": units.cell_us(row["median_ns"]),
                "slowest 1% µs": units.cell_us(row["slowest_ns"]),
            }
            | (
                {"µs a visit": units.cell_us(row["mean_ns"] / row["visits"])}
                if "stage" in columns
                else {"mostly in": longest[tuple(row[column] for column in columns)]}
            )
            for row in rows[:limit]
        ],
    )


def layer_table(result: Breakdown) -> Table:
    layers, latency = result.layers(), result.total() or 1
    return Table(
        "By layer, in µs of the mean request",
        [
            {
                "layer": layer,
                "%": units.cell_percent(result.total(layer=layer) / latency),
                "own": units.cell_us(result.total(layer=layer)),
            }
            | {
                label: units.cell_us(result.total(layer=layer, kind=kind) or None)
                for kind, label in KINDS.items()
            }
            | {"with below": units.cell_us(sum(result.total(layer=x) for x in layers[index:]))}
            for index, layer in enumerate(layers)
        ],
    )


def headline(result: Breakdown) -> str:
    mean, median, slowest = (units.duration(result.total(name)) for name in _MEASURES[:3])
    return (
        f"{units.counted(result.requests, 'request')} took {mean} on average:"
        f" {median} around the median, {slowest} in the slowest 1%."
    )


def _classic_figures(result: Breakdown) -> list[str]:
    if "osd" not in result.layers():
        return []
    network = result.total(client_link=True)
    return [
        f"Network between client and RADOS: {units.duration(network)}."
        f" OSD dispatch queue: {units.duration(result.total(stage=_DISPATCH_QUEUE))}."
    ]


def blocks(result: Breakdown, columns: Sequence[str] = ()) -> list[Block]:
    if columns:
        return [headline(result), table(result, columns), *result.notes]
    return [
        headline(result),
        layer_table(result),
        *_classic_figures(result),
        table(result, grouping(["stage"]), _LISTED),
        table(result, grouping(["service"]), _LISTED),
        *result.notes,
    ]
