"""One of the ten places for a local cluster: its names, addresses and files."""

import hashlib
import os
import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from blkkin.errors import BadInput, Failure
from blkkin.paths import CACHE

CLUSTERS = CACHE / "clusters"
CLIENT = "client"
STORAGE = ("node1", "node2", "node3")
NODES = (CLIENT, *STORAGE)

_FIRST_NODE = 10


def _cgroup_root() -> Path:
    for line in Path("/proc/mounts").read_text().splitlines():
        _, folder, kind, *_ = line.split()
        if kind == "cgroup2":
            return Path(folder)
    raise Failure("Local nodes need control groups. Run: mount -t cgroup2 none /sys/fs/cgroup")


@dataclass(frozen=True)
class Site:
    number: int

    @staticmethod
    def selected() -> "Site":
        text = os.environ.get("BLKKIN_CLUSTER") or "0"
        if not re.fullmatch("[0-9]", text):
            raise BadInput(f"BLKKIN_CLUSTER is {text!r}. It must be a digit from 0 to 9.")
        return Site(int(text))

    @property
    def state(self) -> Path:
        return CLUSTERS / str(self.number)

    @property
    def interface(self) -> str:
        return f"blkkin{self.number}"

    @property
    def name(self) -> str:
        """It depends on the state folder, so no other cache's cluster is taken for this one."""
        return f"blkkin{self.number}-{hashlib.sha256(bytes(self.state)).hexdigest()[:8]}"

    @property
    def cgroup(self) -> Path:
        return _cgroup_root() / self.name

    def sockets(self) -> list[Path]:
        """Of the shared SSH connections. The state folder's path may be too long for them."""
        return list(Path("/run").glob(f"{self.name}-*"))

    def wanted_subnet(self) -> IPv4Network:
        text = os.environ.get("BLKKIN_SUBNET") or f"10.213.{self.number}.0/24"
        try:
            subnet = IPv4Network(text.strip())
        except ValueError as error:
            raise BadInput(f"BLKKIN_SUBNET is not a subnet like 10.9.8.0/24: {error}.") from None
        if subnet.num_addresses < 16:
            raise BadInput(f"BLKKIN_SUBNET is {subnet}. It must be a /28 or larger.")
        return subnet

    @property
    def subnet(self) -> IPv4Network:
        """Of the running cluster. The host has its first address."""
        return IPv4Network((self.state / "subnet").read_text())

    def address(self, node: str) -> IPv4Address:
        return self.subnet[_FIRST_NODE + NODES.index(node)]

    def has_processes(self, node: str = "") -> bool:
        try:
            return "populated 1" in (self.cgroup / node / "cgroup.events").read_text()
        except FileNotFoundError:
            return False

    def init_pid(self, node: str) -> int:
        """The host's number for the node's process 1."""
        return int((self.cgroup / node / "payload/init.scope/cgroup.procs").read_text().split()[0])

    def switch_pid(self) -> int:
        """A process in the network namespace of the bridge, whose ports are `vb-NODE`."""
        return int((self.state / "pid").read_text())
