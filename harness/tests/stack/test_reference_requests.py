"""Plain reads and writes, from fio through QEMU's NBD export to BlueStore."""

import json

import pytest

from blkkin.bench import fio
from blkkin.bench.export import nbd_export, rbd_node
from blkkin.store import open_store
from reference import RBD_READ, RBD_WRITE
from trees import assert_occurs, tree

NBD = """
    qemu.nbd @qemu
      {first}
      qemu.block
        qemu.rbd
          {rbd}
          qemu.wakeup
      qemu.nbd_send
"""
SIZE = 8 * 2**20


@pytest.fixture(scope="module")
def image(make_module_image):
    return make_module_image("8M")


@pytest.fixture(scope="module")
def export(cluster, image):
    with nbd_export(cluster, rbd_node(image)) as options:
        fio.run(cluster, {**options, "rw": "write", "bs": "1m", "size": SIZE})
        yield {**options, "size": SIZE, "bs": "4k"}


@pytest.fixture(scope="module", params=[1, 16], ids="depth-{}".format)
def run(request, cluster, recording, export):
    """fio's own counts, and the store."""
    with recording("all") as store:
        job = {**export, "rw": "randrw", "iodepth": request.param}
        report = json.loads(fio.run(cluster, job))["jobs"][0]
    with open_store(store) as opened:
        yield {op: report[op]["total_ios"] for op in ("read", "write")}, opened


def test_a_write_is_one_tree_through_all_three_osds(run):
    assert_occurs(run[1], "op = 'write'", tree(NBD, first="qemu.nbd_receive\n", rbd=RBD_WRITE))


def test_a_read_is_one_tree(run):
    assert_occurs(run[1], "op = 'read'", tree(NBD, first="qemu.block_status\n", rbd=RBD_READ))


def test_there_is_one_complete_trace_for_each_of_fios_requests(run):
    counts, store = run
    rows = store.rows("SELECT op, state, count(*) AS n FROM traces GROUP BY ALL")
    assert {(r["op"], r["state"]): r["n"] for r in rows} == {
        (op, "complete"): count for op, count in counts.items()
    }


def test_traces_say_what_was_asked_of_whom(run, image):
    _, store = run
    requests = store.rows("SELECT volume, disk, byte_offset, byte_count FROM traces ORDER BY 3")
    assert requests == [
        {"volume": image, "disk": "disk", "byte_offset": offset, "byte_count": 4096}
        for offset in range(0, SIZE, 4096)
    ]
    commits = store.rows("""
        SELECT DISTINCT list_sort(list(host || ' ' || service)) AS places FROM spans
        WHERE stage = 'bluestore.txc' GROUP BY trace_key
    """)
    assert commits == [{"places": ["node1 osd.0", "node2 osd.1", "node3 osd.2"]}]
    assert not store.rows("""
        SELECT * FROM spans JOIN traces USING (trace_key) WHERE stage = 'rados.attempt' AND NOT
            coalesce(object LIKE 'rbd_data.%.' || printf('%016x', byte_offset >> 22)
                AND regexp_full_match(pg, '\\d+\\.[0-9a-f]+') AND peer LIKE 'osd._', false)
    """)


def test_the_critical_path_adds_up_to_each_requests_latency(run):
    assert not run[1].rows("""
        SELECT trace_key FROM spans JOIN traces USING (trace_key) GROUP BY trace_key
        HAVING sum(critical_ns) IS DISTINCT FROM any_value(traces.duration_ns)
    """)


def test_data_written_while_tracing_passes_verification_also_on_a_stock_client(
    cluster, recording, image, export
):
    job = {"rw": "randwrite", "bs": "16k", "size": SIZE, "iodepth": 16, "verify": "crc32c"}
    job["verify_state_save"] = 0
    with recording("all"):
        assert fio.parse(fio.run(cluster, {**export, **job})).bytes == 2 * SIZE
    with nbd_export(cluster, rbd_node(image), stock=True) as stock:
        assert (
            fio.parse(fio.run(cluster, {**stock, **job, "verify_only": 1}, stock=True)).bytes
            >= SIZE
        )
