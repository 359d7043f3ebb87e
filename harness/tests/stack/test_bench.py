"""`blkkin bench` as users run it."""

import json
import signal
import subprocess

import pytest

from blkkin.bench import fio
from blkkin.bench.export import nbd_export, rbd_node
from blkkin.paths import PROJECT
from blkkin.store import open_store
from faults import eventually


def bench(out, *options):
    short = ["--workload", "mixed-4k", "--rounds", "2", "--seconds", "0.5"]
    return [PROJECT / "blkkin", "bench", "--out", out, *short, *options]


def test_a_run_folder_holds_the_figures_their_raw_output_and_only_the_measured_traces(
    cluster, tmp_path
):
    samples = ["--sample", "all", "--sample", "1/16"]
    done = subprocess.run(
        bench(tmp_path, *samples, "--max-overhead=-1000"), capture_output=True, text=True
    )
    assert done.returncode == 3, done.stderr
    assert "overhead %" in done.stdout and str(tmp_path / "report.html") in done.stdout

    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert [(row["mode"], row["sample"], row["rounds"]) for row in rows] == [
        ("off", None, 2),
        ("stopped", None, 2),
        ("live", "all", 2),
        ("live", "1/16", 2),
    ]
    raw = sorted(tmp_path.glob("raw/rbd/mixed-4k/live/*.json"))
    requests = [fio.parse(file.read_text()).requests for file in raw]
    assert rows[2]["requests"] == rows[2]["traces_complete"] == sum(requests)
    assert 0 < rows[3]["traces_complete"] < rows[3]["requests"]
    with open_store(tmp_path) as store:
        by_round = (
            "SELECT count(*) AS n FROM traces WHERE mode = 'live' GROUP BY round ORDER BY round"
        )
        assert [row["n"] for row in store.rows(by_round)] == requests
        assert not store.rows("SELECT * FROM traces WHERE round IS NULL")


def test_after_ctrl_c_the_same_command_resumes(cluster, tmp_path):
    command = bench(tmp_path, "--path", "librbd", "--modes", "off,live")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        trials = tmp_path / "raw/trials.json"
        eventually(lambda: trials.exists() and "live/001" in trials.read_text())
        first.send_signal(signal.SIGINT)
        assert "Traceback" not in first.communicate(timeout=120)[1]
    assert first.returncode != 0
    kept = tmp_path / "raw/librbd/mixed-4k/live/001.json"
    before = kept.read_bytes()

    subprocess.run(command, check=True)
    assert kept.read_bytes() == before
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert [row["rounds"] for row in rows] == [2, 2]
    assert "blkkin-bench" not in cluster.run("client", ["rbd", "ls", "rbd"])


def test_units_agree_with_a_run_at_a_known_rate(cluster, make_image):
    with nbd_export(cluster, rbd_node(make_image())) as target:
        job = {"rw": "write", "bs": "64k", "rate_iops": 20, "runtime": 3, "time_based": 1}
        result = fio.parse(fio.run(cluster, {**target, **job}))
    assert result.iops == pytest.approx(20, rel=0.2)
    assert result.bytes == result.requests * 65536 == result.histogram.total() * 65536
    assert 20e3 < result.latency_ns / result.requests < result.seconds * 1e9 / result.requests
