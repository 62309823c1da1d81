"""`Regression` with a mean of its own for each configuration, in time linear in their number.

The normal equations are a diagonal less a part whose rank is at most the number of items, so their
inverse has that form too, and no matrix of configurations × configurations is needed.
"""

import numpy as np

from cafe_adapters.analysis.intervals import Floats
from cafe_adapters.analysis.regression import least_shared, unshrink


def between_items(seen: Floats) -> Floats:
    """Configurations × the directions that items cannot compare internally."""
    directions, shares = _directions(seen, np.empty((seen.shape[1], 0)))
    return directions[:, 1 - shares <= least_shared(len(seen))]


def free_means(cells: Floats, excluded: Floats) -> tuple[Floats, Floats]:
    """Each configuration's mean over all the items, and each item's influence on it.

    Args:
        cells: Items × configurations; NaN where there is no score. No row or column is empty.
        excluded: Configurations × independent directions along which the means are held at zero.
    """
    seen = (~np.isnan(cells)).astype(float)
    sizes, weights = seen.sum(axis=0), seen / seen.sum(axis=1, keepdims=True)
    barred = np.linalg.qr(excluded / np.sqrt(sizes)[:, None])[0]
    directions, shares = _directions(seen, barred)
    within = 1 - shares > least_shared(len(seen))
    gains = shares / np.where(within, 1 - shares, -shares)
    between = directions[:, ~within]
    directions = np.hstack([directions, barred / np.sqrt(sizes)[:, None]])
    gains = np.append(gains, [-1.0] * barred.shape[1])
    weighted = weights.sum(axis=0)[:, None] * between
    dual = np.linalg.solve(between.T @ weighted, between.T)

    def compared(rows: Floats) -> Floats:
        return rows / sizes + (rows @ directions * gains) @ directions.T

    def inside(rows: Floats) -> Floats:
        found = compared(rows)
        return found - found @ weighted @ dual

    def contributions(scores: Floats) -> Floats:
        own = scores * weights
        return inside(scores - seen * own.sum(axis=1, keepdims=True)) + own @ between @ dual

    scores = np.nan_to_num(cells)
    values = contributions(scores).sum(axis=0)
    diagonal = 1 / sizes + directions**2 @ gains - (compared(weighted.T) * dual).sum(axis=0)
    leverage = seen * (diagonal - inside(weights)) + weights * (between.T * dual).sum(axis=0)
    return values, unshrink(contributions(scores - seen * values), leverage)


def _directions(seen: Floats, barred: Floats) -> tuple[Floats, Floats]:
    """Directions, and the share of each one's information that lies between items.

    Those left out lie wholly within items. `barred` is an orthonormal basis of what to ignore,
    in which each configuration is scaled by the root of its count.
    """
    root = np.sqrt(seen.sum(axis=0))
    scaled = seen / root / np.sqrt(seen.sum(axis=1, keepdims=True))
    _, sizes, rows = np.linalg.svd(scaled - scaled @ barred @ barred.T, full_matrices=False)
    return rows.T / root[:, None], sizes**2
