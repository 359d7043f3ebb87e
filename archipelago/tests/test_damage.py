"""What cannot be read gives an error that names the object, and harms nothing else."""

import struct

import pytest
from stored import ENTRY, ZERO

HEADER, MAP, DATA = "maps/disk", f"maps/disk_{0:016x}", f"blocks/disk_{1:016x}_{0:016x}"


def at(offset, data):
    return lambda old: old[:offset] + data + old[offset + len(data) :]


DAMAGE = [
    (HEADER, lambda old: b"", "only 0 bytes"),
    (HEADER, lambda old: old[:31], "only 31 bytes"),
    (HEADER, at(0, b"XMF."), "no signature"),
    (HEADER, at(7, b"\3"), "version 3 map"),
    (HEADER, at(8, b"\xff"), "above the limit"),
    (HEADER, at(16, bytes(4)), "block size 0"),
    (HEADER, at(19, b"\1"), "block size 4097"),
    (HEADER, at(20, b"\x80"), "unknown flags"),
    (HEADER, at(24, b"\xff" * 8), "epoch"),
    (HEADER, lambda old: struct.pack("<IQ", 1, 4096) + bytes(33), "version 1 map"),
    (HEADER, lambda old: bytes(range(2, 34)), "version 0 map"),
    (MAP, None, "missing"),
    (MAP, lambda old: old[:100], "ends before entry 0"),
    (MAP, at(0, b"\x43"), "entry 0 has unknown flags"),
    (MAP, at(0, bytes([ZERO])), "entry 0 is marked as zero"),
    (MAP, at(1, b"\x7c"), "entry 0 has no valid object name"),
    (MAP, at(0, ENTRY.pack(3, 9, b"../../etc")), "entry 0 has no valid object name"),
    (DATA, None, "No such file"),
]


def test_damage_is_named(make_host, store):
    host = make_host(blockerb={"fdcache": 0})
    host.create("disk", 8192)
    host.write("disk", 0, b"data")
    for key, change, complaint in DAMAGE:
        host.vlmc("close", "disk")
        whole = store[key]
        if change:
            store[key] = change(whole)
        else:
            del store[key]
        for attempt in (lambda: host.read("disk", 0, 4), lambda: host.write("disk", 0, b"lost")):
            with pytest.raises(OSError, match=complaint) as error:
                attempt()
            assert key.split("/")[1] in error.value.strerror.replace(":", "").split()
        if key == HEADER:
            assert complaint in host.refusal("create", "-s", 1, "disk")
        store[key] = whole
        host.vlmc("open", "disk")
        assert host.read("disk", 0, 4) == b"data"


def test_a_map_under_its_old_name_is_refused_and_not_hidden(host, store):
    store["maps/archip_old"] = bytes(32)
    for arguments in (["info"], ["create", "-s", 1]):
        assert "archip_old is a map of an old version" in host.refusal(*arguments, "old")


def test_list_goes_on_past_a_damaged_header(host, store):
    host.create("whole", 4096)
    store["maps/broken"] = b"junk"
    output, errors = host.spawn_vlmc("list").communicate()
    assert output == "whole\n" and "header broken is damaged" in errors
