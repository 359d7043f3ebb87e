"""Observing a cluster, and the table that `blkkin status` makes of that."""

import json
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blkkin.cluster.handle import Cluster
from blkkin.cluster.ssh import on_each
from blkkin.errors import Failure

_SECONDS = 20

Facts = dict[str, Any]
"""What a part said of itself, or only `error`."""


@dataclass(frozen=True)
class Observation:
    nodes: dict[str, Facts]
    """What `probe` prints, and the node's `groups`."""
    collector: Facts
    zipkin: Facts
    ceph: Facts | None


def _attempt(question: Callable[[], Facts]) -> Facts:
    try:
        return question()
    except (Failure, OSError) as error:
        return {"error": " ".join(str(error).split())}


def _zipkin(url: str) -> Facts:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"{url}/health", timeout=_SECONDS).close()
    return {}


def observe(cluster: Cluster) -> Observation:
    """Changes nothing. A part that does not answer does not hide the others."""
    probe = Path(__file__).with_name("probe.py").read_text()
    nodes = on_each(
        map(cluster.node, cluster.nodes),
        lambda node: (
            {"groups": node.groups}
            | _attempt(
                lambda: json.loads(node.run(["python3", "-"], input=probe, timeout=_SECONDS))
            )
        ),
    )
    monitors = [
        name
        for name, facts in nodes.items()
        if any(unit.startswith("ceph-mon@") for unit in facts.get("services", ()))
    ]
    ask_ceph = ["ceph", "health", "--format=json"]
    with ThreadPoolExecutor() as pool:
        collector = pool.submit(_attempt, lambda: cluster.collector("status", timeout=_SECONDS))
        zipkin = pool.submit(_attempt, lambda: _zipkin(cluster.zipkin_url))
        ceph = None
        if monitors:
            node = cluster.node(monitors[0])
            ceph = _attempt(lambda: json.loads(node.run(ask_ceph, timeout=_SECONDS)))
    return Observation(
        nodes, collector.result(), zipkin.result() | {"url": cluster.zipkin_url}, ceph
    )


def ceph_warnings(ceph: Facts) -> str:
    checks = ceph["checks"].values()
    return "; ".join(check["summary"]["message"] for check in checks if not check["muted"])


def process_name(process: Facts) -> str:
    if process["vm"]:
        return f"VM {process['vm']}"
    return str(process["unit"] or f"{process['program']} (pid {process['pid']})")


def _build(process: Facts) -> str:
    if not process["patched"]:
        return "stock: cannot be traced"
    if not process["configured"]:
        return "patched, but started without the control file: cannot be traced"
    return "patched, older than its package" if process["outdated"] else "patched"


def _rows(seen: Observation) -> Iterator[tuple[str | None, str, str, str | None]]:
    for name, node in seen.nodes.items():
        if "error" in node:
            yield name, "ssh", "unreachable", node["error"]
            continue
        builds = {process["unit"]: _build(process) for process in node["processes"]}
        for unit, state in node["services"].items():
            yield name, unit, state, builds.get(unit)
        for process in node["processes"]:
            if not process["unit"]:
                yield name, process_name(process), "running", _build(process)
    if seen.ceph is not None:
        warnings = seen.ceph.get("error") or ceph_warnings(seen.ceph)
        yield None, "Ceph", seen.ceph.get("status", "unreachable"), warnings or None
    yield None, "Zipkin", "unreachable" if "error" in seen.zipkin else "running", seen.zipkin["url"]
    agents = seen.collector.get("agents", [])
    tracing = "recording" if any(agent["recording"] for agent in agents) else "stopped"
    error = seen.collector.get("error")
    yield None, "Tracing", "unreachable" if error else tracing, error


def status(seen: Observation) -> list[dict[str, str | None]]:
    columns = ("node", "service", "state", "detail")
    return [dict(zip(columns, row, strict=True)) for row in _rows(seen)]
