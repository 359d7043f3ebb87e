"""The hardware and software that a figure was measured on."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from blkkin.cluster import Cluster

_FACTS = {
    "cpu": "sed -n 's/^model name\\s*: //p' /proc/cpuinfo | head -1",
    "cpu_family": "sed -n 's/^cpu family\\s*: //p' /proc/cpuinfo | head -1",
    "cores": "nproc",
    "memory": "awk '/^MemTotal/ { printf \"%.1f GiB\", $2 / 1048576 }' /proc/meminfo",
    "virtual": "grep -qw hypervisor /proc/cpuinfo && echo yes || echo no",
    "kernel": "uname -r",
    "clocksource": "cat /sys/devices/system/clocksource/clocksource0/current_clocksource",
}


def describe(run: Callable[[list[str]], str], packages: Sequence[str]) -> dict[str, str]:
    """`run` runs a command on the machine. Packages that it lacks are left out."""
    facts = {"date": time.strftime("%Y-%m-%d", time.gmtime())}
    for name, script in _FACTS.items():
        facts[name] = run(["sh", "-c", script]).strip()
    query = """dpkg-query --show --showformat '${Version}' "$0" || true"""
    for package in packages:
        if version := run(["sh", "-c", query, package]):
            facts[package] = version
    return facts


def of_client(cluster: Cluster, packages: Sequence[str]) -> dict[str, str]:
    return describe(lambda argv: cluster.run(cluster.client, argv), packages)


def write_summary(cluster: Cluster, packages: Sequence[str], out: Path, **figures: object) -> None:
    summary = {"format": 1, "environment": of_client(cluster, packages), **figures}
    (out / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
