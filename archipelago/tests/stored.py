"""The stored format, written a second time so that tests need not trust the daemons."""

import hashlib
import json
import struct
import tarfile
from collections import namedtuple
from functools import cache
from pathlib import Path

REFERENCE = Path(__file__).with_name("reference")
MANIFEST = json.loads((REFERENCE / "manifest.json").read_text())

READ_ONLY, DELETED = 1, 2
WRITABLE, ARCHIP, ZERO = 1, 2, 4
Header = namedtuple("Header", "signature version size block_size flags epoch")
HEADER = struct.Struct(">4sIQIIQ")
ENTRY = struct.Struct("<BI123s")


@cache
def reference_objects():
    """By `maps/NAME` and `blocks/NAME`."""
    with tarfile.open(REFERENCE / MANIFEST["archive"]["file"]) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def decode_map(objects, volume):
    """The header, and each block's flags and object."""
    header = Header(*HEADER.unpack_from(objects[f"maps/{volume}"]))
    entries = []
    for block in range(-(-header.size // header.block_size)):
        index, offset = divmod(block * ENTRY.size, header.block_size)
        flags, length, name = ENTRY.unpack_from(objects[f"maps/{volume}_{index:016x}"], offset)
        entries.append((flags, name[:length].decode()))
    return header, entries


def decode_content(objects, volume):
    header, entries = decode_map(objects, volume)
    blocks = (b"" if flags & ZERO else objects[f"blocks/{name}"] for flags, name in entries)
    return b"".join(block.ljust(header.block_size, b"\0") for block in blocks)[: header.size]


def filed_path(name):
    digits = hashlib.sha256(name.encode()).hexdigest()
    return Path(digits[:2], digits[2:4], digits[4:6], name)


class FileStore:
    """Objects by `maps/NAME` and `blocks/NAME`, in filed's directories."""

    program = "archip-filed"

    def __init__(self, folder):
        self.folder = folder
        for kind in ("maps", "blocks"):
            (folder / kind).mkdir()

    def settings(self, kind):
        return {"type": "file_blocker", "archip_dir": self.folder / kind}

    def path(self, key):
        kind, name = key.split("/")
        return self.folder / kind / filed_path(name)

    def names(self):
        return {f"{file.parents[3].name}/{file.name}" for file in self.folder.glob("*/??/??/??/*")}

    def __getitem__(self, key):
        return self.path(key).read_bytes()

    def __setitem__(self, key, content):
        self.path(key).parent.mkdir(parents=True, exist_ok=True)
        self.path(key).write_bytes(content)

    def __delitem__(self, key):
        self.path(key).unlink()


class RadosStore:
    """The same, in two pools."""

    program = "archip-radosd"

    def __init__(self, pools):
        self.pools = pools

    def settings(self, kind):
        return {"type": "rados_blocker", "pool": self.pools[kind].name}

    def names(self):
        pools = self.pools.items()
        return {f"{kind}/{found.key}" for kind, pool in pools for found in pool.list_objects()}

    def __getitem__(self, key):
        kind, name = key.split("/")
        return self.pools[kind].read(name, self.pools[kind].stat(name)[0] + 1)

    def __setitem__(self, key, content):
        kind, name = key.split("/")
        self.pools[kind].write_full(name, bytes(content))

    def __delitem__(self, key):
        kind, name = key.split("/")
        self.pools[kind].remove_object(name)
