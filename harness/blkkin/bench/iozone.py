"""IOZone's workloads, and what it reports."""

import re
import shlex
from collections.abc import Iterator, Sequence
from math import fsum

from blkkin.bench.result import Result
from blkkin.bench.workloads import BUILT_IN, KIB
from blkkin.build import root
from blkkin.cluster import Cluster
from blkkin.errors import Failure

FILES = {"iozone": 1, "iozone-auto": 1, "iozone-throughput": 4}
"""The workloads, and how many files each needs."""

_PAPER = BUILT_IN["paper"]
_WARM_UP_BYTES = 16 * 2**20
_MOST_BYTES_PER_PROCESS = 48 * 2**20
# Direct I/O, on files that exist already and stay: the target is filled, and cannot be truncated.
_COMMON = ("-I", "-w", "-+N")

_TABLE_ROW = re.compile(r"^ *(\d+) +(\d+)((?: +\d+)+) *$", re.MULTILINE)
_PROCESS_SIZES = re.compile(r"writes a (\d+) kByte file in (\d+) kByte records")
_CHILDREN = re.compile(r"Children see throughput for +(\d+) [^=\n]*= *([\d.]+) kB/sec")


def _sequential_writes(size: int, file: str, file_bytes: int) -> Iterator[list[str]]:
    """As many passes over the file as it takes."""
    for done in range(0, size, file_bytes):
        sizes = f"-r{_PAPER.block_bytes // KIB}k", f"-s{min(file_bytes, size - done) // KIB}k"
        yield ["-i0", "-+n", *sizes, "-f", file]


def command(
    program: str, name: str, files: Sequence[str], file_bytes: int, number: int, rounds: int
) -> list[str]:
    """For the round with this number. Round 0 is a warm-up."""
    if number == 0 or name == "iozone":
        size = _PAPER.share(number, rounds) if number else _WARM_UP_BYTES
        runs = list(_sequential_writes(size, files[0], file_bytes))
    elif name == "iozone-auto":
        runs = [["-a", "-i0", "-i1", "-i2", "-n1m", "-g4m", "-y16k", "-q1m", "-f", files[0]]]
    else:
        size = min(file_bytes, _MOST_BYTES_PER_PROCESS)
        # With -x, no process stops early because another has finished.
        sizes = "-r64k", f"-s{size // KIB}k"
        runs = [[f"-t{len(files)}", "-x", "-i0", "-i1", "-+n", *sizes, "-F", *files]]
    return ["sh", "-c", " && ".join(shlex.join([program, *_COMMON, *run]) for run in runs)]


def _tests(output: str) -> Iterator[tuple[int, int, int, float]]:
    """Processes, KiB for each of them, KiB per record, and KiB a second in all."""
    if sizes := _PROCESS_SIZES.search(output):
        for processes, rate in _CHILDREN.findall(output):
            yield int(processes), int(sizes[1]), int(sizes[2]), float(rate)
    for size, record, rates in _TABLE_ROW.findall(output):
        # A test that did not run is blank or 0.
        yield from ((1, int(size), int(record), int(rate)) for rate in rates.split() if int(rate))


def _priming_bytes(output: str) -> int:
    """Before it times a read or a reread, the table's third and fourth test, it reads a record."""
    rows = _TABLE_ROW.findall(output)
    return sum(int(record) * KIB for _, record, rates in rows for r in rates.split()[2:4] if int(r))


def parse(output: str) -> Result:
    """Sums all tests, in the table layout or that of `-t`. IOZone's kB is 1024 bytes."""
    tests = list(_tests(output))
    runs = output.count("Output is in kBytes/sec")
    if not tests or not all(rate for *_, rate in tests) or output.count("test complete") != runs:
        raise Failure(f"This is not the output of a whole run of IOZone: {output[-200:]!r}")
    times = [(processes, processes * size / rate) for processes, size, _, rate in tests]
    return Result(
        requests=sum(processes * (size // record) for processes, size, record, _ in tests),
        bytes=sum(processes * size * KIB for processes, size, *_ in tests),
        seconds=fsum(seconds for _, seconds in times),
        latency_ns=fsum(processes * seconds * 1e9 for processes, seconds in times),
        untimed_bytes=_priming_bytes(output),
    )


def provide(cluster: Cluster, scratch: str) -> str:
    """The program's name on the client: its own, or else Debian's, put in the folder `scratch`.

    IOZone's licence is not free, so no package or image of ours holds it.
    """
    if own := cluster.run(cluster.client, ["sh", "-c", "command -v iozone || true"]).strip():
        return own
    try:
        with root.unpacked("iozone3") as files:
            cluster.send(cluster.client, files / "usr/bin/iozone", f"{scratch}/iozone")
    except Failure as failure:
        raise Failure(
            f"{cluster.client} has no IOZone. Install iozone3 there, from Debian's non-free. "
            f"Fetching it from here failed: {failure}"
        ) from None
    return f"{scratch}/iozone"
