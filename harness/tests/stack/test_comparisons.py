"""The commands that compare finely. Their figures are benchmarks; this checks their making."""

import json

import pytest

from blkkin.bench import fio, turns
from blkkin.errors import Failure
from command import blkkin
from spare import spare_site


def run(command, out, *options):
    rows = json.loads(blkkin(command, "--out", out, "--json", *options, timeout=None).stdout)
    assert json.loads((out / "summary.json").read_text())["rows"] == rows
    return rows


def test_a_side_makes_requests_only_in_its_turns(cluster):
    """Each request is followed by a pause of 1 ms, and there is as much time outside its turns."""
    side = turns.Side({"ioengine": "null", "size": "1m", "thinktime": 1000})
    shares = turns.take(cluster, {"a": side, "b": side}, "paper", 1, 0.6)
    assert all(0 < share.iops < 1100 for share in shares.values())


def test_a_side_that_fails_is_reported_and_leaves_no_fio(cluster):
    good = turns.Side({"ioengine": "null", "size": "1m"})
    bad = turns.Side({"ioengine": "nbd", "uri": "nbd+unix:///?socket=/run/no-such-export"})
    with pytest.raises(Failure, match="fio did not start"):
        turns.take(cluster, {"good": good, "bad": bad}, "paper", 1, 0.2)
    assert not cluster.run("client", ["sh", "-c", "pgrep -r RST -x fio || true"])


@pytest.mark.full
def test_archipelago_speed(cluster, tmp_path):
    rows = run("archipelago-speed", tmp_path, "--rounds=1", "--seconds=0.3")
    assert [row["rival"] for row in rows] == ["file"] * 3 + ["rbd"] * 3
    raw = tmp_path / "raw/rbd/paper/001.json"
    seconds = json.loads(raw.with_suffix(".turns.json").read_text())["seconds"]
    assert rows[-1]["rival_iops"] == round(fio.parse(raw.read_text()).requests / seconds)


@pytest.mark.full
def test_kernel_cost(cluster, tmp_path):
    (row,) = run("kernel-cost", tmp_path, "--sample=all", "--rounds=2")
    writes = sum(fio.parse(raw.read_text()).requests for raw in tmp_path.glob("raw/kernel/*"))
    assert writes <= row["kernel_traces"] < 1.1 * writes


@pytest.mark.full
def test_recording_cost(tmp_path):
    blkkin("build", "ceph-upstream", timeout=None)
    with spare_site():
        blkkin("up")
        rows = run("recording-cost", tmp_path, "--rounds=1", "--seconds=0.5")
    assert [row["mode"] for row in rows] == ["live", "upstream"] * 2
    assert all(row["lttng_us"] > 0 for row in rows)
    assert rows[0]["collector_us"] > rows[1]["collector_us"]
