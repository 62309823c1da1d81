"""Reading people's ratings as spreadsheets save them."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cafe_adapters.errors import DataError
from cafe_adapters.files.cells import readings
from cafe_adapters.files.tables import read_table
from cafe_adapters.rating.rubrics import Rubric


class HumanRating(NamedTuple):
    """One person's rating of one sampled answer.

    Attributes:
        key: The answer's key in the sample.
        rater: The person's name.
        score: A number on the rubric's scale, or a level's label. None means unrated.
        comment: Their reason, if they gave one.
    """

    key: str
    rater: str
    score: Any
    comment: str | None = None


class SheetRow(NamedTuple):
    """A row as text, with "" for whatever the sheet lacks. `where` is for messages."""

    where: str
    answer: str
    rating: HumanRating


def read_sheet(path: Path) -> list[SheetRow]:
    """The rows that have a key or a score."""
    table = read_table(path, expect=("key", "question", "answer", "score", "comment"))
    for name in ("key", "score"):
        if not table.matching([name]):
            raise DataError(
                f"{table.name} has no column {name!r}, only {table.columns[:10]}. "
                "Use a sheet that answer_sheet wrote, and keep its header."
            )
    columns = [
        table.texts(name) if table.matching([name]) else [""] * len(table)
        for name in ("answer", *HumanRating._fields)
    ]
    return [
        SheetRow(table.where(position), answer, HumanRating(key.lower(), rater, score, comment))
        for position, (answer, key, rater, score, comment) in enumerate(zip(*columns, strict=True))
        if key or score
    ]


def check_alignment(rows: Sequence[SheetRow], answers: Mapping[str, str]) -> None:
    """Refuse a sheet on which answers stand beside each other's keys.

    Text that merely differs from what was written is accepted, as spreadsheets and people alter it.
    """
    rows = [row for row in rows if row.rating.key in answers]
    written = {row.rating.key: _gist(answers[row.rating.key]) for row in rows}
    others = set(written.values()) - {""}
    moved = [
        row.where
        for row in rows
        if (shown := _gist(row.answer)) != written[row.rating.key] and shown in others
    ]
    if len(moved) > 1:
        raise DataError(
            f"In {moved[0]} and {len(moved) - 1:,} more, the answer belongs to another row's key, "
            "as if the columns were sorted without the key. Undo the sort, then sort whole rows."
        )


def _gist(text: str) -> str:
    return "".join(filter(str.isalnum, text[:1_000]))[:200]


def read_score(value: Any, rubric: Rubric) -> float | None:
    """The score that a person means, or None for a blank or a mark such as "n/a".

    Raises:
        ValueError: It is off the scale, or could be either of two scores.
    """
    if not isinstance(value, str):
        return None if value is None or value != value else rubric.check(value)
    numbers = set(readings(value).values())
    if numbers == {None}:
        with contextlib.suppress(ValueError):  # a level may be labelled "None"
            return rubric.check(value)
        return None
    # 50% reads as 0.5, which is not what it means on a scale up to 100.
    percentage = "%" in value and (rubric.low, rubric.high) != (0, 1)
    scores = set()
    if any(map(str.isdigit, value)) and not percentage:
        for number in numbers:
            with contextlib.suppress(ValueError):
                scores.add(rubric.check(number))
    if len(scores) > 1:
        raise ValueError(f"{value!r} could be {min(scores):g} or {max(scores):g}")
    return scores.pop() if scores else rubric.check(value)
