"""Vega-Lite charts. Text and rules take the page's colour, so one chart serves light and dark."""

from typing import Any

import altair as alt

from blkkin.analysis import units
from blkkin.analysis.breakdown import KINDS, Breakdown
from blkkin.output import printable

Chart = dict[str, Any]
Row = dict[str, Any]

KIND_COLOURS = {
    "work": "#3b82c4",
    "wait": "#e08a1e",
    "network": "#2a9d8f",
    "device": "#a463c9",
    "group": "#8b929b",
}
_ACCENT = "#d6453d"
_MOST_LINES = 5
_TEXT = {
    "labelColor": "currentColor",
    "labelFontSize": 12,
    "titleColor": "currentColor",
    "titleFontSize": 12,
    "titleFontWeight": "normal",
}
_RULES = {"gridColor": "#88888830", "domainColor": "#88888880", "tickColor": "#88888880"}


def _data(rows: list[Row]) -> alt.InlineData:
    return alt.InlineData(values=rows)


def _finish(chart: Any, height: int) -> Chart:
    spec: Chart = (
        chart.properties(width="container", height=height)
        .configure(background="transparent", font="system-ui, sans-serif")
        .configure_axis(**_TEXT, **_RULES)
        .configure_legend(**_TEXT, orient="top", columnPadding=8)
        .configure_view(stroke=None)
        .to_dict()
    )
    return spec


def overhead(points: list[Row]) -> Chart:
    rows = [point | {"row": f"{point['case']}\n{point['mode']}"} for point in points]
    base = alt.Chart(_data(rows)).encode(
        alt.Y("row:N", sort=None, title=None).axis(
            labelExpr="split(datum.label, '\\n')", labelLimit=160, labelOffset=-6, ticks=False
        ),
        alt.Color("mode:N", legend=None, sort=None).scale(range=[*KIND_COLOURS.values()]),
        tooltip=["case:N", "mode:N", "overhead:Q", "low:Q", "high:Q"],
    )
    title = "Overhead (%)"
    zero = alt.Chart(_data([{}])).mark_rule(color="#888888").encode(x=alt.datum(0))
    intervals = base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=title), alt.X2("high:Q"))
    estimates = base.mark_circle(size=90, opacity=1).encode(
        alt.X("overhead:Q", title=title).scale(padding=12).axis(tickCount=6)
    )
    return _finish(zero + intervals + estimates, 38 * len(rows))


def sweep(points: list[Row]) -> Chart:
    """Overhead by sampling rate."""
    base = alt.Chart(_data(points)).encode(
        alt.X("one in:Q", title="One request traced in")
        .scale(type="log", base=2, padding=12, nice=False)
        .axis(values=sorted({point["one in"] for point in points}), format="d"),
        alt.Color("case:N", title=None).scale(range=[*KIND_COLOURS.values()]).legend(columns=2),
        tooltip=["case:N", "mode:N", "overhead:Q", "low:Q", "high:Q"],
    )
    title = "Overhead (%)"
    intervals = base.mark_area(opacity=0.15).encode(alt.Y("low:Q", title=title), alt.Y2("high:Q"))
    estimates = base.mark_line(point=True).encode(alt.Y("overhead:Q", title=title))
    return _finish(intervals + estimates, 200)


def layers(spent: Breakdown) -> Chart:
    rows = [
        {
            "layer": printable(row["layer"]),
            "kind": KINDS.get(row["kind"], row["kind"]),
            "µs": units.cell_us(row["mean_ns"]),
        }
        for row in spent.by("layer", "kind")
    ]
    chart = (
        alt.Chart(_data(rows))
        .mark_bar()
        .encode(
            alt.X("µs:Q", title="µs of the mean request").axis(tickCount=6),
            alt.Y("layer:N", sort=[printable(name) for name in spent.layers()], title=None),
            alt.Color("kind:N", legend=None).scale(
                domain=[*KINDS.values()], range=[KIND_COLOURS[kind] for kind in KINDS]
            ),
            tooltip=["layer:N", "kind:N", "µs:Q"],
        )
    )
    return _finish(chart, 28 * len(spent.layers()))


def heat_map(cells: list[Row], marks: list[Row], start: str) -> Chart:
    """A mark has the `trace` whose waterfall a click opens."""
    time, latency = f"Seconds after {start}", "Latency (ms)"
    low = min((cell["low"] for cell in cells), default=1)
    high = max((cell["high"] for cell in cells), default=1)
    digits = (1, 2, 5) if high > 10 * low else range(1, 10)
    ticks = [digit * 10.0**power for power in range(-6, 7) for digit in digits]
    heat = (
        alt.Chart(_data(cells))
        .mark_rect()
        .encode(
            alt.X("from:Q", title=time).scale(nice=False).axis(grid=False, tickCount=8),
            alt.X2("to:Q"),
            alt.Y("low:Q", title=latency)
            .scale(type="log", nice=False, padding=12)
            .axis(values=ticks, format=",~r"),
            alt.Y2("high:Q"),
            alt.Color("requests:Q", title="Requests")
            .scale(type="log", range=["#3b82c438", "#3b82c4ff"], interpolate="rgb")
            .legend(format="~s", tickCount=3),
            tooltip=[
                "requests:Q",
                alt.Tooltip("low:Q", title="from ms", format=".3~r"),
                alt.Tooltip("high:Q", title="to ms", format=".3~r"),
            ],
        )
    )
    examples = (
        alt.Chart(_data(marks))
        .mark_point(size=110, color=_ACCENT, fill=f"{_ACCENT}30", opacity=1, cursor="pointer")
        .encode(
            alt.X("second:Q", title=time),
            alt.Y("ms:Q", title=latency),
            tooltip=["label:N", "trace:N", alt.Tooltip("ms:Q", format=".3~r")],
        )
    )
    return _finish(heat + examples, 280)


def rates(volumes: list[Row], first_ns: int) -> Chart | None:
    rows = [
        {
            "volume": printable(volume["volume"]),
            "second": round((step["start_ns"] - first_ns) / units.SECOND),
            "requests/s": round(step["iops"], 1),
            "MB/s": round(step["mb_per_s"], 2),
        }
        for volume in volumes[:_MOST_LINES]
        for step in volume["over_time"]
        if len(volume["over_time"]) > 1
    ]
    chart = (
        alt.Chart(_data(rows))
        .mark_line(point=True)
        .encode(
            alt.X("second:Q", title="Seconds").axis(tickMinStep=1),
            alt.Y("requests/s:Q", title="Requests per second"),
            alt.Color("volume:N", title=None)
            .scale(range=[*KIND_COLOURS.values()])
            .legend(columns=2, labelLimit=120),
            tooltip=["volume:N", "second:Q", "requests/s:Q", "MB/s:Q"],
        )
    )
    return _finish(chart, 160) if rows else None
