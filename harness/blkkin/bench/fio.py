"""Running fio on a node, and reading what it reports."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from blkkin.cluster import Cluster
from blkkin.errors import Failure

# fio and its engines print warnings on standard output, so results go through a file.
_THROUGH_FILE = """
out=$(mktemp) && trap 'rm -f "$out"' EXIT
if fio --output="$out" "$@" >&2; then cat "$out"; else grep -m5 ^fio: "$out" >&2; exit 1; fi
"""


def command(options: Mapping[str, object]) -> list[str]:
    """A command that prints only fio's JSON, with its latency histograms."""
    job = {"name": "blkkin", "direct": 1, "lat_percentiles": 1, **options}
    # fio accepts an engine's own options only after the engine.
    names = sorted(job, key=lambda name: name not in ("name", "ioengine"))
    arguments = ["--output-format=json+", "--eta=never", *(f"--{n}={job[n]}" for n in names)]
    return ["sh", "-c", _THROUGH_FILE, "fio", *arguments]


def run(
    cluster: Cluster, options: Mapping[str, object], *, stock: bool = False, timeout: float = 900
) -> str:
    """Returns fio's output, unedited."""
    return cluster.run(cluster.client, command(options), stock=stock, timeout=timeout)


@dataclass(frozen=True)
class Result:
    requests: int
    bytes: int
    seconds: float
    latency_ns: float
    """Summed over the requests."""
    histogram: Counter[int]
    """Requests by latency in nanoseconds."""

    @property
    def iops(self) -> float:
        return self.requests / self.seconds


def parse(output: str) -> Result:
    """Sums all jobs and directions. fio's own notices may precede the JSON."""
    try:
        jobs = json.loads(output[output.index("{\n") :])["jobs"]
    except (ValueError, KeyError):
        raise Failure(f"This is not fio's JSON output: {output[:200]!r}") from None
    for job in jobs:
        if job["error"]:
            raise Failure(f"fio's job {job['jobname']} failed with error {job['error']}.")
    parts = [job[way] for job in jobs for way in ("read", "write", "trim") if job[way]["total_ios"]]
    if not parts:
        raise Failure("fio made no requests.")
    histogram: Counter[int] = Counter()
    for part in parts:
        histogram.update({int(ns): count for ns, count in part["lat_ns"]["bins"].items()})
    return Result(
        requests=sum(part["total_ios"] for part in parts),
        bytes=sum(part["io_bytes"] for part in parts),
        seconds=max(part["runtime"] for part in parts) / 1000,
        latency_ns=sum(part["lat_ns"]["mean"] * part["lat_ns"]["N"] for part in parts),
        histogram=histogram,
    )
