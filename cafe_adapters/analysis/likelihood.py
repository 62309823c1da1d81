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
from scipy import special

from cafe_adapters.analysis.answers import Answers
from cafe_adapters.analysis.intervals import Floats

_BLOCK = 1_000_000  # Array elements per block of items, which bounds memory.
_LOWEST = -150  # Lower logits change nothing, and give numbers that are slow to multiply.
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
    """The counts of one study, ready to be evaluated at any parameters."""

    def __init__(self, answers: Answers, matrix: Floats) -> None:
        self.categories, category = np.unique(answers.score, return_inverse=True)
        self.cuts = cuts = len(self.categories) - 1
        counts = np.stack([answers.totals(category == each) for each in range(cuts + 1)], axis=2)
        passed = counts[:, :, 1:].reshape(answers.items, -1)
        trials = passed + counts[:, :, :-1].reshape(answers.items, -1)
        rows = np.hstack(
            [
                np.tile(-np.eye(cuts), (len(matrix), 1)),
                np.repeat(matrix, cuts, axis=0),
                np.zeros((len(matrix) * cuts, 1)),  # The SD's column depends on the node.
            ]
        )
        used = trials.any(axis=0)
        self.size = rows.shape[1]
        self.totals = counts.sum(axis=(0, 1))
        self._rows, self._trials = rows[used], np.ascontiguousarray(trials[:, used])
        self._passed_rows, self._passed = passed @ rows, passed.sum(axis=1)
        self._middle = counts[:, :, 1:-1].sum(axis=1)
        self._gaps = np.diff(np.eye(cuts, self.size), axis=0)
        self._most_trials = float(trials.sum(axis=1).max())
        self._reach = 6.5

    def evaluate(self, parameters: Floats, directions: Floats | None = None) -> Derivatives:
        """Differentiate at `parameters`; `directions` has one row per item."""
        nodes = self._nodes(parameters)
        logits = (self._rows @ parameters)[:, None] + parameters[-1] * nodes
        logits = np.maximum(logits, _LOWEST)
        chance, softplus = special.expit(logits), -special.log_expit(-logits)
        spread, by_node = chance * (1 - chance), np.ascontiguousarray(chance.T)
        prior = -(nodes**2) / 2 - np.log(np.exp(-(nodes**2) / 2).sum())
        rows, items = self._rows, len(self._trials)

        gaps = self._gaps @ parameters
        slope = np.exp(-gaps) / -np.expm1(-gaps)
        bend = self._middle * (slope * (1 + slope))
        total = float(self._middle.sum(axis=0) @ np.log(-np.expm1(-gaps)))
        total += float(self._passed_rows.sum(axis=0) @ parameters)
        scores = self._passed_rows + (self._middle * slope) @ self._gaps
        information = self._gaps.T @ (bend.sum(axis=0)[:, None] * self._gaps)
        products = np.empty((0, self.size))
        if directions is not None:
            products = (bend * (directions @ self._gaps.T)) @ self._gaps

        step = max(1, _BLOCK // (len(nodes) + 20 * max(rows.shape)))
        for start in range(0, items, step):
            block = slice(start, start + step)
            trials, passed = self._trials[block], self._passed[block]
            log_joint = np.outer(passed, parameters[-1] * nodes) - trials @ softplus + prior
            peak = log_joint.max(axis=1, keepdims=True)
            posterior = np.exp(np.maximum(log_joint - peak, -100))
            mass = posterior.sum(axis=1, keepdims=True)
            posterior /= mass
            if posterior[:, [0, -1]].max() > 1e-5 and self._reach < 30:
                self._reach *= 1.5  # An outlying item lies off the grid.
                return self.evaluate(parameters, directions)
            total += float((peak + np.log(mass)).sum())

            # Each item's gradient at the nodes where it has weight, and its mean over them.
            item, node = np.nonzero(posterior > 1e-9)
            weight, firsts = posterior[item, node, None], np.flatnonzero(np.diff(item, prepend=-1))
            expected = trials[item] * by_node[node]
            gradient = -(expected @ rows)
            gradient[:, -1] = nodes[node] * (passed[item] - gradient[:, : self.cuts].sum(axis=1))
            mean = np.add.reduceat(weight * gradient, firsts)
            scores[block] += mean
            deviation = (gradient - mean[item]) * np.sqrt(weight)

            # Louis's identity: expected curvature, less the variance of the gradient.
            flat, tilted, squared = (
                trials * ((posterior * nodes**power) @ spread.T) for power in range(3)
            )
            cross = tilted.sum(axis=0) @ rows
            information += rows.T @ (flat.sum(axis=0)[:, None] * rows) - deviation.T @ deviation
            information[-1] += cross
            information[:, -1] += cross
            information[-1, -1] += squared.sum()
            if directions is not None:
                own = directions[block]
                along, wider = own @ rows.T, own[:, -1:]
                products[block] += (flat * along + tilted * wider) @ rows
                products[block, -1] += (tilted * along + squared * wider).sum(axis=1)
                lean = (deviation * own[item]).sum(axis=1, keepdims=True)
                products[block] -= np.add.reduceat(deviation * lean, firsts)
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
        softplus = -special.log_expit(-np.maximum(fixed[:, None] + shifts, _LOWEST))
        sharpest, step = 0.0, max(1, _BLOCK // (len(nodes) + len(fixed)))
        for start in range(0, len(self._trials), step):
            trials, passed = self._trials[start : start + step], self._passed[start : start + step]
            best = (np.outer(passed, shifts) - trials @ softplus - nodes**2 / 2).argmax(axis=1)
            chance = special.expit(fixed + shifts[best, None])
            sharpest = max(sharpest, float((trials * chance * (1 - chance)).sum(axis=1).max()))
        return sharpest

    def _grid(self, spacing: float) -> Floats:
        count = int(self._reach / spacing) + 1
        return spacing * np.arange(-count, count + 1, dtype=float)
