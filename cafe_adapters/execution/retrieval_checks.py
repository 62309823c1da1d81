"""Refusing gold-context runs, retrieval-only runs and retrieval scores that would mislead.

What can be known beforehand costs nothing. The rest shows in the first few items.
"""

from collections import Counter
from collections.abc import Sequence

from cafe_adapters.errors import DataError, InputError
from cafe_adapters.execution.plan import Plan
from cafe_adapters.rating.matching import Comparability
from cafe_adapters.rating.retrieval import retrieval_criteria
from cafe_adapters.store.lookups import details_of
from cafe_adapters.store.rows import Answer, ConfigurationSpec, Mode, Spec
from cafe_adapters.values import Item

_FIRST_ITEMS = 10
_MOST_GENERATED = 5  # an agent may answer a question or two without searching

_NO_GOLD = (
    "The gold passages have no way into this system. They replace what a retriever of a LangChain "
    "chain, a DSPy program or a Pipeline returns, or fill {{ gold_passages }} in an endpoint's "
    "request. Without a gold-context run, result.diagnose() estimates what it would show."
)
_SCORE_INSTEAD = "To score its retrieval from whole answers, run it with judge=ca.metrics.recall()."


def check_retrieval(plan: Plan, modes: Sequence[Mode]) -> None:
    """Raise `InputError`, before any call, if the plan cannot be run in these modes."""
    raters = plan.ratings.specs()
    scored = retrieval_criteria(raters)
    if not scored and list(modes) == ["answer"]:
        return
    abilities = [plan.subject.system.retrieval(settings) for settings in plan.settings]
    if "gold" in modes:
        _check_gold(plan.dataset)
        if not any(each.takes_gold for each in abilities):
            raise InputError(_NO_GOLD)
    if "retrieval" in modes:
        if blind := [rater["name"] for rater in raters if not rater["sees_context"]]:
            raise InputError(
                f"{blind[0]} rates answers, and a retrieval-only run gives none. Use "
                "ca.metrics.recall(), mrr() or ndcg(), or a function of `passages`."
            )
        if any(each.possible and not each.stops for each in abilities):
            raise InputError(
                "A plain function or an endpoint cannot be stopped after its retriever, so this "
                f"run would pay for every answer. {_SCORE_INSTEAD} A search endpoint can be "
                "screened: give from_http its `passages` and no `output`."
            )
    if scored and any(each.possible and not each.reported for each in abilities):
        raise InputError(
            f"{min(scored)} needs the endpoint's passages. Say where they are in its reply: "
            "from_http(..., passages='path')."
        )


def _check_gold(items: Sequence[Item]) -> None:
    if not any(item.get("gold_passages") for item in items):
        raise DataError("A gold-context run needs a `gold_passages` column, and no item has one.")
    for item in items:
        for passage in item.get("gold_passages") or ():
            if not passage["text"].strip():
                raise DataError(
                    f"Item {item['id']!r} gives the gold passage {passage.get('id')!r} only by its "
                    "id, so there is no text to answer from. Give each as {'id': ..., 'text': ...}."
                )


class RetrievalWatch:
    """Follows a run's answers for what `check_retrieval` cannot see."""

    def __init__(self, spec: Spec, items: Sequence[Item]) -> None:
        self._passages = Comparability(items) if retrieval_criteria(spec["raters"]) else None
        self._has_answers = self._has_gold_answers = self._gold_used = False
        self._items_done = self._unstopped = 0
        self._retrieving: set[int] = set()
        self._generated: Counter[int] = Counter()

    def observe(self, item: Item, configuration: ConfigurationSpec, answer: Answer) -> None:
        """Take in one answer. Raises `InputError` if a retrieval-only run keeps generating."""
        mode = configuration["mode"]
        if answer.status != "ok" or not item.get("gold_passages"):
            return
        if mode == "gold":
            self._has_gold_answers = True
            self._gold_used = self._gold_used or details_of(answer).get("gold_used", False)
        elif self._passages and not self._passages.settled:
            self._has_answers = True
            self._passages.observe(details_of(answer).get("passages"))
        if mode == "retrieval":
            self._unstopped += answer.output != '""' and str(answer.output).startswith('"')
            if configuration["position"] not in self._retrieving:
                self._check_stopped(configuration, answer)

    def _check_stopped(self, configuration: ConfigurationSpec, answer: Answer) -> None:
        position = configuration["position"]
        if "passages" in details_of(answer):
            self._retrieving.add(position)
        elif answer.calls_made or answer.calls_shared:
            self._generated[position] += 1
            if self._generated[position] >= _MOST_GENERATED:
                raise InputError(
                    f"The configuration {configuration['levels']} calls its model without "
                    "retrieving anything, so it cannot be stopped before its generator. Leave it "
                    f"out with `exclude`. {_SCORE_INSTEAD}"
                )

    def finish(self, item: Item) -> None:
        """Note that all of an item's cells are in. After the first few, raise any complaint."""
        self._items_done += bool(item.get("gold_passages"))
        if self._items_done >= _FIRST_ITEMS and (complaint := self.complaint()):
            raise InputError(complaint)

    def complaint(self) -> str | None:
        if self._has_gold_answers and not self._gold_used:
            return _NO_GOLD
        return self._passages.complaint() if self._passages and self._has_answers else None

    def warning(self) -> str | None:
        """A sentence on the cells of a retrieval-only run that went on to give a text."""
        if not self._unstopped:
            return None
        return (
            f"{self._unstopped:,} cells ran to their end, so any generator in them was called. "
            "The run stops only at a model that it can see, or at a step named `generate`."
        )
