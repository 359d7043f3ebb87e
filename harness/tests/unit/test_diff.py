import pytest
from scipy import stats

from blkkin.analysis.diff import student_quantile
from blkkin.errors import BadInput, Failure, GateFailed
from simulated import US, output, rows, slow, writes
from stores import write_store

TEN_PERCENT = slow("bluestore.kv_sync", None, 20 * US, since=10)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    made = {f"like{seed}": writes(seed=seed) for seed in (1, 2, 3)}
    made["changed"] = writes(TEN_PERCENT, seconds=(10, 20), seed=4)
    made["both"] = made["like1"] + made["changed"]
    return {name: write_store(tmp_path_factory.mktemp(name), made[name]) for name in made}


def changed(*arguments):
    return [row for row in rows("diff", *arguments) if row["verdict"] != "same"]


def test_ten_percent_in_one_stage_is_found(runs):
    (change,) = changed(runs["like1"], runs["changed"], "--tolerance", 50)
    assert (change["stage"], change["verdict"]) == ("bluestore.kv_sync", "slower")
    assert 0 < change["ci_low_us"] < 20 < change["ci_high_us"]


@pytest.mark.parametrize(("first", "second"), [(1, 1), (1, 2), (1, 3), (2, 3)])
def test_like_runs_do_not_differ(runs, first, second):
    assert changed(runs[f"like{first}"], runs[f"like{second}"]) == []


def test_only_a_slower_stage_fails_the_gate(runs):
    with pytest.raises(GateFailed, match=r"bluestore\.kv_sync"):
        output("diff", runs["like1"], runs["changed"])
    assert "faster" in output("diff", runs["changed"], runs["like1"])


def test_two_ranges_of_one_store(runs):
    ranges = ("--before", "..+10s", "--after", "+10s..", "--tolerance", 50)
    assert [row["stage"] for row in changed(runs["both"], *ranges)] == ["bluestore.kv_sync"]
    with pytest.raises(BadInput, match="--before and --after"):
        output("diff", runs["both"])


def test_a_stage_that_is_new_fails_at_any_tolerance(runs, tmp_path):
    throttled = write_store(tmp_path, writes(slow("qemu.throttle", None, 20 * US)))
    with pytest.raises(GateFailed, match=r"qemu\.throttle"):
        output("diff", runs["like1"], throttled, "--tolerance", 1000)


def test_too_little_to_compare_is_not_a_pass(runs, tmp_path):
    with pytest.raises(Failure, match="no operation in common"):
        output("diff", runs["like1"], write_store(tmp_path, writes(op="read")))


@pytest.mark.parametrize(("freedom", "error"), [(4, 0.04), (8, 0.003), (38, 1e-5)])
def test_the_series_agrees_with_scipy(freedom, error):
    assert student_quantile(0.9995, freedom) == pytest.approx(
        stats.t.ppf(0.9995, freedom), rel=error
    )
