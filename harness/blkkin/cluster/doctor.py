"""Finding the step that is missing between a user and their traces."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from blkkin import host
from blkkin.build import builder
from blkkin.build.component import resolve
from blkkin.cluster import inventory as inventories
from blkkin.cluster import lifecycle, nodes, playbook
from blkkin.cluster.health import Facts, Observation, ceph_warnings, observe, process_name
from blkkin.cluster.site import Site
from blkkin.errors import Failure
from blkkin.paths import CACHE

OK, NOTE, PROBLEM = "ok", "note", "problem"

_HERE = "this machine"
_UP = "Run `blkkin up`."
_NODE_SERVICES = ("lttng-sessiond", "blkkin-relayd", "blkkin-agent")


class Finding(NamedTuple):
    where: str
    result: str
    finding: str
    remedy: str | None = None


def _requirement(good: str, check: Callable[[], object]) -> Finding:
    try:
        check()
    except Failure as failure:
        problem, _, remedy = str(failure).partition(". ")
        return Finding(_HERE, PROBLEM, problem.removesuffix(".") + ".", remedy or None)
    return Finding(_HERE, OK, good)


def _built_packages() -> dict[str, str]:
    listing = (host.run(["dpkg-deb", "--show", file]) for file in builder.PACKAGES.glob("*.deb"))
    return {name: version for name, version in map(str.split, listing)}


def _packages(built: Mapping[str, str]) -> Iterator[Finding]:
    missing = [part.name for part in resolve(()) if part.package not in built]
    if missing:
        yield Finding(_HERE, NOTE, f"Not built yet: {', '.join(missing)}.", "Run `blkkin build`.")
        gib = builder.cost(missing)[1]
        yield _requirement("The build fits on the disk.", lambda: host.require_disk(CACHE, gib))
    else:
        yield Finding(_HERE, OK, "All packages are built.")


def _room_for_nodes(site: Site) -> Iterator[Finding]:
    yield _requirement("It has control groups.", lambda: site.cgroup)
    yield _requirement("The nodes fit on the disk.", nodes.require_disk)
    yield _requirement("The nodes fit in memory.", nodes.require_memory)
    if site.has_processes():
        yield Finding(_HERE, PROBLEM, "The local cluster is only partly set up.", _UP)
    else:
        yield _requirement("The nodes' subnet is free.", lambda: nodes.require_subnet(site))
        yield Finding(_HERE, NOTE, "The local cluster is not running.", _UP)


def _preflight(inventory: Path) -> Iterator[Finding]:
    """The playbook's own checks, for each host."""
    verdicts: dict[str, str] = {}

    def collect(kind: str, event: playbook.Event) -> None:
        if kind in ("runner_on_failed", "runner_on_unreachable"):
            verdicts[event["host"]] = playbook.error_text(event["res"])
        elif kind == "runner_on_ok":
            verdicts.setdefault(event["host"], "")

    try:
        playbook.run("site.yml", inventory, options="--tags preflight", on_event=collect)
    except Failure:
        if not any(verdicts.values()):
            raise
    for name, problems in sorted(verdicts.items()):
        for line in problems.splitlines():
            problem, _, remedy = line.partition(". ")
            yield Finding(name, PROBLEM, problem.removesuffix(".") + ".", remedy or None)
        if not problems:
            yield Finding(name, OK, "It can take the packages.")


def _installed(node: Facts, built: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    needed = {"libblkkin", "blkkin-collector"}
    if node["selected"]:
        needed.add("blkkin-ceph")
    for package in sorted(needed - node["packages"].keys()):
        yield PROBLEM, f"{package} is not installed.", _UP
    for package, version in node["packages"].items():
        if built.get(package, version) != version:
            yield NOTE, f"{package} is not the one that was built last.", _UP
    for package, stock in node["newer_stock"].items():
        yield (
            PROBLEM,
            f"{package} is older than the stock package, {stock}, and may lack its fixes.",
            "Rebuild it as docs/rollout.md says under Upgrades, or go back to stock.",
        )
    if "clients" in node["groups"] and node["lacks_apparmor_rules"]:
        yield PROBLEM, "libvirt's AppArmor rules do not admit the patched QEMU.", _UP


def _running(node: Facts) -> Iterator[tuple[str, str, str]]:
    needed = [*_NODE_SERVICES, *["blkkin-collector"] * ("collector" in node["groups"])]
    for unit, state in (dict.fromkeys(needed) | node["services"]).items():
        if state is None:
            yield PROBLEM, f"{unit} is not set up.", _UP
        elif state not in ("running", "exited"):
            yield PROBLEM, f"{unit} is not running.", f"See `journalctl -u {unit}` there. {_UP}"
    if node["control"] is None:
        yield PROBLEM, "/etc/blkkin/control is missing, so no new process can be traced.", _UP
    for osd in node["switching"]:
        yield PROBLEM, f"The switch of osd.{osd} was interrupted.", "Run switch.yml again."
    for process in node["processes"]:
        name = process_name(process)
        if process["patched"] and not process["configured"]:
            yield PROBLEM, f"{name} started before /etc/blkkin/control existed.", "Restart it."
        elif process["outdated"]:
            yield NOTE, f"{name} runs code that a newer package has replaced.", "Restart it."
        elif not process["patched"] and process["unit"] in node["selected"]:
            yield PROBLEM, f"{name} should be patched, and runs the stock program.", _UP
        elif not process["patched"] and process["program"] != "ceph-osd":
            remedy = "Move it with `blkkin-migrate`, or trace it with `--root osd`."
            yield NOTE, f"{name} runs stock QEMU.", remedy


def _is_sampling(control: str) -> bool:
    """Without a line that sets the default, it is to sample."""
    settings = [
        words[1:] for line in control.splitlines() if (words := line.split())[:1] == ["sample"]
    ]
    defaults = [words for words in settings if len(words) == 1]
    scoped = any(len(words) > 1 and words[0] != "off" for words in settings)
    return scoped or defaults[-1:] != [["off"]]


def _delivery(node: Facts, agent: Facts, tracing: bool) -> Iterator[tuple[str, str, str]]:
    if not agent.get("connected"):
        remedy = "See `journalctl -u blkkin-agent` there, and check the firewall."
        yield PROBLEM, "Its agent does not reach the collector.", remedy
    elif tracing and not agent["recording"]:
        yield (
            PROBLEM,
            "Its LTTng session is stopped, and others record.",
            "Run `blkkin trace start`.",
        )
    elif tracing and not _is_sampling(node["control"] or ""):
        yield PROBLEM, "It records, but its sampling is off.", "Run `blkkin trace start`."
    if losses := {cause: count for cause, count in agent.get("lost", {}).items() if count}:
        counts = ", ".join(f"{count} {cause.replace('_', ' ')}" for cause, count in losses.items())
        yield NOTE, f"It has lost trace data: {counts}.", "If that goes on, sample less."


def diagnose(seen: Observation, built: Mapping[str, str]) -> Iterator[Finding]:
    """`built` gives the versions of the packages on this machine."""
    agents = {agent["name"]: agent for agent in seen.collector.get("agents", [])}
    tracing = any(agent["connected"] and agent["recording"] for agent in agents.values())
    for name, node in seen.nodes.items():
        if "error" in node:
            yield Finding(name, PROBLEM, node["error"], "Check that it runs and accepts SSH.")
            continue
        found = [*_installed(node, built), *_running(node)]
        if "error" not in seen.collector:
            found += _delivery(node, agents.get(name, {}), tracing)
        yield from (Finding(name, *finding) for finding in found)
        if not found:
            yield Finding(name, OK, "Its packages and services are in order.")

    processes = [process for node in seen.nodes.values() for process in node.get("processes", ())]
    osds = [process for process in processes if process["program"] == "ceph-osd"]
    if osds and not any(osd["patched"] for osd in osds):
        remedy = "Run switch.yml with -e build=patched."
        yield Finding("Ceph", NOTE, "No OSD is patched, so traces end at the client.", remedy)
    if seen.ceph is not None:
        if warnings := seen.ceph.get("error") or ceph_warnings(seen.ceph):
            result = NOTE if seen.ceph.get("status") == "HEALTH_WARN" else PROBLEM
            yield Finding("Ceph", result, warnings, "See `ceph health detail` on a monitor.")
        else:
            yield Finding("Ceph", OK, "It is healthy.")
    if "error" in seen.zipkin:
        problem = f"{seen.zipkin['url']} does not answer: {seen.zipkin['error']}"
        yield Finding("Zipkin", PROBLEM, problem, _UP)
    else:
        yield Finding("Zipkin", OK, f"It answers at {seen.zipkin['url']}.")
    if "error" in seen.collector:
        yield Finding("Tracing", PROBLEM, seen.collector["error"], _UP)
    elif tracing:
        yield Finding("Tracing", OK, "It is on.")
    else:
        yield Finding("Tracing", NOTE, "It is stopped.", "Run `blkkin trace start`.")


def examine(inventory: Path | None) -> list[Finding]:
    built = _built_packages()
    findings = list(_packages(built))
    if inventory:
        cluster = inventories.describe(inventory)
        findings += _preflight(inventory)
        try:
            is_set_up = lifecycle.is_set_up(cluster)
        except Failure:  # The preflight has named the host.
            return findings
        if not is_set_up:
            remedy = f"Run `blkkin up -i {inventory}`."
            return [*findings, Finding("Tracing", NOTE, "The hosts are not set up.", remedy)]
    else:
        site = Site.selected()
        findings.append(
            _requirement("You are root.", lambda: host.require_root("The local cluster"))
        )
        local = lifecycle.running()
        if local is None:
            return [*findings, *_room_for_nodes(site)]
        if os.geteuid() != 0:
            return findings
        cluster = local
    return [*findings, *diagnose(observe(cluster), built)]
