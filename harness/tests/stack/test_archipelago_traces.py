"""Traces through Archipelago, from QEMU to a file or to BlueStore."""

import time
from contextlib import contextmanager

import pytest

from blkkin import catalogue
from blkkin.bench import fio
from blkkin.bench.archipelago import Instance
from blkkin.bench.export import nbd_export
from blkkin.store import open_store
from guest import boot
from load import frozen
from qemu_traces import blockdev, fio_counts, stages_in, traces
from reference import RADOS_WRITE
from trees import assert_occurs, tree

GUEST_WRITE = """
qemu.virtio_blk @qemu
  qemu.batch
  qemu.block
    archip.driver
      archip.volume_call
        archip.vlmcd_queue @vlmcd
        archip.vlmcd @vlmcd
          archip.mapper_call
            archip.mapperd_queue @mapperd
            {lookup}
            archip.reply_queue
          {write}
        archip.reply_queue
"""
LOOKUP = "archip.lookup @mapperd\n"
LOOKUP_WITH_COPY = """
archip.lookup @mapperd
  archip.thread_wait
  archip.copy_on_write
    {copy}
  archip.map_update
    {update}
"""


BLOCKER_CALL = """
archip.blocker_call
  archip.blocker_queue @{service}
  archip.{stage} @{service}
    {{below}}
  archip.reply_queue
"""
# What the OSDs do with a whole object, or with a map's entry, is not Archipelago's affair.
WITHOUT_OSDS = [name for name, stage in catalogue.stages().items() if stage.layer == "messenger"]
WITHOUT_OSDS.append("osd.op")
RADOS_OP = "rados.op\n  rados.attempt\n"


def blocker_call(daemons, role, operation, rados=RADOS_OP):
    """A copy goes to a thread, which reads and then writes. On tmpfs, nothing else does."""
    copy = operation == "copy"
    below = "archip.thread_wait\n" * copy
    if daemons.path == "archipelago":
        below += rados * (2 if copy else 1)
        names = {"service": f"radosd.{role}", "stage": f"rados_{operation}"}
    else:
        names = {"service": f"filed.{role}", "stage": f"file_{operation}"}
    return tree(BLOCKER_CALL.format(**names), below=below)


@pytest.fixture(scope="module", params=["archipelago", "archipelago-file"])
def daemons(cluster, request):
    with Instance(cluster, request.param).running() as instance:
        yield instance


@contextmanager
def clone(daemons, blocks):
    """Of a snapshot that has some data in each block, all of 64 KiB."""
    with daemons.volume("test-", f"--size={blocks * 64}K", "--block-size=64K") as origin:
        writes = [f"-cwrite {block * 64}k 4k" for block in range(blocks)]
        daemons.run("qemu-io", "-fraw", *writes, daemons.file_name(origin))
        daemons.vlmc("snapshot", origin, snapshot := f"{origin}-snapshot")
        try:
            with daemons.volume("test-", "--snap", snapshot) as volume:
                yield volume
        finally:
            daemons.vlmc("remove", snapshot)


def test_a_guests_write_and_its_first_write_to_a_clone(cluster, daemons, recording):
    job = "fio --name=j --filename=$(disk d) --direct=1 --rw=write:60k --bs=4k --number_ios=24"
    with clone(daemons, 24) as volume:
        device = ["-device", "virtio-blk-pci,drive=disk,serial=d"]
        with (
            boot(cluster, [*blockdev("disk", daemons.node(volume)), *device]) as guest,
            recording(volumes=[f"{daemons.name}/{volume}"]) as folder,
        ):
            outputs = [guest.run(f"{job} --output-format=json") for _ in range(5)]

    with open_store(folder) as store:
        found = traces(store, "op = 'write'")
        assert len(found) == sum(fio_counts(output)["j"]["write"] for output in outputs) == 120
        assert {trace["state"] for trace in found} == {"complete"}
        assert [trace["stages"]["archip.copy_on_write"] for trace in found] == [1] * 24 + [0] * 96

        write = blocker_call(daemons, "blockerb", "write", RADOS_WRITE)
        assert_occurs(store, "op = 'write'", tree(GUEST_WRITE, lookup=LOOKUP, write=write))

        lookup = tree(
            LOOKUP_WITH_COPY,
            copy=blocker_call(daemons, "blockerb", "copy"),
            update=blocker_call(daemons, "blockerm", "write"),
        )
        first = tree(GUEST_WRITE, lookup=lookup, write=blocker_call(daemons, "blockerb", "write"))
        assert_occurs(store, f"start_ns <= {found[23]['start_ns']}", first, hide=WITHOUT_OSDS)
    # The copy, the entry and the data each commit on three OSDs.
    commits = {trace["stages"]["bluestore.txc"] for trace in found[:24]}
    assert commits == {9 if daemons.path == "archipelago" else 0}


def test_a_read_of_a_known_block_goes_straight_to_the_blocker(cluster, daemons, recording):
    with clone(daemons, 1) as volume, recording() as folder:
        daemons.run("qemu-io", "-fraw", *["-cread 0 4k"] * 20, daemons.file_name(volume))
    with open_store(folder) as store:
        found = traces(store, "op = 'read'")
    assert {trace["state"] for trace in found} == {"complete"}
    ways = [
        tuple(trace["stages"][f"archip.{stage}"] for stage in ("volume_call", "blocker_call"))
        for trace in found
    ]
    assert ways[0] == (1, 1)
    assert set(ways) == {(1, 1), (0, 1)}


def test_each_of_fios_requests_is_one_whole_trace(cluster, daemons, recording):
    job = {"rw": "randrw", "bs": "4k", "iodepth": 16, "io_size": "8m"}
    with (
        daemons.volume("test-", "--size=16") as volume,
        nbd_export(cluster, daemons.node(volume)) as export,
        recording() as folder,
    ):
        made = fio_counts(fio.run(cluster, {**export, **job}))["blkkin"]
    with open_store(folder) as store:
        counts = store.rows(
            "SELECT op, count(*) AS n FROM traces "
            "WHERE state = 'complete' AND volume = ? GROUP BY op",
            [f"{daemons.name}/{volume}"],
        )
        assert {row["op"]: row["n"] for row in counts} == made
        assert not store.rows("FROM traces WHERE state <> 'complete'")
        assert not store.rows(
            "FROM spans c JOIN spans p ON (p.trace_key, p.span_id) = (c.trace_key, c.parent_id) "
            "WHERE p.layer = 'archipelago' AND (c.start_ns < p.start_ns - 1000 "
            "OR c.start_ns + c.duration_ns > p.start_ns + p.duration_ns + 1000)"
        )


class QemuIo:
    def __init__(self, process):
        self.process, self.batches = process, 0
        self.do()

    def do(self, *commands):
        """Returns once QEMU has run them. `aio_` commands are then in flight."""
        self.process.write("".join(f"{command}\n" for command in (*commands, "length")))
        self.batches += 1
        deadline = time.monotonic() + 60
        while self.process.output().count("64 MiB") < self.batches:
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)


@contextmanager
def qemu_io(daemons):
    with daemons.volume("test-", "--size=64") as volume:
        # With a buffer, qemu-io would not notice a second line.
        command = ["stdbuf", "-i0", "qemu-io", "-fraw", "-twriteback", daemons.file_name(volume)]
        with daemons.cluster.spawn(daemons.cluster.client, command) as process:
            yield QemuIo(process)


def test_every_stage_occurs(cluster, daemons, recording):
    with qemu_io(daemons) as first, qemu_io(daemons) as second:
        daemons.run("systemctl", "restart", daemons.unit("mapperd"))
        daemons.await_daemons()
        with recording() as folder:
            with frozen(cluster, cluster.client, daemons.unit("blockerm")):
                first.do(*["aio_write -q 0 4k"] * 3)
                time.sleep(0.2)
                first.do("aio_write -q 0 4k")
            first.do("aio_flush", "read -q 0 4k")
            second.do("write -q 0 4k")
            with frozen(cluster, cluster.client, daemons.unit("blockerb")):
                first.do(*["aio_write -q 8M 1M"] * 17, *["aio_write -q 0 1"] * 200)
                second.do(*["aio_read -q 0 1"] * 400)
                second.process.write("flush\n")
                time.sleep(0.2)
            first.do("aio_flush")
            second.do("aio_flush")
            time.sleep(5)
            first.do("write -q 0 4k")

    absent = "archip.file_" if daemons.path == "archipelago" else "archip.rados_"
    wanted = {name for name in catalogue.stages() if name.startswith("archip.")}
    with open_store(folder) as store:
        found = traces(store, "op IS NOT NULL")
    assert {trace["state"] for trace in found} == {"complete"}
    assert {name for name in wanted - stages_in(found) if not name.startswith(absent)} == set()
