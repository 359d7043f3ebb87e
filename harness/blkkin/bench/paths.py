"""The paths that a benchmark's requests can take through the stack."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from blkkin.bench import debian_guest
from blkkin.bench.archipelago import Instance
from blkkin.bench.export import STORAGE_DAEMON, fuse_export, nbd_export, rbd_node
from blkkin.bench.machine import Machine
from blkkin.bench.workloads import VOLUME_BYTES
from blkkin.cluster import Cluster
from blkkin.errors import BadInput, Failure

VOLUME_PREFIX = "blkkin-bench-"
POOL, STOCK_POOL = "rbd", "rbd-stock"

_our_images: set[str] = set()
"""Those that this process made, and may not have opened yet."""


@dataclass(frozen=True)
class Setup:
    """What volume to make, and how the tool is to reach it."""

    volume_bytes: int = VOLUME_BYTES
    pool: str = POOL
    """For patched programs."""
    stock_pool: str = STOCK_POOL
    image_settings: Mapping[str, object] = field(default_factory=dict)
    """librbd's."""
    files: int = 0
    """For a tool that needs so many files in place of a device."""
    iozone: str | None = None
    guest_image: str | None = None
    """This and `iozone` are files on the client."""

    @property
    def file_bytes(self) -> int:
        """In whole MiB. A file system needs some of the volume for itself."""
        return self.volume_bytes * 3 // 4 // self.files >> 20 << 20


@dataclass(frozen=True)
class Target:
    volume: str
    """As traces name it."""
    fio_options: dict[str, object]
    files: Sequence[str] = ()
    file_bytes: int = 0
    iozone: str | None = None
    machine: Machine | None = None
    """What runs the tool, if not the client as it is. The names above are that machine's."""


@dataclass(frozen=True)
class IoPath:
    name: str
    _serve: Callable[[Cluster, bool, Setup], AbstractContextManager[Target]]
    needs_ceph: bool = True
    has_qemu: bool = True
    on_librbd: bool = True

    def serve(
        self, cluster: Cluster, stock: bool, setup: Setup | None = None
    ) -> AbstractContextManager[Target]:
        """Makes an empty volume, on stock programs or patched ones, for a block."""
        return self._serve(cluster, stock, setup or Setup())


@contextmanager
def _image(cluster: Cluster, stock: bool, setup: Setup, **settings: object) -> Iterator[str]:
    def rbd(*arguments: str) -> str:
        return cluster.run(cluster.client, ["rbd", *arguments], timeout=600)

    pool = setup.stock_pool if stock else setup.pool
    image = f"{pool}/{VOLUME_PREFIX}{secrets.token_hex(4)}"
    _our_images.add(image)
    # Left by a benchmark that was killed. One that is running has its image open.
    for name in json.loads(rbd("ls", "--format=json", pool)):
        status = ["status", "--format=json", f"{pool}/{name}"]
        others = name.startswith(VOLUME_PREFIX) and f"{pool}/{name}" not in _our_images
        if others and not json.loads(rbd(*status))["watchers"]:
            rbd("rm", f"{pool}/{name}")
    # No fast-diff: QEMU would look each NBD read up in it, with a flush.
    rbd("create", f"--size={setup.volume_bytes}B", "--image-feature=layering", image)
    try:
        for name, value in {**settings, **setup.image_settings}.items():
            rbd("config", "image", "set", image, name, str(value))
        yield image
    except BaseException:
        # A program that died still watches the image, and the next run removes it then.
        with suppress(Failure):
            rbd("rm", image)
        raise
    rbd("rm", image)


@contextmanager
def _through_qemu(
    cluster: Cluster,
    volume: str,
    node: Mapping[str, object],
    setup: Setup,
    *,
    stock: bool = False,
    daemon: str = STORAGE_DAEMON,
) -> Iterator[Target]:
    guest, iozone, files = None, setup.iozone, []
    with ExitStack() as stack:
        enter = stack.enter_context
        if image := setup.guest_image:
            guest = enter(debian_guest.boot(cluster, node, stock=stock, image=image, iozone=iozone))
            iozone = debian_guest.IOZONE
            options: dict[str, object] = {"ioengine": "libaio", "filename": debian_guest.VOLUME}
            files = guest.make_files(setup.files) if setup.files else []
        elif setup.files:
            sizes = setup.files, setup.file_bytes
            files = enter(fuse_export(cluster, node, *sizes, stock=stock, program=daemon))
        else:
            options = enter(nbd_export(cluster, node, stock=stock, program=daemon))
        if not files:
            yield Target(volume, options, machine=guest)
            return
        options = {"ioengine": "psync", "filename": ":".join(files), "fallocate": "none"}
        options["size"] = len(files) * setup.file_bytes
        yield Target(volume, options, files, setup.file_bytes, iozone, guest)


@contextmanager
def _qemu_on_librbd(cluster: Cluster, stock: bool, setup: Setup) -> Iterator[Target]:
    with (
        _image(cluster, stock, setup) as image,
        _through_qemu(cluster, image, rbd_node(image), setup, stock=stock) as target,
    ):
        yield target


@contextmanager
def _fio_on_librbd(cluster: Cluster, stock: bool, setup: Setup) -> Iterator[Target]:
    with _image(cluster, stock, setup, rbd_cache="false") as image:
        pool, _, name = image.partition("/")
        yield Target(image, {"ioengine": "rbd", "pool": pool, "rbdname": name})


@contextmanager
def _qemu_on_archipelago(
    path: str, cluster: Cluster, stock: bool, setup: Setup
) -> Iterator[Target]:
    with Instance(cluster, path, traced=not stock).running() as daemons:
        daemons.remove_unused(VOLUME_PREFIX)
        with daemons.volume(VOLUME_PREFIX, f"--size={setup.volume_bytes}B") as volume:
            name, node = f"{daemons.name}/{volume}", daemons.node(volume)
            with _through_qemu(cluster, name, node, setup, daemon=daemons.storage_daemon) as target:
                yield target


def _archipelago(name: str, *, needs_ceph: bool) -> IoPath:
    return IoPath(name, partial(_qemu_on_archipelago, name), needs_ceph, on_librbd=False)


PATHS = {
    path.name: path
    for path in (
        IoPath("rbd", _qemu_on_librbd),
        _archipelago("archipelago", needs_ceph=True),
        _archipelago("archipelago-file", needs_ceph=False),
        IoPath("librbd", _fio_on_librbd, has_qemu=False),
    )
}


def named(name: str) -> IoPath:
    if name not in PATHS:
        raise BadInput(f"There is no path {name!r}. Choose from {', '.join(PATHS)}.")
    return PATHS[name]
