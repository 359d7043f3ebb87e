import json

import pytest

from blkkin.bench import audit, fio, summary, workloads
from blkkin.bench.folder import Measured, RunFolder
from blkkin.bench.plan import Mode, Plan
from blkkin.errors import BadInput, Failure

PLAN = Plan({"rbd": ["paper"]}, ["off", "stopped", "live"], ["all", "1/16"], 3, 1.0)


def fio_output(requests, *, error=0):
    idle = {"total_ios": 0}
    bins = {"1000000": requests - 5, "9000000": 5}
    write = {
        "total_ios": requests,
        "io_bytes": requests * 65536,
        "runtime": 2000,
        "lat_ns": {"mean": 1.5e6, "N": requests, "bins": bins},
    }
    job = {"jobname": "job", "error": error, "read": idle, "write": write, "trim": idle}
    return json.dumps({"jobs": [job]}, indent=2)


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder.create(tmp_path, PLAN, {"cpu": "any"})
    for trial in PLAN.trials("rbd", "paper"):
        requests = trial.round * (900 if trial.mode == Mode("live", "all") else 1000)
        cpu = {"ceph-osd@0": requests * 500e-6, "blkkin-agent": requests * 2e-6}
        folder.add(trial, fio_output(requests), Measured(0, 1, cpu))
    return folder


def test_figures_come_from_the_raw_output_in_their_units(folder):
    figures = summary.rebuild(folder.path)
    assert figures == json.loads((folder.path / "summary.json").read_text())
    off, _, live, sampled = figures["rows"]
    assert (off["requests"], off["iops"], off["mb_per_s"]) == (6000, 1000, 65.536)
    assert off["latency_us"] == {"mean": 1500, "p50": 1000, "p99": 1000, "p999": 9000}
    assert off["cpu_us_per_op_by_part"] == {"agent": 2, "osds": 500}
    assert (live["throughput_ratio"], live["ci_low"], live["ci_high"]) == (0.9, 0.9, 0.9)
    assert live["added_us_per_op"] == pytest.approx(111.11, abs=0.01)
    assert (sampled["sample"], sampled["throughput_ratio"]) == ("1/16", 1)
    assert [row["mode"] for row in figures["controls"]] == ["control"]
    assert (folder.path / "raw/rbd/paper/live-1in16/003.json").exists()


def test_a_run_resumes_only_with_its_own_settings(folder):
    assert RunFolder.check(folder.path, PLAN)
    with pytest.raises(BadInput, match="other settings"):
        RunFolder.check(folder.path, Plan({"rbd": ["paper"]}, ["off"], ["all"], 3, 1.0))


def test_damaged_output_is_named(folder):
    (folder.path / "raw/rbd/paper/off/002.json").write_text("{")
    with pytest.raises(BadInput, match=r"off/002\.json"):
        summary.rebuild(folder.path)


def test_every_round_has_every_mode_and_the_order_varies():
    trials = list(Plan({}, PLAN.modes, ["all"], 20, 1.0).trials("rbd", "paper"))
    orders = [tuple(t.mode.name for t in trials if t.round == n) for n in range(1, 21)]
    assert {tuple(sorted(order)) for order in orders} == {("control", "live", "off", "stopped")}
    assert len(set(orders)) > 8


@pytest.mark.parametrize("rounds", [1, 7, 999])
def test_the_rounds_of_paper_add_up_to_one_gib(rounds):
    paper = workloads.named("paper")
    sizes = [paper.options(number=n + 1, rounds=rounds, seconds=1) for n in range(rounds)]
    assert sum(options["io_size"] for options in sizes) == 2**30


def test_fio_notices_are_passed_over_and_errors_are_not():
    assert fio.parse("note: something\n" + fio_output(100)).requests == 100
    with pytest.raises(Failure, match="error 5"):
        fio.parse(fio_output(100, error=5))


@pytest.mark.parametrize(
    ("counts", "sample"),
    [
        (audit.Counts(0, 0, 0, 0), "all"),
        (audit.Counts(999, 0, 1000, 0), "all"),
        (audit.Counts(1001, 0, 1000, 0), "all"),
        (audit.Counts(500, 500, 1000, 7), "all"),
        (audit.Counts(0, 0, 0, 0), "10/s"),
    ],
)
def test_a_round_fails_unless_its_traces_agree_with_fio(counts, sample):
    with pytest.raises(Failure, match="fio made 1000 requests"):
        audit.check(counts, 1000, sample)
