"""The cluster that an Ansible inventory describes."""

import codecs
import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from blkkin.cluster import playbook
from blkkin.cluster.handle import Cluster
from blkkin.cluster.recordings import Recordings
from blkkin.cluster.ssh import Node
from blkkin.errors import BadInput, Failure

_COMMENTED_SETTING = rb"""\s*(ansible|blkkin|ceph|collector)_\w+\s*=[^'"]*\s[#;]"""


def _node(name: str, facts: Mapping[str, Any]) -> Node:
    options = shlex.split(facts["ssh_arguments"])
    if facts["user"]:
        options.append(f"-l{facts['user']}")
    if facts["port"]:
        options.append(f"-p{facts['port']}")
    if facts["key"]:
        options += ["-i", os.path.expanduser(facts["key"])]
    groups = frozenset(facts["groups"])
    return Node(name, facts["address"], groups, tuple(options), sudo=facts["user"] != "root")


def _state(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "blkkin/clusters" / hashlib.sha256(name.encode()).hexdigest()[:16]


def _check_file(inventory: Path) -> None:
    """Refuses what Ansible's INI reader would take for part of a name or a value."""
    if not inventory.exists():
        raise BadInput(f"The inventory {inventory} does not exist.")
    if not inventory.is_file() or inventory.suffix not in ("", ".ini"):
        return
    content = inventory.read_bytes()
    if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(
            f"The inventory {inventory} starts with a byte-order mark, which Ansible "
            "cannot read. Save it as UTF-8 without one."
        )
    for number, line in enumerate(content.splitlines(), 1):
        if re.match(_COMMENTED_SETTING, line) and not content.startswith(b"#!"):
            raise BadInput(
                f"In line {number} of {inventory}, Ansible would take the comment for a part of "
                "the value. Put it on a line of its own, or quote the value."
            )


def describe(inventory: Path) -> Cluster:
    """Connects to no host."""
    _check_file(inventory)
    hosts: dict[str, Mapping[str, Any]] = {}

    def collect(kind: str, event: playbook.Event) -> None:
        if kind == "runner_on_ok":
            hosts[event["host"]] = event["res"]["msg"]

    try:
        playbook.run("describe.yml", inventory, on_event=collect)
    except Failure as failure:
        raise BadInput(f"The inventory {inventory} cannot be used. {failure}") from None
    nodes = [_node(name, hosts[name]) for name in sorted(hosts)]
    collectors = [node for node in nodes if "collector" in node.groups]
    if len(collectors) != 1:
        raise BadInput(
            f"The inventory {inventory} must have exactly one host in the group collector, "
            f"and has {len(collectors)}."
        )
    collector = collectors[0]
    recordings = Recordings(collector, _state(f"{collector.name} {collector.address}"))
    return Cluster(nodes, recordings, hosts[collector.name]["zipkin_url"])
