"""What `ca.analyze` makes of ties, fractions and pass rates, and the reports that it returns."""

import html
from itertools import product

import numpy as np
import pandas as pd
import pytest

import cafe_adapters as ca
from cafe_adapters.analysis.correction import correct
from cafe_adapters.analysis.passes import combine_passes

KEYS = {"score": "score", "item": "item", "factors": ["model", "k"]}


def table(items=40, **columns):
    """`model` matters, and `k` changes no score."""
    rows = [
        {"item": n, "model": model, "k": k, "score": float(n % 10 < (7 if model == "l" else 3))}
        for n, model, k in product(range(items), "sl", (1, 3))
    ]
    return pd.DataFrame(rows).assign(**columns)


def test_a_tie_goes_to_the_first_level_however_fast_the_other_is():
    scores = table(seconds=lambda rows: 1 / rows["k"], usd=lambda rows: 1 / rows["k"])
    found = ca.analyze(scores, **KEYS, scale="binary", latency="seconds")
    assert (found.best["k"], found.selection.fastest["k"]) == (1, 3)
    assert ca.analyze(scores, **KEYS, scale="binary", levels={"k": [3, 1]}).best["k"] == 3
    assert ca.analyze(scores, **KEYS, scale="binary", cost="usd").best["k"] == 3


def test_a_factor_that_changed_no_score_asks_for_no_more_items():
    text = " ".join(ca.analyze(table(), **KEYS, scale="binary").report().split())
    assert "k made no difference on any item: an effect above 9 points is ruled out." in text
    assert "would settle" not in text


@pytest.mark.parametrize(("best", "shown"), [(1.0, "It scores 70%"), (0.5, "It scores 0.350")])
def test_a_numeric_scale_of_only_passes_and_fails_is_a_rate(best, shown):
    scores = table(score=lambda rows: best * rows["score"])
    assert shown in " ".join(
        ca.analyze(scores, **KEYS, scale="numeric", bounds=(0, 1)).report().split()
    )


def test_an_analysis_writes_its_page_and_shows_it_in_a_notebook(tmp_path):
    found = ca.analyze(table(), **KEYS, scale="binary")
    page = found.html(tmp_path / "report.html")
    assert isinstance(found, ca.Analysis)
    assert "Ship model=l" in page
    assert (tmp_path / "report.html").read_text("utf-8") == page
    assert html.escape("<h1>Analysis of scores") in found._repr_html_()


def test_a_corrected_pass_rate_is_a_percentage():
    scores = table(people=lambda rows: rows["score"] * (rows["item"] % 10 > 0))
    found = correct(scores, judge="score", people="people", item="item", scale="binary")
    assert "the mean score is 40% (" in found.summary
    assert "judge's 50%. The judge is more lenient than people: +10 points (+" in found.summary


def test_a_fraction_with_a_partial_interaction_is_predicted_from_main_effects():
    grid = list(product(range(3), range(4)))
    run = [(model, k) for model, k in grid if (model + k) % 3]
    ease = np.random.default_rng(0).normal(size=20)
    rows = [(n, model, k, ease[n] + model + 2 * k) for n in range(20) for model, k in run]
    found = ca.analyze(
        pd.DataFrame(rows, columns=["item", "model", "k", "score"]),
        **KEYS,
        scale="numeric",
        candidates=[{"model": model, "k": k} for model, k in grid],
    ).configurations.query("predicted")
    assert len(found) == 4
    expected = ease.mean() + found["model"] + 2 * found["k"]
    assert found["mean"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("scale", ["ordinal", "numeric"])
def test_no_verdicts_combine_to_no_answers(scale):
    empty = table().iloc[:0]
    pd.testing.assert_frame_equal(combine_passes(empty, **KEYS, scale=scale), empty)
