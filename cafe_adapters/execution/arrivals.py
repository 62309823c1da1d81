"""Checking that every level reached the system, so that a dropped one is not called "no effect"."""

from cafe_adapters.design.labels import Label
from cafe_adapters.execution.plan import Plan
from cafe_adapters.store.lookups import details_of
from cafe_adapters.store.rows import Answer, ConfigurationSpec


class Arrivals:
    """The levels that an adapter watches for, and which of them it has seen in some answer.

    A level needs only one sighting, since a stage behind a branch runs for only some items.
    """

    def __init__(self, plan: Plan, *, retrieval_only: bool) -> None:
        self._watched: list[set[tuple[str, Label]]] = []
        self._knobs = knobs = plan.subject.knobs
        offered = plan.subject.system.knobs if retrieval_only else {}
        depths = {name for name, knob in offered.items() if knob.kind == "k"}
        for settings, levels in zip(plan.settings, plan.layout.configurations, strict=True):
            watched = set(plan.subject.system.watched(settings)) & settings.keys()
            if retrieval_only:  # the generator's levels are not meant to arrive
                watched &= depths
            self._watched.append({pair for pair in levels.items() if watched & knobs[pair[0]]})
        self._answered: set[tuple[str, Label]] = set()
        self._seen: set[tuple[str, Label]] = set()

    def observe(self, configuration: ConfigurationSpec, answer: Answer) -> None:
        unseen = self._watched[configuration["position"]] - self._seen
        if unseen and answer.status == "ok" and configuration["mode"] != "gold":
            arrived = set(details_of(answer).get("arrived", ()))
            self._answered |= unseen
            self._seen |= {pair for pair in unseen if arrived & self._knobs[pair[0]]}

    def unreached(self) -> dict[str, list[Label]]:
        """The levels that were never seen, by factor."""
        found: dict[str, list[Label]] = {}
        for name, label in sorted(
            self._answered - self._seen, key=lambda pair: tuple(map(str, pair))
        ):
            found.setdefault(name, []).append(label)
        return found
