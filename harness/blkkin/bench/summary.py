"""A run's figures, computed from its raw output alone.

Floats are added with `fsum`: the last digit of `sum` depends on the version of Python.
"""

from collections import Counter
from dataclasses import dataclass
from math import fsum
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from blkkin.bench import loads, paired, tables, usage, verdict
from blkkin.bench.folder import FORMAT, Measured, RunFolder, write_json
from blkkin.bench.plan import CONTROL, UPSTREAM, Mode, Plan
from blkkin.bench.result import Result

Row = dict[str, Any]

_QUANTILES = {"p50": 0.5, "p99": 0.99, "p999": 0.999}
_COUNTS = ("traces_complete", "traces_cut", "traces_incomplete", "records_lost")
_RATIO = ("throughput_ratio", "ci_low", "ci_high")
_OVERHEAD = ("overhead_percent", "overhead_low", "overhead_high")
_ADDED = ("added_us_per_op", "added_cpu_us_per_op", "recording_cpu_us_per_op")
_NEAR_THE_CAP = 0.5


@dataclass(frozen=True)
class _Round:
    result: Result
    measured: Measured


_Rounds = dict[int, _Round]


def _mean_latency_us(rounds: list[_Round]) -> float:
    means = [each.result.mean_latency_ns / 1000 for each in rounds]
    return fmean(means, [each.result.requests for each in rounds])


def _latency_us(rounds: list[_Round]) -> dict[str, float | None]:
    latency: dict[str, float | None] = {"mean": round(_mean_latency_us(rounds), 2)}
    histogram = sum((each.result.histogram for each in rounds), Counter())
    for name, share in _QUANTILES.items():
        latency[name] = None
        if histogram:
            times, counts = list(histogram), list(histogram.values())
            ns = np.quantile(times, share, weights=counts, method="inverted_cdf")
            latency[name] = round(float(ns) / 1000, 2)
    return latency


def _cpu_us_by_part(rounds: list[_Round], requests: int) -> dict[str, float]:
    parts: dict[str, float] = {}
    for each in rounds:
        for service, seconds in each.measured.cpu_seconds.items():
            part = usage.part_of(service)
            parts[part] = parts.get(part, 0) + seconds * 1e6 / requests
    return {part: round(us, 3) for part, us in sorted(parts.items())}


def _memory_mib_by_part(rounds: list[_Round]) -> dict[str, float]:
    """The most at the end of any round."""
    most: Counter[str] = Counter()
    for each in rounds:
        most |= Counter(each.measured.memory_kib)
    return {part: round(kib / 1024, 1) for part, kib in sorted(most.items())}


def _per_request(rounds: list[_Round], field: str) -> float | None:
    known = [each for each in rounds if getattr(each.measured, field) is not None]
    if not known:
        return None
    total: int = sum(getattr(each.measured, field) for each in known)
    return round(total / sum(each.result.requests for each in known), 1)


def _absolute(rounds: list[_Round]) -> Row:
    requests = sum(each.result.requests for each in rounds)
    seconds = fsum(each.result.seconds for each in rounds)
    cpu, memory = _cpu_us_by_part(rounds, requests), _memory_mib_by_part(rounds)
    disks = [each.measured.guest_disk for each in rounds if each.measured.guest_disk]
    return {
        "rounds": len(rounds),
        "requests": requests,
        "iops": round(requests / seconds, 2),
        "mb_per_s": round(sum(each.result.bytes for each in rounds) / seconds / 1e6, 3),
        "latency_us": _latency_us(rounds),
        "cpu_us_per_op": round(fsum(cpu.values()), 2),
        "cpu_us_per_op_by_part": cpu,
        "memory_mib": round(fsum(memory.values()), 1) if memory else None,
        "memory_mib_by_part": memory,
        "network_bytes_per_op": _per_request(rounds, "network_bytes"),
        "trace_bytes_per_op": _per_request(rounds, "trace_bytes"),
        "guest_disk": {name: sum(each[name] for each in disks) for name in disks[0]}
        if disks
        else None,
        **{field: sum(getattr(each.measured, field) or 0 for each in rounds) for field in _COUNTS},
    }


def _rounded(names: tuple[str, ...], *figures: float | None) -> Row:
    return {n: None if x is None else round(x, 4) for n, x in zip(names, figures, strict=True)}


def _paired(rounds: _Rounds, baseline: _Rounds) -> tuple[list[_Round], list[_Round]]:
    shared = sorted(rounds.keys() & baseline.keys())
    return [rounds[n] for n in shared], [baseline[n] for n in shared]


def _throughput_ratio(ours: list[_Round], theirs: list[_Round]) -> paired.Ratio:
    return paired.ratio([r.result.iops for r in ours], [r.result.iops for r in theirs])


def _against_off(rounds: _Rounds, off: _Rounds) -> Row:
    ours, theirs = _paired(rounds, off)
    if not ours:
        return dict.fromkeys(_RATIO)
    ratio = _throughput_ratio(ours, theirs)
    return _rounded(_RATIO, ratio.estimate, ratio.low, ratio.high)


def _before_collection(row: Row) -> float:
    parts: dict[str, float] = row["cpu_us_per_op_by_part"]
    return fsum(us for part, us in parts.items() if part not in usage.COLLECTING_PARTS)


def _overhead(rounds: _Rounds, baseline: _Rounds, *, by_latency: bool) -> Row:
    """Over the rounds that both have. Added time is the change in the time per request."""
    ours, theirs = _paired(rounds, baseline)
    if not ours:
        return dict.fromkeys(_OVERHEAD + _ADDED)
    own, base = _absolute(ours), _absolute(theirs)
    if by_latency:
        ratio = paired.ratio(*([r.result.mean_latency_ns for r in s] for s in (theirs, ours)))
        request_us = base["latency_us"]["mean"]
    else:
        ratio, request_us = _throughput_ratio(ours, theirs), 1e6 / base["iops"]
    lost = (None if x is None else 100 * (1 - x) for x in (ratio.estimate, ratio.high, ratio.low))
    added = (
        request_us * (1 / ratio.estimate - 1),
        own["cpu_us_per_op"] - base["cpu_us_per_op"],
        _before_collection(own) - _before_collection(base),
    )
    return _rounded(_OVERHEAD + _ADDED, *lost, *added)


def _held_by_the_cap(plan: Plan, row: Row) -> bool:
    """The cap evens the modes out. Built-in fio workloads are paced to stay clear of it."""
    if not plan.max_iops or not plan.max_mb_per_s:
        return False
    if row["workload"] not in plan.jobs and row["measure"] == "latency":
        return False
    used = max(row["iops"] / plan.max_iops, row["mb_per_s"] / plan.max_mb_per_s)
    return bool(used > _NEAR_THE_CAP)


def _judged(plan: Plan, row: Row, control: Row | None) -> Row:
    if not row["baseline"] or row["mode"] in (CONTROL, UPSTREAM):
        return {"budget_percent": None, "verdict": None}
    budget = plan.budget
    if budget is None:
        budget = verdict.target(row["workload"], Mode(row["mode"], row["sample"]))
    if not control or _held_by_the_cap(plan, row):
        return {"budget_percent": budget, "verdict": verdict.UNRESOLVED}
    own, twin = ((each["overhead_low"], each["overhead_high"]) for each in (row, control))
    return {"budget_percent": budget, "verdict": verdict.judge(own, twin, budget)}


def case_rows(folder: RunFolder, path: str, workload: str) -> list[Row]:
    """One for each mode that has a finished round, the control among them."""
    plan, by_latency = folder.plan, loads.of(folder.plan, workload).paced
    loaded: dict[Mode | None, _Rounds] = {}
    for trial in folder.finished(path, workload):
        each = _Round(folder.result(trial), folder.measured[trial.name])
        loaded.setdefault(trial.mode, {})[trial.round] = each
    baseline = plan.baseline(path)
    rows = [
        {
            "workload": workload,
            "path": path,
            "mode": mode.name,
            "sample": mode.sample,
            **_absolute(list(rounds.values())),
            **_against_off(rounds, loaded.get(Mode("off"), {})),
            "baseline": baseline.name if baseline and baseline != mode else None,
            "measure": "latency" if by_latency else "throughput",
            **_overhead(rounds, loaded.get(baseline, {}), by_latency=by_latency),
        }
        for mode in plan.variants(path)
        if (rounds := loaded.get(mode))
    ]
    control = next((row for row in rows if row["mode"] == CONTROL), None)
    return [row | _judged(plan, row, control) for row in rows]


def _notes(folder: RunFolder, rows: list[Row]) -> list[str]:
    notes = list(folder.plan.notes)
    if "guest" in folder.environment:
        notes.append(f"The guest is {folder.environment['guest']}.")
    for name in dict.fromkeys(row["workload"] for row in rows if row["measure"] == "latency"):
        notes.append(f"{name} runs at a set rate, so its overhead is taken from its mean latency.")
    for name in dict.fromkeys(r["workload"] for r in rows if _held_by_the_cap(folder.plan, r)):
        notes.append(f"{name} comes near the load cap, which hides its overhead.")
    if any(measured.beside_others for measured in folder.measured.values()):
        notes.append(
            "Other volumes were being traced, so the LTTng sessions ran in every mode, and the "
            "benchmark's traces went to that recording."
        )
    return notes


def summarise(folder: RunFolder) -> dict[str, Any]:
    """`controls` holds the A/A control's rows."""
    rows = [row for case in folder.plan.cases() for row in case_rows(folder, *case)]
    return {
        "format": FORMAT,
        "environment": folder.environment,
        "notes": _notes(folder, rows),
        "rows": [row for row in rows if row["mode"] != CONTROL],
        "controls": [row for row in rows if row["mode"] == CONTROL],
    }


def rebuild(directory: Path) -> dict[str, Any]:
    """Writes `summary.json`, `summary.md` and `summary.csv` anew."""
    summary = summarise(RunFolder(directory))
    write_json(directory / "summary.json", summary)
    (directory / "summary.md").write_text(tables.markdown(summary), encoding="utf-8")
    with (directory / "summary.csv").open("w", encoding="utf-8", newline="") as file:
        tables.write_csv(summary, file)
    return summary
