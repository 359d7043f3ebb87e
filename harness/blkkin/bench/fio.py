"""Running fio on a node, and reading what it reports."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from math import fsum
from typing import Any

from blkkin.bench.result import Result
from blkkin.cluster import Cluster
from blkkin.errors import Failure

# fio and its engines print warnings on standard output, so results go through a file.
_THROUGH_FILE = """
out=$(mktemp) && trap 'rm -f "$out"' EXIT
if fio --output="$out" "$@" >&2; then cat "$out"; else grep -m5 ^fio: "$out" >&2; exit 1; fi
"""
_COMMAND = ("sh", "-c", _THROUGH_FILE, "fio", "--output-format=json+", "--eta=never")
_WAYS = ("read", "write", "trim")

NO_HISTOGRAMS = {"lat_percentiles": 0, "clat_percentiles": 0}
"""Options for a run of which only the rate matters."""

JOB_FILE_COMMAND = [*_COMMAND, "-"]
"""Like `command`, for a job file on standard input."""


def command(options: Mapping[str, object]) -> list[str]:
    """A command that prints only fio's JSON, with its latency histograms."""
    job = {"name": "blkkin", "direct": 1, "lat_percentiles": 1, **options}
    # fio accepts an engine's own options only after the engine.
    names = sorted(job, key=lambda name: name not in ("name", "ioengine"))
    return [*_COMMAND, *(f"--{name}={job[name]}" for name in names)]


def run(
    cluster: Cluster, options: Mapping[str, object], *, stock: bool = False, timeout: float = 900
) -> str:
    """Returns fio's output, unedited."""
    return cluster.run(cluster.client, command(options), stock=stock, timeout=timeout)


def _milliseconds(job: Mapping[str, Any]) -> int:
    # A job that verifies writes first and reads afterwards, and each direction has its own time.
    if "verify" in job.get("job options", {}):
        return int(job["job_runtime"])
    return int(max(job[way]["runtime"] for way in _WAYS if job[way]["total_ios"]))


def _busy_seconds(jobs: Iterable[Mapping[str, Any]]) -> float:
    """For how long some job ran. Jobs run side by side, in turn, or after a delay."""
    busy = reached = 0
    for start, length in sorted((job.get("job_start", 0), _milliseconds(job)) for job in jobs):
        busy += max(0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return max(busy, 1) / 1000


def parse(output: str) -> Result:
    """Sums all jobs and directions. fio's own notices may precede the JSON."""
    try:
        jobs = json.loads(output[output.index("{\n") :])["jobs"]
    except (ValueError, KeyError):
        raise Failure(f"This is not fio's JSON output: {output[:200]!r}") from None
    for job in jobs:
        if job["error"]:
            raise Failure(f"fio's job {job['jobname']} failed with error {job['error']}.")
    parts = [job[way] for job in jobs for way in _WAYS if job[way]["total_ios"]]
    if not parts:
        raise Failure("fio made no requests.")
    histogram: Counter[int] = Counter()
    for part in parts:
        histogram.update({int(ns): count for ns, count in part["lat_ns"].get("bins", {}).items()})
    return Result(
        requests=sum(part["total_ios"] for part in parts),
        bytes=sum(part["io_bytes"] for part in parts),
        seconds=_busy_seconds(job for job in jobs if any(job[way]["total_ios"] for way in _WAYS)),
        latency_ns=fsum(part["lat_ns"]["mean"] * part["lat_ns"]["N"] for part in parts),
        histogram=histogram,
        discards=sum(job["trim"]["total_ios"] for job in jobs),
    )
