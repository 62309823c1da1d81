"""The table of configurations: those that were run, those predicted, and the choice among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cafe_adapters.analysis.answers import Answers
from cafe_adapters.analysis.inference import Inference
from cafe_adapters.analysis.intervals import Bools, Floats, Ints
from cafe_adapters.analysis.means import Means, configuration_means
from cafe_adapters.analysis.regression import Regression
from cafe_adapters.analysis.selection import Selection, best_set, corrected_score, frontier, noise
from cafe_adapters.analysis.terms import Term, extend

_PLENTY = 30  # Rated items that suffice however many the other configurations have.


@dataclass(frozen=True)
class Expense:
    """Cost or latency: each answer's amount (NaN if unknown), and the most its mean may be."""

    amounts: Floats
    budget: float | None


class Ranking:
    """Ranks configurations. Its arrays hold the rated, then the predicted, then the unrated.

    Args:
        answers: All answers, rated or not.
        inference: The models of the rated ones.
        expenses: `"cost"` and `"latency"`.
        candidates: Level codes of further configurations to predict; -1 is an unknown level.
    """

    def __init__(
        self, answers: Answers, inference: Inference, expenses: dict[str, Expense], candidates: Ints
    ) -> None:
        self._answers, self._inference, self._expenses = answers, inference, expenses
        rated = inference.answers
        self.observed = configuration_means(rated.cells, inference.terms.matrix)
        self._tried = tried = np.bincount(answers.config, ~np.isnan(answers.score)) > 0
        run = set(map(tuple, answers.grid.tolist()))
        rows = {codes: at for at, codes in enumerate(map(tuple, candidates.tolist()))}
        wanted = candidates[[at for codes, at in rows.items() if codes not in run]]
        extra, predicted = _predict(inference, wanted)
        self.unpredictable = len(wanted) - len(extra)
        joined: list[Any] = list(map(np.hstack, zip(self.observed, predicted, strict=True)))
        self._means = Means(*joined)
        self._grid = np.vstack([rated.grid, extra, answers.grid[~tried]])
        self._predicted = np.repeat(
            [False, True, False], [len(rated.grid), len(extra), sum(~tried)]
        )

    @cached_property
    def _table(self) -> pd.DataFrame:
        """Everything that needs no selection, best first, indexed by position in the arrays."""
        answers, rated = self._answers, self._inference.answers
        found = pd.DataFrame(self._means.estimates(self._inference))
        table = found[["mean", "low", "high"]].reindex(range(len(self._grid)))
        table.insert(0, "label", [answers.label(codes) for codes in self._grid])
        table.insert(1, "levels", pd.Series([answers.describe(codes) for codes in self._grid]))
        table["raw_mean"] = pd.Series(np.nanmean(rated.cells, axis=0))
        scored = answers.totals(~np.isnan(answers.score))
        table["items"] = self._arrange((scored > 0).sum(axis=0), 0)
        table["items_total"] = self._arrange((answers.counts > 0).sum(axis=0), 0)
        table["answers"] = self._arrange(scored.sum(axis=0).astype(int), 0)
        within = np.ones(len(table), dtype=bool)
        for name, expense in self._expenses.items():
            means = pd.Series(expense.amounts).groupby(answers.config).mean().to_numpy()
            table[name] = self._arrange(means, np.nan)
            if expense.budget is not None:
                within &= table[name].to_numpy() <= expense.budget * (1 + 1e-12)
        table["predicted"] = self._predicted
        table["eligible"] = self._eligible(
            table["items"].to_numpy(), table["items_total"].to_numpy()
        )
        table["within_budget"] = within
        # Rounded, so that a tie is settled by cost and not by floating-point error.
        unit, top = 100 * rated.tolerance or 1, table["mean"].max()
        table["quality"] = ((table["mean"] - top) / unit).round()
        # Predictions beyond the end of the scale are shown at the end, but keep their order.
        beyond = ((pd.Series(self._means.values).reindex(table.index) - top) / unit).round()
        cost = (table["cost"] / (table["cost"].max() or 1)).round(10)
        # Of means that adjustment took to the top of the scale, the one that came nearest leads.
        at_top = table["mean"] >= (answers.bounds or (0, np.inf))[1] - unit
        short = ((top - table["raw_mean"]) / unit).round().where(at_top, 0)
        # Latency is measured, so it would settle a tie differently each time. Order does instead.
        ties = -beyond * self._predicted, cost, short, self._predicted
        return table.iloc[np.lexsort((*ties, -table["quality"], ~table["eligible"]))]

    @cached_property
    def _contenders(self) -> tuple[Ints, Means, Floats]:
        table, (values, influence, items) = self._table, self._means
        at = table.index[table["eligible"] & table["within_budget"]].to_numpy()
        means = Means(values[at], influence[:, at], items[at])
        return at, means, noise(means) if len(at) else np.empty((0, 0))

    @cached_property
    def table(self) -> pd.DataFrame:
        table, (at, means, errors) = self._table.copy(), self._contenders
        tolerance = self._inference.answers.tolerance
        table["in_best_set"] = table.index.isin(at[best_set(means, errors, tolerance)])
        run = table.loc[at[~self._predicted[at]]]
        losses = np.column_stack([-run["quality"], run["cost"], run["latency"]])
        table["pareto"] = table.index.isin(run.index[frontier(losses)])
        table = table.drop(columns="quality").reset_index(drop=True)
        factors = self._answers.factors
        for position, factor in enumerate(factors):
            name = factor
            while name in table.columns or (name != factor and name in factors):
                name += " (factor)"
            values = pd.Series([levels[factor] for levels in table["levels"]], dtype=object)
            table.insert(position, name, values)
        return table

    @cached_property
    def selection(self) -> Selection | None:
        members = self.table[self.table["in_best_set"]]
        if members.empty:
            return None
        top, (_, means, errors) = members.iloc[0], self._contenders
        bounds = self._answers.bounds or (-np.inf, np.inf)

        def lowest(name: str) -> dict[str, Any] | None:
            known = members.dropna(subset=name).sort_values(name, kind="stable")
            return dict(known["levels"].iloc[0]) if len(known) else None

        return Selection(
            best=dict(top["levels"]),
            mean=float(top["mean"]),
            low=float(top["low"]),
            high=float(top["high"]),
            corrected=float(np.clip(corrected_score(means.values, errors), bounds[0], top["mean"])),
            predicted=bool(top["predicted"]),
            best_set=[dict(levels) for levels in members["levels"]],
            cheapest=lowest("cost"),
            fastest=lowest("latency"),
        )

    def _arrange(self, values: Any, fill: float) -> Any:
        """Put values for the configurations that were run in this class's order."""
        gap = np.full(self._predicted.sum(), fill)
        return np.concatenate([values[self._tried], gap, values[~self._tried]])

    def _eligible(self, rated: Ints, given: Ints) -> Bools:
        """Who has enough rated items to be crowned: half as many as the best covered."""
        share = rated / np.maximum(given, 1)
        enough = (share >= share.max() / 2) & (rated >= min(rated.max() / 2, _PLENTY))
        if not enough.any():
            enough = rated == rated.max()
        # A prediction is only as good as the evidence on each of its levels.
        backed = np.ones(len(rated), dtype=bool)
        for codes in self._grid.T:
            backed &= np.isin(codes, codes[enough])
        return np.asarray(enough | (self._predicted & backed))


def _predict(inference: Inference, wanted: Ints) -> tuple[Ints, Means]:
    """The configurations that the model can predict, and their means on the score scale.

    An interaction that is aliased with another is left out: the two would disagree here. So is
    one that was run at too few combinations of its levels to say anything of those wanted.
    """
    answers, terms = inference.answers, inference.terms
    known = np.ones(len(wanted), dtype=bool)
    for codes, run in zip(wanted.T, answers.grid.T, strict=True):
        known &= np.isin(codes, run)
    wanted = wanted[known]
    if not len(wanted):
        return wanted, Means(np.empty(0), np.empty((answers.items, 0)), np.empty(0, dtype=np.intp))
    mains = [(factor,) for factor, used in enumerate(terms.used) if len(used) > 1]

    def combinations(grid: Ints, term: Term) -> set[tuple[int, ...]]:
        return set(map(tuple, grid[:, term.factors].tolist()))

    clear = [
        term.factors
        for term in terms.kept
        if len(term.factors) > 1
        and not term.aliases
        and combinations(wanted, term) <= combinations(answers.grid, term)
    ]
    old, new = (
        np.hstack([terms.encode(factors, grid) for factors in [(), *mains, *clear]])
        for grid in (answers.grid, wanted)
    )
    estimable = np.abs(new - new @ np.linalg.pinv(old, rcond=1e-10) @ old).max(axis=1) < 1e-8
    columns = extend(np.empty((len(old), 0)), old)[1]
    fit, rows = Regression(answers.cells, old[:, columns]), new[estimable][:, columns].T
    items = np.full(rows.shape[1], answers.items)
    return wanted[estimable], Means(fit.values @ rows, fit.influence @ rows, items)
