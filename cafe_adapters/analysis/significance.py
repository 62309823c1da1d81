"""One p-value from each item's evidence about a term."""

import math

import numpy as np
from scipy import special

from cafe_adapters.analysis.intervals import Floats


def is_crowded(df: int, items: int) -> bool:
    """Whether there are too few items to estimate the covariance of a term's contrasts."""
    return df > 1 and 2 * df > items


def item_test(evidence: Floats, *, items: int, tolerance: float) -> float:
    """Test that the rows of `evidence` have mean zero: Hotelling's T², or Huynh–Feldt's F.

    Args:
        evidence: Items × contrasts, in coordinates where the contrasts have equal precision.
        items: How many of the items bear on the term.
        tolerance: The size below which evidence is rounding error.
    """
    if items < 2:
        return math.nan
    left, sizes, _ = np.linalg.svd(evidence, full_matrices=False)
    real = sizes > max(tolerance, 1e-6 * sizes[0])
    if not real.any():
        return 1.0
    left, sizes, df = left[:, real], sizes[real], int(real.sum())
    crowded = is_crowded(df, items)
    weights = sizes**2 / (sizes**2).sum() if crowded else np.ones(df)
    # The share of the evidence that all items have in common: Beta distributed under the null.
    common = float(weights @ left.sum(axis=0) ** 2) / items
    if common > 0.99:  # Items that agree exactly leave no variance; use the sign test.
        return 2.0 ** (1 - items)
    if crowded:
        effective = _effective_df(left * sizes, items)
        return float(special.betaincc(effective / 2, effective * (items - 1) / 2, common))
    return float(special.betaincc(df / 2, (items - df) / 2, common))


def _effective_df(evidence: Floats, items: int) -> float:
    """How many independent contrasts the evidence is worth (Huynh and Feldt, 1976)."""
    spread = np.linalg.svd(evidence - evidence.mean(axis=0), compute_uv=False) ** 2
    biased = spread.sum() ** 2 / (spread**2).sum()
    corrected = (items * biased - 2) / max(items - 1 - biased, 1e-9)
    return float(np.clip(corrected, 1, evidence.shape[1]))
