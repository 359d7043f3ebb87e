"""Single operations, among them those that GRNET's implementation gets wrong."""

import errno
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from client import FLUSH, READ, WRITE
from hosts import wait_until
from stored import ARCHIP, ENTRY, WRITABLE, ZERO, decode_map

BLOCK = 4096


@pytest.fixture
def disk(host):
    host.create("disk", 4 * BLOCK)
    host.write("disk", 0, b"data")


def test_no_entry_names_an_object_that_is_yet_to_be_made(disk, host, store):
    with host.client("disk") as client:
        host.freeze("blockerb")
        client.submit(WRITE, BLOCK, data=b"new")
        time.sleep(0.3)
        assert decode_map(store, "disk")[1][1][0] == ZERO
        assert host.read("disk", BLOCK, 3) == bytes(3)
        host.thaw("blockerb")
        client.drain()
    assert decode_map(store, "disk")[1][1][0] == WRITABLE | ARCHIP


def test_a_snapshot_can_be_opened_snapshotted_and_removed_but_not_changed(disk, host):
    assert host.vlmc("snapshot", "disk", "first") == "Snapshot name: first\n"
    host.vlmc("open", "first")
    host.vlmc("snapshot", "first", "second")
    with pytest.raises(OSError, match="first is a snapshot") as error:
        host.write("first", 0, b"x")
    assert error.value.errno == errno.EROFS
    assert "is a snapshot" in host.refusal("resize", "-s", 1, "first")
    assert host.vlmc("close", "first") == "Volume closed\n"
    host.vlmc("remove", "first")
    host.vlmc("rm", "disk")
    assert host.vlmc("ls") == "second\n"
    assert host.read("second", 0, 4) == b"data"


def test_a_name_that_was_a_snapshot_meanwhile_reuses_no_object(disk, host):
    host.vlmc("snapshot", "disk", "kept")
    host.vlmc("remove", "disk")
    host.vlmc("snapshot", "kept", "disk")
    host.vlmc("remove", "disk")
    host.create("disk", BLOCK)
    host.write("disk", 0, b"else")
    assert host.read("kept", 0, 4) == b"data"


def test_growing_keeps_objects_private(disk, host, store):
    before = decode_map(store, "disk")[1]
    host.vlmc("resize", "-s", 1, "disk")
    assert decode_map(store, "disk")[1][:4] == before
    host.write("disk", 4, b"more")
    assert host.read("disk") == b"datamore".ljust(1 << 20, b"\0")
    assert "cannot shrink" in host.refusal("resize", "-s", 0.5, "disk")


def test_an_object_frozen_without_a_new_epoch_is_not_copied_onto_itself(disk, host, store):
    host.vlmc("close", "disk")
    store[f"maps/disk_{0:016x}"] = bytes([ARCHIP]) + store[f"maps/disk_{0:016x}"][1:]
    host.write("disk", 4, b"more")
    assert host.read("disk", 0, 8) == b"datamore"


def test_a_clone_has_its_parents_block_size(disk, host, store):
    host.vlmc("snapshot", "disk", "snapshot")
    host.vlmc("create", "--snap", "snapshot", "clone")
    assert decode_map(store, "clone")[0].block_size == BLOCK
    assert "not a snapshot" in host.refusal("create", "--snap", "disk", "other")
    assert "cannot be smaller" in host.refusal("create", "--snap", "snapshot", "-s1B", "other")


def test_removing_deletes_private_objects_only(disk, host, store):
    host.vlmc("snapshot", "disk", "snapshot")
    host.write("disk", BLOCK, b"private")
    host.vlmc("rename", "disk", "renamed")
    host.vlmc("remove", "renamed")
    assert {key for key in store.names() if "blocks/" in key} == {f"blocks/disk_{1:016x}_{0:016x}"}


def test_a_volume_in_use_is_neither_removed_nor_renamed(disk, host):
    with host.client("disk"):
        assert "in use" in host.refusal("remove", "disk")
        assert "in use" in host.refusal("rename", "disk", "other")


@pytest.mark.parametrize("offset", [4 * BLOCK - 1, 4 * BLOCK, 2**64 - 1])
def test_a_write_past_the_end_changes_nothing(disk, host, offset):
    with pytest.raises(OSError, match="past the 16384 bytes"):
        host.write("disk", offset, b"xx")
    assert host.read("disk").rstrip(b"\0") == b"data"


def test_a_barrier_waits_for_earlier_requests_and_holds_later_ones(disk, host):
    with host.client("disk") as client:
        host.freeze("blockerb")
        client.submit(WRITE, 0, data=b"next")
        client.submit(FLUSH, 0)
        client.submit(READ, BLOCK, 1)
        time.sleep(0.3)
        assert not client.poll()
        host.thaw("blockerb")
        assert client.drain() == [b"", b"", b"\0"]


def test_more_requests_than_nr_ops_wait_their_turn(make_host):
    host = make_host(**{role: {"nr_ops": 2} for role in ("vlmcd", "mapperd", "blockerb")})
    host.create("disk", 16 * BLOCK)

    def fill(part):
        with host.client("disk") as client:
            for offset in range(part * 256, 16 * BLOCK, 4 * 256):
                client.submit(WRITE, offset, data=bytes([part]) * 256)
                client.submit(FLUSH, 0)
            client.drain()

    with ThreadPoolExecutor() as threads:
        list(threads.map(fill, range(4)))
    assert host.read("disk") == b"".join(bytes([part]) * 256 for part in range(4)) * 64


def test_a_client_that_fills_its_buffers_is_told_to_wait(host):
    host.vlmc("create", "-s", 1, "disk")
    with host.client("disk") as client:
        with pytest.raises(BlockingIOError):
            for _ in range(17):
                client.submit(READ, 0, 1 << 20)
        assert client.drain() == [bytes(1 << 20)] * 15


def test_a_large_map_is_stored_and_loaded_in_pieces(host):
    last = (200 << 30) - 4
    host.vlmc("create", "-s", "200G", "large")
    host.write("large", last, b"last")
    host.vlmc("snapshot", "large", "snapshot")
    assert host.read("snapshot", last - 2, 6) == b"\0\0last"
    assert "above the limit" in host.refusal("create", "-s", "65T", "huge")


@pytest.mark.filed
def test_a_content_addressed_block_is_found_under_its_own_digits(disk, host, store):
    name = hashlib.sha256(b"pithos").hexdigest()
    file = store.folder / "blocks" / name[:2] / name[2:4] / name[4:6] / name
    file.parent.mkdir(parents=True)
    file.write_bytes(b"pithos")
    host.vlmc("close", "disk")
    key = f"maps/disk_{0:016x}"
    store[key] = ENTRY.pack(0, 64, name.encode()) + store[key][ENTRY.size :]
    assert host.read("disk", 0, 6) == b"pithos"
    host.write("disk", 0, b"P")
    assert (host.read("disk", 0, 6), file.read_bytes()) == (b"Pithos", b"pithos")


@pytest.mark.filed
@pytest.mark.on_disk
def test_filed_syncs_a_copy_and_its_folders(disk, host, store, tmp_path):
    host.vlmc("snapshot", "disk", "snapshot")
    host.stop("blockerb")
    log = tmp_path / "calls"
    host.start("blockerb", through=["strace", "-DfyqqXraw", "-efsync,fdatasync", "-o", log])
    host.write("disk", 0, b"x")
    host.kill("blockerb")
    copy = store.path(f"blocks/disk_{2:016x}_{0:016x}")
    for path in (copy, *copy.parents[:4]):
        wait_until(lambda path=path: f"<{path}>)" in log.read_text())
    assert log.read_text().count(f"<{copy}>)") == 2
