"""Requests through QEMU's tools and exports, and off the block layer's usual path."""

import errno
import json
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from blkkin.bench import fio
from blkkin.bench.export import nbd_export
from blkkin.store import open_store
from client_traces import provokable
from qemu_traces import (
    GUEST_STAGES,
    assert_whole,
    fio_counts,
    loose_spans,
    raw,
    stages_in,
    storage_daemon,
    traces,
    uncached,
)

DEPTHS = (1, 32)
REQUESTS = 128
KIB = 1024
CLUSTER = 64 * KIB


def qcow2(image):
    return {"driver": "qcow2", "file": uncached(image)}


def padded(image):
    return {"driver": "blkdebug", "align": CLUSTER, "image": uncached(image)}


def split(image):
    return {"driver": "blkdebug", "max-transfer": KIB, "image": uncached(image)}


def quorum(image):
    return {"driver": "quorum", "vote-threshold": 2, "children": [raw(image), raw(image)]}


LIMITS = ["--object", "throttle-group,id=limits,x-iops-total=20"]
# What `qemu-img bench` writes through, how many requests it makes, the stages that this shows
# at any depth, and those that depth 32 adds.
GRAPHS = {
    raw: (REQUESTS, {"qemu.request", "qemu.rbd", "qemu.wakeup"}, set()),
    qcow2: (
        REQUESTS,
        {"qemu.format", "qemu.qcow2_metadata", "qemu.qcow2_cow"},
        {"qemu.qcow2_lock", "qemu.qcow2_allocation"},
    ),
    padded: (32, {"qemu.padding_read"}, {"qemu.overlap"}),
    split: (32, set(), set()),
}

NBD_CLIENT = """
h.set_strict_mode(0)
h.pwrite(b"x" * 4096, 0)
h.aio_flush(), h.aio_flush()
while h.aio_in_flight():
    h.poll(-1)
h.zero(4096, 4096)
h.trim(4096, 8192)
h.block_status(65536, 0, lambda *extents: 0)
h.cache(4096, 0)
try:
    h.pread(4096, h.get_size())
except nbd.Error:
    pass
"""


def file_name(node):
    return f"json:{json.dumps(node)}"


def format_qcow2(cluster, image):
    script = """
    file=$(mktemp) && trap 'rm "$file"' EXIT
    qemu-img create -q -f qcow2 "$file" 4M
    qemu-img convert -n -f raw -O raw "$file" "rbd:$0"
    """
    cluster.run("client", ["sh", "-ec", script, image], stock=True)


def qemu_io(cluster, node, *commands, options=()):
    commands = [word for command in commands for word in ("-c", command)]
    cluster.run("client", ["qemu-io", "-t", "none", *options, *commands, file_name(node)])


@contextmanager
def fuse_export(cluster, node):
    file = cluster.run("client", ["mktemp"]).strip()
    with storage_daemon(cluster, node, f"fuse,id=disk,mountpoint={file}"):
        yield {"ioengine": "libaio", "filename": file}
    cluster.run("client", ["rm", file])


def throttled_export(cluster, node):
    limited = {"driver": "throttle", "throttle-group": "limits", "file": node}
    return nbd_export(cluster, limited, arguments=LIMITS)


EXPORTS = {
    "nbd": (nbd_export, "qemu.nbd"),
    "fuse": (fuse_export, "qemu.request"),
    "throttled": (throttled_export, "qemu.nbd"),
}


def run_graphs(cluster, images):
    for graph, (count, *_) in GRAPHS.items():
        for depth in DEPTHS:
            bench = ["qemu-img", "bench", "-t", "none", "-w", "-c", count, "-d", depth]
            cluster.run("client", [*bench, file_name(graph(images[graph, depth]))])


def run_exports(cluster, images):
    requests = {}
    for name, (export, _) in EXPORTS.items():
        with export(cluster, uncached(images[name])) as target:
            for depth in DEPTHS:
                job = {
                    "rw": "randrw",
                    "iodepth": depth,
                    "offset": depth * 128 * KIB,
                    "size": "128k",
                }
                output = fio.run(cluster, {**job, **target})
                requests[name, depth] = fio_counts(output)["blkkin"]
    return requests


def run_operations(cluster, images):
    commands = ["write 0 4k", "read 0 4k", "write -z 4k 4k", "discard 0 4M", "write -f 0 4k"]
    qemu_io(cluster, raw(images["operations"]), *commands, "flush")
    copying = {**qcow2(images["copying"]), "backing": {"driver": "null-co"}}
    qemu_io(cluster, copying, "read 0 4k", f"write -c {CLUSTER} {CLUSTER}", options=["-C"])
    qemu_io(cluster, quorum(images["quorum"]), "write 0 4k", "read 0 4k")
    slow = {"driver": "null-co", "latency-ns": 300_000_000}
    with nbd_export(cluster, slow) as target:
        nbdsh = ["python3", "-m", "nbd", "--base-allocation", "--uri", target["uri"]]
        cluster.run("client", [*nbdsh, "--command", NBD_CLIENT])


@pytest.fixture(scope="module")
def run(cluster, recording, make_module_image):
    names = [(graph, depth) for graph in GRAPHS for depth in DEPTHS]
    names += [*EXPORTS, "operations", "copying", "quorum"]
    images = {name: make_module_image("8M") for name in names}
    for name in ((qcow2, 1), (qcow2, 32), "copying"):
        format_qcow2(cluster, images[name])
    with recording("all") as folder:
        run_graphs(cluster, images)
        requests = run_exports(cluster, images)
        run_operations(cluster, images)
    with open_store(folder) as store:
        yield SimpleNamespace(store=store, images=images, requests=requests)


def on_image(run, name, condition="true"):
    return traces(run.store, f"volume = ? AND {condition}", run.images[name])


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("graph", GRAPHS)
def test_each_request_of_qemu_img_is_one_whole_trace(run, graph, depth):
    count, always, deep = GRAPHS[graph]
    found = on_image(run, (graph, depth))
    assert Counter((t["disk"], t["op"]) for t in found) == {("qemu-img", "write"): count}
    assert_whole(found, "qemu.request")
    assert stages_in(found) >= (always | deep if depth > 1 else always)


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("export", EXPORTS)
def test_each_request_on_an_export_is_one_whole_trace(run, export, depth):
    found = on_image(run, export, f"byte_count > 0 AND byte_offset // {128 * KIB} = {depth}")
    assert Counter(trace["op"] for trace in found) == run.requests[export, depth]
    assert_whole(found, EXPORTS[export][1])
    assert ("qemu.throttle" in stages_in(found)) == (export == "throttled")


def test_the_pieces_of_a_split_request_share_its_trace(run):
    assert {trace["stages"]["qemu.rbd"] for trace in on_image(run, (split, 32))} == {4}


def test_a_quorum_keeps_its_children_in_the_trace(run):
    found = traces(run.store, "volume = 'quorum'")
    assert_whole(found, "qemu.request")
    assert [(t["op"], t["stages"]["rbd.io"]) for t in found] == [("write", 2), ("read", 2)]


def test_each_operation_reaches_librbd(run):
    found = on_image(run, "operations")
    assert [(t["op"], t["byte_offset"], t["byte_count"], t["stages"]["rbd.io"]) for t in found] == [
        ("write", 0, 4 * KIB, 1),
        ("read", 0, 4 * KIB, 1),
        ("write_zeroes", 4 * KIB, 4 * KIB, 1),
        ("discard", 0, 4096 * KIB, 1),
        # RBD has no forced write, so a flush follows, which leaves nothing for the next.
        ("write", 0, 4 * KIB, 2),
        ("flush", 0, 0, 0),
    ]
    marks = run.store.rows(
        "SELECT key FROM annotations WHERE trace_id = ?", [found[-1]["trace_id"]]
    )
    assert marks == [{"key": "qemu.flush_skipped"}]


def test_each_nbd_command_is_one_trace(run):
    found = traces(run.store, "volume = 'null-co'")
    assert [(trace["op"], trace["error"]) for trace in found] == [
        *((op, 0) for op in ("write", "flush", "flush", "write_zeroes", "discard")),
        *(("block_status", 0), ("other", 0), ("read", errno.EINVAL)),
    ]
    assert found[2]["stages"]["qemu.flush_queue"] == 1


def test_no_span_is_loose_and_no_trace_is_stray(run):
    assert loose_spans(run.store) == []
    found = traces(run.store, "true")
    assert {trace["state"] for trace in found} == {"complete"}
    assert {trace["disk"] for trace in found} == {"disk", "qemu-img", "qemu-io"}


def test_every_stage_occurs(run):
    assert provokable("qemu") - GUEST_STAGES - stages_in(traces(run.store, "true")) == set()
