"""An OSD whose file is behind a loop device that can be made slow."""

import json
import secrets
from contextlib import contextmanager
from dataclasses import dataclass

from blkkin.cluster import Cluster
from faults import eventually, wait_until_clean
from osd_site import Site, node_of

# A container has no loop devices' nodes.
ATTACH = """
    [ -e /dev/loop-control ] || mknod /dev/loop-control c 10 237
    device=$(losetup --find | cut -d' ' -f1)
    [ -e $device ] || mknod $device b $(tr : ' ' </sys/block/${device#/dev/}/dev)
    losetup $device "$0"
    echo $device
"""


@dataclass
class LoopDisk:
    cluster: Cluster
    node: str
    name: str
    server: int

    @contextmanager
    def slowed(self, milliseconds):
        """Each flush takes that much longer, below the loop device."""
        delay = f"inject=fdatasync:delay_exit={milliseconds}ms"
        command = ["strace", "-f", "-p", self.server, "-e", "trace=fdatasync", "-e", delay]
        with self.cluster.spawn(self.node, command) as tracer:
            eventually(lambda: "DELAYED" in tracer.errors())
            yield


@contextmanager
def on_loop_device(cluster, osd):
    """The loop device's file is a FUSE export of the OSD's own."""
    node, link = node_of(osd), f"/var/lib/ceph/osd/ceph-{osd}/block"
    export = f"/run/disk-{secrets.token_hex(4)}"

    def run(*words):
        return cluster.run(node, words, stock=True).strip()

    def move(device):
        site.unit(osd, "stop")
        run("ln", "-sfn", device, link)
        site.restart(osd)
        wait_until_clean(cluster)

    with Site(cluster) as site:
        file = run("readlink", link)
        run("touch", export)
        site.callback(run, "rm", export)
        disk = {"driver": "file", "node-name": "disk", "filename": file, "locking": "off"}
        command = [
            *("qemu-storage-daemon", "--blockdev", json.dumps(disk)),
            *("--export", f"fuse,id=disk,node-name=disk,writable=on,mountpoint={export}"),
        ]
        server = site.enter_context(cluster.spawn(node, command, stock=True))
        eventually(lambda: run("stat", "--format=%s", export) != "0")
        device = run("sh", "-ec", ATTACH, export)
        site.callback(run, "losetup", "--detach", device)
        site.callback(move, file)
        move(device)
        yield LoopDisk(cluster, node, device.removeprefix("/dev/"), server.pid)
