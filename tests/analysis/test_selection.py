"""Choosing a configuration, and the tables that describe them."""

import numpy as np
import pytest
from pytest import approx

from cafe_adapters.analysis.intervals import estimate
from cafe_adapters.errors import InputError
from tests.analysis.tables import by_level, noted, run, simulated


@pytest.fixture
def priced():
    good, close, bad = [1] * 36 + [0] * 4, [0] * 3 + [1] * 35 + [0] * 2, [1] * 10 + [0] * 30
    table = by_level(big=good, mid=close, tiny=bad, waste=bad, unpriced=close)
    usd = {"big": 9, "mid": 3, "tiny": 1, "waste": 5}
    seconds = {"big": 2, "mid": 4, "tiny": 1, "waste": 5, "unpriced": 6}
    return table.assign(usd=table["a"].map(usd), seconds=table["a"].map(seconds))


def test_the_best_set_its_cheapest_and_fastest_and_the_frontier(priced):
    found = run(priced, "binary", cost="usd", latency="seconds")
    chosen = found.selection
    assert [each["a"] for each in chosen.best_set] == ["big", "mid", "unpriced"]
    assert (chosen.cheapest, chosen.fastest) == ({"a": "mid"}, {"a": "big"})
    assert list(found.pareto["a"]) == ["big", "mid", "tiny"]
    assert noted(found, "cost of 1 of 5 configurations is unknown")


def test_budgets_limit_the_choice(priced):
    assert run(priced, "binary", cost="usd", max_cost=3).best == {"a": "mid"}
    nothing = run(priced, "binary", cost="usd", max_cost=0.5)
    assert nothing.best == {} and nothing.selection is None and nothing.pareto.empty
    assert noted(nothing, "meet the budgets")


def test_a_barely_rated_configuration_is_not_crowned():
    found = run(by_level(full=[0] + [2] * 7 + [0] * 2, thin=[2] + [None] * 9, none=[None] * 10))
    assert found.best == {"a": "full"} and noted(found, "a=thin (1 of 10 rated)")
    assert list(found.configurations["items"]) == [10, 1, 0]
    assert list(found.configurations["eligible"]) == [True, False, False]


def test_adjustment_cannot_lift_a_score_past_a_perfect_one():
    table = by_level(full=[1] * 10, gappy=[1] * 6 + [None] * 4, weak=[0] * 6 + [1] * 4)
    found = run(table.assign(usd=table["a"] == "gappy"), "binary", cost="usd")
    assert found.best == {"a": "full"}


def test_a_clear_winner_needs_no_correction():
    chosen = run(by_level(x=[0, 0, 1] * 20, y=[2, 2, 1] * 20)).selection
    assert chosen.corrected == approx(chosen.mean) and chosen.best_set == [{"a": "y"}]


def test_slices_and_cell_means_are_the_plain_means_of_a_complete_table():
    table = simulated().assign(topic=lambda rows: np.where(rows["item"] < 10, "law", None))
    found, law = run(table), table[table["topic"] == "law"]
    overall = found.slices("topic")
    assert list(overall["slice"]) == [None, "law"] and list(overall["items"]) == [20, 10]
    assert overall["mean"][1] == approx(law["score"].mean())
    levels = found.slices("topic", by="levels").query("slice == 'law' and factor == 'a'")
    assert list(levels["mean"]) == approx(list(law.groupby("a")["score"].mean()))
    assert len(found.slices("topic", by="configurations")) == 24
    cells = table.groupby(["a", "b"])["score"].mean()
    assert list(found.interaction_means("a", "b")["mean"]) == approx(list(cells))
    with pytest.raises(InputError, match="no factor 'z'"):
        found.interaction_means("a", "z")


def test_means_adjusted_to_the_top_of_the_scale_keep_their_order_and_their_doubt():
    hard, easy = [0] * 20, [1] * 20
    scores = {"fair": [0, 0, 0] + [1] * 17, "good": [0] + [1] * 19}
    gappy = {name: values + [None] * 20 for name, values in scores.items()}
    found = run(by_level(**gappy, weak=hard + easy), "binary")
    assert list(found.configurations["mean"][:2]) == [1, 1] and found.best == {"a": "good"}
    assert estimate(1.05, 0.2, 100, bounds=(0, 1)).low == approx(1.05 - 1.984 * 0.2, abs=1e-3)
