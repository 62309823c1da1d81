"""Krippendorff's α, with an interval that takes the item as the sampling unit."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from cafe_adapters.analysis.intervals import ALPHA, Floats, Ints, critical_t


class Alpha(NamedTuple):
    """α (1 is perfect agreement, 0 is chance), its 95% interval, and the share of equal pairs."""

    alpha: float
    low: float
    high: float
    exact: float


def krippendorff_alpha(
    scores: ArrayLike,
    units: ArrayLike,
    items: ArrayLike,
    *,
    scale: str,
    weights: ArrayLike | None = None,
) -> Alpha:
    """α from one entry per rating. It is NaN if no unit has two ratings, or all are equal.

    Args:
        scores: The ratings. NaN is missing.
        units: What each is a rating of.
        items: The item that each unit belongs to.
        scale: It picks the nominal (binary), ordinal or interval (numeric) distance.
        weights: How much each rating's unit counts. By default 1.
    """
    values = np.asarray(scores, dtype=float)
    unit = pd.factorize(np.asarray(units))[0]
    known = ~np.isnan(values)
    keep = known & (np.bincount(unit, known)[unit] > 1)
    if not keep.any():
        return Alpha(math.nan, math.nan, math.nan, math.nan)
    weight = np.ones(len(values)) if weights is None else np.asarray(weights, dtype=float)
    unit, item = pd.factorize(unit[keep])[0], pd.factorize(np.asarray(items)[keep])[0]
    weight = weight[keep]
    points, codes = np.unique(values[keep], return_inverse=True)
    if len(points) == 1:
        return Alpha(math.nan, math.nan, math.nan, 1.0)
    if scale != "numeric":
        # The ordinal distance is the interval distance between mid-ranks. With two values, all
        # three distances are one.
        counts = np.bincount(codes, weight)
        points = np.cumsum(counts) - counts / 2
    points = points - np.average(points[codes], weights=weight)
    values, sizes = points[codes], np.bincount(unit)[unit]

    within = (values - np.bincount(unit, values)[unit] / sizes) ** 2 * sizes / (sizes - 1)
    summed = 1, values, values**2, within
    parts = np.array([np.bincount(item, weight * each) for each in summed], dtype=float)
    totals = parts.sum(axis=1)
    ratio = float(_disagreement(totals))
    low, high = _interval(ratio, parts, one_more=float(np.diff(points).min() ** 2 / totals[2]))
    return Alpha(1 - ratio, max(1 - high, -1.0), 1 - low, _exact(codes, unit, sizes, weight))


def _disagreement(totals: Floats) -> Floats:
    """Observed over expected disagreement, from the count, sum, squares and squares within."""
    count, total, squares, within = totals
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = squares - total**2 / count
        return np.where(spread > 1e-12 * squares, within / count / spread * (count - 1), np.nan)


def _interval(ratio: float, parts: Floats, one_more: float) -> tuple[float, float]:
    """A gamma interval with the variance of a jackknife over items.

    Disagreements can be few, so their total is skewed like a count. Half of one more is added,
    which keeps a width where raters happened never to disagree.
    """
    items = parts.shape[1]
    left_out = _disagreement(parts.sum(axis=1, keepdims=True) - parts)
    if items < 3 or np.isnan(left_out).any():
        return math.nan, math.nan
    variance = (items - 1) * left_out.var() * (critical_t(items) / special.ndtri(ALPHA / 2)) ** 2
    mean, variance = ratio + one_more / 2, variance + one_more**2 / 2
    ends = special.gammaincinv(mean**2 / variance, [ALPHA / 2, 1 - ALPHA / 2]) * variance / mean
    return min(float(ends[0]), ratio), max(float(ends[1]), ratio)


def _exact(codes: Ints, unit: Ints, sizes: Ints, weight: Floats) -> float:
    alike = pd.factorize(unit * (codes.max() + 1) + codes)[0]
    return float(np.average((np.bincount(alike)[alike] - 1) / (sizes - 1), weights=weight))
