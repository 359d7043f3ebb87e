"""A running cluster: commands on its nodes, their CPU time, and tracing."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any

from blkkin import host
from blkkin.cluster import control
from blkkin.cluster.ssh import Arguments, Node, Process, on_each
from blkkin.errors import BadInput, Failure
from blkkin.paths import CACHE

# Installed by the roles.
PATCHED = ["/usr/local/bin/blkkin-patched"]
SESSION = "/usr/local/sbin/blkkin-session"
RECORDING = "/usr/local/sbin/blkkin-recording"
DEFAULT_STORE = "/var/lib/blkkin/store"
RECORDINGS = PurePosixPath("/var/lib/blkkin/recordings")

CPU_FILES = ("cpu.stat", "system.slice/*.service/cpu.stat", "system.slice/*/*.service/cpu.stat")
_ZIPKIN_PORT = 9411


class Cluster:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self.nodes = list(self._nodes)
        """The names of all nodes."""

    def node(self, name: str) -> Node:
        if name not in self._nodes:
            raise BadInput(f"There is no node {name!r}. Choose from {', '.join(self.nodes)}.")
        return self._nodes[name]

    def group(self, name: str) -> list[Node]:
        """One of the inventory's groups: clients, monitors, osds or collector."""
        return [node for node in self._nodes.values() if name in node.groups]

    @property
    def client(self) -> str:
        """The node on which benchmarks run."""
        return self._first("clients").name

    def _first(self, group: str) -> Node:
        if not self.group(group):
            raise BadInput(f"The inventory has no host in the group {group}.")
        return self.group(group)[0]

    def run(
        self,
        node: str,
        argv: Arguments,
        *,
        stock: bool = False,
        input: str | bytes | None = None,
        timeout: float = 120,
    ) -> str:
        """Runs a command as root and returns its standard output. No shell reads `argv`.

        With `stock`, QEMU's programs, fio and python3 are Debian's, with Debian's libraries.
        """
        through = [] if stock else PATCHED
        return self.node(node).run(argv, through=through, input=input, timeout=timeout)

    def spawn(
        self, node: str, argv: Arguments, *, stock: bool = False
    ) -> AbstractContextManager[Process]:
        """Starts a command. After the block, it and all that it started are gone."""
        return self.node(node).spawn(argv, through=[] if stock else PATCHED)

    def send(self, node: str, source: Path, destination: str) -> None:
        """Copies a file, or the content of a folder, to the node."""
        origin = f"{source.absolute()}{'/' * source.is_dir()}"
        host.run(self.node(node).rsync("--perms", "--mkpath", origin, f":{destination}"))

    def fetch(self, node: str, source: str, destination: Path) -> None:
        """Copies a file, or the content of a folder whose name ends with /, from the node."""
        host.run(self.node(node).rsync("--mkpath", f":{source}", str(destination.absolute())))

    def _cpu_microseconds(self, node: Node) -> dict[str, int]:
        """Of each control group's file."""
        script = f"cd /sys/fs/cgroup && grep -sH ^usage_usec {' '.join(CPU_FILES)} || true"
        lines = (
            line.rpartition(":usage_usec ") for line in node.run(["sh", "-c", script]).split("\n")
        )
        return {file: int(usage) for file, _, usage in lines if file}

    def cpu_seconds(self) -> dict[str, float]:
        """CPU time so far, summed over the nodes, of each Ceph and tracing service.

        The keys are unit names, such as `ceph-osd@0`, `lttng-sessiond` and `blkkin-agent`, and
        `other`, which includes what `run` and `spawn` started. The values add up to the total.
        """
        used: Counter[str] = Counter()
        for files in on_each(self._nodes.values(), self._cpu_microseconds).values():
            used["other"] += files.pop("cpu.stat")
            for file, microseconds in files.items():
                unit = PurePosixPath(file).parent.stem
                if unit.startswith(("ceph-", "lttng-", "blkkin-")):
                    used[unit] += microseconds
                    used["other"] -= microseconds
        return {unit: microseconds / 1e6 for unit, microseconds in used.items()}

    @property
    def zipkin_url(self) -> str:
        return f"http://{self._first('collector').address}:{_ZIPKIN_PORT}"

    @property
    def store(self) -> Path:
        """The store that is being recorded, or was recorded last, on this machine."""
        raise NotImplementedError

    def start_tracing(
        self,
        sample: str = control.DEFAULT_SAMPLE,
        *,
        out: Path | None = None,
        keep_slower_than: str | None = None,
        volumes: Sequence[str] = (),
        vms: Sequence[str] = (),
    ) -> None:
        """Returns once processes sample requests. The store is `out`, and grows if it exists."""
        raise NotImplementedError

    def stop_tracing(self) -> None:
        """Returns once all that was recorded is in the store."""
        raise NotImplementedError

    def tracing_status(self) -> list[dict[str, Any]]:
        """One row for each node."""
        raise NotImplementedError
