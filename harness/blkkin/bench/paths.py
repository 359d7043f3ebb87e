"""The paths that a benchmark's requests can take through the stack."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from blkkin.bench.archipelago import Instance
from blkkin.bench.export import nbd_export, rbd_node
from blkkin.bench.workloads import VOLUME_BYTES
from blkkin.cluster import Cluster
from blkkin.errors import BadInput

_IMAGE_PREFIX = "blkkin-bench-"


@dataclass(frozen=True)
class Target:
    volume: str
    """As traces name it."""
    fio_options: dict[str, object]


@dataclass(frozen=True)
class IoPath:
    name: str
    serve: Callable[[Cluster, bool], AbstractContextManager[Target]]
    """Makes an empty volume of VOLUME_BYTES, on stock programs or patched ones, for a block."""
    needs_ceph: bool = True


@contextmanager
def _image(cluster: Cluster, stock: bool) -> Iterator[str]:
    def rbd(*arguments: str) -> str:
        return cluster.run(cluster.client, ["rbd", *arguments], timeout=600)

    pool = "rbd-stock" if stock else "rbd"
    image = f"{pool}/{_IMAGE_PREFIX}{secrets.token_hex(4)}"
    # Left by a benchmark that was killed. One that is running has its image open.
    for name in json.loads(rbd("ls", "--format=json", pool)):
        status = ["status", "--format=json", f"{pool}/{name}"]
        if name.startswith(_IMAGE_PREFIX) and not json.loads(rbd(*status))["watchers"]:
            rbd("rm", f"{pool}/{name}")
    # No fast-diff: QEMU would look each NBD read up in it, with a flush.
    rbd("create", f"--size={VOLUME_BYTES}B", "--image-feature=layering", image)
    try:
        yield image
    finally:
        rbd("rm", image)


@contextmanager
def _qemu_on_librbd(cluster: Cluster, stock: bool) -> Iterator[Target]:
    with (
        _image(cluster, stock) as image,
        nbd_export(cluster, rbd_node(image), stock=stock) as options,
    ):
        yield Target(image, options)


@contextmanager
def _fio_on_librbd(cluster: Cluster, stock: bool) -> Iterator[Target]:
    with _image(cluster, stock) as image:
        pool, _, name = image.partition("/")
        cluster.run(cluster.client, ["rbd", "config", "image", "set", image, "rbd_cache", "false"])
        yield Target(image, {"ioengine": "rbd", "pool": pool, "rbdname": name})


@contextmanager
def _qemu_on_archipelago(path: str, cluster: Cluster, stock: bool) -> Iterator[Target]:
    with Instance(cluster, path, traced=not stock).running() as daemons:
        daemons.remove_unused(_IMAGE_PREFIX)
        with (
            daemons.volume(_IMAGE_PREFIX, f"--size={VOLUME_BYTES}B") as volume,
            nbd_export(cluster, daemons.node(volume), program=daemons.storage_daemon) as options,
        ):
            yield Target(f"{daemons.name}/{volume}", options)


PATHS = {
    path.name: path
    for path in (
        IoPath("rbd", _qemu_on_librbd),
        IoPath("archipelago", partial(_qemu_on_archipelago, "archipelago")),
        IoPath("archipelago-file", partial(_qemu_on_archipelago, "archipelago-file"), False),
        IoPath("librbd", _fio_on_librbd),
    )
}


def named(name: str) -> IoPath:
    if name not in PATHS:
        raise BadInput(f"There is no path {name!r}. Choose from {', '.join(PATHS)}.")
    return PATHS[name]
