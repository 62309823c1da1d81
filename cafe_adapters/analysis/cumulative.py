"""The ordinal and binary mixed model: fitting, and each item's evidence about a term."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from cafe_adapters.analysis.answers import Answers
from cafe_adapters.analysis.fit import Fit
from cafe_adapters.analysis.intervals import Bools, Floats
from cafe_adapters.analysis.likelihood import Derivatives, Likelihood

MAX_SD = 30.0  # On the logit scale, an item's difficulty then decides all its scores.
_FLAT = 1e-5  # Information below this marks a direction in which the fit runs off to infinity.


class _Optimum(NamedTuple):
    """`information` is over the model's own parameters, and the rest over the full model's."""

    parameters: Floats
    log_likelihood: float
    information: Floats
    free: Bools
    converged: bool


class CumulativeModel:
    """The cumulative-logit model with a random intercept per item; binary has one threshold.

    Args:
        answers: Rated answers with at least two distinct scores.
        matrix: Configurations × columns, without an intercept.
    """

    def __init__(self, answers: Answers, matrix: Floats) -> None:
        self._answers = answers
        counts = [answers.totals(answers.score == each) for each in np.unique(answers.score)]
        self._totals = np.array([each.sum() for each in counts])
        self._likelihood = Likelihood(np.stack(counts, axis=2), matrix)
        self._cuts = self._likelihood.cuts
        self._all = tuple(range(matrix.shape[1]))
        self._optima: dict[tuple[int, ...], _Optimum] = {}
        # With one answer per item, an item's difficulty cannot be told from noise.
        self._has_sd = len(answers.score) > answers.items

    @property
    def converged(self) -> bool:
        return self._optimum(self._all).converged

    @cached_property
    def fit(self) -> Fit:
        full = self._optimum(self._all)
        covariance, endless = self._covariance
        values = np.where(endless, np.copysign(np.inf, full.parameters), full.parameters)
        errors = np.where(endless, np.nan, np.sqrt(np.abs(np.diag(covariance))))
        cuts, sd = self._cuts, float(full.parameters[-1])
        if sd < 1e-3 or full.log_likelihood > -1e-4:  # Or the factors alone explain every score.
            sd = 0.0
        return Fit(
            estimates=values[cuts:-1],
            errors=errors[cuts:-1],
            intercepts=-values[:cuts] if self._answers.scale == "binary" else values[:cuts],
            item_sd=math.inf if sd >= MAX_SD else sd,
            log_likelihood=full.log_likelihood,
        )

    def deviance(self, columns: tuple[int, ...]) -> float:
        """Of the model with only these columns."""
        return -2 * self._optimum(columns).log_likelihood

    def is_noiseless(self, columns: tuple[int, ...]) -> bool:
        """Whether these columns and the items' difficulty leave no score to chance."""
        return bool(self._optimum(columns).parameters[-1] >= MAX_SD)

    @cached_property
    def influence(self) -> Floats:
        """Items × coefficients, such that `influence.T @ influence` is their covariance."""
        parameters, (covariance, _) = self._optimum(self._all).parameters, self._covariance
        steps = self._likelihood.evaluate(parameters).scores @ covariance
        # Each item pulled the fit towards itself, which shrank its own score. Undo that.
        pull = self._likelihood.evaluate(parameters, steps).products @ covariance
        return (steps + pull / 2)[:, self._cuts : -1]

    def evidence(
        self, null: tuple[int, ...], columns: list[int], pure: Floats, between: Floats
    ) -> Floats:
        """Each item's efficient score for `columns`, at the fit that has only `null`.

        Args:
            null: The columns that are adjusted for.
            columns: The columns under test.
            pure: Those columns, less what `null` explains of them.
            between: The directions that can only be compared across items.
        """
        optimum, cuts = self._optimum(null), self._cuts
        tested = cuts + np.array(columns)
        # Centre the tested columns within items, so that an item which lacks one side of the
        # comparison cannot speak for the other.
        shares = self._answers.counts / self._answers.counts.sum(axis=1, keepdims=True)
        means, allowed = shares @ pure, shares @ between
        offsets = means - allowed @ np.linalg.lstsq(allowed, means)[0]
        shift = np.zeros(self._likelihood.size)
        shift[:cuts] = -1
        at = self._likelihood.evaluate(optimum.parameters, np.tile(shift, (len(shares), 1)))
        own = at.scores[:, tested] - offsets * (at.scores @ shift)[:, None]
        cross = at.information[:, tested] - at.products.T @ offsets
        return own - at.scores @ _solve(at.information, optimum.free, cross, 1e-10)

    @cached_property
    def _covariance(self) -> tuple[Floats, Bools]:
        full = self._optimum(self._all)
        return _invert(full.information, full.free, _FLAT)

    def _optimum(self, columns: tuple[int, ...]) -> _Optimum:
        if columns not in self._optima:
            free = np.zeros(self._likelihood.size, dtype=bool)
            free[: self._cuts], free[-1] = True, self._has_sd
            free[self._cuts + np.array(columns, dtype=int)] = True
            own, start = free.copy(), self._start(columns, free)
            own[-1] = True
            whole = columns == self._all
            likelihood = self._likelihood if whole else self._likelihood.only(columns)
            found = _maximise(likelihood, start[own], free[own], exact=whole)
            start[own], free[own] = found.parameters, found.free
            self._optima[columns] = found._replace(parameters=start, free=free)
        return self._optima[columns]

    def _start(self, columns: tuple[int, ...], free: Bools) -> Floats:
        """The full fit's own guess at the smaller one, if it can be trusted to have one."""
        if columns != self._all and not self._covariance[1].any():
            full = self._optimum(self._all)
            guess = _solve(full.information, free, full.information @ full.parameters, _FLAT)
            guess[-1] = min(max(abs(guess[-1]), 0.3), MAX_SD) * self._has_sd
            if (np.diff(guess[: self._cuts]) > 0).all():
                return guess
        totals = self._totals
        start = np.zeros(len(free))
        start[: self._cuts] = 1.4 * special.logit(np.cumsum(totals)[:-1] / totals.sum())
        start[-1] = 1.5 * self._has_sd
        # The climb to a fit without noise is long, so it sets out from the nearest such fit.
        solved = [each for each in self._optima if self.is_noiseless(each)]
        if not solved:
            return start
        nearest = min(solved, key=lambda each: len({*each} ^ {*columns}))
        starts = start, self._optima[nearest].parameters * free
        return max(starts, key=lambda each: self._likelihood.evaluate(each).log_likelihood)


def _maximise(likelihood: Likelihood, parameters: Floats, free: Bools, *, exact: bool) -> _Optimum:
    """Newton's method, with steps that are capped and halved until they climb.

    Args:
        exact: Whether the information is wanted at the top. If not, the last short step is taken
            on trust, which saves a third of the work.
    """
    at, converged = likelihood.evaluate(parameters), False
    moving = free.copy()
    for _ in range(200):
        gradient = at.scores.sum(axis=0)
        moving[-1] = free[-1] and (parameters[-1] < MAX_SD or gradient[-1] < -1e-6)
        step = _solve(at.information, moving, gradient, 1e-11)
        promise, length = float(gradient @ step), float(np.abs(step).max())
        # What a step misses of its promise is of the order of the promise times its length.
        if not exact and length < 2e-3 and promise * length < 1e-7:
            height = at.log_likelihood + promise / 2
            return _Optimum(parameters + step, height, at.information, moving, True)
        if converged := promise < 1e-8:
            parameters = parameters + step * (length < 1e-3)
            break
        step *= min(1.0, (3 + parameters[-1]) / length)
        if step[-1] > 0 and parameters[-1] < MAX_SD:
            step *= min(1.0, (MAX_SD + 1e-9 - parameters[-1]) / step[-1])
        if (climbed := _climb(likelihood, parameters, step, at)) is None:
            break
        gain = climbed[1].log_likelihood - at.log_likelihood
        parameters, at = climbed
        # Scores without noise leave a level ridge, along which steps promise what never comes.
        if converged := parameters[-1] >= MAX_SD and not moving[-1] and abs(gain) < 1e-8:
            break
    return _Optimum(parameters, at.log_likelihood, at.information, moving, converged)


def _climb(
    likelihood: Likelihood, parameters: Floats, step: Floats, here: Derivatives
) -> tuple[Floats, Derivatives] | None:
    slack = 1e-7 * len(here.scores)  # The grid moves with the SD, and its error with it.
    for halvings in range(30):
        trial = parameters + step / 2**halvings
        trial[-1] = min(abs(trial[-1]), MAX_SD)
        if (np.diff(trial[: likelihood.cuts]) > 0).all():
            at = likelihood.evaluate(trial)
            if at.log_likelihood >= here.log_likelihood - slack:
                return trial, at
    return None


def _solve(information: Floats, free: Bools, right: Floats, floor: float) -> Floats:
    """`_invert`'s inverse times `right`. Without a flat direction, that needs no eigenvalues."""
    block = information[free][:, free]
    try:
        np.linalg.cholesky(block - floor * np.eye(len(block)))
    except np.linalg.LinAlgError:
        return _invert(information, free, floor)[0] @ right
    solution = np.zeros(right.shape)
    solution[free] = np.linalg.solve(block, right[free])
    return solution


def _invert(information: Floats, free: Bools, floor: float) -> tuple[Floats, Bools]:
    """A positive inverse over the free parameters, and which of them lie in flat directions."""
    block = np.ix_(free, free)
    values, vectors = np.linalg.eigh(information[block])
    firm = np.abs(values) > floor
    inverse, flat = np.zeros_like(information), np.zeros(len(free), dtype=bool)
    inverse[block] = (vectors[:, firm] / np.abs(values[firm])) @ vectors[:, firm].T
    flat[free] = (vectors[:, ~firm] ** 2).sum(axis=1) > 1e-4
    return inverse, flat
