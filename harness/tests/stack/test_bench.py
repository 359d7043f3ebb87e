"""`blkkin bench` as users run it."""

import json
import signal
import subprocess
from contextlib import ExitStack

import pytest

from blkkin.bench import fio, iozone
from blkkin.bench.export import nbd_export, rbd_node
from blkkin.paths import PROJECT
from blkkin.store import open_store
from command import blkkin
from faults import eventually
from slow_osd import dispatch_delay
from spare import spare_site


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
    assert {row["verdict"] for row in rows[1:]} <= {"over budget", "not resolved"}
    # Half of the requests are writes, which cross the network three times.
    assert all(2 * 4096 < row["network_bytes_per_op"] < 10 * 4096 for row in rows)
    assert rows[2]["trace_bytes_per_op"] > 4 * rows[3]["trace_bytes_per_op"] > 0
    assert set(rows[0]["memory_mib_by_part"]) == {"osds", "qemu"}
    assert set(rows[2]["memory_mib_by_part"]) >= {"osds", "qemu", "lttng", "agent", "collector"}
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


JOB = """\
[global]
ioengine=libaio
filename=/root/precious
size=2m
bs=${BLOCK}
write_iolog=/root/precious
exec_prerun=rm /root/precious

[fill]
rw=randwrite
verify=crc32c
iodepth=4

[mixed]
stonewall
rw=randrw
numjobs=2
fdatasync=8
"""


def summary(out):
    return json.loads((out / "summary.json").read_text())


def test_a_users_job_file_runs_on_the_volume_and_on_nothing_that_it_names(cluster, tmp_path):
    (tmp_path / "mine.fio").write_text(JOB)
    cluster.run("client", ["sh", "-c", "echo data >/root/precious"])
    options = ["--workload", tmp_path / "mine.fio", "--modes=live", "--volume-size=64M"]
    done = blkkin("bench", "--out", tmp_path / "run", *options, "--rounds=1", BLOCK="16k")
    assert cluster.run("client", ["sh", "-c", "cat /root/precious; rm /root/precious"]) == "data\n"
    assert "mine: exec_prerun is left out" in done.stdout
    raw = (tmp_path / "run/raw/rbd/mine/live/001.json").read_text()
    jobs = json.loads(raw[raw.index("{\n") :])["jobs"]
    # fio names a job's further copies after their section.
    assert [job["jobname"] for job in jobs] == ["fill", "mixed", "job2"]
    (row,) = summary(tmp_path / "run")["rows"]
    assert row["requests"] == row["traces_complete"] == 4 * 128


def test_a_value_that_fio_rejects_is_bad_input(cluster, tmp_path):
    (tmp_path / "bad.fio").write_text("[a]\nrw=sideways\n")
    done = blkkin("bench", "--out", tmp_path / "run", "--workload", tmp_path / "bad.fio", status=2)
    assert "rw=sideways" in done.stderr and not (tmp_path / "run").exists()


@pytest.mark.full
def test_live_can_include_the_kernel(cluster, tmp_path):
    done = blkkin(*bench(tmp_path, "--modes=live", "--kernel", "--volume-size=64M")[1:])
    assert "live traces the kernel too" in done.stdout
    with open_store(tmp_path) as store:
        assert store.rows("SELECT 1 FROM spans WHERE layer = 'kernel' LIMIT 1")


@pytest.mark.full
def test_upstream_records_with_cephs_own_tracing(tmp_path):
    blkkin("build", "ceph-upstream", timeout=None)
    with spare_site():
        blkkin("up")
        blkkin(*bench(tmp_path, "--path=librbd", "--modes=off,upstream")[1:])
    _, peer = summary(tmp_path)["rows"]
    # It has about 110 events of 64 bytes for a write, and 24 for a read.
    assert 2000 < peer["trace_bytes_per_op"] < 10000
    assert (peer["records_lost"], set(peer["memory_mib_by_part"])) == (0, {"osds", "lttng"})


@pytest.mark.full
def test_a_step_that_fails_on_a_node_is_named_and_finished_rounds_are_kept(cluster, tmp_path):
    command = bench(tmp_path, "--modes", "stopped", "--rounds", "999", "--volume-size", "64M")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        trials = tmp_path / "raw/trials.json"
        eventually(lambda: trials.exists() and "stopped/002" in trials.read_text())
        cluster.run("client", ["sh", "-c", "rm /run/blkkin-export-*.sock"])
        errors = run.communicate(timeout=240)[1]
    assert run.returncode == 1
    assert "The trial rbd/mixed-4k/stopped/0" in errors and "On client" in errors
    assert "nbd_connect_uri" in errors
    blkkin("report", tmp_path)
    assert summary(tmp_path)["rows"][0]["rounds"] >= 2


@pytest.mark.full
@pytest.mark.parametrize(
    ("path", "workloads"),
    [
        ("rbd", ["iozone-auto", "iozone-throughput"]),
        ("archipelago", ["iozone-auto", "iozone-throughput"]),
        ("archipelago-file", ["iozone"]),
    ],
)
def test_iozone_runs_on_each_path_that_has_a_file(cluster, tmp_path, path, workloads):
    options = [f"--workload={name}" for name in workloads]
    options += [f"--path={path}", "--modes=off,live", "--rounds=1", "--volume-size=64M"]
    blkkin("bench", "--out", tmp_path, *options)
    live = [row for row in summary(tmp_path)["rows"] if row["mode"] == "live"]
    assert [row["workload"] for row in live] == workloads
    for row in live:
        raw = tmp_path / "raw" / path / row["workload"] / "live/001.txt"
        result = iozone.parse(raw.read_text())
        assert row["traces_complete"] >= row["requests"] == result.requests
        assert row["workload"] != "iozone" or (result.bytes, result.requests) == (2**30, 2**14)
        with open_store(tmp_path) as store:
            moved = "SELECT sum(byte_count) AS n FROM traces WHERE workload = ? AND op <> 'flush'"
            assert store.rows(moved, [row["workload"]]) == [
                {"n": result.bytes + result.untimed_bytes}
            ]


@pytest.mark.full
@pytest.mark.parametrize(("path", "baseline"), [("rbd", "off"), ("archipelago", "stopped")])
def test_a_guests_traces_begin_at_its_virtio_disk_and_agree_with_its_statistics(
    cluster, tmp_path, path, baseline
):
    (tmp_path / "mine.fio").write_text(JOB)
    options = [f"--workload={name}" for name in ("mixed-4k", tmp_path / "mine.fio", "iozone-auto")]
    options += ["--guest", f"--path={path}", "--rounds=1", "--seconds=2", "--volume-size=64M"]
    done = blkkin("bench", "--out", tmp_path / "run", *options, BLOCK="16k")
    assert "under KVM" in done.stdout or "under TCG" in done.stdout
    assert ("off was not measured" in done.stdout) == (baseline != "off")
    live = [row for row in summary(tmp_path / "run")["rows"] if row["mode"] == "live"]
    assert [row["baseline"] for row in live] == [baseline] * 3
    query = """
        SELECT count(*) AS requests, sum(byte_count) AS bytes, list(DISTINCT stage) AS roots
        FROM traces JOIN spans USING (trace_key)
        WHERE workload = ? AND op IN ('read', 'write') AND state = 'complete' AND parent_id IS NULL
    """
    with open_store(tmp_path / "run") as store:
        for row in live:
            (traced,), disk = store.rows(query, [row["workload"]]), row["guest_disk"]
            assert (traced["roots"], traced["bytes"]) == (["qemu.virtio_blk"], disk["bytes"])
            assert 0 < traced["requests"] <= disk["requests"]
    assert live[0]["traces_complete"] == live[0]["guest_disk"]["requests"]


@pytest.mark.full
def test_an_injected_slowdown_of_5_percent_is_found_and_the_control_shows_none(cluster, tmp_path):
    """A read sleeps three times in its OSD, which makes up nearly all of its latency."""
    (tmp_path / "reads.fio").write_text("[reads]\nrw=randread\nnumber_ios=100\n")
    options = ["--workload", tmp_path / "reads.fio", "--modes=off,stopped", "--volume-size=64M"]
    options += ["--rounds=6", "--precision=1.5", "--time-limit=5", "--max-overhead=2"]
    with ExitStack() as stack:
        for osd in range(6):
            stack.enter_context(dispatch_delay(cluster, osd, 0.005 / 0.95 if osd < 3 else 0.005))
        done = blkkin("bench", "--out", tmp_path / "run", *options, status=3)
    assert "rbd reads stopped" in done.stderr
    figures = summary(tmp_path / "run")
    (_, slowed), (control,) = figures["rows"], figures["controls"]
    assert slowed["verdict"] == "over budget"
    assert slowed["overhead_percent"] == pytest.approx(5, abs=2)
    assert control["overhead_percent"] == pytest.approx(0, abs=2)
