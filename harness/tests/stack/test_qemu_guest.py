"""A Linux guest's requests, on each kind of disk, under libvirt's sandbox."""

import errno
import json
import secrets
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from blkkin.analysis.breakdown import breakdown
from blkkin.analysis.filters import Selection
from blkkin.store import open_store
from guest import LIBVIRT_SANDBOX, MEMORY, boot
from qemu_traces import (
    GUEST_STAGES,
    assert_whole,
    blockdev,
    fio_counts,
    loose_spans,
    raw,
    stages_in,
    storage_daemon,
    traces,
    uncached,
)
from reference import RBD_READ, RBD_WRITE
from trees import assert_occurs, tree

VIRTIO_BLK = """
    qemu.virtio_blk @qemu
      qemu.batch
      qemu.block
        qemu.rbd
          {rbd}
          qemu.wakeup
"""

MIB = 1 << 20
VM = "a guest"
DEPTHS = (1, 32)
# Each disk's device, and the stage at which its traces begin.
DISKS = {
    "virtio": ({"driver": "virtio-blk-pci", "num-queues": 1}, "qemu.virtio_blk"),
    "iothread": ({"driver": "virtio-blk-pci", "iothread": "io0"}, "qemu.virtio_blk"),
    "multiqueue": (
        {
            "driver": "virtio-blk-pci",
            "num-queues": 2,
            "iothread-vq-mapping": [{"iothread": "io0"}, {"iothread": "io1"}],
        },
        "qemu.virtio_blk",
    ),
    "scsi": ({"driver": "scsi-hd"}, "qemu.scsi"),
    "ide": ({"driver": "ide-hd"}, "qemu.request"),
    "nvme": ({"driver": "nvme"}, "qemu.request"),
    "vhost-user": (None, "qemu.request"),
}
# Disks whose first write fails, and what they then do.
FAILING = {
    "virtio-stop": {"driver": "virtio-blk-pci", "werror": "stop"},
    "virtio-report": {"driver": "virtio-blk-pci", "werror": "report"},
    "scsi-stop": {"driver": "scsi-hd", "werror": "stop"},
}
# Each part of the workload keeps to a MiB of its own.
REGIONS = {name: n * MIB for n, name in enumerate(["single", *DEPTHS, "merged", "others"], 1)}


def device(name, options):
    return ["-device", json.dumps({**options, "id": name, "drive": name, "serial": name})]


def vhost_user_export(socket):
    return f"vhost-user-blk,id=vhost-user,addr.type=unix,addr.path={socket}"


def machine(image, socket):
    options = [
        *("-name", f"guest={VM},debug-threads=on", "-smp", "2", "-sandbox", LIBVIRT_SANDBOX),
        *("-object", "iothread,id=io0", "-object", "iothread,id=io1", "-device", "virtio-scsi-pci"),
        *("-object", f"memory-backend-memfd,id=ram,size={MEMORY},share=on"),
        *("-machine", "memory-backend=ram", "-chardev", f"socket,id=export,path={socket}"),
        *("-device", "vhost-user-blk-pci,chardev=export,num-queues=1"),
    ]
    for name, (kind, _) in DISKS.items():
        if kind:
            options += blockdev(name, raw(image))
            options += device(name, kind)
    error = {"event": "none", "iotype": "write", "errno": errno.ENOSPC, "once": True}
    for name, kind in FAILING.items():
        node = {"driver": "blkdebug", "inject-error": [error], "image": uncached(image)}
        options += blockdev(name, node) + device(name, kind)
    return options


def path(name):
    return "$(disk vhost_user_blk)" if name == "vhost-user" else f"$(disk {name})"


def run_fio(guest):
    common = "--direct=1 --ioengine=libaio --bs=4k --size=1M --io_size=256k --thread --stonewall"
    jobs = [
        f"--name={name}/{depth} --filename={path(name)} --rw=randrw --iodepth={depth}"
        f" --offset={REGIONS[depth]} --cpus_allowed={DEPTHS.index(depth)}"
        for name in DISKS
        for depth in DEPTHS
    ]
    jobs.append(
        f"--name=merged --filename={path('virtio')} --rw=write --offset={REGIONS['merged']}"
        " --iodepth=32 --iodepth_batch_submit=32 --iodepth_batch_complete_min=32"
    )
    return fio_counts(guest.run(f"fio --output-format=json --eta=never {common} {' '.join(jobs)}"))


def dd(direction, name, region):
    blocks = REGIONS[region] // 4096
    if direction == "write":
        return f"dd if=/dev/urandom of={path(name)} oflag=direct bs=4k count=1 seek={blocks}"
    return f"dd of=/dev/null if={path(name)} iflag=direct bs=4k count=1 skip={blocks}"


def run_other_operations(guest):
    where = f"--offset {REGIONS['others']} --length 65536"
    for name in ("iothread", "scsi"):
        guest.run(f"d={path(name)}; blkdiscard -qf {where} $d; blkdiscard -qfz {where} $d; sync $d")


def run_failures(guest):
    for name in FAILING:
        guest.start(f"{dd('write', name, 'single')} 2>&1 || echo failed")
        if name.endswith("stop"):
            guest.qmp.await_event("STOP")
            guest.qmp("cont")
        assert ("failed" in guest.finish()) == name.endswith("report")


def write_during_mirror(guest, target):
    """A mirror job keeps its disk drained from its completion until it is finalized."""
    guest.qmp("blockdev-add", node_name="target", **uncached(target))
    guest.qmp(
        "blockdev-mirror",
        **{"job_id": "job", "device": "ide", "target": "target"},
        **{"sync": "none", "auto_finalize": False},
    )
    guest.qmp.await_event("BLOCK_JOB_READY")
    guest.qmp("job-complete", id="job")
    guest.qmp.await_event("BLOCK_JOB_PENDING")
    guest.qmp.qemu_io("ide", f"aio_write {REGIONS['others']} 4k")
    guest.qmp("job-finalize", id="job")
    guest.run(dd("read", "ide", "others"))


def block_stats(guest):
    rows = guest.qmp("query-blockstats")
    stats = next(row["stats"] for row in rows if "/virtio/" in row.get("qdev", ""))
    return Counter({name: value for name, value in stats.items() if isinstance(value, int)})


@pytest.fixture(scope="module")
def run(cluster, recording, make_module_image):
    image, target = make_module_image("8M"), make_module_image("8M")
    socket = f"/run/vhost-user-{secrets.token_hex(4)}"
    cluster.run("client", ["qemu-io", "-f", "raw", "-c", "write 0 8M", f"rbd:{image}"])
    with ExitStack() as stack:
        stack.enter_context(storage_daemon(cluster, uncached(image), vhost_user_export(socket)))
        guest = stack.enter_context(boot(cluster, machine(image, socket)))
        # Opening a disk waits for the kernel to have read its partition table. Unmerged, the
        # guest's requests are fio's.
        for name in [*DISKS, *FAILING]:
            guest.run(f"d={path(name)}; : <$d; echo 2 >/sys/block/${{d##*/}}/queue/nomerges")
        with recording("all") as folder:
            before = block_stats(guest)
            requests = run_fio(guest)
            stats = block_stats(guest) - before
            run_other_operations(guest)
            run_failures(guest)
            write_during_mirror(guest, target)
    with open_store(folder) as store:
        yield SimpleNamespace(
            store=store, image=image, target=target, requests=requests, stats=stats
        )


def in_region(run, disk, region):
    start = REGIONS[region]
    condition = "disk = ? AND byte_offset >= ? AND byte_offset < ?"
    return traces(run.store, condition, disk, start, start + MIB)


@pytest.mark.parametrize(
    ("op", "below"), [("write", RBD_WRITE), ("read", RBD_READ)], ids=["write", "read"]
)
def test_a_request_is_one_tree_from_virtio_blk_to_bluestore(run, op, below):
    where = f"disk = 'virtio' AND op = '{op}' AND byte_offset < {REGIONS[32]}"
    assert_occurs(run.store, where, tree(VIRTIO_BLK, rbd=below))


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("disk", DISKS)
def test_each_request_is_one_whole_trace(run, disk, depth):
    found = in_region(run, disk, depth)
    assert Counter(trace["op"] for trace in found) == run.requests[f"{disk}/{depth}"]
    assert_whole(found, DISKS[disk][1])
    vm = VM if DISKS[disk][0] else None
    assert {(t["vm"], t["volume"], t["byte_count"]) for t in found} == {(vm, run.image, 4096)}


def test_no_span_is_loose_and_no_trace_is_stray(run):
    assert loose_spans(run.store) == []
    found = traces(run.store, "true")
    assert {trace["state"] for trace in found} == {"complete"}
    assert {trace["disk"] for trace in found} == {*DISKS, *FAILING}


def test_a_merged_request_links_to_the_one_that_carried_it(run):
    found = in_region(run, "virtio", "merged")
    assert len(found) == run.requests["merged"]["write"]
    assert_whole(found, "qemu.virtio_blk")
    merges = run.store.rows(
        """
        SELECT any_value(s.stage) AS stage, count(*) + 1 AS requests, any_value(a.number) AS count
        FROM links l JOIN traces t USING (trace_id)
        LEFT JOIN spans s ON (s.trace_id, s.span_id) = (l.to_trace_id, l.to_span_id)
        LEFT JOIN annotations a ON (a.trace_id, a.span_id, a.key) = (s.trace_id, s.span_id, 'count')
        JOIN spans own ON (own.trace_id, own.span_id) = (l.trace_id, l.span_id)
        WHERE t.disk = 'virtio' AND own.stage = 'qemu.merged' GROUP BY l.to_trace_id
        """
    )
    assert {merge["stage"] for merge in merges} == {"qemu.merge"}
    assert all(merge["requests"] == merge["count"] for merge in merges)
    linked = sum(merge["requests"] - 1 for merge in merges)
    assert linked == run.stats["rd_merged"] + run.stats["wr_merged"]


def test_a_merged_requests_breakdown_shows_where_the_shared_time_went(run):
    merged = "trace_key IN (SELECT trace_key FROM spans WHERE stage = 'qemu.merged')"
    assert not run.store.rows(f"FROM spans WHERE {merged} AND layer <> 'qemu'")
    result = breakdown(Selection(run.store, merged))
    assert {"librbd", "osd", "bluestore"} <= set(result.layers())
    assert result.total(stage="qemu.merged") < result.total() / 4


@pytest.mark.parametrize(("op", "prefix"), [("read", "rd"), ("write", "wr")])
def test_query_blockstats_agrees(run, op, prefix):
    found = traces(run.store, "disk = 'virtio' AND op = ?", op)
    assert len(found) == run.stats[f"{prefix}_operations"]
    assert sum(trace["byte_count"] for trace in found) == run.stats[f"{prefix}_bytes"]
    total_ns = sum(trace["duration_ns"] for trace in found)
    assert total_ns == pytest.approx(run.stats[f"{prefix}_total_time_ns"], rel=0.05)


@pytest.mark.parametrize("disk", ["iothread", "scsi"])
def test_discard_write_zeroes_and_flush(run, disk):
    found = in_region(run, disk, "others")
    assert [(t["op"], t["byte_count"]) for t in found] == [
        ("discard", 65536),
        ("write_zeroes", 65536),
    ]
    flushes = traces(run.store, "disk = ? AND op = 'flush'", disk)
    assert all(trace["stages"][DISKS[disk][1]] == 1 for trace in found + flushes)
    assert all("rbd.io" in trace["stages"] for trace in [*found, flushes[0]])


@pytest.mark.parametrize("disk", ["virtio-stop", "scsi-stop"])
def test_a_request_that_pauses_the_vm_stays_one_trace(run, disk):
    # On SCSI, the guest may send the command again afterwards.
    trace = in_region(run, disk, "single")[0]
    assert (trace["error"], trace["stages"]["qemu.stopped"]) == (0, 1)
    assert trace["stages"]["qemu.block"] == 2


def test_a_failed_request_has_its_errno(run):
    (trace,) = in_region(run, "virtio-report", "single")
    assert trace["error"] == errno.ENOSPC


def test_the_volume_follows_a_mirror(run):
    write, read = in_region(run, "ide", "others")
    assert (write["volume"], write["stages"]["qemu.drain"]) == (run.image, 1)
    assert read["volume"] == run.target


def test_every_stage_of_a_device_occurs(run):
    assert stages_in(traces(run.store, "true")) >= GUEST_STAGES
