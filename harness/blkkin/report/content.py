"""What the report says, gathered from a summary and a store."""

from dataclasses import dataclass, replace
from typing import Any

from blkkin.analysis import breakdown, profile, slowest, units
from blkkin.analysis.filters import Filters, Selection, select
from blkkin.analysis.quantiles import distribution
from blkkin.analysis.view import Block, Table
from blkkin.analysis.waterfall import Waterfall, waterfall
from blkkin.analysis.why import Diagnosis, diagnose
from blkkin.report import charts
from blkkin.report.charts import Chart
from blkkin.store import Store
from blkkin.store.reader import Row

_COLUMNS = 100
_BANDS_PER_DOUBLING = 4
_SLOWEST = 5
_SPREAD_OVER_TIME = 8


@dataclass(frozen=True)
class Overhead:
    table: Table
    notes: list[str]
    chart: Chart | None
    sweep: Chart | None
    details: list[Table]
    environment: dict[str, str]


@dataclass(frozen=True)
class Case:
    """One workload of a benchmark, or a whole recording."""

    title: str
    diagnosis: Diagnosis
    heat_map: Chart | None
    layer_chart: Chart | None
    breakdown: list[Block]
    profile: list[Block]
    rate_chart: Chart | None
    examples: list[tuple[str, Waterfall]]


def _one_in(sample: str | None) -> int | None:
    if sample == "all":
        return 1
    return int(sample[2:]) if sample and sample.startswith("1/") and sample != "1/s" else None


def overhead(summary: dict[str, Any]) -> Overhead:
    from blkkin.bench import tables

    points = [
        {
            "case": f"{row['workload']} on {row['path']}",
            "mode": tables.mode_label(row),
            "one in": _one_in(row["sample"]),
            "overhead": row["overhead_percent"],
            "low": row["overhead_low"],
            "high": row["overhead_high"],
        }
        for row in tables.with_controls(summary)
        if row["baseline"] and row["overhead_percent"] is not None
    ]
    swept = [point for point in points if point["one in"]]
    return Overhead(
        tables.overhead(summary),
        summary["notes"],
        charts.overhead(points) if points else None,
        charts.sweep(swept) if len({point["one in"] for point in swept}) > 2 else None,
        tables.details(summary),
        summary["environment"],
    )


def _heat(selection: Selection, first_ns: int, step_ns: int) -> list[Row]:
    """A request that was kept only for being slow shows as one, so that no spike is missing."""
    return selection.store.rows(f"""
        SELECT step * {step_ns} / 1e9 AS "from", (step + 1) * {step_ns} / 1e9 AS "to",
               2 ** (band / {_BANDS_PER_DOUBLING}) / 1e6 AS low,
               2 ** ((band + 1) / {_BANDS_PER_DOUBLING}) / 1e6 AS high, requests
        FROM (SELECT (start_ns - {first_ns}) // {step_ns} AS step,
                     floor(log2(greatest(duration_ns, 1)) * {_BANDS_PER_DOUBLING}) AS band,
                     CASE WHEN sum(weight) > 0 THEN sum(weight) ELSE count(*) END AS requests
              FROM {selection.traces} WHERE state IN ('complete', 'cut') GROUP BY ALL)
        ORDER BY ALL
    """)


def _examples(
    selection: Selection, diagnosis: Diagnosis, first_ns: int, length_ns: int, spread: int
) -> list[tuple[str, Waterfall]]:
    store, labels = selection.store, dict[str, str]()
    for number, finding in enumerate(diagnosis.findings, 1):
        labels.setdefault(finding.trace_id, f"Example of finding {number}")
    if latency := distribution(store, selection.timed):
        for label, quantile in (("Median", 0.5), ("99th percentile", 0.99)):
            (row,) = store.rows(
                f"SELECT min(trace_id) AS id FROM {selection.timed}"
                f" WHERE duration_ns = {latency.quantile(quantile)}"
            )
            labels.setdefault(row["id"], label)
    for row in slowest.slowest(selection, _SLOWEST if spread else 1):
        labels.setdefault(row["trace_id"], "Among the slowest")
    for row in store.rows(f"""
        SELECT (start_ns - {first_ns})::HUGEINT * {spread} // {length_ns} AS part,
               arg_max(trace_id, duration_ns) AS id
        FROM {selection.timed} GROUP BY part ORDER BY part LIMIT {spread}
    """):
        labels.setdefault(row["id"], "Slowest of its time")
    return [(label, waterfall(store, trace_id)) for trace_id, label in labels.items()]


def _case(title: str, selection: Selection, *, benchmark: bool) -> Case:
    """A benchmark's load is known, and has gaps where other modes ran, so it gets no profile."""
    diagnosis = diagnose(selection)
    (extent,) = selection.store.rows(
        f"SELECT min(start_ns) AS first, max(start_ns) - first + 1 AS length"
        f" FROM {selection.traces}"
    )
    first, length = extent["first"], extent["length"]
    examples = _examples(selection, diagnosis, first, length, 0 if benchmark else _SPREAD_OVER_TIME)
    if diagnosis.periods is None:
        return Case(title, diagnosis, None, None, [], [], None, examples)
    marks = [
        {
            "trace": fall.trace["trace_id"],
            "label": label,
            "second": (fall.trace["start_ns"] - first) / units.SECOND,
            "ms": max(fall.trace["duration_ns"], 1) / units.MILLISECOND,
        }
        for label, fall in examples
        if fall.trace["duration_ns"] is not None
    ]
    heat = _heat(selection, first, max(-(-length // _COLUMNS), units.MILLISECOND))
    spent = breakdown.breakdown(selection)
    volumes = [] if benchmark else profile.profile(selection)
    return Case(
        title,
        diagnosis,
        charts.heat_map(heat, marks, units.moment(first)),
        charts.layers(spent),
        breakdown.blocks(spent),
        profile.blocks(volumes, sparklines=False),
        charts.rates(volumes, first),
        examples,
    )


def cases(store: Store, filters: Filters, *, required: bool) -> list[Case]:
    """Unless `required`, a store without requests gives no case instead of an error."""
    everything = select(store, filters)
    runs = store.rows(
        f"SELECT path, workload FROM {everything.timed} GROUP BY ALL ORDER BY min(start_ns)"
    )
    if named := [run for run in runs if run["workload"] is not None]:
        return [
            _case(
                f"{run['workload']} on {run['path']}",
                select(store, replace(filters, path=(run["path"],), workload=(run["workload"],))),
                benchmark=True,
            )
            for run in named
        ]
    return [_case("Requests", everything, benchmark=False)] if runs or required else []
