"""`blkkin bench -i` on Ceph that BlkKin did not make, while others depend on it."""

import json

import pytest

from blkkin.bench.tenancy import OWN_POOL
from blkkin.cluster.handle import CONTROL_FILE
from blkkin.store import open_store
from command import blkkin
from load import SIZE, filled_export, running

pytestmark = pytest.mark.full

STATE = f"systemctl show --property=MainPID 'ceph-osd@*'; cat {CONTROL_FILE}"


def ceph(cluster, words):
    return cluster.run("client", ["ceph", *words.split()])


def state(cluster):
    return [cluster.run(node, ["sh", "-c", STATE]) for node in cluster.nodes]


@pytest.fixture
def inventory(cluster, tmp_path, monkeypatch):
    """The local nodes, without the line by which BlkKin knows a cluster for its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    cluster.run("client", ["sed", "-i.ours", "1d", "/etc/ceph/ceph.conf"])
    yield ["-i", cluster.inventory]
    cluster.run("client", ["mv", "/etc/ceph/ceph.conf.ours", "/etc/ceph/ceph.conf"])
    ceph(cluster, "tell mon.* config set mon_allow_pool_delete true")
    ceph(cluster, f"osd pool rm {OWN_POOL} {OWN_POOL} --yes-i-really-really-mean-it")


def bench(inventory, out, *options, status=0):
    short = ["--rounds=1", "--seconds=3", "--volume-size=64M", "--max-iops=100"]
    return blkkin("bench", "--out", out, *inventory, *short, *options, status=status)


def test_it_keeps_to_its_own_pool_and_cap_and_says_that_off_was_not_measured(
    cluster, inventory, tmp_path
):
    (tmp_path / "greedy.fio").write_text("[greedy]\nioengine=libaio\nrw=randread\niodepth=8\n")
    before, pools = state(cluster), ceph(cluster, "osd pool ls")
    done = bench(
        inventory, tmp_path / "run", "--workload=mixed-4k", f"--workload={tmp_path}/greedy.fio"
    )
    assert "off was not measured on rbd" in done.stdout
    assert (state(cluster), ceph(cluster, "osd pool ls")) == (before, pools)
    rows = json.loads((tmp_path / "run/summary.json").read_text())["rows"]
    assert [(row["mode"], row["throughput_ratio"], row["baseline"]) for row in rows] == 2 * [
        ("stopped", None, None),
        ("live", None, "stopped"),
    ]
    # librbd's throttle saves up a second's worth.
    assert all(row["requests"] <= 100 * (3 + 1) + 16 for row in rows)
    with open_store(tmp_path / "run") as store:
        used = store.rows("SELECT DISTINCT split_part(volume, '/', 1) AS pool FROM traces")
    assert used == [{"pool": OWN_POOL}]


def test_it_leaves_a_recording_of_other_volumes_alone(cluster, inventory, make_image, tmp_path):
    image, theirs = make_image(SIZE), tmp_path / "theirs"
    ceph(cluster, "tell mon.* config set mon_allow_pool_delete false")
    with filled_export(cluster, image) as export:
        blkkin("trace", "start", "--sample=all", "--out", theirs, *inventory)
        try:
            before = state(cluster)
            with running(cluster, export, rate_iops=5) as load:
                options = ["--workload=randwrite-4k", "--sample=all", "--sample=1/4"]
                done = bench(inventory, tmp_path / "run", *options)
            assert state(cluster) == before
        finally:
            blkkin("trace", "stop", *inventory)
    assert "Other volumes were being traced" in done.stdout
    assert f"The pool {OWN_POOL} stays" in done.stderr
    assert cluster.run("client", ["rbd", "ls", OWN_POOL]) == ""
    _, live, sampled = json.loads((tmp_path / "run/summary.json").read_text())["rows"]
    assert live["traces_complete"] == live["requests"] > 2 * sampled["traces_complete"] > 0
    with open_store(theirs) as store:
        query = "SELECT count(*) AS n FROM traces WHERE volume = ? AND op = 'write' AND state = ?"
        assert store.rows(query, [image, "complete"]) == [{"n": load.result.requests}]


def test_a_pool_of_that_name_is_not_taken_over(cluster, inventory, tmp_path):
    ceph(cluster, f"osd pool create {OWN_POOL} 1")
    assert "that the benchmark did not make" in bench(inventory, tmp_path / "run", status=1).stderr
    assert OWN_POOL in ceph(cluster, "osd pool ls").split()
    refusal = bench(inventory, tmp_path / "other", "--path=archipelago", status=2).stderr
    assert "neither a load cap nor a pool of its own" in refusal
