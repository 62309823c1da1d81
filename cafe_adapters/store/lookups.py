"""What readers of a run look up in its stored rows."""

import json
from typing import Any

from cafe_adapters.store.record import Record
from cafe_adapters.store.rows import Answer, RaterSpec, Spec

CELL_COLUMNS = ["item", "configuration", "replicate"]
"""The columns that identify a cell in a result's tables."""


def output_of(answer: Answer) -> Any:
    """What the system returned, or `None` if it gave no answer."""
    return json.loads(answer.output or "null")


def details_of(answer: Answer) -> dict[str, Any]:
    """Its `stages`, `passages`, `fields` and so on. Empty if it was read without them."""
    details: dict[str, Any] = json.loads(answer.details or "{}")
    return details


def took_gold(record: Record) -> set[int]:
    """The configurations whose gold-context answers were really given the gold passages."""
    took = set()
    for _, _, configuration, answer in record.cells(details=True):
        waiting = configuration["mode"] == "gold" and configuration["position"] not in took
        if waiting and details_of(answer).get("gold_used"):
            took.add(configuration["position"])
    return took


def raters_of(spec: Spec, criterion: str) -> list[RaterSpec]:
    """The judges, metrics and people that rate a criterion."""
    return [each for each in spec["raters"] if each["rubric"]["name"] == criterion]


def judges_of(spec: Spec, criterion: str) -> list[RaterSpec]:
    """`raters_of` without the people."""
    return [each for each in raters_of(spec, criterion) if each["kind"] != "human"]
