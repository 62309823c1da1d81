import json
import pickle

import numpy as np
import pytest
from ruamel.yaml import YAML

from cafe_adapters import Rubric, rubrics
from cafe_adapters.errors import InputError

PRESETS = [rubrics.CORRECTNESS, rubrics.FAITHFULNESS, rubrics.RELEVANCE, rubrics.ABSTENTION]
CUSTOM = [
    Rubric.ordinal("gaps", {1: "Poor", 3: "Fair", 5: "Good"}),
    Rubric.ordinal("halves", {0: "No", 0.5: "Half", 1: "Yes"}),
    Rubric.ordinal("stars", low=1, high=5),
    Rubric.numeric("balance", -1, 1, levels={0: "Even"}),
]


@pytest.mark.parametrize("rubric", PRESETS + CUSTOM, ids=lambda rubric: rubric.name)
def test_a_rubric_survives_json_and_pickle(rubric):
    assert Rubric.from_dict(json.loads(json.dumps(rubric.to_dict()))) == rubric
    assert {pickle.loads(pickle.dumps(rubric))} == {rubric}


def test_a_rubric_is_frozen():
    with pytest.raises(AttributeError):
        rubrics.CORRECTNESS.high = 5


def test_a_handwritten_range_has_every_level():
    text = "{name: tone, low: 1, high: 4, levels: {1: Rude, 4: Warm}, needs: audience}"
    rubric = Rubric.from_dict(YAML(typ="safe").load(text))
    assert rubric.levels == {1: "Rude", 2: "", 3: "", 4: "Warm"}
    assert rubric.needs == ("audience",)


def test_listed_levels_count_from_low():
    assert Rubric.ordinal("tone", ["Rude", "Warm"], low=1).levels == {1: "Rude", 2: "Warm"}


@pytest.mark.parametrize(
    ("value", "score"),
    [
        *[(2, 2), (" 1 ", 1), ("2.0", 2), (np.int64(1), 1), ("partly_correct", 1)],
        *[("INCORRECT", 0), (True, 2), (np.False_, 0)],
    ],
)
def test_check_reads_numbers_labels_and_bools(value, score):
    checked = rubrics.CORRECTNESS.check(value)
    assert (checked, type(checked)) == (score, float)


@pytest.mark.parametrize("value", [3, -1, 0.5, "", "yes", "0_1", None, [1], np.nan, 10**400])
def test_check_refuses_what_is_off_the_scale(value):
    with pytest.raises(ValueError, match=r"ordinal scale of 'correctness' \(0, 1 or 2\)"):
        rubrics.CORRECTNESS.check(value)


def test_a_numeric_scale_forgives_rounding_only():
    rubric = Rubric.numeric("similarity")
    assert rubric.check(1 + 2e-16) == 1
    with pytest.raises(ValueError, match="from 0 to 1"):
        rubric.check(1.001)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"scale": "ordnial"}, "Did you mean 'ordinal'"),
        ({"level": ["a", "b"]}, "Did you mean 'levels'"),
        ({}, "needs `levels`"),
        ({"levels": ["Only"]}, "two scores or more"),
        ({"levels": {1: "a", "1": "b"}}, "same score"),
        ({"levels": {"good": "a", "bad": "b"}}, "not a finite number"),
        ({"levels": "good, bad"}, "must map each score"),
        ({"levels": {0: "a", 7: "b"}, "high": 5}, "outside 0 to 5"),
        ({"low": 0, "high": 10**12}, "use a numeric scale"),
        ({"scale": "binary", "high": 5}, "scores 0 and 1"),
        ({"scale": "numeric", "low": 5, "high": 1}, "`low` below `high`"),
        ({"scale": "numeric", "high": float("inf")}, "not a finite number"),
    ],
)
def test_a_faulty_rubric_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        Rubric.from_dict({"name": "tone", **data})
