"""Which configuration wins, which cannot be told from it, and by how much its score flatters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from cafe_adapters.analysis.intervals import ALPHA, Bools, Floats
from cafe_adapters.analysis.means import Means

_DRAWS = 2_000
_LEVEL = 0.8 * ALPHA  # The margin pays for estimating the correlations between rivals.
_MAX_SIMULATED = 300  # With more configurations, Bonferroni's slightly larger set is kept.


@dataclass(frozen=True)
class Selection:
    """What to ship. Each configuration is a `{factor: level}` dict.

    Attributes:
        best: The highest mean among those with enough rated items and within the budgets.
            A tie goes to a configuration that was run, then to the cheaper, then to the one
            whose levels were declared first.
        mean: Its mean score.
        low: The lower end of that mean's 95% interval.
        high: The upper end.
        corrected: The score to expect on new items, having been picked as the winner.
        predicted: Whether `best` was never run, so that its score comes from the model.
        best_set: Those that cannot be told from the best, best first. The set holds the truly
            best of the eligible configurations in at least 95% of studies.
        cheapest: The member of `best_set` with the lowest known cost, or None.
        fastest: The member of `best_set` with the lowest known latency, or None.
    """

    best: dict[str, Any]
    mean: float
    low: float
    high: float
    corrected: float
    predicted: bool
    best_set: list[dict[str, Any]]
    cheapest: dict[str, Any] | None
    fastest: dict[str, Any] | None


def noise(means: Means) -> Floats:
    """Draws × configurations: errors like those of the means, in mirrored pairs."""
    _, sizes, rows = np.linalg.svd(means.influence, full_matrices=False)
    normal = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(means.values)))
    half = (normal @ rows.T * sizes) @ rows
    return np.vstack([half, -half])


def best_set(means: Means, errors: Floats, tolerance: float) -> Bools:
    """Keep each configuration that no other beats, allowing for how many try (Hsu's method)."""
    covariance = means.influence.T @ means.influence
    variances = np.diag(covariance)
    keep = np.ones(len(variances), dtype=bool)
    counts, kind = np.unique(means.items, return_inverse=True)
    for own in range(len(keep)):
        spread = np.sqrt(np.maximum(variances + variances[own] - 2 * covariance[own], 0))
        lead, items = means.values - means.values[own], np.minimum(means.items, means.items[own])
        varies = spread > max(tolerance, 1e-6 * np.sqrt(variances[own]))
        ahead = (lead > tolerance) & (items > 1)
        # Of rivals with equally many items, only the largest t can give the smallest p.
        largest, tested = np.full(len(counts), -np.inf), ahead & varies
        np.maximum.at(largest, kind[tested], lead[tested] / spread[tested])
        df = np.maximum(np.minimum(counts, means.items[own]) - 1, 1)
        # A lead that is the same on every item is as strong as a sign test makes it.
        p = min(special.stdtr(df, -largest).min(), 0.5 ** items[ahead & ~varies].max(initial=0))
        if p >= ALPHA / 2:  # Never drop what a plain two-sided test would keep.
            continue
        if p * len(keep) < ALPHA or not varies.any():
            keep[own] = False
        elif len(keep) <= _MAX_SIMULATED:
            # How often would luck alone give some rival so large a lead?
            handicap = np.where(varies, -special.ndtri(p) * spread, np.inf)
            keep[own] = np.mean((errors - handicap).max(axis=1) >= errors[:, own]) >= _LEVEL
    return keep


def corrected_score(values: Floats, errors: Floats) -> float:
    """The winner's score, measured independently of the noise that picked it.

    `values + e / 2` and `values - 2 * e` are independent, like an 80% and a 20% split of the
    items. The first picks a winner and the second scores it, averaged over many draws of `e`.
    """
    winners = (values + errors / 2).argmax(axis=1)
    scored = values[winners] - 2 * errors[np.arange(len(errors)), winners]
    return float(min(scored.mean(), values.max()))


def frontier(losses: Floats) -> Bools:
    """Which rows no other row matches or beats in every column. NaN counts as the worst."""
    losses = np.nan_to_num(losses, nan=np.inf)
    kept: list[int] = []
    for at in np.lexsort(losses.T).tolist():  # In this order a row follows all that beat it.
        front, row = losses[kept], losses[at]
        if not ((front <= row).all(axis=1) & (front < row).any(axis=1)).any():
            kept.append(at)
    return np.isin(np.arange(len(losses)), kept)
