"""A running cluster: commands on its nodes, their CPU time, and tracing."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any

from blkkin import host
from blkkin.cluster import control
from blkkin.cluster import kernel as kernel_tracing
from blkkin.cluster.recordings import Recordings, store_folder
from blkkin.cluster.ssh import Arguments, Node, Process, on_each
from blkkin.errors import BadInput, Failure

PATCHED = ["/usr/local/bin/blkkin-patched"]
CONTROL = "/usr/local/sbin/blkkin-control"
CONTROL_FILE = "/etc/blkkin/control"
RECORDING_MARK = "/var/lib/blkkin/agent/recording"
COLLECTOR = "/opt/blkkin/bin/blkkin-collector"

CPU_FILES = ("cpu.stat", "system.slice/*.service/cpu.stat", "system.slice/*/*.service/cpu.stat")

# Traced processes look at the session and the control file, and flush, every 100 ms.
_NOTICE_SECONDS = 0.2
# For them to notice, for sampled requests to finish, and for a flush after that.
_SETTLE_SECONDS = 0.5


class Cluster:
    def __init__(self, nodes: Sequence[Node], recordings: Recordings, zipkin_url: str) -> None:
        self._recordings = recordings
        self.zipkin_url = zipkin_url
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

    def on_all(self, script: str, text: str | None = None) -> list[str]:
        """Runs a shell script on all nodes at once, with `text` as its input."""
        command = ["sh", "-c", script]
        return list(on_each(self._nodes.values(), lambda n: n.run(command, input=text)).values())

    def spawn(
        self, node: str, argv: Arguments, *, stock: bool = False
    ) -> AbstractContextManager[Process]:
        """Starts a command. After the block, it and all that it started are gone."""
        return self.node(node).spawn(argv, through=[] if stock else PATCHED)

    def attached(self, node: str, argv: Arguments, *, stock: bool, tty: bool) -> list[str]:
        """A command for this machine whose input, output and end are those of `argv`."""
        # On a connection of its own, the command is told when its caller is interrupted.
        words = ["setpriv", "--pdeathsig", "TERM", *([] if stock else PATCHED), *argv]
        return self.node(node).command(words, "-oControlPath=none", "-t" if tty else "-T")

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

    def collector(self, *arguments: str, timeout: float = 120) -> Any:
        """The answer to one of the collector's administrative commands."""
        return json.loads(self._first("collector").run([COLLECTOR, *arguments], timeout=timeout))

    @property
    def store(self) -> Path:
        """The store that is being recorded, or was recorded last, on this machine."""
        return self._recordings.latest()

    def start_tracing(
        self,
        sample: str = control.DEFAULT_SAMPLE,
        *,
        out: Path | None = None,
        keep_slower_than: str | None = None,
        volumes: Sequence[str] = (),
        vms: Sequence[str] = (),
        kernel: bool = False,
        root: str = control.DEFAULT_ROOT,
    ) -> None:
        """Returns once processes sample requests.

        The store is `out`, which grows if it exists. Without `out`, a recording that is under
        way goes on with the new settings, and a new one goes to the collector's own store.
        If a node cannot trace its `kernel`, this fails after all else has started.
        """
        text = control.render(sample, keep_slower_than, volumes, vms, root, kernel)
        current = self._recordings.current()
        if store := store_folder(out) if out else current:
            if current and current != store:
                self.stop_tracing()
            folder = self._recordings.attach(store)
            try:
                self.collector("switch", folder)
            except Failure as failure:
                if current != store:
                    self._recordings.detach()
                raise Failure(str(failure).replace(folder, str(store))) from None
        else:
            self._recordings.forget()
        obstacles = kernel_tracing.turn_on(self._nodes.values()) if kernel else None
        first = "true" if kernel else kernel_tracing.OFF
        # A request that began before some process was recording would be cut there.
        self.on_all(f"{first} && {COLLECTOR} session start && sleep {_NOTICE_SECONDS}")
        self.on_all(f"{CONTROL} && sleep {_NOTICE_SECONDS}", text)
        if obstacles:
            raise Failure(f"Tracing is on, but not in every kernel.\n{obstacles}")

    def stop_tracing(self) -> None:
        """Returns once all that was recorded is in the store.

        A node that fails does not keep the others from stopping.
        """
        failures: dict[str, Failure] = {}

        def on_nodes(script: str, text: str | None = None) -> None:
            def work(node: Node) -> None:
                try:
                    node.run(["sh", "-c", script], input=text)
                except Failure as failure:
                    failures[node.name] = failure

            on_each([node for node in self._nodes.values() if node.name not in failures], work)

        on_nodes(CONTROL, control.OFF)
        on_nodes(f"sleep {_SETTLE_SECONDS} && {COLLECTOR} session stop && {kernel_tracing.OFF}")
        self.collector("drain", *(f"--agent={name}" for name in self.nodes if name not in failures))
        if failures:
            raise Failure("\n".join(map(str, failures.values())))
        if self._recordings.current():
            self.collector("switch")
            self._recordings.detach()

    def tracing_status(self) -> list[dict[str, Any]]:
        """One row for each node."""

        def ask(node: Node) -> tuple[bool | None, str | None]:
            # What the collector knows of this is a moment old.
            script = f"[ -e {RECORDING_MARK} ]; echo $?; cat {CONTROL_FILE}"
            try:
                status, *settings = node.run(["sh", "-c", script], timeout=10).splitlines()
            except Failure:
                return None, None
            return status == "0", "; ".join(settings)

        status = self.collector("status")
        agents = {agent["name"]: agent for agent in status["agents"]}
        clocks = {clock["host"]: clock for clock in status["store"]["clocks"]}
        rows = []
        for name, (recording, settings) in on_each(self._nodes.values(), ask).items():
            agent, clock = agents.get(name, {}), clocks.get(name, {})
            losses = (loss for loss in status["store"]["losses"] if loss["host"] == name)
            rows.append(
                {
                    "node": name,
                    "connected": agent.get("connected", False),
                    "recording": recording,
                    "settings": settings,
                    "batches": agent.get("batches"),
                    "spool_bytes": agent.get("spool_bytes"),
                    "lost": sum(agent["lost"].values()) if "lost" in agent else None,
                    "batches_missing": sum(loss["batches"] for loss in losses),
                    "clock_offset_ns": clock.get("offset_ns"),
                    "clock_uncertainty_ns": clock.get("uncertainty_ns"),
                    "clock_drift_ppb": clock.get("drift_ppb"),
                }
            )
        return rows
