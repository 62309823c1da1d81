"""Writing a plan down as the spec that is stored with its run, and keying its cells by content."""

import contextlib
import platform
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence

from cafe_adapters import __version__
from cafe_adapters.design.labels import show_level
from cafe_adapters.execution.order import item_order
from cafe_adapters.execution.plan import Plan, Ratings
from cafe_adapters.files.fields import USUAL_NAMES
from cafe_adapters.fingerprints import digest
from cafe_adapters.store.rows import ConfigurationSpec, FactorSpec, ItemSpec, Mode, Spec
from cafe_adapters.values import Item

_FRAMEWORKS = ("langchain_core", "dspy", "httpx")


def write_spec(plan: Plan, modes: Sequence[Mode], earlier: Spec | None) -> Spec:
    """The spec of a run that starts now, or that continues one with the `earlier` spec."""
    layout, subject = plan.layout, plan.subject
    spec = Spec(
        name=plan.name,
        system=type(subject.system).__name__,
        factors=[
            FactorSpec(name=f.name, labels=f.labels, details=list(map(show_level, f.levels)))
            for f in subject.factors
        ],
        design=layout.name,
        configurations=_configurations(plan, modes),
        candidates=layout.candidates,
        blocks=layout.blocks,
        notes=[*subject.notes, *layout.notes, *layout.warnings],
        dataset={"name": plan.dataset.name, "fingerprint": plan.dataset.fingerprint},
        items=[_keys(item) for item in plan.dataset],
        replications=plan.replications,
        seed=plan.seed,
        raters=earlier["raters"] if earlier else [],
        rubrics=[],
        provenance=_provenance(),
    )
    if layout.blocks:
        _assign_blocks(spec, earlier)
    return with_ratings(spec, plan.ratings)


def with_ratings(spec: Spec, ratings: Ratings) -> Spec:
    """`spec` with other raters. People stay, unless their criterion has been redefined."""
    rubrics = {rubric.name: rubric.to_dict() for rubric in ratings.rubrics}
    people = [
        rater
        for rater in spec["raters"]
        if rater["kind"] == "human"
        and rubrics.setdefault(rater["rubric"]["name"], rater["rubric"]) == rater["rubric"]
    ]
    return {**spec, "raters": [*ratings.specs(), *people], "rubrics": list(rubrics.values())}


def _configurations(plan: Plan, modes: Sequence[Mode]) -> list[ConfigurationSpec]:
    system = plan.subject.system
    described: dict[int, str] = {}  # a level can be large, and is in many configurations
    specs = []
    for position, levels in enumerate(plan.layout.configurations):
        settings = plan.settings[position]
        for value in settings.values():
            if id(value) not in described:
                described[id(value)] = digest(system.describe_level(value))
        values = {knob: described[id(value)] for knob, value in settings.items()}
        content = digest(system.fingerprint(settings), values, levels, plan.version)
        specs += [
            ConfigurationSpec(
                key=digest(content, mode), mode=mode, position=position, levels=levels
            )
            for mode in modes
            if mode != "gold" or system.retrieval(settings).takes_gold
        ]
    return specs


def _keys(item: Item) -> ItemSpec:
    # A corrected reference needs new verdicts, but not new answers. Its column is kept too.
    reference = item.get("reference")
    asked = {
        name: value
        for name, value in item.items()
        if name != "reference"
        and not (value == reference and name.lower() in USUAL_NAMES["reference"])
    }
    return ItemSpec(digest(asked), digest(item), None)


def _assign_blocks(spec: Spec, earlier: Spec | None) -> None:
    """Spread the blocks evenly over the items. An item that has begun keeps its block."""
    same = earlier is not None and earlier["blocks"] == spec["blocks"]
    had = {item.key: item.block for item in earlier["items"]} if earlier and same else {}
    used = Counter(had[item.key] for item in spec["items"] if item.key in had)
    for index in item_order(spec):
        item = spec["items"][index]
        if (block := had.get(item.key)) is None:
            block = min(range(len(spec["blocks"])), key=used.__getitem__)
            used[block] += 1
        spec["items"][index] = item._replace(block=block)


def _provenance() -> dict[str, str]:
    found = {"cafe_adapters": __version__, "python": platform.python_version()}
    for name in _FRAMEWORKS:
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    with contextlib.suppress(OSError, subprocess.SubprocessError):  # no git, or no repository
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        asked = subprocess.run(command, capture_output=True, text=True, timeout=5, check=True)
        found["git_commit"] = asked.stdout.strip()
    return found
