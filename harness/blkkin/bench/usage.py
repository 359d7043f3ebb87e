"""What the nodes spend during a trial: CPU time, network traffic and memory."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from blkkin.cluster import Cluster

_TRACING_PARTS = {
    "lttng-": "lttng",
    "blkkin-relayd": "lttng",
    "blkkin-agent": "agent",
    "blkkin-kernel": "kernel",
    "blkkin-collector": "collector",
    "blkkin-zipkin": "zipkin",
}
COLLECTING_PARTS = ("agent", "collector", "zipkin")
"""All other CPU time that a mode adds is that of recording."""
_STORAGE_PARTS = {"ceph-osd": "osds", "qemu-": "qemu"}
# Until a node has sent what it recorded last: the flusher's 100 ms, LTTng's 300 ms, and the agent.
_TRAILING_SECONDS = 0.8

# IP's own count is right also where bridges and bonds would count a packet twice.
_SENT_BYTES = """awk '
    /^IpExt:/ { for (i = 2; i <= NF; i++) if ($i == "OutOctets") column = i; else if (i == column) sum += $i }
    /^Ip6OutOctets/ { sum += $2 }
    /^ *lo:/ { sub(/.*:/, ""); sum -= $9 }
    END { printf "%.0f", sum }
' /proc/net/netstat /proc/net/dev $(ls /proc/net/snmp6 2>/dev/null)"""  # noqa: E501
_PROCESSES = "ps -e -ww -o rss= -o unit:200= -o exe="


def _part(name: str, parts: dict[str, str]) -> str | None:
    return next((part for start, part in parts.items() if name.startswith(start)), None)


def part_of(service: str) -> str:
    """The part of the stack under which a service's CPU time is reported."""
    return _part(service, _TRACING_PARTS | _STORAGE_PARTS) or "other"


def _build_of(program: str) -> str:
    if not program.startswith("/opt/blkkin/") or "-untraced/" in program:
        return "stock"
    return "upstream" if "-upstream/" in program else "patched"


def resident_kib(processes: str, build: str) -> Counter[str]:
    """By part, of the processes that the mode needs. Those of all builds run side by side."""
    memory: Counter[str] = Counter()
    for line in processes.splitlines():
        kib, unit, program = line.split(maxsplit=2)
        storage = _part(PurePosixPath(program).name, _STORAGE_PARTS)
        if unit.startswith("blkkin-archipelago-"):
            storage = "archipelago"
        tracing = _part(unit, _TRACING_PARTS)
        if storage and _build_of(program) == build:
            memory[storage] += int(kib)
        elif tracing and (build == "patched" or (build, tracing) == ("upstream", "lttng")):
            memory[tracing] += int(kib)
    return memory


class Meter:
    def __init__(self, cluster: Cluster, build: str, *, live: bool) -> None:
        self._cluster, self._build, self._live = cluster, build, live
        self._cpu_before: dict[str, float] = {}
        self.cpu_seconds: dict[str, float] = {}
        self.network_bytes = 0
        self.memory_kib: dict[str, int] = {}

    def _sent_bytes(self) -> int:
        return sum(map(int, self._cluster.on_all(_SENT_BYTES)))

    def _cpu_so_far(self) -> dict[str, float]:
        used, before = self._cluster.cpu_seconds(), self._cpu_before
        return {name: round(seconds - before.get(name, 0), 6) for name, seconds in used.items()}

    @contextmanager
    def measuring(self) -> Iterator[None]:
        sent = self._sent_bytes()
        self._cpu_before = self._cluster.cpu_seconds()
        yield
        self.cpu_seconds = self._cpu_so_far()
        time.sleep(_TRAILING_SECONDS * self._live)
        self.network_bytes = self._sent_bytes() - sent
        listing = "".join(self._cluster.on_all(_PROCESSES))
        self.memory_kib = dict(resident_kib(listing, self._build))

    def add_trailing_cpu(self) -> None:
        """The tracing daemons trail the requests, so their time counts until all is stored."""
        used = self._cpu_so_far()
        self.cpu_seconds |= {name: used[name] for name in used if _part(name, _TRACING_PARTS)}
