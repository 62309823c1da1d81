"""The likelihood of the cumulative-logit model with a random intercept per item.

An answer in category k has probability F(θₖ − η) − F(θₖ₋₁ − η), with F logistic. That equals
F(θₖ − η) · F(η − θₖ₋₁) · (1 − exp(θₖ₋₁ − θₖ)): a failed trial at the threshold above, a passed
trial at the threshold below, and a factor free of η. So the data reduce to binomial counts per
item, configuration and threshold. All items share one even grid for the random intercept, which
turns the integral into a matrix product; for so smooth an integrand the trapezoid rule converges
as fast as Gauss–Hermite quadrature.

Parameters are ordered thresholds, coefficients, item SD.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from cafe_adapters.analysis.intervals import Floats

_BLOCK = 150_000  # Array elements per block of items, few enough to stay in the processor's cache.
_FEWEST = 16  # Items per block, below which matrix products lose their speed.
_FARTHEST = 150  # Logits beyond this change nothing, and give numbers that are slow to multiply.
_STEEP = 8.0  # An item SD above which the grid is fitted to the posteriors.
_EDGE = 0.45  # The spacing, in logits, that resolves the edge of a flat posterior.


class Derivatives(NamedTuple):
    """The log-likelihood and its derivatives at one point.

    Attributes:
        scores: Items × parameters: each item's gradient.
        information: Minus the Hessian.
        products: Items × parameters: each item's information times its given direction.
    """

    log_likelihood: float
    scores: Floats
    information: Floats
    products: Floats


class Likelihood:
    """The counts of one study, ready to be evaluated at any parameters.

    Args:
        counts: Items × configurations × categories: how many answers got each score.
        matrix: Configurations × columns, without an intercept.
    """

    def __init__(self, counts: Floats, matrix: Floats, reach: float = 6.5) -> None:
        self._counts, self._matrix, self._reach = counts, matrix, reach
        self.cuts = cuts = counts.shape[2] - 1
        passed = counts[:, :, 1:].reshape(len(counts), -1)
        trials = passed + counts[:, :, :-1].reshape(len(counts), -1)
        used = np.flatnonzero(trials.any(axis=0))
        self.size = cuts + matrix.shape[1] + 1
        # The SD's column stays zero here, as it depends on the node.
        self._rows = rows = np.zeros((len(used), self.size))
        rows[np.arange(len(used)), used % cuts] = -1
        rows[:, cuts:-1] = matrix[used // cuts]
        self._trials = np.ascontiguousarray(trials[:, used])
        self._passed_rows, self._passed = passed[:, used] @ rows, passed.sum(axis=1)
        self._middle = counts[:, :, 1:-1].sum(axis=1)
        self._gaps = np.diff(np.eye(cuts, self.size), axis=0)
        self._most_trials = float(trials.sum(axis=1).max())

    def only(self, columns: tuple[int, ...]) -> "Likelihood":
        """That of a smaller model, in which configurations that it cannot tell apart are one."""
        matrix = self._matrix[:, columns]
        kinds = pd.factorize(np.array([row.tobytes() for row in matrix], dtype=object))[0]
        order = np.argsort(kinds, kind="stable")
        firsts = np.flatnonzero(np.diff(kinds[order], prepend=-1))
        counts = self._counts
        if len(firsts) < len(matrix):
            counts = np.add.reduceat(counts[:, order], firsts, axis=1)
        return Likelihood(counts, matrix[order[firsts]], self._reach)

    def evaluate(self, parameters: Floats, directions: Floats | None = None) -> Derivatives:
        """Differentiate at `parameters`; `directions` has one row per item."""
        nodes, rows, items = self._nodes(parameters), self._rows, len(self._trials)
        chance, softplus = _logistic((rows @ parameters)[:, None] + parameters[-1] * nodes)
        spread = chance * (1 - chance)
        prior = -(nodes**2) / 2 - np.log(np.exp(-(nodes**2) / 2).sum())

        gaps = self._gaps @ parameters
        slope = np.exp(-gaps) / -np.expm1(-gaps)
        bend = self._middle * (slope * (1 + slope))
        total = float(self._middle.sum(axis=0) @ np.log(-np.expm1(-gaps)))
        total += float((self._passed_rows @ parameters).sum())
        scores = self._passed_rows + (self._middle * slope) @ self._gaps
        information = self._gaps.T @ (bend.sum(axis=0)[:, None] * self._gaps)
        products = np.empty((0, self.size))
        if directions is not None:
            products = (bend * (directions @ self._gaps.T)) @ self._gaps

        weights = np.zeros_like(chance)  # The trials of each row that are expected at each node.
        step = max(_FEWEST, _BLOCK // (len(nodes) + 20 * max(rows.shape)))
        for start in range(0, items, step):
            block = slice(start, start + step)
            trials, passed = self._trials[block], self._passed[block]
            log_joint = passed[:, None] * (parameters[-1] * nodes) - trials @ softplus + prior
            peak = log_joint.max(axis=1, keepdims=True)
            posterior = np.exp(np.maximum(log_joint - peak, -100))
            mass = posterior.sum(axis=1, keepdims=True)
            posterior /= mass
            if posterior[:, :: len(nodes) - 1].max() > 1e-5 and self._reach < 30:
                self._reach *= 1.5  # An outlying item lies off the grid.
                return self.evaluate(parameters, directions)
            total += float((peak + np.log(mass)).sum())
            weights += trials.T @ posterior

            # Each item's gradient at the nodes where it has weight, and its mean over them.
            weighty = posterior > 1e-9
            weight, node, sizes = posterior[weighty], np.nonzero(weighty)[1], weighty.sum(axis=1)
            firsts = np.cumsum(sizes) - sizes
            expected = chance.take(node, axis=1)
            expected *= trials.T.repeat(sizes, axis=1)
            gradient = -(rows.T @ expected)
            gradient[-1] = nodes[node] * (passed.repeat(sizes) - gradient[: self.cuts].sum(axis=0))
            mean = np.add.reduceat(weight * gradient, firsts, axis=1)
            scores[block] += mean.T
            deviation = (gradient - mean.repeat(sizes, axis=1)) * np.sqrt(weight)
            information -= deviation @ deviation.T
            if directions is not None:
                flat, tilted, squared = (
                    trials * ((posterior * nodes**power) @ spread.T) for power in range(3)
                )
                own = directions[block]
                along, wider = own @ rows.T, own[:, -1:]
                products[block] += (flat * along + tilted * wider) @ rows
                products[block, -1] += (tilted * along + squared * wider).sum(axis=1)
                lean = (deviation * own.T.repeat(sizes, axis=1)).sum(axis=0)
                products[block] -= np.add.reduceat(deviation * lean, firsts, axis=1).T

        # Louis's identity: the expected curvature, less the variance of the gradient above.
        weights *= spread
        scaled, cross = rows * np.sqrt(weights.sum(axis=1))[:, None], weights @ nodes @ rows
        information += scaled.T @ scaled
        information[-1] += cross
        information[:, -1] += cross
        information[-1, -1] += (weights @ nodes**2).sum()
        return Derivatives(total, scores, information, products)

    def _nodes(self, parameters: Floats) -> Floats:
        """Standard-normal nodes, spaced to resolve the narrowest posterior an item can have."""
        sd = abs(parameters[-1])
        spacing = min(0.8, 1.2 / math.sqrt(1 + sd**2 * self._most_trials / 4), 1 / max(sd, 1))
        if sd > _STEEP and spacing < _EDGE / sd / 2:
            # With so large an SD few trials are in doubt, so the real posteriors are far wider.
            bend = self._sharpest(parameters, self._grid(_EDGE / sd))
            spacing = max(spacing, min(_EDGE / sd, 1 / math.sqrt(1 + sd**2 * bend)))
        return self._grid(spacing)

    def _sharpest(self, parameters: Floats, nodes: Floats) -> float:
        """The largest curvature of an item's log-likelihood at its best node, per squared logit."""
        shifts, fixed = parameters[-1] * nodes, self._rows @ parameters
        softplus = _logistic(fixed[:, None] + shifts)[1]
        sharpest, step = 0.0, max(_FEWEST, _BLOCK // (len(nodes) + len(fixed)))
        for start in range(0, len(self._trials), step):
            trials, passed = self._trials[start : start + step], self._passed[start : start + step]
            best = (np.outer(passed, shifts) - trials @ softplus - nodes**2 / 2).argmax(axis=1)
            chance = _logistic(fixed + shifts[best, None])[0]
            sharpest = max(sharpest, float((trials * chance * (1 - chance)).sum(axis=1).max()))
        return sharpest

    def _grid(self, spacing: float) -> Floats:
        count = int(self._reach / spacing) + 1
        return spacing * np.arange(-count, count + 1, dtype=float)


def _logistic(logits: Floats) -> tuple[Floats, Floats]:
    """F(x) and log(1 + exp(x)), from one exponential. SciPy's pair takes three times as long."""
    odds = np.exp(np.clip(logits, -_FARTHEST, _FARTHEST))
    total = 1 + odds
    odds /= total
    return odds, np.maximum(np.log(total), logits)
