"""A volume behind qemu-storage-daemon's exports: NBD for fio, and files for IOZone."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from blkkin.cluster import Cluster
from blkkin.errors import Failure

STORAGE_DAEMON = "qemu-storage-daemon"

_START_SECONDS = 120
_QUIT_SECONDS = 10


def rbd_node(image: str) -> dict[str, object]:
    """QEMU's options for POOL/NAME."""
    pool, _, name = image.partition("/")
    return {"driver": "rbd", "pool": pool, "image": name}


def uncached(node: Mapping[str, object]) -> dict[str, object]:
    """The node with `cache=none`, under the name `disk`."""
    return {"node-name": "disk", "cache": {"direct": True}, "discard": "unmap", **node}


def _new_name() -> str:
    return f"/run/blkkin-export-{secrets.token_hex(4)}"


@contextmanager
def _daemon(cluster: Cluster, command: Sequence[str], stock: bool) -> Iterator[None]:
    pid_file = f"{_new_name()}.pid"
    monitor = ("--chardev", "stdio,id=monitor", "--monitor", "chardev=monitor")
    whole = [*command, *monitor, "--pidfile", pid_file]
    with cluster.spawn(cluster.client, whole, stock=stock) as daemon:
        # The daemon writes its pid file once the export is ready.
        deadline = time.monotonic() + _START_SECONDS
        while not cluster.run(cluster.client, ["sh", "-c", 'cat "$0" || true', pid_file]):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise Failure(
                    f"On {cluster.client}, {command[0]} did not start:\n{daemon.errors()}"
                )
            time.sleep(0.05)
        try:
            yield
        finally:
            # The daemon can sleep through a SIGTERM. Killed, it would keep its image busy.
            with suppress(BrokenPipeError):
                daemon.write('{"execute": "qmp_capabilities"}{"execute": "quit"}')
                deadline = time.monotonic() + _QUIT_SECONDS
                while daemon.poll() is None and time.monotonic() < deadline:
                    time.sleep(0.02)


@contextmanager
def nbd_export(
    cluster: Cluster,
    node: Mapping[str, object],
    *,
    stock: bool = False,
    program: str = STORAGE_DAEMON,
    arguments: Sequence[str] = (),
) -> Iterator[dict[str, object]]:
    """Exports a block node with `cache=none`, and gives the fio options that reach it."""
    socket = f"{_new_name()}.sock"
    command = [
        *(program, *arguments, "--blockdev", json.dumps(uncached(node))),
        # Each of fio's jobs has a connection.
        *("--nbd-server", f"addr.type=unix,addr.path={socket},max-connections=0"),
        *("--export", "nbd,id=disk,node-name=disk,writable=on"),
    ]
    with _daemon(cluster, command, stock):
        yield {"ioengine": "nbd", "uri": f"nbd+unix:///disk?socket={socket}"}


@contextmanager
def fuse_export(
    cluster: Cluster,
    node: Mapping[str, object],
    count: int,
    file_bytes: int,
    *,
    stock: bool = False,
    program: str = STORAGE_DAEMON,
) -> Iterator[list[str]]:
    """Exports consecutive parts of a block node as files, with `cache=none`."""
    base = _new_name()
    files = [f"{base}.{number}" for number in range(count)]
    command = [program]
    for number, file in enumerate(files):
        name = f"part{number}"
        # QEMU lets only one writable part lie on a node, so each opens the volume itself.
        whole = {**uncached(node), "node-name": f"disk{number}"}
        part = {"driver": "raw", "file": whole, "offset": number * file_bytes, "size": file_bytes}
        export = f"fuse,id={name},node-name={name},mountpoint={file},writable=on,allow-other=off"
        command += ["--blockdev", json.dumps({"node-name": name, **part}), "--export", export]
    cluster.run(cluster.client, ["touch", *files])
    try:
        with _daemon(cluster, command, stock):
            yield files
    finally:
        # A daemon that was killed has left its mounts.
        cluster.run(cluster.client, ["sh", "-c", 'umount -l "$@"; rm "$@"', "sh", *files])
