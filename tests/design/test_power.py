import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cafe_adapters as ca
from cafe_adapters.errors import InputError


def passes(rng, trials, items, first, second, correlation):
    shared, one, other = rng.standard_normal((3, trials, items))
    return [
        np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own < stats.norm.ppf(rate)
        for own, rate in ((one, first), (other, second))
    ]


def test_seventy_against_seventy_five_percent():
    assert ca.items_needed(baseline=0.7, difference=0.05, correlation=0) == 1250
    paired = ca.items_needed(baseline=0.7, difference=0.05, correlation=0.7)
    assert paired == pytest.approx(670, rel=0.02)
    assert ca.items_needed(baseline=0.75, difference=-0.05, correlation=0.7) == paired


@pytest.mark.parametrize(("first", "correlation"), [(0.7, 0.7), (0.1, -0.5), (0.5, 0.99)])
def test_rates_follow_the_bivariate_normal(first, correlation):
    joint = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    both = joint.cdf(stats.norm.ppf([first, first + 0.01]))
    sd = np.sqrt((2 * first + 0.01 - 2 * both - 0.01**2) / 2)
    assert ca.items_needed(baseline=first, difference=0.01, correlation=correlation) == (
        pytest.approx(ca.items_needed(sd=sd, difference=0.01), rel=1e-3)
    )


@pytest.mark.parametrize(("items", "difference"), [(10, 0.9), (20, 0.5), (200, 0.1)])
def test_power_for_scores_matches_the_noncentral_t(items, difference):
    critical, shift = stats.t.ppf(0.975, items - 1), difference * np.sqrt(items)
    exact = stats.nct.sf(critical, items - 1, shift) + stats.nct.sf(critical, items - 1, -shift)
    got = ca.power.power(items=items, difference=difference, sd=1, correlation=0.5)
    assert got == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(("items", "correlation"), [(1, 0), (20, 0), (20, 0.7), (100, 0.7)])
def test_chance_of_picking_the_winner_matches_simulation(items, correlation):
    worse, better = passes(np.random.default_rng(1), 20_000, items, 0.7, 0.75, correlation)
    chance = ca.power.chance_of_picking_winner(
        items=items, baseline=0.7, difference=0.05, correlation=correlation
    )
    assert chance == pytest.approx(np.mean(better.sum(axis=1) > worse.sum(axis=1)), abs=0.01)


def test_the_exact_and_the_large_sample_chance_meet():
    chance = ca.power.chance_of_picking_winner
    below, above = (chance(items=n, difference=0.005) for n in (10_000, 10_001))
    assert below == pytest.approx(above, abs=1e-4)


@given(st.integers(6, 5000), st.floats(0.05, 0.9), st.floats(0, 0.95), st.floats(0.5, 0.99))
def test_the_three_questions_invert_one_another(items, baseline, correlation, power):
    noise = {"baseline": baseline, "correlation": correlation}
    difference = ca.power.detectable_difference(items=items, power=power, **noise)
    if difference is None:
        assert ca.items_needed(difference=1 - baseline, power=power, **noise) >= items
    else:
        assert ca.items_needed(difference=difference, power=power, **noise) in (items, items + 1)
        got = ca.power.power(items=items, difference=difference, **noise)
        assert got == pytest.approx(power, abs=1e-3)


def test_a_handful_of_items_detects_nothing():
    assert ca.power.detectable_difference(items=5) is None
    assert ca.power.detectable_difference(items=20, baseline=0.95) is None
    assert ca.power.power(items=5, baseline=0, difference=1) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": 70, "difference": 5}, "`baseline` must be a finite number from 0 to 1"),
        ({"baseline": 0.7, "difference": 5}, "Five points is difference=0.05"),
        ({"difference": 0}, "No number of items"),
        ({"difference": float("nan")}, "finite"),
        ({"difference": 0.1, "power": 80}, "`power` must be"),
        ({"difference": 0.1, "sd": 1, "baseline": 0.5}, "not both"),
        ({"difference": 0.1, "corelation": 0.5}, "Did you mean 'correlation'"),
        ({"difference": 0.1, "factor": "k"}, "goes with `pilot`"),
        ({"difference": 0.1, "pilot": "study.db"}, "takes a Result or an Analysis"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ca.items_needed(**options)
