"""Least squares within items, which yields each item's contribution to every estimate."""

from functools import cached_property

import numpy as np

from cafe_adapters.analysis.intervals import Floats

# A comparison is made between items when they share less of its information than this.
MIN_SHARED = 0.05


def _split_directions(seen: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """Split the span of `matrix` into what varies within items and what only varies between.

    Args:
        seen: Items × configurations, 1 where the cell has a score.
        matrix: Configurations × independent columns.
    """
    sums = seen @ matrix
    total = matrix.T @ (seen.sum(axis=0)[:, None] * matrix)
    whiten = np.linalg.inv(np.linalg.cholesky(total)).T
    across = sums.T @ (sums / seen.sum(axis=1, keepdims=True))
    shares, vectors = np.linalg.eigh(whiten.T @ across @ whiten)
    directions = matrix @ whiten @ vectors
    within = 1 - shares > MIN_SHARED
    return directions[:, within], directions[:, ~within]


class Regression:
    """A linear model of cell means with a free difficulty for each item.

    What items cannot compare internally (the overall mean, or levels that were given different
    items) is estimated across items, each with equal weight. On a complete table the estimates
    are plain averages of per-item values, and their standard errors those of a t test.

    Args:
        cells: Items × configurations; NaN where there is no score. No row or column is empty.
        matrix: Configurations × independent columns, which span the constant.

    Attributes:
        values: The estimates.
        residuals: Items × configurations; 0 where there is no score.
        between: The directions of the model that are estimated across items.
    """

    def __init__(self, cells: Floats, matrix: Floats) -> None:
        self._seen = seen = (~np.isnan(cells)).astype(float)
        self._shares = shares = seen / seen.sum(axis=1, keepdims=True)
        within, self.between = _split_directions(seen, matrix)
        slopes = np.vstack(
            [
                within.T @ (seen.sum(axis=0)[:, None] * matrix)
                - (shares @ within).T @ (seen @ matrix),
                self.between.T @ (shares.sum(axis=0)[:, None] * matrix),
            ]
        )
        inverse = np.linalg.inv(slopes).T
        self._matrix = matrix
        self._inside = within @ inverse[: within.shape[1]]
        self._across = self.between @ inverse[within.shape[1] :]
        scores = np.nan_to_num(cells)
        self.values: Floats = self.contributions(scores).sum(axis=0)
        self.residuals: Floats = scores - seen * (matrix @ self.values)

    def contributions(self, cells: Floats) -> Floats:
        """Items × estimates, whose column sums are the estimates that `cells` would give."""
        weighted = cells * self._shares
        centred = cells - self._seen * weighted.sum(axis=1, keepdims=True)
        return centred @ self._inside + weighted @ self._across

    @cached_property
    def leverage(self) -> Floats:
        """Items × estimates: how much of each estimate rests on each item."""
        seen, shares, matrix = self._seen, self._shares, self._matrix
        inside = seen @ (self._inside * matrix) - (shares @ self._inside) * (seen @ matrix)
        return inside + shares @ (self._across * matrix)

    @cached_property
    def influence(self) -> Floats:
        """Items × estimates, such that `influence.T @ influence` is their covariance."""
        return unshrink(self.contributions(self.residuals), self.leverage)


def unshrink(contributions: Floats, leverage: Floats) -> Floats:
    """Undo the shrinking of residuals by the fit (Fay and Graubard's correction)."""
    return contributions / np.sqrt(1 - np.clip(leverage, 0, 0.75))
