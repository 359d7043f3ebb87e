"""Any process can be killed at any moment."""

import errno
import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from client import DEADLINE, READ, WRITE, Client
from hosts import ROLES, wait_until
from stored import DELETED, decode_content, decode_map

# Sectors straddle blocks, so some writes go to two objects.
SECTOR, SECTORS, BLOCK = 1536, 64, 4096


def sector(number, version):
    return f"{number:04}{version:012}".encode() * (SECTOR // 16) if version else bytes(SECTOR)


def versions(content):
    """Of each sector, the lowest and highest version in it: a write need not be atomic."""
    found = []
    for number in range(SECTORS):
        data = content[number * SECTOR : (number + 1) * SECTOR]
        marks = {data[at : at + 16] for at in range(0, SECTOR, 16)}
        assert all(not any(mark) or int(mark[:4]) == number for mark in marks)
        numbers = [int(mark[4:]) if any(mark) else 0 for mark in marks]
        found.append((min(numbers), max(numbers)))
    return found


def write_until(stop, segment, seed, sent, acknowledged):
    """Keeps 16 writes in flight, each with the next version of its sector."""
    choose, busy = random.Random(seed), {}
    with Client(segment, "disk") as client:
        client.open()
        while busy or not stop():
            while len(busy) < 16 and not stop():
                number = choose.choice([n for n in range(SECTORS) if n not in busy.values()])
                sent[number] += 1
                tag = client.submit(WRITE, number * SECTOR, data=sector(number, sent[number]))
                busy[tag] = number
            for tag, result in client.completions().items() if busy else ():
                assert result == b""
                number = busy.pop(tag)
                acknowledged[number] = sent[number]


def assert_between(content, acknowledged, sent):
    for number, (lowest, highest) in enumerate(versions(content)):
        assert acknowledged[number] <= lowest and highest <= sent[number], f"sector {number}"


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.on_disk)])
def test_killing_daemons_under_load_fails_no_write_and_loses_none(host, seed, effort):
    choose = random.Random(seed)
    sent, acknowledged, bounds, done = [0] * SECTORS, [0] * SECTORS, {}, []
    host.create("disk", SECTOR * SECTORS, BLOCK)
    with ThreadPoolExecutor() as threads:
        load = threads.submit(write_until, lambda: done, host.segment, seed, sent, acknowledged)
        try:
            for round_ in range(12 * effort):
                # A snapshot keeps copy-on-write going, and is itself a target.
                before, progress = acknowledged.copy(), sum(acknowledged)
                vlmc = host.spawn_vlmc("snapshot", "disk", f"snapshot-{round_}")
                time.sleep(choose.uniform(0, 0.05))
                victims = choose.sample(ROLES, choose.choice([1, 1, 2, 4]))
                host.kill(*victims)
                host.start(*victims)
                vlmc.communicate(timeout=DEADLINE)
                bounds[f"snapshot-{round_}"] = (vlmc.returncode, before, sent.copy())
                wait_until(lambda least=progress + 32: sum(acknowledged) > least or load.done())
        finally:
            done.append(True)
        load.result()

    assert acknowledged == sent and sum(sent) > 32 * 12
    assert_between(host.read("disk"), acknowledged, sent)
    existing = host.vlmc("list").split()
    for name, (status, before, after) in bounds.items():
        assert name in existing or status != 0
        if name in existing:
            assert_between(host.read(name), before, after)


def test_killing_the_client_loses_no_acknowledged_write(host, effort):
    choose, processes = random.Random(3), multiprocessing.get_context("fork")
    sent, acknowledged = processes.RawArray("q", SECTORS), processes.RawArray("q", SECTORS)
    host.create("disk", SECTOR * SECTORS, BLOCK)
    # More clients than the segment has room for, so that places must be reclaimed.
    for seed in range(35 * effort):
        progress = sum(acknowledged)
        arguments = (lambda: False, host.segment, seed, sent, acknowledged)
        writer = processes.Process(target=write_until, args=arguments)
        writer.start()
        wait_until(lambda least=progress: sum(acknowledged) > least)
        time.sleep(choose.uniform(0, 0.005))
        writer.kill()
        writer.join()
        with host.client("disk") as client:
            client.open()
            assert_between(client.read(), acknowledged, sent)


def stall_write_at_blocker(host, client, data):
    host.freeze("blockerb")
    client.submit(WRITE, 0, data=data)
    # vlmcd and mapperd serve in order, so this answer means that the write has passed them.
    client.submit(READ, BLOCK, 1)
    assert list(client.completions().values()) == [b"\0"]


@pytest.fixture
def impatient(make_host):
    host = make_host(XSEG={"PEER_TIMEOUT": 1})
    host.create("disk", 2 * BLOCK, BLOCK)
    host.write("disk", 0, b"first")
    return host


def test_a_dead_clients_write_cannot_undo_its_successors(impatient):
    with impatient.client("disk") as dead:
        stall_write_at_blocker(impatient, dead, b"stale")
    with impatient.client("disk") as client, ThreadPoolExecutor() as threads:
        opening = threads.submit(client.open)
        time.sleep(0.3)
        overtook = opening.done()
        impatient.thaw("blockerb")
        opening.result()
        assert not overtook
        client.write(0, b"fresh")
        assert client.read(0, 5) == b"fresh"


def test_a_dead_vlmcds_write_is_withdrawn(impatient):
    with impatient.client("disk") as client:
        stall_write_at_blocker(impatient, client, b"stale")
        impatient.kill("vlmcd")
        with pytest.raises(OSError, match="vlmcd is not running"):
            client.drain()
        impatient.start("vlmcd")
        impatient.thaw("blockerb")
        assert client.read(0, 5) == b"first"


@pytest.mark.parametrize("role", ROLES)
def test_a_daemon_that_stays_dead_is_an_error_until_it_is_back(impatient, role):
    with impatient.client("disk") as client:
        impatient.kill(role)
        assert f"{role}: not running" in impatient.spawn_vlmc("status").communicate()[0]
        with pytest.raises(OSError, match=f"{role} is not running") as error:
            client.write(BLOCK, b"again")
        assert error.value.errno == errno.ENOTCONN
        impatient.start(role)
        client.write(BLOCK, b"again")
        assert client.read(0, 5) + client.read(BLOCK, 5) == b"firstagain"


@pytest.mark.radosd
def test_radosd_blocklists_a_predecessor_that_died_in_a_write(host):
    host.create("disk", SECTOR * SECTORS, BLOCK)
    sent, acknowledged, done = [0] * SECTORS, [0] * SECTORS, []
    with ThreadPoolExecutor() as threads:
        load = threads.submit(write_until, lambda: done, host.segment, 1, sent, acknowledged)
        try:
            for _ in range(20):
                least = sum(acknowledged) + 32
                wait_until(lambda least=least: sum(acknowledged) > least or load.done())
                host.kill("blockerb")
                host.start("blockerb")
                if "blocklisting" in host.log.read_text():
                    break
        finally:
            done.append(True)
        load.result()
    assert "blocklisting" in host.log.read_text()


OPERATIONS = {
    "write": None,
    "snapshot": ("snapshot", "disk", "other"),
    "clone": ("create", "--snap", "base", "other"),
    "rename": ("rename", "disk", "other"),
    "resize": ("resize", "-s", f"{4 * 256}B", "disk"),
    "remove": ("remove", "disk"),
}


@pytest.mark.filed
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_crash_after_any_step_leaves_every_volume_whole(host, store, operation):
    """All daemons die after filed's first change, then in a new try after its second, and so on."""
    content = b"a" * 256 + b"b" * 256 + bytes(256)
    host.create("disk", len(content), 256)
    host.write("disk", 0, content[:256])
    host.vlmc("snapshot", "disk", "base")
    host.write("disk", 256, content[256:512])
    host.stop()
    saved = {key: store[key] for key in store.names()}
    counter = store.folder / "syncs"

    for step in range(1, 100):
        for key in store.names():
            del store[key]
        for key, value in saved.items():
            store[key] = value
        counter.write_bytes(b"")
        shim = os.environ["ARCHIPELAGO_CRASH_SHIM"]
        crashing = ["env", f"LD_PRELOAD={shim}", f"CRASH_AT={step}", f"CRASH_COUNTER={counter}"]
        host.start("blockerb", "blockerm", through=crashing)
        host.start("mapperd", "vlmcd")
        finished = run_until_crash(host, operation, counter, step)
        host.kill()
        host.start()
        assert_volumes_whole(host, store, content, operation, finished)
        host.kill()
        if finished:
            break
    assert finished and step > 2


def run_until_crash(host, operation, counter, step):
    def crashed():
        return counter.stat().st_size >= step

    if OPERATIONS[operation]:
        with host.spawn_vlmc(*OPERATIONS[operation]) as vlmc:
            wait_until(lambda: crashed() or vlmc.poll() is not None)
            vlmc.kill()
        assert crashed() or vlmc.returncode == 0
    else:
        with host.client("disk") as client:
            # Over a frozen block, a private one and a zero one, changing nothing.
            client.submit(WRITE, 128, data=b"a" * 128 + b"b" * 256 + bytes(128))
            wait_until(lambda: crashed() or client.poll())
    return not crashed()


def assert_volumes_whole(host, store, content, operation, finished):
    names = set(host.vlmc("list").split())
    moved = operation == "rename" and "other" in names
    assert "disk" in names or moved or operation == "remove"
    if finished:
        assert ("other" in names) == (operation in ("snapshot", "clone", "rename"))
        assert ("disk" in names) == (operation not in ("rename", "remove"))
    base = content[:256] + bytes(512)
    expected = {"disk": content, "base": base, "other": base if operation == "clone" else content}
    for name in names:
        assert host.read(name, 0, len(content)) == expected[name], name
    # No two volumes may share an object that one of them can change or delete.
    for name in sorted(names & {"disk", "other"}):
        if name == "disk" or operation != "snapshot":
            host.write(name, 0, b"x" * len(content))
        host.vlmc("remove", name)
        assert decode_map(store, name)[0].flags & DELETED
        names.remove(name)
        for other in names:
            assert decode_content(store, other)[: len(content)] == expected[other], other


def test_idle_daemons_are_not_woken(host):
    def wakes():
        files = (Path(f"/proc/{host.daemons[role].pid}/status") for role in ROLES)
        lines = [line for file in files for line in file.read_text().splitlines()]
        return [line for line in lines if "ctxt_switches" in line]

    def quiet():
        before = wakes()
        time.sleep(1)
        return wakes() == before

    host.create("disk", BLOCK)
    with host.client("disk") as client:
        client.write(0, b"data")
        wait_until(quiet)
