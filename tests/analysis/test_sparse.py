"""Intervals where few items differ, or few fall short of the top score."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from cafe_adapters.analysis.intervals import mean_interval, paired_difference
from tests.analysis.tables import by_level, run

SHARE = (0, 1)


def contrast(gains, losses, items):
    new, old = np.zeros((2, items))
    new[:gains], old[gains : gains + losses] = 1, 1
    return run(by_level(a_old=old, b_new=new), "binary").contrasts.iloc[0]


@pytest.mark.parametrize(("gains", "losses"), [(1, 0), (3, 9), (12, 2), (0, 4)])
def test_each_end_is_where_the_score_test_starts_to_reject(gains, losses):
    found, counts = contrast(gains, losses, 100), [gains, losses, 100 - gains - losses]
    for end in found["low"], found["high"]:

        def cost(lose, end=end):
            return -stats.multinomial.logpmf(counts, 100, [lose + end, lose, 1 - 2 * lose - end])

        limits = max(0, -end), (1 - end) / 2
        lose = optimize.minimize_scalar(cost, bounds=limits, options={"xatol": 1e-9}).x
        error = np.sqrt((2 * lose + end - end**2) / 100)
        assert abs(found["difference"] - end) / error == approx(1.96, abs=0.02)
    assert found["differing"] == approx((gains + losses) / 100)


@pytest.mark.parametrize("items", [12, 30, 200])
def test_an_interval_holds_zero_exactly_when_p_says_so(items):
    for gains, losses in np.ndindex(9, 4):
        differences = np.repeat([0.5, -1, 0], [gains, losses, items - gains - losses])
        found = paired_difference(differences, bounds=SHARE)
        assert (found.low <= 0 <= found.high) == (found.p >= 0.05)


@pytest.mark.parametrize("items", [70, 100, 300])
def test_a_rare_loss_of_five_points_is_seldom_ruled_out(items):
    counts = np.arange(items // 4)
    lows = [paired_difference(-1.0 * (np.arange(items) < n), bounds=SHARE).low for n in counts]
    assert stats.binom.pmf(counts, items, 0.05) @ (np.array(lows) > -0.05) < 0.025


def test_one_small_loss_does_not_narrow_an_interval():
    slip = np.append(-0.01, np.zeros(39))
    assert paired_difference(slip, bounds=SHARE).low < paired_difference(0 * slip, bounds=SHARE).low
    perfect = mean_interval(np.ones(40), bounds=SHARE)
    assert mean_interval(1 + slip, bounds=SHARE).low == approx(perfect.low, abs=0.005)


def test_a_high_mean_is_covered_when_a_few_items_always_fail():
    rng = np.random.default_rng(0)
    means = rng.binomial(9, 0.99, (400, 40)) / 9 * (rng.random((400, 40)) > 0.04)
    found = [mean_interval(each, bounds=SHARE) for each in means]
    assert np.mean([each.low <= 0.99 * 0.96 <= each.high for each in found]) > 0.93
