"""A run's figures, computed from its raw output alone."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blkkin.bench import fio, paired
from blkkin.bench.folder import FORMAT, Measured, RunFolder, write_json
from blkkin.bench.plan import CONTROL, Mode, Trial
from blkkin.errors import BadInput, Failure

Row = dict[str, Any]

_QUANTILES = {"p50": 0.5, "p99": 0.99, "p999": 0.999}
_PARTS = {
    "ceph-osd": "osds",
    "lttng-": "lttng",
    "blkkin-relayd": "lttng",
    "blkkin-agent": "agent",
    "blkkin-collector": "collector",
    "blkkin-zipkin": "zipkin",
}


@dataclass(frozen=True)
class _Round:
    result: fio.Result
    measured: Measured


def _load(folder: RunFolder, trial: Trial) -> _Round:
    try:
        return _Round(fio.parse(folder.output(trial).read_text()), folder.measured[trial.name])
    except Failure as failure:
        raise BadInput(f"{folder.output(trial)}: {failure}") from None


def _latency_us(rounds: list[_Round]) -> dict[str, float]:
    histogram = sum((each.result.histogram for each in rounds), Counter())
    quantiles = np.quantile(
        list(histogram),
        list(_QUANTILES.values()),
        weights=list(histogram.values()),
        method="inverted_cdf",
    )
    mean = sum(each.result.latency_ns for each in rounds) / histogram.total()
    named = {"mean": mean, **dict(zip(_QUANTILES, quantiles, strict=True))}
    return {name: round(float(ns) / 1000, 2) for name, ns in named.items()}


def _cpu_us_by_part(rounds: list[_Round], requests: int) -> dict[str, float]:
    parts: dict[str, float] = {}
    for each in rounds:
        for service, seconds in each.measured.cpu_seconds.items():
            part = next((p for prefix, p in _PARTS.items() if service.startswith(prefix)), "other")
            parts[part] = parts.get(part, 0) + seconds * 1e6 / requests
    return {part: round(us, 3) for part, us in sorted(parts.items())}


def _total(rounds: list[_Round], field: str) -> int:
    return sum(getattr(each.measured, field) or 0 for each in rounds)


def _absolute(rounds: list[_Round]) -> Row:
    requests = sum(each.result.requests for each in rounds)
    seconds = sum(each.result.seconds for each in rounds)
    cpu = _cpu_us_by_part(rounds, requests)
    return {
        "rounds": len(rounds),
        "requests": requests,
        "iops": round(requests / seconds, 2),
        "mb_per_s": round(sum(each.result.bytes for each in rounds) / seconds / 1e6, 3),
        "latency_us": _latency_us(rounds),
        "cpu_us_per_op": round(sum(cpu.values()), 2),
        "cpu_us_per_op_by_part": cpu,
        **{
            field: _total(rounds, field)
            for field in ("traces_complete", "traces_incomplete", "records_lost")
        },
    }


def _relative(rounds: dict[int, _Round], baseline: dict[int, _Round]) -> Row:
    """Over the rounds that both have. Added time is the change in the time per request."""
    names = ("throughput_ratio", "ci_low", "ci_high", "added_us_per_op", "added_cpu_us_per_op")
    shared = sorted(rounds.keys() & baseline.keys())
    if not shared:
        return dict.fromkeys(names)
    ours, theirs = [rounds[n] for n in shared], [baseline[n] for n in shared]
    ratio = paired.ratio([r.result.iops for r in ours], [r.result.iops for r in theirs])
    own, base = _absolute(ours), _absolute(theirs)
    figures = (
        *(ratio.estimate, ratio.low, ratio.high),
        1e6 / base["iops"] * (1 / ratio.estimate - 1),
        own["cpu_us_per_op"] - base["cpu_us_per_op"],
    )
    return {n: None if x is None else round(x, 4) for n, x in zip(names, figures, strict=True)}


def summarise(folder: RunFolder) -> dict[str, Any]:
    """`controls` holds the A/A control's rows."""
    loaded: dict[tuple[str, str, Mode], dict[int, _Round]] = {}
    for trial in folder.finished():
        key = trial.path, trial.workload, trial.mode
        loaded.setdefault(key, {})[trial.round] = _load(folder, trial)
    rows = [
        {
            "workload": workload,
            "path": path,
            "mode": mode.name,
            "sample": mode.sample,
            **_absolute(list(rounds.values())),
            **_relative(rounds, loaded.get((path, workload, Mode("off")), {})),
        }
        for path, workload in folder.plan.cases()
        for mode in folder.plan.variants()
        if (rounds := loaded.get((path, workload, mode)))
    ]
    return {
        "format": FORMAT,
        "environment": folder.environment,
        "rows": [row for row in rows if row["mode"] != CONTROL],
        "controls": [row for row in rows if row["mode"] == CONTROL],
    }


def rebuild(directory: Path) -> dict[str, Any]:
    """Writes `summary.json` anew."""
    summary = summarise(RunFolder(directory))
    write_json(directory / "summary.json", summary)
    return summary


def overhead_percent(ratio: float) -> float:
    return 100 * (1 - ratio)


def with_controls(summary: dict[str, Any]) -> list[Row]:
    """The rows, with each control after its `off` row."""
    controls = {(row["path"], row["workload"]): row for row in summary["controls"]}
    rows = []
    for row in summary["rows"]:
        rows.append(row)
        if row["mode"] == "off" and (row["path"], row["workload"]) in controls:
            rows.append(controls[row["path"], row["workload"]])
    return rows


def table(summary: dict[str, Any]) -> list[Row]:
    """The overhead table, for people."""

    def line(row: Row) -> Row:
        compared = row["mode"] != "off" and row["throughput_ratio"] is not None
        bounded = compared and row["ci_low"] is not None
        return {
            "path": row["path"],
            "workload": row["workload"],
            "mode": " ".join(filter(None, (row["mode"], row["sample"]))),
            "IOPS": round(row["iops"]),
            "MB/s": round(row["mb_per_s"], 1),
            "mean ms": round(row["latency_us"]["mean"] / 1000, 3),
            "CPU µs/op": round(row["cpu_us_per_op"], 1),
            "overhead %": round(overhead_percent(row["throughput_ratio"]), 1) if compared else None,
            "95% interval": (
                f"{overhead_percent(row['ci_high']):.1f} to {overhead_percent(row['ci_low']):.1f}"
                if bounded
                else None
            ),
            "added µs/op": round(row["added_us_per_op"], 1) if compared else None,
            "traces": row["traces_complete"] if row["mode"] == "live" else None,
        }

    return [line(row) for row in with_controls(summary)]
