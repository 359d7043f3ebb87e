"""`breakdown`, `diff` and `profile` against known delays and known fio jobs."""

import json
import time

import pytest

from blkkin.bench import fio
from blkkin.bench.export import nbd_export, rbd_node
from simulated import output, rows
from slow_osd import dispatch_delay

MIB = 2**20
WRITES = {"rw": "randwrite", "bs": "4k", "size": "8M"}


@pytest.fixture(scope="module")
def export(cluster, make_module_image):
    image = make_module_image("64M")
    with nbd_export(cluster, rbd_node(image)) as target:
        fio.run(cluster, target | {"rw": "write", "bs": "1M", "size": "64M"})
        yield target


def test_a_delay_in_one_osd_shows_there_at_its_length(cluster, recording, export):
    with dispatch_delay(cluster, 1, 0.04), recording() as store:
        fio.run(cluster, export | WRITES | {"number_ios": 30})

    cells = {
        (row["service"], row["stage"]): row for row in rows("breakdown", store, "--op", "write")
    }
    assert 40_000 <= cells["osd.1", "osd.dispatch"]["per_visit_us"] < 46_000
    assert cells["osd.1", "osd.dispatch"]["visits"] >= 1
    first = rows("breakdown", store, "--op", "write", "--by", "service")[0]
    assert (first["service"], first["host"]) == ("osd.1", "node2")
    assert first["share"] > 0.8


def test_show_sends_a_trace_to_zipkin(cluster, recording, export):
    with recording() as store:
        fio.run(cluster, export | WRITES | {"number_ios": 3})
    trace_id = rows("slowest", store)[-1]["trace_id"]
    address = output("show", store, trace_id, "--zipkin")
    assert address == f"{cluster.zipkin_url}/zipkin/traces/{trace_id}\n"
    held = cluster.run(
        "client",
        [
            "curl",
            "-sSf",
            "--retry",
            "20",
            "--retry-all-errors",
            f"{cluster.zipkin_url}/api/v2/trace/{trace_id}",
        ],
    )
    assert {span["name"] for span in json.loads(held)} >= {"osd.queue", "bluestore.kv_sync"}


@pytest.mark.full
def test_diff_finds_ten_percent_in_one_stage_and_nothing_between_like_runs(
    cluster, make_image, tmp_path
):
    """QEMU's limit sets how long each read waits. Runs take turns, so that they share the noise."""
    image = make_image("8M")
    job = {"rw": "randread", "bs": "4k", "size": "8M", "time_based": 1, "runtime": 600}

    def record(store, milliseconds):
        limit = f"throttle-group,id=limit,x-bps-total={4096 * 1000 // milliseconds}"
        node = {"driver": "throttle", "throttle-group": "limit", "file": rbd_node(image)}
        with (
            nbd_export(cluster, node, arguments=["--object", limit]) as target,
            cluster.spawn("client", fio.command(target | job)),
        ):
            time.sleep(1)
            cluster.start_tracing("all", out=store)
            time.sleep(2)
            cluster.stop_tracing()

    first, second, slower = (tmp_path / name for name in ("first", "second", "slower"))
    for store, milliseconds in 3 * [(first, 40), (second, 40), (slower, 44)]:
        record(store, milliseconds)
    assert {row["verdict"] for row in rows("diff", first, second)} == {"same"}
    changes = rows("diff", first, slower, "--tolerance", 50)
    changed = {row["stage"]: row["change_percent"] for row in changes if row["verdict"] != "same"}
    assert changed == pytest.approx({"qemu.throttle": 10, "(request)": 10}, abs=3)


@pytest.mark.full
def test_profile_recovers_a_fio_job_and_its_imitation_has_the_same_profile(
    cluster, recording, export
):
    job = {"rw": "randrw", "rwmixread": 70, "bssplit": "4k/100,4k/50:16k/50", "size": "16M"}
    job |= {"blockalign": "4k", "norandommap": 1, "iodepth": 4, "rate": "840k,900k"}
    with recording() as original:
        fio.run(cluster, export | job | {"time_based": 1, "runtime": 10})
    (known,) = rows("profile", original)
    assert known["read_share"] == pytest.approx(0.7, abs=0.03)
    assert (known["size_p50"], known["size_p99"]) == (4096, 16384)
    assert known["misaligned_share"] == 0
    assert known["sequential_share"] < 0.03
    assert known["working_set_bytes"] == pytest.approx(16 * MIB, rel=0.2)

    target = "".join(f"{name}={value}\n" for name, value in export.items())
    text = output("profile", original, "--fio").replace("[global]\n", f"[global]\n{target}")
    with recording() as imitation:
        cluster.run("client", ["fio", "-"], input=text)
    (copy,) = rows("profile", imitation)
    for figure in ("read_share", "sequential_share", "misaligned_share", "size_p50", "size_p99"):
        assert copy[figure] == pytest.approx(known[figure], abs=0.04), figure
    for figure in ("iops", "mb_per_s", "working_set_bytes"):
        assert copy[figure] == pytest.approx(known[figure], rel=0.25), figure


@pytest.mark.full
def test_profile_recovers_sequential_misaligned_writes(cluster, recording, export):
    with recording() as store:
        fio.run(cluster, export | {"rw": "write", "bs": "64k", "offset": 512, "size": "16M"})
    (volume,) = rows("profile", store)
    expected = {"requests": 256, "write_share": 1, "misaligned_share": 1, "size_p50": 65536}
    expected |= {"sequential_share": 255 / 256, "queue_depth_p99": 1, "working_set_bytes": 0}
    assert {figure: volume[figure] for figure in expected} == expected
    assert [entry["share"] for entry in volume["hottest_objects"][:4]] == pytest.approx(
        [0.25] * 4, abs=0.01
    )
