"""Runs on a node: sends requests down each of librbd's paths, and checks what it reads back.

Usage: rbd_paths.py PREFIX. Prints {volume: {operation: requests}} as JSON. An image is named
PREFIX-PATH-DEPTH, and is gone afterwards.
"""

import json
import sys
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import rados
import rbd

BLOCK = 4096
OBJECT_ORDER = 16
OBJECT = 1 << OBJECT_ORDER
AREA = 3 * OBJECT
SIZE = 32 << 20
LAYERING = rbd.RBD_FEATURE_LAYERING
LOCK = LAYERING | rbd.RBD_FEATURE_EXCLUSIVE_LOCK

requests = defaultdict(Counter)


def content(offset, length):
    """Depends on the offset alone, so that the order of overlapping writes does not matter."""
    return bytes((offset + index) // 512 % 251 + 1 for index in range(length))


class Load:
    """Keeps up to `depth` requests in flight on an image."""

    def __init__(self, image, volume, depth):
        self.image = image
        self.counts = requests[volume]
        self.depth = depth
        self.slots = threading.Semaphore(depth)
        self.faults = []

    def submit(self, op, start, expected=None):
        def done(completion, data=None):
            if completion.get_return_value() < 0 or data != expected:
                self.faults.append((op, completion.get_return_value()))
            self.slots.release()

        self.slots.acquire()
        self.counts[op] += 1
        start(done)

    def settle(self):
        for _ in range(self.depth):
            self.slots.acquire()
        self.slots.release(self.depth)
        assert not self.faults, self.faults

    def write(self, extents):
        for data, offset in [(content(*extent), extent[0]) for extent in extents]:
            self.submit("write", lambda done, d=data, o=offset: self.image.aio_write(d, o, done))

    def read(self, extents, expect=content):
        for extent, data in [(extent, expect(*extent)) for extent in extents]:
            self.submit("read", lambda done, e=extent: self.image.aio_read(*e, done), data)

    def flush(self):
        self.submit("flush", self.image.aio_flush)
        self.settle()

    def mix(self, size=BLOCK):
        extents = [(offset, size) for offset in range(0, AREA - size + 1, size)]
        # Caches write through until the first flush.
        self.flush()
        self.write([extents[0], *extents])
        self.flush()
        self.read(extents)
        self.settle()
        self.submit("discard", lambda done: self.image.aio_discard(0, OBJECT, done))
        self.submit("write_zeroes", lambda done: self.image.aio_write_zeroes(OBJECT, size, done))
        self.flush()
        self.read([(0, size), (OBJECT, size)], lambda _, length: bytes(length))
        self.settle()


class Path:
    def __init__(self, name, depth):
        self.name = name
        self.depth = depth

    @contextmanager
    def pool(self, **settings):
        settings = {"rbd_cache": "false", "rbd_skip_partial_discard": "false", **settings}
        with (
            rados.Rados(conffile="", conf=settings) as cluster,
            cluster.open_ioctx("rbd") as self.ioctx,
        ):
            yield

    @contextmanager
    def open(self, name):
        volume = ("rbd", self.ioctx.get_namespace(), name)
        try:
            with rbd.Image(self.ioctx, name) as image:
                yield Load(image, "/".join(filter(None, volume)), self.depth)
                for snapshot in list(image.list_snaps()):
                    image.remove_snap(snapshot["name"])
        finally:
            with suppress(rbd.ImageHasSnapshots):
                rbd.RBD().remove(self.ioctx, name)

    @contextmanager
    def image(self, features=LAYERING, layout=(), suffix="", **settings):
        name = self.name + suffix
        with self.pool(**settings):
            rbd.RBD().create(self.ioctx, name, SIZE, OBJECT_ORDER, False, features, *layout)
            with self.open(name) as load:
                yield load

    @contextmanager
    def clone(self, features=LAYERING, **settings):
        with self.image(suffix="-parent", **settings) as parent:
            parent.write([(0, AREA)])
            parent.flush()
            parent.image.create_snap("base")
            source = (self.ioctx, f"{self.name}-parent", "base")
            rbd.RBD().clone(*source, self.ioctx, self.name, features, clone_format=2)
            with self.open(self.name) as load:
                load.read([(offset, BLOCK) for offset in range(0, AREA, OBJECT)])
                load.settle()
                yield load


def mix(size=BLOCK, **image):
    def run(path):
        with path.image(**image) as load:
            load.mix(size)

    return run


def clone(**settings):
    def run(path):
        with path.clone(**settings) as load:
            load.mix()

    return run


def encryption(path):
    with path.image() as load:
        load.image.encryption_format(rbd.RBD_ENCRYPTION_FORMAT_LUKS1, "passphrase")
        load.mix()
        # Part of an encryption block is read, changed and written.
        load.write([(AREA + 100, 1000)])
        load.settle()
        load.read([(AREA + 100, 1000)])
        load.settle()


def snapshots(path):
    with path.image() as load:
        with rbd.Image(path.ioctx, path.name) as other:
            other.create_snap("elsewhere")
        load.mix()
        for number in range(3):
            snapshot = threading.Thread(target=load.image.create_snap, args=[f"here-{number}"])
            snapshot.start()
            while snapshot.is_alive():
                load.write([(0, BLOCK)])
        load.flush()


def synchronous(path):
    with path.image() as load:
        load.image.write(content(0, BLOCK), 0)
        assert load.image.read(0, BLOCK) == content(0, BLOCK)
        load.image.discard(0, OBJECT)
        load.image.write_zeroes(0, BLOCK)
        load.image.flush()
        load.counts.update(["write", "read", "discard", "write_zeroes", "flush"])
        # The copy's reads and writes are librbd's own.
        load.write([(0, AREA)])
        load.settle()
        load.image.copy(path.ioctx, f"{path.name}-copy")
        rbd.RBD().remove(path.ioctx, f"{path.name}-copy")


def namespace(path):
    with path.pool():
        rbd.RBD().namespace_create(path.ioctx, path.name)
        path.ioctx.set_namespace(path.name)
        rbd.RBD().create(path.ioctx, "image", SIZE, OBJECT_ORDER, False, LAYERING)
        with path.open("image") as load:
            load.flush()
        rbd.RBD().namespace_remove(path.ioctx, path.name)


PATHS = {
    "plain": mix(),
    "inline": mix(rbd_non_blocking_aio="false"),
    "unscheduled": mix(rbd_io_scheduler="none"),
    "writearound": mix(rbd_cache="true", rbd_cache_max_dirty="16K"),
    "writeback": mix(rbd_cache="true", rbd_cache_policy="writeback"),
    "writethrough": mix(rbd_cache="true", rbd_cache_policy="writethrough"),
    "striping": mix(4 * BLOCK, features=LAYERING | rbd.RBD_FEATURE_STRIPINGV2, layout=(BLOCK, 4)),
    "objectmap": mix(features=LOCK | rbd.RBD_FEATURE_OBJECT_MAP),
    "journaling": mix(features=LOCK | rbd.RBD_FEATURE_JOURNALING),
    "qos": mix(4 * BLOCK, rbd_qos_iops_limit="20"),
    "budget": mix(objecter_inflight_ops="1"),
    "clone": clone(),
    "mappedclone": clone(features=LOCK | rbd.RBD_FEATURE_OBJECT_MAP),
    "copyonread": clone(rbd_clone_copy_on_read="true"),
    "encryption": encryption,
    "snapshots": snapshots,
    "synchronous": synchronous,
}

if __name__ == "__main__":
    for name, run in PATHS.items():
        for depth in (1, 32):
            run(Path(f"{sys.argv[1]}-{name}-{depth}", depth))
    namespace(Path(sys.argv[1], 1))
    json.dump(requests, sys.stdout)
