"""A client reads known blocks straight from the blocker, and never sees old data for it."""

import errno

import pytest
from client import READ
from hosts import wait_until

BLOCK = 4096
SIZE = 2 * BLOCK + 512


@pytest.fixture
def host(make_host):
    """With a clone whose blocks all belong to its parent."""
    host = make_host(vlmcd={"log_level": 3})
    host.create("origin", SIZE)
    host.write("origin", 0, b"a" * BLOCK + b"b" * BLOCK + b"c" * 512)
    host.vlmc("snapshot", "origin", "parent")
    host.vlmc("create", "--snap", "parent", "disk")
    return host


@pytest.fixture
def reader(host):
    with host.client("disk") as client:
        client.open()
        yield client


def passes_vlmcd(host, reader, offset, length=1):
    def reads():
        return host.log.read_text().count(f"operation 1 on disk, {length} bytes at {offset}")

    before = reads()
    reader.read(offset, length)
    return reads() > before


def learn(host, reader, offset=0):
    wait_until(lambda: not passes_vlmcd(host, reader, offset))


def test_known_blocks_give_their_own_bytes(host, reader):
    reader.write(BLOCK + 100, b"new")
    learn(host, reader, 0)
    learn(host, reader, BLOCK)
    assert reader.read(BLOCK + 99, 5) == b"bnewb"
    assert reader.read(BLOCK - 1, 1) == b"a"
    assert reader.read(BLOCK - 1, 2) == b"ab"


def test_the_end_of_the_volume_still_counts(host, reader):
    learn(host, reader)
    assert all(passes_vlmcd(host, reader, 2 * BLOCK) for _ in range(3))
    with pytest.raises(OSError) as refusal:
        reader.read(SIZE, 1)
    assert refusal.value.errno == errno.ERANGE


def test_another_clients_copy_on_write_is_seen_at_once(host, reader):
    for number in range(5):
        learn(host, reader)
        host.write("disk", 0, bytes([number]))
        assert reader.read(0, 1) == bytes([number])
        host.vlmc("snapshot", "disk", f"snapshot-{number}")


def test_another_hosts_write_is_seen_at_once_after_a_hand_over(host, reader, make_host):
    with make_host().client("disk") as other:
        learn(host, reader)
        reader.close()
        other.write(0, b"x")
    assert reader.read(0, 1) == b"x"


def test_a_broken_lock_is_noticed_by_a_client_that_only_reads(host, reader, make_host):
    other = make_host()
    learn(host, reader)
    other.vlmc("unlock", "-f", "disk")
    other.write("disk", 0, b"x")
    wait_until(lambda: reader.read(0, 1) == b"x")


def test_an_answer_that_a_write_has_overtaken_is_not_remembered(host, reader):
    learn(host, reader, BLOCK)
    reader.submit(READ, 0, 1)
    wait_until(lambda: "operation 1 on disk, 1 bytes at 0" in host.log.read_text())
    host.write("disk", 0, b"x")
    assert reader.drain() == [b"a"]
    assert reader.read(0, 1) == b"x"
