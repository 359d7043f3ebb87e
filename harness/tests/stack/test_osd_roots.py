"""`trace start --root osd`: traces that begin at the OSDs, for clients that begin none."""

import time

import pytest

import load
from blkkin.bench import fio
from blkkin.bench.export import nbd_export, rbd_node
from command import blkkin, table
from osd_site import Site
from slow_osd import slow_disk

WRITES = 200

COUNTED = """
SELECT volume, service LIKE 'osd.%' AS at_osd, sum(requests) AS requests
FROM (SELECT volume, service, max(requests) AS requests FROM counters WHERE op = 'write'
      GROUP BY stream, volume_id, volume, service)
GROUP BY ALL
"""
ROOTS = """
SELECT DISTINCT volume, state, error, stage, value AS address
FROM traces JOIN spans USING (trace_key) JOIN annotations USING (trace_key, span_id)
WHERE op = 'write' AND parent_id IS NULL AND key = 'address' AND volume NOT LIKE '%rbd_data.%'
"""


def job(image, **changes):
    pool, _, name = image.partition("/")
    options = {"ioengine": "rbd", "pool": pool, "rbdname": name, "rw": "randwrite", "bs": "4k"}
    return options | {"number_ios": WRITES} | changes


def test_each_request_is_counted_at_one_root(cluster, make_image, tmp_path):
    stock, patched, exported = (make_image("4M") for _ in range(3))
    blkkin("trace", "start", "--root", "osd", "--sample", "1/4", "--out", tmp_path)
    try:
        fio.run(cluster, job(stock), stock=True)
        fio.run(cluster, job(patched))
        with nbd_export(cluster, rbd_node(exported)) as export:
            fio.run(cluster, export | {"rw": "randwrite", "bs": "4k", "number_ios": WRITES})
    finally:
        blkkin("trace", "stop")

    counted = load.query(tmp_path, COUNTED)
    assert {row["volume"]: row["requests"] for row in counted if not row["at_osd"]} == {
        patched: WRITES,
        exported: WRITES,
    }
    # The first requests come before the OSD has read the image's name.
    at_osds = {row["volume"]: row["requests"] for row in counted if row["at_osd"]}
    assert sum(at_osds.values()) == WRITES
    assert at_osds[stock] > WRITES // 2
    address = cluster.node("client").address
    assert load.query(tmp_path, ROOTS) == [
        {"volume": stock, "state": "complete", "error": 0, "stage": "osd.op", "address": address}
    ]


@pytest.mark.full
def test_images_are_named_in_a_namespace_and_with_a_data_pool(cluster, recording):
    with Site(cluster) as site:
        pool, data = site.pool(), site.pool()
        site.run("rbd", "namespace", "create", f"{pool}/tenant")
        images = {f"{pool}/tenant/disk": [], f"{pool}/split": ["--data-pool", data]}
        for image, options in images.items():
            site.run("rbd", "create", "--size=4M", *options, image)
        with recording(root="osd") as store:
            for image in images:
                bench = "rbd bench --io-type write --io-total 400K --io-threads 1 --rbd-cache=false"
                site.run(*bench.split(), image)
            site.run("rados", "--pool", data, "put", "plain", "/etc/hostname")
    assert {row["volume"] for row in load.query(store, ROOTS)} == {*images, data}
    assert not load.count(store, "traces WHERE error <> 0")


@pytest.mark.full
def test_archipelago_is_not_counted_again(cluster, recording):
    cluster.run("client", ["vlmc", "create", "counted-once", "--size", "8M"])
    write = ["qemu-io", "-f", "raw", "-t", "none", *["-c", "write 0 4k"] * 20]
    try:
        with recording("1/4", root="osd") as store:
            cluster.run("client", [*write, "archipelago:counted-once"])
    finally:
        cluster.run("client", ["vlmc", "remove", "counted-once"])
    assert [(row["at_osd"], row["requests"]) for row in load.query(store, COUNTED)] == [(False, 20)]


@pytest.mark.full
def test_why_names_the_slow_osd_and_the_image_of_a_stock_client(cluster, recording, make_image):
    image, reader = make_image("16M"), make_image("16M")
    endless = {"number_ios": 0, "time_based": 1, "runtime": 600, "rate_iops": 50}
    with (
        cluster.spawn("client", fio.command(job(image, **endless)), stock=True),
        cluster.spawn("client", fio.command(job(reader, rw="randread", **endless)), stock=True),
        recording("10/s", root="osd") as store,
    ):
        time.sleep(3)
        with slow_disk(cluster, 1, 50):
            time.sleep(6)
            frame = table("top", store)
    finding = table("why", store)[0]
    assert (finding["service"], finding["layer"]) == ("osd.1", "bluestore")
    assert finding["volumes"][0] == image
    assert reader not in finding["volumes"]
    assert next(row["volume"] for row in frame if row["view"] == "volumes") == image
    assert next(row["service"] for row in frame if row["view"] == "osds") == "osd.1"
