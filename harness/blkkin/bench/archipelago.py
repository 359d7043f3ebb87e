"""Volumes on the instances of Archipelago that the Ansible role sets up."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from blkkin.cluster import Cluster
from blkkin.errors import Failure

UNTRACED_QEMU = "/opt/blkkin/qemu-untraced/bin/qemu-storage-daemon"
ROLES = ("blockerb", "blockerm", "mapperd", "vlmcd")

_START_SECONDS = 120


@dataclass(frozen=True)
class Instance:
    """Four daemons on one segment of the client node."""

    cluster: Cluster
    path: str
    """`archipelago` or `archipelago-file`."""
    traced: bool = True

    @property
    def name(self) -> str:
        return self.path if self.traced else f"{self.path}-off"

    @property
    def config(self) -> str:
        return f"/etc/archipelago/{self.name}.conf"

    @property
    def block_pool(self) -> str:
        return f"{self.name}-blocks"

    @property
    def storage_daemon(self) -> str:
        """The QEMU whose client library has this instance's segment layout."""
        return "qemu-storage-daemon" if self.traced else UNTRACED_QEMU

    def unit(self, role: str) -> str:
        return f"blkkin-archipelago-{role}@{self.name}.service"

    def run(self, *command: str) -> str:
        return self.cluster.run(self.cluster.client, command, timeout=600)

    def vlmc(self, *arguments: str) -> str:
        folder = "archipelago" if self.traced else "archipelago-untraced"
        return self.run(f"/opt/blkkin/{folder}/bin/vlmc", "--config", self.config, *arguments)

    def node(self, volume: str) -> dict[str, object]:
        """QEMU's options for a volume."""
        return {"driver": "archipelago", "volume": volume, "segment": self.name}

    def file_name(self, volume: str) -> str:
        """The same, for QEMU's tools."""
        return f"archipelago:{volume}/segment={self.name}"

    def await_daemons(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with suppress(Failure):
                self.vlmc("status")
                return
            time.sleep(0.1)
        log = self.run("journalctl", "--lines=10", "--output=cat", f"--unit={self.unit('*')}")
        raise Failure(f"On {self.cluster.client}, {self.name} did not start:\n{log}")

    @contextmanager
    def running(self) -> Iterator["Instance"]:
        """Starts the daemons that do not run, for the block."""
        if not self.run("sh", "-c", '[ ! -e "$0" ] || echo found', self.config):
            raise Failure(
                f"{self.cluster.client} has no {self.config}. Set blkkin_archipelago in the "
                "inventory, and run `blkkin up`."
            )
        units = [self.unit(role) for role in ROLES]
        states = self.run("systemctl", "show", "--value", "--property=ActiveState", *units).split()
        idle = [unit for unit, state in zip(units, states, strict=True) if state != "active"]
        try:
            self.run("systemctl", "start", *units)
            self.await_daemons()
            yield self
        finally:
            if idle:
                self.run("systemctl", "stop", *idle)

    @contextmanager
    def volume(self, prefix: str, *options: str) -> Iterator[str]:
        """A new volume for the block. `options` are those of `vlmc create`."""
        name = f"{prefix}{secrets.token_hex(4)}"
        self.vlmc("create", *options, name)
        try:
            yield name
        finally:
            self.vlmc("remove", name)

    def remove_unused(self, prefix: str) -> None:
        """What a killed run left. vlmc refuses a volume that a living one uses."""
        for name in self.vlmc("list").splitlines():
            if name.startswith(prefix):
                with suppress(Failure):
                    self.vlmc("remove", name)
