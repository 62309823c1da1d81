"""Scores whose averages estimate what people would have given, from a sample that they rated.

Each answer gets a prediction of people's score. A rated answer also gets its prediction's error,
divided by its chance of being rated, to stand for the errors that nobody saw. Any weighted sum of
these scores is then unbiased however poor the judge is, and their spread between items includes
the error of sampling.
"""

from typing import NamedTuple

import numpy as np

from cafe_adapters.analysis.intervals import Bools, Floats, Ints

_FOLDS = 10
# The prediction starts as the judge's score. Moving from it costs as much as this many ratings.
_PRIOR_OVERALL = 2.0
_PRIOR_LEVEL = 10.0
_MOST_LEVELS = 200


class Sample(NamedTuple):
    """One entry per row of the table.

    Attributes:
        item: Its item, numbered from 0.
        unit: Its distinct answer, numbered from 0.
        judge: The judge's score.
        people: People's score, or NaN.
        chance: Its chance of being rated. It is 1 where the score needs no rater.
    """

    item: Ints
    unit: Ints
    judge: Floats
    people: Floats
    chance: Floats

    @property
    def rated(self) -> Bools:
        return ~np.isnan(self.people)


def corrected_scores(sample: Sample, factors: list[Ints]) -> tuple[Floats, Floats]:
    """Each row's corrected score, and the error of its prediction (0 if it was not rated).

    Args:
        factors: For each factor, each row's level as a code.
    """
    error = sample.people - sample.judge
    predicted = _predicted_error(sample, error, factors)
    residual = np.where(sample.rated, error - predicted, 0.0)
    return sample.judge + predicted + residual / sample.chance, residual


def _predicted_error(sample: Sample, error: Floats, factors: list[Ints]) -> Floats:
    """A ridge regression on the judge's score and the levels, never fitted on the item itself."""
    unit = sample.unit
    sizes = np.bincount(unit)

    def by_unit(values: Floats | Bools) -> Floats:
        # Identical answers get one prediction, so a factor that changes nothing shows nothing.
        return np.bincount(unit, values) / sizes

    judge = by_unit(sample.judge)
    overall = [np.ones(len(sizes)), (judge - judge.mean()) / (judge.std() or 1.0)]
    levels = [(codes, code) for codes in factors for code in range(codes.max() + 1)]
    shares = [by_unit(codes == code) for codes, code in levels[:_MOST_LEVELS]]
    columns = np.column_stack([*overall, *(share - share.mean() for share in shares)])
    prior = np.diag([_PRIOR_OVERALL] * len(overall) + [_PRIOR_LEVEL] * len(shares))

    first = np.unique(unit, return_index=True)[1]
    fold, target = sample.item[first] % _FOLDS, by_unit(error)
    drawn = ~np.isnan(target) & (sample.chance[first] < 1)
    predicted = np.zeros(len(sizes))
    for number in range(_FOLDS):
        own = fold == number
        known = columns[drawn & ~own]
        slopes = np.linalg.solve(known.T @ known + prior, known.T @ target[drawn & ~own])
        predicted[own] = columns[own] @ slopes
    return predicted[unit]
