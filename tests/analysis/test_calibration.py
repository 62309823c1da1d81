"""A seeded sample of `benchmarks/calibration.py`, with limits as wide as its few draws need."""

import numpy as np
import pytest

from benchmarks.simulate import Population, p_values
from tests.analysis.tables import SCALES, run, simulated


@pytest.mark.parametrize("scale", SCALES)
def test_null_terms_are_seldom_significant_though_items_respond_to_them(scale):
    rng, population = np.random.default_rng(0), Population(scale, {"a": 3, "b": 2})
    studies = (population.analyze(population.table(rng, 30, 3)) for _ in range(100))
    p = np.array([list(p_values(each).values()) for each in studies])
    assert 0.02 <= (p < 0.05).mean() <= 0.085


def test_intervals_cover_and_the_winner_is_not_flattered():
    rng, population = np.random.default_rng(0), Population("numeric", {"a": 3, "b": 2})
    studies = [population.analyze(population.table(rng, 30)) for _ in range(80)]
    tables = [each.configurations for each in studies]
    assert 0.91 <= np.mean([(each["low"] < 0) & (each["high"] > 0) for each in tables]) <= 0.98
    assert np.mean([each["in_best_set"] for each in tables]) > 0.9
    assert np.mean([each.selection.mean for each in studies]) > 0.35
    assert abs(np.mean([each.selection.corrected for each in studies])) < 0.15


def test_only_relabelling_exposes_the_classical_test():
    found = run(simulated("numeric", replicates=5, levels={"a": 3}, slope_sd=2), "numeric")
    relabelled = found.permutation_null(draws=100).iloc[0]
    shuffled = found.permutation_null(kind="shuffle", draws=100).iloc[0]
    assert max(relabelled["rate"], shuffled["rate"], shuffled["rate_classical"]) <= 0.1
    assert relabelled["rate_classical"] > 0.3


def test_split_half_tells_a_real_ranking_from_noise():
    real = run(simulated(items=60, effects={"a": 2, "b": 1.2, "c": 0.7})).split_half(splits=30)
    noise = run(simulated(items=60, slope_sd=0)).split_half(splits=30)
    assert real.correlation > 0.9 and noise.correlation < 0.5
