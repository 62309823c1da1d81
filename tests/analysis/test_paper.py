"""The CAFE paper's own study, against values from R and from the paper."""

import json

import pandas as pd
import pytest
from pytest import approx

from cafe_adapters.analysis import analyze
from tests.analysis.tables import PAPER, terms


@pytest.fixture(scope="module")
def verdicts(data):
    return pd.read_csv(data / "hotpotqa" / "verdicts.csv")


@pytest.fixture(scope="module")
def paper(verdicts):
    return analyze(verdicts, scale="ordinal", cost="cost_usd", latency="elapsed_s", **PAPER)


def test_the_three_models_match_r(paper, verdicts):
    passed = verdicts.dropna(subset="verdict").assign(verdict=lambda rows: rows.verdict == 2)
    binary = analyze(passed, scale="binary", **PAPER)
    for found, expected in [
        (paper, [-557.180, 2.328, 1.150, -3.942]),
        (binary, [-353.756, 2.615, 1.195, -4.016]),
    ]:
        values = [found.log_likelihood, found.item_sd, *found.coefficients["estimate"][:2]]
        assert values == approx(expected, abs=0.002)
    assert analyze(verdicts, scale="numeric", **PAPER).item_sd == approx(0.460, abs=0.001)


def test_effect_sizes_are_the_papers(paper):
    assert list(paper.terms["partial_eta_sq"][:4]) == approx([0.228, 0.052, 0, 0.019], abs=6e-4)
    assert terms(paper)["f"]["retrieve"] == approx(207.0, abs=0.05)
    sizes = [0.31, -0.86, -1.24, 0.49, 0.30, -0.18, 0.02]
    assert list(paper.contrasts["d"]) == approx(sizes, abs=0.005)
    assert list(paper.levels["mean"][:3]) == approx([1.48, 1.71, 0.75], abs=0.005)
    assert paper.split_half().correlation == approx(0.91, abs=0.02)


def test_retrieval_matters_most_and_the_placebo_does_not(paper):
    found = terms(paper)
    assert found["p"]["retrieve"] < 1e-11 and found["share"]["retrieve"] > 0.7
    assert found["p"]["finalize"] == approx(0.23, abs=0.01)
    interaction = found.loc["retrieve:generate.model"]
    assert interaction["p_classical"] < interaction["p_score"] < 0.05 < interaction["p"]
    assert list(paper.best.values())[:2] == ["dense_rerank", "gpt-oss-120b"]
    assert paper.selection.corrected < paper.selection.mean
    assert json.loads(json.dumps(paper.to_dict(), allow_nan=False))["n_missing"] == 1


def test_variance_components_are_close_to_lme4s(paper):
    sd = paper.variance_components.set_index("source")["sd"]
    sources = ["item", "item × retrieve", "item × generate.model", "item × retrieve:generate.model"]
    assert list(sd[[*sources, "residual"]]) == approx([0.39, 0.39, 0.19, 0.36, 0.32], abs=0.015)


def test_unequal_replicates_count_each_item_once(data):
    table = pd.read_csv(data / "bbh-repeats" / "bbh_repeats.csv")
    found = analyze(table, score="correct", item="item", factors=["config"], scale="binary")
    means = table.groupby(["config", "item"])["correct"].mean().groupby("config").mean()
    assert found.configurations.set_index("config")["raw_mean"].to_dict() == approx(dict(means))
    assert found.terms["items"][0] == 500
    assert found.terms["p"][0] > found.terms["p_classical"][0]
    assert not any("converge" in note for note in found.notes)
