"""From a study's declaration to the exact cells it runs. Nothing here calls the system."""

import fnmatch
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cafe_adapters.adapters.callables import as_system
from cafe_adapters.adapters.choice import Choice
from cafe_adapters.adapters.system import Config, System
from cafe_adapters.arguments import check_choice
from cafe_adapters.design.derive import derive_factors
from cafe_adapters.design.factors import Factor, as_factors
from cafe_adapters.design.labels import NOT_APPLICABLE
from cafe_adapters.design.layout import Layout
from cafe_adapters.design.model_size import MAX_COEFFICIENTS, MAX_GRID, highest_order, level_counts
from cafe_adapters.design.space import Levels
from cafe_adapters.errors import FactorError, InputError
from cafe_adapters.files.datasets import Dataset
from cafe_adapters.fingerprints import digest
from cafe_adapters.rating.rater import Rater
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.store.rows import RESERVED_NAMES, RaterSpec

MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Subject:
    """A system and the factors that vary it.

    Attributes:
        knobs: The knobs that each factor sets.
        notes: How the factors were chosen, if the user gave none.
    """

    system: System
    factors: list[Factor]
    knobs: dict[str, set[str]]
    notes: list[str]

    def settings(self, levels: Levels) -> Config:
        """The knob values of one configuration."""
        given = [factor for factor in self.factors if levels[factor.name] != NOT_APPLICABLE]
        settings = {
            knob: factor.value_of(levels[factor.name])
            for factor in given
            for knob in sorted(self.knobs[factor.name])
        }
        accepted = self.system.accepted(settings)
        for factor in given:
            if accepted is not None and self.knobs[factor.name].isdisjoint(accepted):
                raise FactorError(
                    f"{factor.name!r} has nothing to set in the configuration {levels}. Say where "
                    f"it applies: Factor({factor.name!r}, [...], when={{'other factor': level}})."
                )
        return settings


@dataclass(frozen=True)
class Ratings:
    """Who rates, by the key that their verdicts are filed under, and on what, primary first."""

    raters: dict[str, Rater]
    rubrics: list[Rubric]

    def specs(self) -> list[RaterSpec]:
        return [
            RaterSpec(
                key=key,
                name=rater.name,
                kind=rater.kind,
                rubric=rater.rubric.to_dict(),
                passes=rater.passes,
                sees_context=rater.sees_context,
                settings=rater.settings(),
            )
            for key, rater in self.raters.items()
        ]


@dataclass(frozen=True)
class Plan:
    """A study, checked and worked out. `settings` goes with `layout.configurations`."""

    name: str
    subject: Subject
    layout: Layout
    settings: list[Config]
    dataset: Dataset
    ratings: Ratings
    replications: int
    seed: int
    version: str | None

    def __post_init__(self) -> None:
        per_item = max(map(len, self.layout.blocks), default=len(self.settings))
        if (cells := per_item * len(self.dataset) * self.replications) > MAX_CELLS:
            raise InputError(f"This study has {cells:,} cells, and the limit is {MAX_CELLS:,}.")
        if len(self.settings) * len(self.dataset) > MAX_GRID:
            raise InputError(
                f"{len(self.settings):,} configurations and {len(self.dataset):,} items could not "
                f"be analysed: the limit is {MAX_GRID:,} for the two multiplied. Use fewer."
            )
        if not highest_order(level_counts(self.layout.configurations), 1):
            raise InputError(
                f"These factors could not be analysed: they have more than {MAX_COEFFICIENTS:,} "
                "levels beyond the first. Split the levels over several studies."
            )
        self.subject.system.check(self.dataset)
        for rater in self.ratings.raters.values():
            rater.check(self.dataset)


def find_subject(system: Any, factors: Any) -> Subject:
    """Match factors to knobs, refusing whatever would not arrive."""
    given = None if factors is None else as_factors(factors)
    if system is None:
        system, given = _systems_from_levels(given or [])
    elif isinstance(system, Mapping):
        system = Choice(system)
    system = as_system(system)
    if isinstance(system, Choice) and given is not None:
        named = any(system.knob in factor.knobs for factor in given)
        given = given if named else [Factor(system.knob, list(system.systems)), *given]
    given, notes = derive_factors(system.knobs) if given is None else (given, [])
    for factor in given:
        if factor.name in RESERVED_NAMES:
            raise FactorError(
                f"{factor.name!r} is the name of a column in the results. Give the factor another: "
                f"Factor('{factor.name}_choice', [...], knobs={factor.name!r})."
            )
    knobs = {factor.name: _knobs_of(factor, system, given) for factor in given}
    for knob, count in Counter(knob for each in knobs.values() for knob in each).items():
        if count > 1:
            rivals = " and ".join(repr(name) for name in knobs if knob in knobs[name])
            raise FactorError(f"{rivals} each set {knob!r}, so one would override the other.")
    return Subject(system, given, knobs, notes)


def _systems_from_levels(factors: list[Factor]) -> tuple[Choice, list[Factor]]:
    for factor in factors:
        if all(callable(level) or hasattr(type(level), "invoke") for level in factor.levels):
            systems = dict(zip(factor.labels, factor.levels, strict=True))
            picker = Factor(factor.name, factor.labels)
            others = [picker if each is factor else each for each in factors]
            return Choice(systems, knob=factor.name), others
    raise InputError("A study needs a `system`, or a factor whose levels are whole systems.")


def _knobs_of(factor: Factor, system: System, factors: list[Factor]) -> set[str]:
    accepted = system.accepted({})
    found = set()
    for name in factor.knobs:
        if accepted is None and "*" not in name:
            found.add(name)
        elif matches := [name] if name in (accepted or ()) else fnmatch.filter(system.knobs, name):
            found.update(matches)
        elif _in_a_replacement(name, system, factors):
            found.add(name)
        else:
            raise system.unknown(name, accepted or ())
    return found


def _in_a_replacement(name: str, system: System, factors: list[Factor]) -> bool:
    """Whether a level of another factor brings this knob with it, as a reranker does `top_n`."""
    return any(
        name in (system.accepted({knob: level}) or ())
        for factor in factors
        for knob in factor.knobs
        if name.startswith(f"{knob}.")
        for level in factor.levels
    )


def find_ratings(
    raters: Sequence[Rater], rubric: Rubric | Sequence[Rubric] | None, primary: str | None
) -> Ratings:
    """Key the raters by content, and put the primary criterion first."""
    keyed: dict[str, Rater] = {}
    for rater in raters:
        key = digest(rater.kind, rater.fingerprint(), rater.rubric.to_dict())
        while key in keyed:  # the same judge twice on a panel gives two opinions
            key = digest(key)
        keyed[key] = rater
    declared = [rubric] if isinstance(rubric, Rubric) else list(rubric or ())
    rubrics = {each.name: each for each in [*(rater.rubric for rater in raters), *declared]}
    if primary is not None:
        check_choice("criterion", primary, rubrics)
    return Ratings(keyed, sorted(rubrics.values(), key=lambda each: each.name != primary))
