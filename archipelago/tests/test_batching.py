"""On a host that is short of CPUs, a client with a deep queue is woken for several answers."""

import os
import subprocess
import time

import pytest
from client import DEADLINE, READ
from hosts import wait_until

BLOCK = 4096
BATCH_WAIT_MS, CHECK_INTERVAL_MS = 4, 200


@pytest.fixture
def client(host):
    """On a crowded host. Reads of its first block are stuck, and those of its second are not."""
    host.create("disk", 2 * BLOCK)
    host.write("disk", 0, b"a")
    spin = ["sh", "-c", "while :; do :; done"]
    hogs = [subprocess.Popen(spin) for _ in range(os.cpu_count() + 1)]
    try:
        with host.client("disk") as client:
            client.open()
            host.freeze("blockerb")
            yield client
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def stick(client, count):
    for _ in range(count):
        client.submit(READ, 0, 1)
    assert not client.poll()


def await_batching(client):
    wait_until(lambda: client.rest() == BATCH_WAIT_MS)


def test_a_quarter_of_the_queue_wakes_the_client(client):
    stick(client, 12)
    await_batching(client)
    tags = [client.submit(READ, BLOCK, 1) for _ in range(2)]
    assert not client.woken_within(0.5)
    tags.append(client.submit(READ, BLOCK, 1))
    assert client.woken_within(DEADLINE)
    assert client.poll() == dict.fromkeys(tags, b"\0")


def test_a_batch_that_stays_short_is_delivered_and_pauses_batching(client):
    stick(client, 12)
    await_batching(client)
    tag = client.submit(READ, BLOCK, 1)
    assert client.completions() == {tag: b"\0"}
    started = time.monotonic()
    # The pauses double from a millisecond on.
    for _ in range(10):
        await_batching(client)
        assert not client.poll()
    assert time.monotonic() - started > 0.5


def test_vlmcd_passes_on_all_answers_although_the_last_make_no_batch(host, client):
    stick(client, 13)
    await_batching(client)
    client.submit(READ, 0, 1)
    host.thaw("blockerb")
    assert client.drain() == [b"a"] * 14


def test_a_short_queue_is_never_held_back(client):
    assert client.rest() == -1
    stick(client, 7)
    for _ in range(20):
        assert client.rest() == CHECK_INTERVAL_MS
        time.sleep(0.02)
    client.submit(READ, BLOCK, 1)
    assert client.woken_within(DEADLINE)
