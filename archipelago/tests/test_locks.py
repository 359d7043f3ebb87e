"""Two hosts, which here are two segments on one store, cannot write one volume."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import wait_until
from stored import filed_path


@pytest.fixture
def hosts(make_host):
    first, second = make_host(), make_host()
    first.create("disk", 16384)
    return first, second


def can_write(host, data=b"x"):
    try:
        host.write("disk", 0, data)
    except OSError as error:
        assert error.errno == errno.EBUSY, error
        return False
    return True


def test_the_other_host_may_read_but_change_nothing_until_the_first_closes(hosts):
    first, second = hosts
    first.write("disk", 0, b"one")
    assert not can_write(second)
    for verb in ("open", "lock", "unlock", "remove", "snapshot", "rename"):
        other = ["other"] * (verb in ("snapshot", "rename"))
        assert "disk is locked by" in second.refusal(verb, "disk", *other)
    assert second.read("disk", 0, 3) == b"one"
    first.write("disk", 8192, b"two")
    assert second.read("disk", 8192, 3) == b"two"

    first.vlmc("close", "disk")
    assert can_write(second, b"new")
    assert not can_write(first)
    assert first.read("disk", 0, 3) == b"new"


def test_a_host_sees_what_the_other_did_meanwhile(hosts):
    for number, host in enumerate(hosts * 2):
        host.write("disk", number, b"x")
        host.vlmc("snapshot", "disk", f"snapshot-{number}")
        host.vlmc("close", "disk")
    for number in range(4):
        assert hosts[0].read(f"snapshot-{number}", 0, 4) == (b"x" * (number + 1)).ljust(4, b"\0")


def test_one_of_two_racing_hosts_wins(hosts):
    with ThreadPoolExecutor() as threads:
        for _ in range(10):
            winners = list(threads.map(can_write, hosts))
            assert sorted(winners) == [False, True]
            hosts[winners.index(True)].vlmc("close", "disk")


def test_the_lock_outlasts_a_crash_of_all_daemons(hosts):
    first, second = hosts
    assert can_write(first)
    first.kill()
    assert not can_write(second)
    first.start()
    assert not can_write(second)
    assert can_write(first)
    first.vlmc("close", "disk")
    assert can_write(second)


def test_a_clean_stop_keeps_the_lock_only_for_a_client(hosts):
    first, second = hosts
    with first.client("disk") as client:
        client.open()
        first.stop("mapperd")
        assert not can_write(second)
        first.start("mapperd")
        client.write(0, b"x")
    first.stop("mapperd")
    assert can_write(second)


def test_closing_keeps_the_lock_for_another_client_on_the_host(hosts):
    first, second = hosts
    with first.client("disk") as guest:
        guest.open()
        with first.client("disk") as tool:
            tool.open()
            tool.close()
        assert not can_write(second)
        guest.close()
    assert can_write(second)


def test_a_reader_takes_no_lock(hosts):
    assert hosts[0].read("disk", 0, 1) == b"\0"
    assert can_write(hosts[1])


def test_unlocking_stops_the_hosts_own_writes_at_once(hosts):
    first, second = hosts
    assert can_write(first)
    assert first.vlmc("unlock", "disk") == "Volume unlocked\n"
    assert second.vlmc("lock", "disk") == "Volume locked\n"
    assert not can_write(first)


def test_a_host_whose_lock_was_broken_stops_writing(hosts):
    first, second = hosts
    assert can_write(first)
    second.vlmc("unlock", "--force", "disk")
    assert can_write(second)
    wait_until(lambda: not can_write(first))


def test_a_host_that_comes_back_from_a_pause_writes_nothing(hosts):
    first, second = hosts
    assert can_write(first)
    second.vlmc("unlock", "-f", "disk")
    assert can_write(second)
    time.sleep(5)
    assert not can_write(first)


def test_snapshotting_a_closed_volume_leaves_it_closed(hosts):
    first, second = hosts
    first.vlmc("snapshot", "disk", "snapshot")
    assert can_write(second)
    assert not can_write(first)
    second.vlmc("close", "disk")
    assert first.vlmc("open", "disk") == "Volume opened\n"


@pytest.mark.filed
def test_a_lock_is_a_file_with_the_owners_name(make_host, store, tmp_path):
    host = make_host(blockerm={"unique_str": "host_100"})
    host.vlmc("lock", "disk")
    assert (store.folder / "maps" / filed_path("disk_lock")).read_text() == "host_100"
    store["maps/other_lock"] = b"host_1002"
    assert "locked by host_1002" in host.refusal("lock", "other")

    make_host(blockerm={"unique_str": "flat", "lock_dir": tmp_path}).vlmc("lock", "disk")
    assert (tmp_path / "disk_lock").read_text() == "flat"


@pytest.mark.radosd
def test_a_lock_is_the_documented_rados_lock(host, store):
    import rados

    maps = store.pools["maps"]
    host.vlmc("lock", "disk")
    with pytest.raises(rados.ObjectBusy):
        maps.lock_exclusive("disk_lock", "RadosLock", "foo")
    host.vlmc("unlock", "disk")
    maps.lock_exclusive("disk_lock", "RadosLock", "foo")
    assert "locked by client." in host.refusal("lock", "disk")
