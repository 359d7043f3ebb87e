"""A volume behind qemu-storage-daemon's NBD export, which is how fio enters QEMU."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from blkkin.cluster import Cluster
from blkkin.errors import Failure

_START_SECONDS = 120
_QUIT_SECONDS = 10


def rbd_node(image: str) -> dict[str, object]:
    """QEMU's options for POOL/NAME."""
    pool, _, name = image.partition("/")
    return {"driver": "rbd", "pool": pool, "image": name}


@contextmanager
def nbd_export(
    cluster: Cluster,
    node: Mapping[str, object],
    *,
    stock: bool = False,
    program: str = "qemu-storage-daemon",
    arguments: Sequence[str] = (),
) -> Iterator[dict[str, object]]:
    """Exports a block node with `cache=none`, and gives the fio options that reach it."""
    base = f"/run/blkkin-export-{secrets.token_hex(4)}"
    blockdev = {"node-name": "disk", "cache": {"direct": True}, "discard": "unmap", **node}
    command = [
        *(program, *arguments, "--blockdev", json.dumps(blockdev)),
        *("--nbd-server", f"addr.type=unix,addr.path={base}.sock"),
        *("--export", "nbd,id=disk,node-name=disk,writable=on"),
        *("--chardev", "stdio,id=monitor", "--monitor", "chardev=monitor"),
        *("--pidfile", f"{base}.pid"),
    ]
    with cluster.spawn(cluster.client, command, stock=stock) as daemon:
        # The daemon writes its pid file once the export is ready.
        deadline = time.monotonic() + _START_SECONDS
        while not cluster.run(cluster.client, ["sh", "-c", 'cat "$0" || true', f"{base}.pid"]):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"On {cluster.client}, {program} did not start:\n{daemon.errors()}")
            time.sleep(0.05)
        try:
            yield {"ioengine": "nbd", "uri": f"nbd+unix:///disk?socket={base}.sock"}
        finally:
            # The daemon can sleep through a SIGTERM. Killed, it would keep its image busy.
            with suppress(BrokenPipeError):
                daemon.write('{"execute": "qmp_capabilities"}{"execute": "quit"}')
                deadline = time.monotonic() + _QUIT_SECONDS
                while daemon.poll() is None and time.monotonic() < deadline:
                    time.sleep(0.02)
