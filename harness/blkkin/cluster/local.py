"""The cluster of local nodes."""

import shlex
import sys
from pathlib import Path
from typing import Any, Literal

import yaml

from blkkin import host
from blkkin.cluster import playbook
from blkkin.cluster.handle import CPU_FILES, Cluster
from blkkin.cluster.recordings import Recordings, folder_on_node
from blkkin.cluster.site import CLIENT, NODES, Site
from blkkin.cluster.ssh import Node

# Mounts a folder of this mount namespace in another: open_tree, setns, move_mount.
_MOUNT = """
import ctypes, os, sys
source, pid, target = map(os.fsencode, sys.argv[1:])
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    return result if result >= 0 else sys.exit(os.strerror(ctypes.get_errno()))
tree = check(libc.open_tree(-100, source, 1))
check(libc.setns(os.open(b"/proc/" + pid + b"/ns/mnt", os.O_RDONLY), 0))
check(libc.move_mount(tree, b"", -100, target, 4))
"""


def _settings() -> Any:
    return yaml.safe_load((playbook.FOLDER / "inventories/local.yml").read_text())


class _MountedRecordings(Recordings):
    """Mounts a store on the collector's node, so that this machine sees it grow."""

    def __init__(self, collector: Node, site: Site) -> None:
        super().__init__(collector, site.state)
        self._site = site

    def _lend(self, store: Path) -> None:
        folder = folder_on_node(store)
        self._collector.run(["mkdir", "-p", folder])
        pid = str(self._site.init_pid(CLIENT))
        host.run([sys.executable, "-ISc", _MOUNT, store, pid, folder])
        self._collector.run(["chown", "-R", "blkkin:", folder])

    def _take_back(self, store: Path) -> None:
        # Removing the folder on this machine has left the mount there.
        script = 'while umount --lazy "$0"; do :; done; rmdir "$0" || true'
        self._collector.run(["sh", "-c", script, folder_on_node(store)])
        self.restore_owner()

    def restore_owner(self) -> None:
        if (store := self.current()) and store.exists():
            host.run(["chown", "-R", ":".join(f"+{id}" for id in self._saved()["owner"]), store])

    def _update(self, folder: str, store: Path) -> None:
        pass


class LocalCluster(Cluster):
    def __init__(self, site: Site) -> None:
        self.site = site
        self.inventory = site.state / "inventory.yml"
        """For running playbooks on these nodes."""
        groups = _settings()["all"]["children"]
        # No setting of the user's applies, and a connection never outlives its nodes' keys.
        options = (
            *("-F/dev/null", "-oUser=root", "-oIdentitiesOnly=yes", "-oStrictHostKeyChecking=yes"),
            f'-oIdentityFile="{site.state}/key"',
            f'-oUserKnownHostsFile="{site.state}/known_hosts"',
            f"-oControlPath=/run/{site.name}-%h",
        )
        nodes = {
            name: Node(
                name,
                str(site.address(name)),
                frozenset(group for group in groups if name in groups[group]["hosts"]),
                options,
            )
            for name in NODES
        }
        self._mounts = _MountedRecordings(nodes[CLIENT], site)
        super().__init__(list(nodes.values()), self._mounts, f"http://{site.address(CLIENT)}:9411")

    def write_inventory(self, *, ceph: bool, upstream: bool) -> None:
        settings = _settings()
        settings["all"]["hosts"] = {
            name: {"ansible_host": self.node(name).address} for name in NODES
        }
        settings["all"]["vars"] |= {
            "ansible_ssh_args": shlex.join(self.node(CLIENT).ssh()[1:]),
            "ansible_user": "root",
            "blkkin_ceph": ceph,
            "blkkin_upstream": upstream,
        }
        self.inventory.write_text(yaml.safe_dump(settings, sort_keys=False))

    def has(self, part: Literal["ceph", "upstream"]) -> bool:
        return bool(yaml.safe_load(self.inventory.read_text())["all"]["vars"][f"blkkin_{part}"])

    def release(self) -> None:
        """Gives a recording that is under way back to its owner."""
        self._mounts.restore_owner()

    def _cpu_microseconds(self, node: Node) -> dict[str, int]:
        # Read from here, the measurement costs the nodes nothing.
        root = self.site.cgroup / node.name / "payload"
        files = (file for pattern in CPU_FILES for file in root.glob(pattern))
        return {str(file.relative_to(root)): int(file.read_text().split()[1]) for file in files}
