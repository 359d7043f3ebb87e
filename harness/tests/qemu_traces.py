"""What the tests of QEMU's tracing share."""

import json
from collections import Counter
from contextlib import contextmanager

from blkkin.bench.export import rbd_node
from guest import Monitor

GUEST_STAGES = {
    *("qemu.virtio_blk", "qemu.batch", "qemu.merge", "qemu.merged"),
    *("qemu.scsi", "qemu.stopped", "qemu.drain"),
}
"""The stages that take a device to provoke."""

_LOOSE = """
SELECT c.trace_id, c.stage, p.stage AS parent
FROM spans c JOIN spans p ON (p.trace_key, p.span_id) = (c.trace_key, c.parent_id)
WHERE p.layer = 'qemu' AND (
    c.duration_ns IS NULL OR c.start_ns < p.start_ns
    OR c.start_ns + c.duration_ns > p.start_ns + p.duration_ns
    OR (c.layer <> 'qemu' AND (p.stage, c.stage) <> ('qemu.rbd', 'rbd.io')))
"""


def uncached(image):
    """QEMU's options for POOL/NAME, with `cache=none`."""
    return {**rbd_node(image), "cache": {"direct": True}, "discard": "unmap"}


def raw(image):
    return {"driver": "raw", "discard": "unmap", "file": uncached(image)}


def blockdev(name, node):
    return ["-blockdev", json.dumps({"node-name": name, **node})]


@contextmanager
def storage_daemon(cluster, node, export):
    """Exports `node` on the client node. The monitor answers once the export is ready."""
    command = [
        *("qemu-storage-daemon", "--blockdev", json.dumps({"node-name": "disk", **node})),
        *("--export", f"{export},node-name=disk,writable=on"),
        *("--chardev", "stdio,id=qmp", "--monitor", "qmp"),
    ]
    with cluster.spawn("client", command) as process:
        qmp = Monitor(process)
        yield
        qmp("quit")
        process.wait()


def loose_spans(store):
    """Children of QEMU's spans that stick out of them, or that belong further down."""
    return store.rows(_LOOSE)


def traces(store, condition, *parameters):
    """Each with `stages`, which counts its spans by stage."""
    rows = store.rows(
        "SELECT any_value(t) AS trace, list(s.stage) AS stages"
        f" FROM traces t JOIN spans s USING (trace_key) WHERE {condition}"
        " GROUP BY trace_key ORDER BY any_value(t.start_ns)",
        list(parameters),
    )
    return [{**row["trace"], "stages": Counter(row["stages"])} for row in rows]


def stages_in(found):
    return {stage for trace in found for stage in trace["stages"]}


def assert_whole(found, root):
    """All ended well, began at `root`, and reached an OSD or were merged into one that did."""
    assert {(trace["state"], trace["error"]) for trace in found} == {("complete", 0)}
    for trace in found:
        assert trace["stages"][root] == 1, trace
        assert {"osd.op", "qemu.merged", "rbd.merged_wait"} & trace["stages"].keys(), trace


def fio_counts(output):
    """By job, how many reads and writes fio says it made."""
    return {
        job["jobname"]: +Counter({op: job[op]["total_ios"] for op in ("read", "write")})
        for job in json.loads(output[output.index("{\n") :])["jobs"]
    }
