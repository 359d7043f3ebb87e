"""Sizing a collector: a recording is played to a scratch one, as if from many nodes."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blkkin import collector, host, progress
from blkkin.bench import fio
from blkkin.bench.paths import named
from blkkin.cluster import Cluster
from blkkin.errors import Failure
from blkkin.output import printable
from blkkin.paths import PROJECT

_RELAY = "/var/lib/blkkin/relay"
_SAMPLE_SECONDS = 10
_START_SECONDS = 60


def require_stopped(cluster: Cluster) -> None:
    if any(row["recording"] for row in cluster.tracing_status()):
        raise Failure("The cluster is being traced. Run `blkkin trace stop` first.")


@contextmanager
def captured(cluster: Cluster, folder: Path) -> Iterator[None]:
    """Copies what relayd writes for a block that starts and stops tracing to `folder/NODE`."""
    require_stopped(cluster)
    sessions = ["sh", "-c", f"ls -d {_RELAY}/*/* || true"]
    earlier = {}
    for node in cluster.nodes:
        # The next session then has a folder of its own.
        cluster.run(node, ["sh", "-c", "lttng --no-sessiond destroy blkkin || true"])
        earlier[node] = set(cluster.run(node, sessions).splitlines())
    yield
    for node in cluster.nodes:
        for session in set(cluster.run(node, sessions).splitlines()) - earlier[node]:
            cluster.fetch(node, f"{session}/", folder / node / Path(session).name)


def record(cluster: Cluster, folder: Path, iops: int) -> None:
    """Records random 4 KiB requests through QEMU, half of them writes, all traced."""
    job = {"rw": "randrw", "bs": "4k", "size": "64M", "iodepth": 4, "rate_iops": max(iops // 2, 1)}
    with (
        progress.step("Recording traffic on the cluster", _SAMPLE_SECONDS + 20),
        named("rbd").serve(cluster, False) as target,
        tempfile.TemporaryDirectory() as store,
    ):
        fio.run(cluster, {**target.fio_options, "rw": "write", "bs": "4M", "size": job["size"]})
        with captured(cluster, folder):
            try:
                cluster.start_tracing("all", out=Path(store))
                timed = {"time_based": 1, "runtime": _SAMPLE_SECONDS}
                fio.run(cluster, {**target.fio_options, **job, **timed})
            finally:
                cluster.stop_tracing()


@dataclass(frozen=True)
class _Scratch:
    """A collector on this machine."""

    pid: int
    reach: list[str]
    """The options with which a client reaches it."""
    admin: str

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, field: str) -> float:
        after = Path(f"/proc/{self.pid}/status").read_text().partition(f"{field}:")[2]
        return int(after.split()[0]) / 1024


@contextmanager
def _running(command: Sequence[str | Path], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _scratch_collector(program: Sequence[str], folder: Path) -> Iterator[_Scratch]:
    host.require_programs(openssl="openssl")
    host.run(["sh", PROJECT / "collector/make-credentials.sh", folder])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    tls, admin = f"--tls={folder}", f"--admin={folder}/admin.sock"
    serve = ["serve", f"--listen={address}", f"--store={folder}/store", f"--state={folder}"]
    log = folder / "log"
    with log.open("w") as file, _running([*program, *serve, tls, admin], stderr=file) as process:
        deadline = time.monotonic() + _START_SECONDS
        while "Listening" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"The collector did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield _Scratch(process.pid, [f"--collector={address}", tls], admin)


def measure(folders: Sequence[Path], nodes: int, seconds: float) -> dict[str, object]:
    """Memory is the largest resident size at a lap's end, in each quarter of the run."""
    with (
        collector.program() as program,
        tempfile.TemporaryDirectory(prefix="blkkin-replay-", dir="/var/tmp") as folder,
        _scratch_collector(program, Path(folder)) as scratch,
        progress.step(f"Replaying as {nodes} nodes", seconds),
    ):
        options = [*scratch.reach, f"--nodes={nodes}", f"--duration={seconds:.0f}s"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        laps = []
        with _running([*program, "replay", *options, "--", *folders], **pipes) as player:
            for line in player.stdout or ():
                if line.startswith("{"):
                    laps.append({**json.loads(line), "memory": scratch.memory_mib("VmRSS")})
                else:
                    progress.note(printable(line.rstrip()))
            if player.wait() != 0:
                raise Failure("The replay ended early.")

        def ask(command: str) -> Any:
            return json.loads(host.run([*program, command, scratch.admin]))

        # A drain would wait in vain for a node whose end the collector has yet to notice.
        while any(agent["connected"] for agent in ask("status")["agents"]):
            time.sleep(0.1)
        ask("drain")
        store = ask("status")["store"]
        cpu, peak = scratch.cpu_seconds(), scratch.memory_mib("VmHWM")

    sent, stored = laps[-1], store["since_start"]
    if not (stored["spans"] and store["traces"]):
        raise Failure("The recording holds no whole request.")
    quarters = [laps[len(laps) * n // 4 : -(-len(laps) * (n + 1) // 4)] for n in range(4)]
    return {
        "nodes": sent["nodes"],
        "seconds": round(sent["seconds"]),
        "worst_lag_s": round(max(lap["lag_seconds"] for lap in laps), 2),
        "requests_sent": sent["requests"],
        "requests_stored": stored["traces"],
        "spans_per_s": round(stored["spans"] / sent["seconds"]),
        "spans_per_cpu_s": round(stored["spans"] / cpu),
        "spans_per_request": round(stored["spans"] / stored["traces"], 1),
        "cpu_us_per_request": round(cpu * 1e6 / stored["traces"], 1),
        "network_bytes_per_request": round(sent["bytes"] / stored["traces"]),
        "stored_bytes_per_request": round(store["bytes"] / store["traces"]),
        "memory_mib_by_quarter": [round(max(lap["memory"] for lap in part)) for part in quarters],
        "peak_memory_mib": round(peak),
    }
