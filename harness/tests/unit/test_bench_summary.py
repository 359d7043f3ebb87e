import csv
import json
import shutil
from dataclasses import replace

import pytest

from blkkin.bench import audit, fio, stopping, summary, usage, verdict, workloads
from blkkin.bench.folder import Measured, RunFolder
from blkkin.bench.plan import Mode, Plan
from blkkin.errors import BadInput, Failure
from blkkin.paths import PROJECT
from runs import CASE, fio_output, made_run

PLAN = Plan({"rbd": ["paper"]}, ["off", "stopped", "live"], ["all", "1/16"], 3, 1.0)


@pytest.fixture
def folder(tmp_path):
    def requests(trial):
        return trial.round * (900 if trial.mode == Mode("live", "all") else 1000)

    return made_run(tmp_path, PLAN, requests)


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
    assert (live["overhead_percent"], live["budget_percent"]) == (10, 2)
    assert [row["verdict"] for row in figures["rows"]] == [
        *(None, verdict.WITHIN, verdict.OVER, verdict.WITHIN)
    ]
    assert (off["network_bytes_per_op"], off["trace_bytes_per_op"]) == (70000, None)
    assert (live["trace_bytes_per_op"], live["memory_mib"]) == (500, 3)


def test_markdown_and_csv_have_the_figures_and_keep_text_as_text(tmp_path):
    made_run(tmp_path, replace(PLAN, workloads={"=cmd|x": ["paper"]}, notes=["<b>*a*"]))
    summary.rebuild(tmp_path)
    text = (tmp_path / "summary.md").read_text()
    assert "- \\<b\\>\\*a\\*\n" in text
    assert "| =cmd\\|x | paper | live 1/16 | 500 | 32.8 | 1.5 | 502.0 | 0.0 | 0.0 to 0.0 |" in text
    with (tmp_path / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["mode"] for row in rows] == ["off", "control", "stopped", "live", "live"]
    assert (rows[0]["path"], rows[0]["latency_us.p999"]) == ("'=cmd|x", "9000.0")


@pytest.mark.parametrize("run", sorted(PROJECT.glob("results/*/raw/run.json")), ids=str)
def test_published_figures_follow_from_their_raw_output(run, tmp_path):
    shutil.copytree(run.parent, tmp_path / "raw")
    rebuilt = summary.rebuild(tmp_path)
    published = json.loads((run.parent.parent / "summary.json").read_text())
    for old, new in zip(published["rows"], rebuilt["rows"], strict=True):
        assert old == {name: new[name] for name in old}


def test_without_off_live_is_compared_with_stopped(tmp_path):
    plan = replace(PLAN, samples=["all"], without_off=["rbd"], budget=20.0)
    made_run(tmp_path, plan, lambda trial: 900 if trial.mode.name == "live" else 1000)
    assert {trial.build for trial in plan.trials(*CASE)} == {"patched"}
    figures = summary.rebuild(tmp_path)
    stopped, live = figures["rows"]
    assert (stopped["baseline"], stopped["verdict"]) == (None, None)
    assert (live["throughput_ratio"], live["baseline"]) == (None, "stopped")
    assert (live["overhead_percent"], live["verdict"]) == (10, verdict.WITHIN)
    assert figures["controls"][0]["baseline"] == "stopped"


def test_a_load_at_a_set_rate_is_judged_by_its_latency(tmp_path):
    plan = replace(PLAN, samples=["all"], max_iops=625, max_mb_per_s=50)
    made_run(tmp_path, plan, latency_ns=lambda trial: 2e6 if trial.mode.name == "live" else 1.5e6)
    live = summary.rebuild(tmp_path)["rows"][-1]
    assert (live["throughput_ratio"], live["measure"]) == (1, "latency")
    assert (live["overhead_percent"], live["added_us_per_op"]) == (25, 500)
    assert live["verdict"] == verdict.OVER


def test_a_load_that_the_cap_holds_back_gets_no_verdict(tmp_path):
    jobs = {"jobs": {"own": [{"name": "own"}]}, "workloads": {"rbd": ["own"]}}
    made_run(tmp_path, replace(PLAN, max_iops=500, max_mb_per_s=50, **jobs))
    figures = summary.rebuild(tmp_path)
    assert {row["verdict"] for row in figures["rows"][1:]} == {verdict.UNRESOLVED}
    assert figures["notes"] == ["own comes near the load cap, which hides its overhead."]


@pytest.mark.parametrize(
    ("overhead", "control", "expected"),
    [
        ((-1, 2), (-1, 1), verdict.WITHIN),
        ((2.5, 4), (-1, 1), verdict.OVER),
        ((1, 3), (-1, 1), verdict.UNRESOLVED),
        ((2.5, 4), (1, 2), verdict.UNRESOLVED),
        ((0, 1.5), (-2, -1), verdict.UNRESOLVED),
        ((9, 11), (1, 2), verdict.OVER),
        ((None, None), (None, None), verdict.UNRESOLVED),
    ],
)
def test_a_verdict_needs_the_whole_interval_and_a_sound_control(overhead, control, expected):
    assert verdict.judge(overhead, control, 2) == expected


def test_rounds_go_on_until_the_intervals_are_narrow_or_time_is_up(tmp_path):
    def noisy(trial):
        return 1000 + (trial.mode.name == "live") * 20 * (-1) ** trial.round

    folder = made_run(tmp_path, PLAN, noisy)
    narrow = stopping.Limits(precision=1.5)
    assert stopping.next_round(folder, CASE, stopping.Limits()) is None
    assert stopping.next_round(folder, CASE, narrow, deadline=0) is None
    while number := stopping.next_round(folder, CASE, narrow):
        assert stopping.half_width(summary.case_rows(folder, *CASE)) > 1.5
        folder = made_run(tmp_path, PLAN, noisy, rounds=[number])
    rows = summary.rebuild(tmp_path)["rows"]
    assert 6 < rows[0]["rounds"] < 14 and stopping.half_width(rows) <= 1.5


def test_a_begun_round_is_finished_however_late_it_is(folder):
    folder.add(PLAN.round(*CASE, 4)[0], fio_output(100), Measured(0, 1, {}))
    assert stopping.next_round(folder, CASE, stopping.Limits(), deadline=0) == 4


def test_memory_is_that_of_the_processes_which_a_mode_needs():
    listing = """\
        100 ceph-osd@0.service /opt/blkkin/ceph/bin/ceph-osd
        200 ceph-osd@3.service /usr/bin/ceph-osd
        300 ceph-osd@10.service /opt/blkkin/ceph-upstream/bin/ceph-osd
         10 blkkin-job-1.scope /opt/blkkin/qemu/bin/qemu-storage-daemon
         20 blkkin-job-2.scope /opt/blkkin/qemu-untraced/bin/qemu-storage-daemon
          3 lttng-sessiond.service /usr/lib/x86_64-linux-gnu/lttng/libexec/lttng-consumerd
          4 blkkin-agent.service /opt/blkkin/bin/blkkin-collector
          0 - -"""
    assert usage.resident_kib(listing, "stock") == {"osds": 200, "qemu": 20}
    assert usage.resident_kib(listing, "patched") == dict(osds=100, qemu=10, lttng=3, agent=4)
    assert usage.resident_kib(listing, "upstream") == {"osds": 300, "lttng": 3}


def test_upstream_runs_only_on_librbd_and_has_no_budget(tmp_path):
    plan = replace(PLAN, modes=["off", "upstream"], workloads={"librbd": ["paper"]})
    assert "upstream" not in [mode.name for mode in plan.variants("rbd")]
    made_run(tmp_path, plan, lambda trial: 850 if trial.build == "upstream" else 1000)
    _, peer = summary.rebuild(tmp_path)["rows"]
    assert (peer["mode"], peer["overhead_percent"], peer["verdict"]) == ("upstream", 15, None)


def test_jobs_count_once_side_by_side_and_add_up_in_turn():
    (job,) = json.loads(fio_output(100))["jobs"]
    jobs = [job | {"job_start": start} for start in (5000, 5000, 6000, 20000)]
    assert fio.parse(json.dumps({"jobs": jobs}, indent=2)).seconds == 5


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
        (audit.Counts(0, 0, 1000, 0, cut=1000), "all"),
        (audit.Counts(0, 0, 0, 0), "10/s"),
    ],
)
def test_a_round_fails_unless_its_traces_agree_with_fio(counts, sample):
    with pytest.raises(Failure, match="fio made 1000 requests"):
        audit.check(counts, audit.Made("fio", 1000, 4096000), sample)


@pytest.mark.parametrize("counts", [(0, 0, 0, 0, 0), (9, 0, 10, 0, 4096), (10, 0, 10, 0, 2048)])
def test_where_only_bytes_are_known_the_roots_counter_must_agree_with_both(counts):
    made = audit.Made("IOZone", None, 4096)
    audit.check(audit.Counts(10, 0, 10, 0, 4096), made, "all")
    with pytest.raises(Failure, match="IOZone moved 4096 bytes"):
        audit.check(audit.Counts(*counts), made, "all")
