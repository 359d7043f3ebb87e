"""Turning the nodes' kernel tracing on and off."""

from collections import defaultdict
from collections.abc import Iterable

from blkkin.cluster.ssh import Node, on_each

_SWITCH = "/usr/local/sbin/blkkin-kernel-control"
_NOT_INSTALLED = "The package blkkin-kernel is not installed. Run `blkkin up`."

OFF = f"{{ [ ! -x {_SWITCH} ] || {_SWITCH} off; }}"
"""A shell command."""


def turn_on(nodes: Iterable[Node]) -> str | None:
    """Where it can. Returns what keeps it off on the other nodes."""
    script = f'if [ -x {_SWITCH} ]; then {_SWITCH} on 2>&1 || true; else echo "$0"; fi'
    failed = defaultdict(list)
    for name, said in on_each(nodes, lambda n: n.run(["sh", "-c", script, _NOT_INSTALLED])).items():
        if reason := said.strip().removeprefix("blkkin-kernel: "):
            failed[reason].append(name)
    lines = [f"On {', '.join(names)}: {reason}" for reason, names in failed.items()]
    return "\n".join(lines) or None
