import numpy as np
import pytest

from blkkin.bench.paired import ratio, ratio_of_sums


def simulate(rng, rounds, true_ratio):
    """Throughput that drifts by far more than the effect, with occasional slow rounds."""
    drift = 3000 * np.exp(np.cumsum(rng.normal(0, 0.05, rounds)))

    def noise():
        outliers = rng.random(rounds) < 0.05
        return np.exp(rng.normal(0, 0.02, rounds)) * np.where(outliers, 0.85, 1)

    return drift * true_ratio * noise(), drift * noise()


@pytest.mark.parametrize("rounds", [4, 10, 30])
def test_the_interval_covers_the_true_ratio_about_95_times_in_100(rounds):
    rng = np.random.default_rng(rounds)
    results = [ratio(*simulate(rng, rounds, 0.97)) for _ in range(500)]
    assert 0.91 <= np.mean([each.low <= 0.97 <= each.high for each in results]) <= 0.98


def test_going_on_until_the_interval_is_narrow_keeps_its_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        values, baselines = simulate(rng, 100, 0.97)
        results = (ratio(values[:count], baselines[:count]) for count in range(10, 101, 5))
        last = next(each for each in results if each.high - each.low <= 0.04)
        covered.append(last.low <= 0.97 <= last.high)
    assert np.mean(covered) >= 0.9


def test_a_slowdown_of_5_percent_is_told_from_none():
    assert ratio(*simulate(np.random.default_rng(1), 30, 0.95)).high < 1


def test_one_round_gives_no_interval():
    result = ratio([90], [100])
    assert (result.estimate, result.low, result.high) == (pytest.approx(0.9), None, None)


def test_the_interval_of_a_ratio_of_sums_covers_it_although_some_rounds_are_negative():
    rng = np.random.default_rng(3)
    found = [ratio_of_sums(rng.normal(4, 3, 10), rng.normal(12, 3, 10)) for _ in range(300)]
    assert 0.9 < np.mean([each.low < 1 / 3 < each.high for each in found]) < 0.99
