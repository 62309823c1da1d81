"""Means, differences and 95% intervals with the item as the sampling unit."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Bounds = tuple[float, float] | None


class Estimate(NamedTuple):
    """A mean, its 95% interval (NaN below two items) and the number of items behind it."""

    mean: float
    low: float
    high: float
    items: int


class Difference(NamedTuple):
    """A difference, its 95% interval, its two-sided p and the number of items behind it."""

    difference: float
    low: float
    high: float
    p: float
    items: int


def item_means(values: ArrayLike, items: ArrayLike) -> "pd.Series[float]":
    """Each item's mean, indexed by item. NaN values, and items with nothing else, are left out."""
    series = pd.Series(np.asarray(values, dtype=float))
    return series.groupby(np.asarray(items), sort=False).mean().dropna()


def mean_interval(
    values: ArrayLike, items: ArrayLike | None = None, *, bounds: Bounds = None
) -> Estimate:
    """The mean over items, each counted once however many values it has.

    Args:
        values: Scores. NaN is missing.
        items: The item of each value. Without it, each value is an item.
        bounds: The lowest and highest possible value, if there are any.
    """
    means = np.asarray(values if items is None else item_means(values, items), dtype=float)
    return estimate(*_summarise(means), bounds=bounds)


def paired_difference(differences: ArrayLike, *, bounds: Bounds = None) -> Difference:
    """The paired t test and interval, from one difference per item. NaN is missing.

    `bounds` are those of the scores, not of their differences.
    """
    return difference(*_summarise(np.asarray(differences, dtype=float)), bounds=bounds)


def estimate(mean: float, se: float, items: int, *, bounds: Bounds = None) -> Estimate:
    """Put an interval round a mean whose item-level standard error is known.

    A bounded score gets Wilson's interval at the sample size that `se` implies, which stays
    inside the scale and keeps a width at its ends.
    """
    mean = float(mean if bounds is None else min(max(mean, bounds[0]), bounds[1]))
    if items < 2 or math.isnan(se):
        return Estimate(mean, math.nan, math.nan, items)
    t = critical_t(items)
    if bounds is None or bounds[0] == bounds[1]:
        return Estimate(mean, float(mean - t * se), float(mean + t * se), items)
    bottom, span = bounds[0], bounds[1] - bounds[0]
    share, spread = (mean - bottom) / span, se / span
    if spread < 1e-9 or share * (1 - share) < 1e-9:
        low, high = share * (1 - _unseen(items)), share + (1 - share) * _unseen(items)
    else:
        size = share * (1 - share) / spread**2 + 1  # Equals `items` for one pass or fail each.
        pull = t**2 / size
        centre = (share + pull / 2) / (1 + pull)
        half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        low, high = centre - half, centre + half
    return Estimate(mean, float(bottom + span * low), float(bottom + span * high), items)


def difference(value: float, se: float, items: int, *, bounds: Bounds = None) -> Difference:
    """Put an interval and a p round a difference whose item-level standard error is known."""
    value = float(value)
    if items < 2 or math.isnan(se):
        return Difference(value, math.nan, math.nan, math.nan, items)
    span = math.inf if bounds is None else bounds[1] - bounds[0]
    if se > 1e-9 * abs(value):
        half = critical_t(items) * float(se)
        p = float(2 * special.stdtr(items - 1, -abs(value) / se))
        return Difference(value, max(value - half, -span), min(value + half, span), p, items)
    # Every item shows the same difference: the evidence is that of a sign test.
    p = 1.0 if value == 0 else 2.0 ** (1 - items)
    if bounds is None:
        return Difference(value, value, value, p, items)
    unseen = _unseen(items)
    low, high = value - unseen * (span + value), value + unseen * (span - value)
    return Difference(value, low, high, p, items)


def critical_t(items: int) -> float:
    """The multiple of a standard error that gives a 95% interval."""
    return float(special.stdtrit(items - 1, 1 - ALPHA / 2))


def holm(p: ArrayLike) -> Floats:
    """Holm's adjustment. NaN stays NaN and does not count as a test."""
    values = np.asarray(p, dtype=float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def _summarise(values: Floats) -> tuple[float, float, int]:
    known = values[~np.isnan(values)]
    count = len(known)
    mean = float(known.mean()) if count else math.nan
    return mean, float(known.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan, count


def _unseen(items: int) -> float:
    """The largest share of a population that this many items could plausibly all have missed."""
    return float(1 - (ALPHA / 2) ** (1 / items))
