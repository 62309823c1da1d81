import itertools
import math
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cafe_adapters import Factor
from cafe_adapters.design.labels import NOT_APPLICABLE
from cafe_adapters.design.layout import lay_out
from cafe_adapters.errors import InputError


def factors(*sizes):
    return [Factor(name, range(size)) for name, size in zip(NAMES, sizes, strict=False)]


NAMES = [*"abcdefghijklmnopqrstuvwxyz", *"ABCDEF"]
NESTED = [
    Factor("top_n", [2, 4], when={"retrieve": "rerank"}),
    Factor("retrieve", ["none", "dense", "rerank"]),
    Factor("model", ["small", "large"]),
]


def matrix(configurations):
    return np.array([list(levels.values()) for levels in configurations])


def word_counts(layout, lengths):
    """Counted from the runs alone: the sets of factors whose product is constant."""
    signs = 1 - 2 * matrix(layout.configurations)
    return [
        sum(
            abs(signs[:, word].prod(axis=1).sum()) == len(signs)
            for word in itertools.combinations(range(signs.shape[1]), length)
        )
        for length in lengths
    ]


def is_orthogonal(levels):
    return all(
        len(set((counts := Counter(zip(one, other, strict=True))).values())) == 1
        and len(counts) == len(set(one)) * len(set(other))
        for one, other in itertools.combinations(levels.T, 2)
    )


def test_the_default_is_the_full_factorial():
    layout = lay_out(factors(2, 3), items=10, max_configurations=6, max_cells=60)
    assert matrix(layout.configurations).tolist() == [[a, b] for a in (0, 1) for b in (0, 1, 2)]
    assert (layout.candidates, layout.blocks, layout.warnings) == ([], [], [])


@pytest.mark.parametrize("design", [None, "full", "fractional", "optimal", "rotated"])
def test_no_factors_make_one_empty_configuration(design):
    assert lay_out([], design=design, items=5).configurations == [{}]


def test_a_full_factorial_and_its_preflight_do_not_load_numpy():
    code = (
        "import sys, cafe_adapters as ca\n"
        "from cafe_adapters.design.layout import lay_out\n"
        "lay_out([ca.Factor('a', [1, 2])], items=3, max_cells=100)\n"
        "ca.power.detectable_difference(items=50, correlation=0.5)\n"
        "print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_nested_factor_exists_only_under_its_level():
    rows = lay_out(NESTED, items=5).configurations
    assert len(rows) == 8
    assert rows[0] == {"top_n": NOT_APPLICABLE, "retrieve": "none", "model": "small"}
    assert all((row["top_n"] != NOT_APPLICABLE) == (row["retrieve"] == "rerank") for row in rows)


def test_exclusions_by_pattern_and_by_function_agree():
    listed = lay_out(NESTED, items=5, exclude=[{"retrieve": ["none", "dense"], "model": "large"}])
    asked = lay_out(NESTED, items=5, exclude=lambda c: c["top_n"] is None and c["model"] == "large")
    assert listed == asked
    assert len(listed.configurations) == 6


def test_exclusions_keep_look_alike_levels_apart():
    layout = lay_out([Factor("x", [1, True, "1", [1]])], items=5, exclude=[{"x": True}, {"x": [1]}])
    assert layout.configurations == [{"x": "1"}, {"x": "'1'"}]
    assert "no configuration with x=True" in layout.warnings[0]


def test_exclusions_that_confound_factors_are_reported():
    layout = lay_out(factors(2, 2, 2), items=5, exclude=lambda c: c["a"] != c["b"])
    assert "makes a, b change together" in layout.warnings[0]


@pytest.mark.parametrize(
    ("count", "runs", "words"),
    [(7, 8, [7, 7, 0]), (5, 16, [0, 0, 1]), (7, 16, [0, 7, 0]), (9, 16, [4, 14, 8])],
)
def test_regular_fractions_have_the_least_aberration_of_any(count, runs, words):
    layout = lay_out(factors(*[2] * count), design="fractional", max_configurations=runs, items=5)
    assert word_counts(layout, (3, 4, 5)) == words
    units = [1 << bit for bit in range(runs.bit_length() - 1)]
    others = set(range(1, runs)) - set(units)
    patterns = (
        [
            sum(not np.bitwise_xor.reduce(word) for word in itertools.combinations(columns, length))
            for length in (3, 4, 5)
        ]
        for added in itertools.combinations(others, count - len(units))
        for columns in [(*units, *added)]
    )
    assert min(patterns) == words


def test_seven_factors_are_screened_in_sixteen_runs_with_true_aliases():
    layout = lay_out(factors(*[2] * 7), design="fractional", items=5)
    assert (len(layout.configurations), len(layout.candidates)) == (16, 112)
    assert "resolution IV" in layout.name
    signs = dict(zip(NAMES, (1 - 2 * matrix(layout.configurations)).T, strict=False))
    groups = [note[9:-1].split(" = ") for note in layout.notes if note.startswith("Aliased: ")]
    assert sum(map(len, groups)) == 21
    for group in groups:
        assert len({tuple(signs[term[0]] * signs[term[-1]]) for term in group}) == 1


def test_resolution_three_warns():
    layout = lay_out(factors(*[2] * 7), items=10, replications=2, max_cells=170)
    assert len(layout.configurations) == 8
    assert "may be an interaction" in layout.warnings[0]


@pytest.mark.parametrize(("sizes", "runs"), [((3, 3, 3, 3), 9), ((2,) * 7, 12), ((4, 2, 2, 2), 8)])
def test_optimal_fractions_find_orthogonal_arrays(sizes, runs):
    layout = lay_out(factors(*sizes), max_configurations=runs, items=5)
    assert len(layout.configurations) == runs
    assert is_orthogonal(matrix(layout.configurations))


@settings(max_examples=25)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 6), st.integers(0, 9))
def test_any_budget_that_can_estimate_main_effects_does(sizes, spare, seed):
    fewest = 1 + sum(sizes) - len(sizes)
    options = {"max_configurations": fewest + spare, "items": 5, "seed": seed}
    layout = lay_out(factors(*sizes), **options)
    runs = matrix(layout.configurations)
    dummies = np.column_stack([np.eye(n)[column] for n, column in zip(sizes, runs.T, strict=True)])
    assert len(runs) <= fewest + spare
    assert np.linalg.matrix_rank(dummies) == fewest
    assert not runs[0].any()
    everything = matrix(layout.configurations + layout.candidates)
    assert len(np.unique(everything, axis=0)) == len(everything) == math.prod(sizes)
    assert layout == lay_out(factors(*sizes), **options)


def test_fractions_keep_to_nesting_and_exclusions():
    options = {"exclude": [{"retrieve": "none", "model": "small"}], "items": 5}
    allowed = lay_out(NESTED, **options).configurations
    layout = lay_out(NESTED, max_configurations=5, **options)
    assert sorted(layout.configurations + layout.candidates, key=str) == sorted(allowed, key=str)
    assert {row["top_n"] for row in layout.configurations} == {NOT_APPLICABLE, 2, 4}


def test_a_huge_space_is_screened_without_listing_it():
    layout = lay_out(factors(*[3] * 20), max_configurations=60, exclude=[{"a": 2, "b": 2}], items=5)
    assert (len(layout.configurations), layout.candidates) == (60, [])
    assert not any(row["a"] == row["b"] == 2 for row in layout.configurations)


@pytest.mark.parametrize(
    ("sizes", "per_item", "size"), [((3, 3, 2), None, 9), ((3, 3, 2), 7, 6), ((2,) * 7, 16, 16)]
)
def test_rotated_blocks_are_balanced_and_cover_everything_evenly(sizes, per_item, size):
    budget = per_item and per_item * 100
    layout = lay_out(factors(*sizes), design="rotated", items=100, max_cells=budget)
    uses = Counter(position for block in layout.blocks for position in block)
    assert len(uses) == math.prod(sizes)
    assert len(set(uses.values())) == 1
    assert {len(block) for block in layout.blocks} == {size}
    for block in layout.blocks:
        for column in matrix(layout.configurations)[block].T:
            assert np.ptp(np.bincount(column)) <= size % (column.max() + 1)


def test_a_rotation_that_loses_an_interaction_says_so():
    assert (
        "a × b partly between items"
        in lay_out(factors(2, 2), design="rotated", items=20).warnings[0]
    )


@pytest.mark.parametrize(
    ("given_factors", "options", "message"),
    [
        (factors(2), {"design": "factorial fraction"}, "no design"),
        (factors(2), {"max_cells": 0}, "`max_calls` must be a whole number"),
        (factors(3, 3), {"max_configurations": 4}, "main effect needs 5 configurations"),
        (factors(3, 3), {"max_cells": 49}, "needs 50 calls"),
        (factors(3, 3), {"design": "full", "max_configurations": 8}, "full factorial needs 9"),
        (factors(3, 2), {"design": "fractional"}, "Use design='optimal'"),
        (factors(*[2] * 5), {"design": "fractional", "max_configurations": 7}, "needs 8"),
        (factors(3), {"design": "rotated"}, "two or more factors"),
        (factors(3, 3), {"design": "rotated", "max_cells": 20}, "needs 3 configurations per item"),
        (factors(1000, 1000, 1000), {}, "limit of 5,000"),
        (factors(1000, 1000), {"max_configurations": 5000}, "limit for a fraction"),
        (factors(*[2] * 31), {}, "limit is 30"),
        (factors(2), {"exclude": [{"aa": 0}]}, "Did you mean 'a'"),
        (factors(2), {"exclude": [{"a": 5}]}, "no level 5"),
        (factors(2), {"exclude": lambda levels: True}, "leaves no configuration"),
        (factors(2), {"exclude": lambda levels: levels["z"]}, "`exclude` raised KeyError"),
        (factors(2), {"exclude": "a"}, "takes a list"),
        ([Factor("a", [1, 2], when={"a": 1})], {}, "circle"),
    ],
)
def test_impossible_designs_are_refused(given_factors, options, message):
    with pytest.raises(InputError, match=message):
        lay_out(given_factors, items=10, **options)
