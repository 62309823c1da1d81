"""Recall, MRR and nDCG of the retrieved passages against an item's gold ones."""

import math
from collections.abc import Callable, Sequence

from cafe_adapters.errors import DataError, InputError
from cafe_adapters.rating.code_rater import Metric
from cafe_adapters.rating.matching import gold_ranks
from cafe_adapters.rating.rater import Case
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.store.rows import RaterSpec
from cafe_adapters.values import Item, Passage

Ranks = Sequence[int | None]
"""Where each gold passage was first retrieved, counted from 1."""


def recall(k: int | None = None) -> Metric:
    """The share of the gold passages that are among the first `k` retrieved, by default all."""
    return RetrievalMetric("recall", k)


def mrr(k: int | None = None) -> Metric:
    """One over the rank of the first gold passage, or 0 if none is among the first `k`."""
    return RetrievalMetric("mrr", k)


def ndcg(k: int | None = None) -> Metric:
    """Discounted gain of the first `k` passages, as a share of the best possible."""
    return RetrievalMetric("ndcg", k)


def _found(ranks: Ranks, k: int | None) -> list[int]:
    return sorted(rank for rank in ranks if rank is not None and (k is None or rank <= k))


def _recall(ranks: Ranks, k: int | None) -> float:
    return len(_found(ranks, k)) / len(ranks)


def _mrr(ranks: Ranks, k: int | None) -> float:
    return 1 / min(_found(ranks, k), default=math.inf)


def _ndcg(ranks: Ranks, k: int | None) -> float:
    gain, place = 0.0, 0
    for rank in _found(ranks, k)[:k]:
        place = max(rank, place + 1)  # gold passages within one retrieved passage queue up
        gain += 1 / math.log2(place + 1)
    return gain / sum(1 / math.log2(place + 2) for place in range(len(ranks[:k])))


MEASURES: dict[str, Callable[[Ranks, int | None], float]] = {
    "recall": _recall,
    "mrr": _mrr,
    "ndcg": _ndcg,
}


class RetrievalMetric(Metric):
    """A criterion from 0 to 1. Call it with `(passages, gold)` to score one ranking."""

    sees_context = True
    instant = True

    def __init__(self, measure: str, k: int | None) -> None:
        if k is not None and (type(k) is not int or k < 1):
            raise InputError(
                f"{measure} takes a whole number from 1 as its cutoff, not {k!r:.40}. "
                f"Write ca.metrics.{measure}(5), or {measure}() for all that was retrieved."
            )

        def score(passages: Sequence[Passage], gold: Sequence[Passage]) -> float | None:
            return MEASURES[measure](gold_ranks(passages, gold), k) if gold else None

        super().__init__(score)
        self.name = measure if k is None else f"{measure}@{k}"
        self.rubric = Rubric.numeric(self.name)
        self.declared, self.guessed = True, False
        self.recorded = {"retrieval_measure": measure, "k": k}

    def check(self, items: Sequence[Item]) -> None:
        if not any(item.get("gold_passages") for item in items):
            raise DataError(
                f"{self.name} compares retrieved passages with gold ones, but no item has any. "
                "Add a `gold_passages` or `gold_ids` column to the dataset."
            )

    def _call(self, case: Case) -> float | None:
        score: float | None = self.function(case.passages or [], case.item.get("gold_passages"))
        return score


def retrieval_criteria(raters: Sequence[RaterSpec]) -> set[str]:
    """The criteria of a run that are these metrics."""
    return {each["rubric"]["name"] for each in raters if "retrieval_measure" in each["settings"]}
