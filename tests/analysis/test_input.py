"""What `analyze` accepts, what it refuses, and how it treats judge passes."""

import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from cafe_adapters.analysis.passes import combine_passes
from cafe_adapters.errors import DataError, InputError, MissingExtraError
from tests.analysis.tables import by_level, noted, run, simulated

KEYS = {"score": "score", "item": "item", "factors": ["a"]}


def test_labels_stay_apart_and_come_back_as_they_were():
    labels = [None, "None", 1, "1", True, "NA", 0.5]
    table = pd.DataFrame({"a": pd.Series(labels * 5, dtype=object), "item": np.arange(35) // 7})
    for winner in range(7):
        found = run(table.assign(score=np.arange(35) % 7 == winner), "binary")
        assert repr(found.best["a"]) == repr(labels[winner])
    assert found.configurations["label"].nunique() == len(found.levels) == 7


def test_any_factor_name_works():
    names = {"a": "mean", "b": "C", "c": "item"}
    table = simulated(effects={"a": 2}).rename(columns={"item": "id", **names})
    found = run(table, item="id", factors=list(names.values()))
    assert found.configurations["mean (factor)"][0] == found.best["mean"] == 2
    assert found.configurations["mean"][0] == found.selection.mean


def test_the_baseline_is_declared_categorical_or_sorted():
    table = by_level(y=[0, 1, 2], x=[1, 1, 0], z=[2, 0, 1])
    categorical = table.assign(a=pd.Categorical(table["a"], ["unused", "z", "y", "x"]))
    assert run(table).factors == {"a": ["x", "y", "z"]}
    assert list(run(categorical).coefficients["name"]) == ["a=y", "a=x"]
    assert run(table, levels={"a": ["y", "w", "z", "x"]}).factors == {"a": ["y", "z", "x"]}


def test_scores_as_text_convert_and_later_edits_do_not_reach_the_analysis():
    table = by_level(x=["1", " 0 ", "", None], y=["TRUE", "false", True, "1.0"])
    found = run(table, "binary")
    table["score"] = 0
    assert (found.n_answers, found.n_missing, found.overall.mean) == (6, 2, 0.75)


@pytest.mark.parametrize(
    ("changes", "options", "error", "message"),
    [
        ({"score": ["1", "good", "0", "1"]}, {}, DataError, "row 2: 'good' is not a finite"),
        ({"score": [0, 1, np.inf, 1]}, {}, DataError, "row 3: inf"),
        ({"score": np.nan}, {}, DataError, "holds no scores"),
        ({"item": [0, None, 0, 1]}, {}, DataError, "row 2: None is no item id"),
        ({"a": [{}, {}, {}, {}]}, {}, DataError, "short name"),
        ({"criterion": ["x", "y"] * 2}, {}, DataError, "one criterion at a time"),
        ({"usd": [1, -1, 1, 1]}, {"cost": "usd"}, DataError, "row 2: -1 is negative"),
        ({}, {"scale": "binary"}, DataError, "row 3: 2 is neither 0 nor 1"),
        ({}, {"bounds": (0, 1)}, DataError, "outside the scale"),
        ({}, {"bounds": (2, 0)}, InputError, "low then high"),
        ({}, {"score": "scor"}, DataError, "Did you mean 'score'"),
        ({}, {"scale": "ordnal"}, InputError, "Did you mean 'ordinal'"),
        ({}, {"factors": ["a", "item"]}, InputError, "named twice"),
        ({}, {"interactions": 0}, InputError, "at least 1"),
        ({}, {"levels": {"a": ["x"]}}, DataError, "'y' is not among the levels"),
        ({}, {"max_cost": 1}, InputError, "needs cost="),
        ({}, {"candidates": [{"b": 1}]}, InputError, "a level for each"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, options, error, message):
    with pytest.raises(error, match=message):
        run(by_level(x=[0, 1], y=[2, 1]).assign(**changes), **options)


@pytest.mark.parametrize(("rows", "message"), [(3000, "coefficients"), (6000, "configurations")])
def test_an_id_used_as_a_factor_is_refused(rows, message):
    with pytest.raises(DataError, match=message):
        run(pd.DataFrame({"a": range(rows), "item": 0, "score": 1}))


def test_without_r_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rpy2", None)
    with pytest.raises(MissingExtraError, match="r-cran-ordinal"):
        run(simulated(), engine="r")


def test_judge_passes_are_not_more_answers():
    table = simulated(replicates=2)
    verdicts = pd.concat([table.assign(rater="judge", **{"pass": each}) for each in range(3)])
    once = run(table)
    for found in (run(verdicts), run(verdicts.drop(columns="pass"), answer="replicate")):
        assert found.n_answers == once.n_answers and noted(found, "were combined")
        assert found.log_likelihood == approx(once.log_likelihood)
    assert run(verdicts, factors=["a"]).n_answers == once.n_answers


def test_passes_combine_to_the_median_or_mean_of_those_given():
    table = by_level(x=[0, 2, 2, np.nan], y=[np.nan] * 4).assign(item=0)
    assert combine_passes(table, scale="ordinal", **KEYS)["score"].fillna(-1).tolist() == [2, -1]
    assert combine_passes(table, scale="numeric", **KEYS)["score"][0] == approx(4 / 3)


def test_split_verdicts_favour_no_score_and_no_configuration():
    table = pd.concat([by_level(x=[0] * 600, y=[1] * 600), by_level(x=[1] * 600, y=[0] * 600)])
    x, y = combine_passes(table, scale="binary", **KEYS)["score"].to_numpy().reshape(2, -1)
    assert (x == y).all() and set(x) == {0, 1} and x.mean() == approx(0.5, abs=0.06)
