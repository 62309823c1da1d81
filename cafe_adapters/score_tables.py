"""`ca.analyze`: the analysis of a long table of scores from any tool, in memory or in a file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cafe_adapters import analysis, reporting
from cafe_adapters.analysis.columns import RowError, column, refuse_rows
from cafe_adapters.analysis.passes import PASS_COLUMNS
from cafe_adapters.errors import DataError
from cafe_adapters.files.tables import Table, read_table

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})([.,](0|\d*[1-9]))?")


class TableAnalysis(analysis.Analysis):
    """An `Analysis` with reports. A study's come from its `Result`, which adds the caveats."""

    def __init__(self, found: analysis.Analysis) -> None:
        vars(self).update(vars(found))

    def report(self) -> str:
        """The conclusion in plain sentences, then the tables."""
        return reporting.text_report(self)

    def html(self, path: str | Path | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        return reporting.html_report(self, path=path)

    def _repr_html_(self) -> str:
        return reporting.notebook_view(self)


def analyze(
    table: Any, *, score: str, item: str, factors: Sequence[str], scale: str, **options: Any
) -> TableAnalysis:
    """Find which factors drive the scores in a long table, and which configuration is best.

    Args:
        table: A row per answer: a DataFrame, a list of dicts, or the path of a CSV, TSV, JSON,
            JSON Lines, Parquet or xlsx file.
        score: The column of scores. Higher is better, and a blank is missing.
        item: The column that says which question a row is about.
        factors: The columns of levels. Two that differ only in letter case or spaces are refused,
            unless `levels` lists them.
        scale: `"ordinal"`, `"binary"` or `"numeric"`. It chooses the model.
        **options: `interactions`, `engine`, `cost`, `latency` and the others of
            `cafe_adapters.analysis.analyze`.
    """
    factors = [factors] if isinstance(factors, str) else list(factors)
    read = None
    if not isinstance(table, pd.DataFrame):
        read = read_table(table, expect=[score, item, *factors])
        answer = options.get("answer") or ()
        texts = [item, *([answer] if isinstance(answer, str) else answer)]
        amounts = [score, *filter(None, (options.get("cost"), options.get("latency")))]
        table = _typed(read, texts=texts, amounts=amounts, factors=factors)
    try:
        for name in factors:
            if name not in (options.get("levels") or ()):
                _refuse_look_alikes(table, name)
        return TableAnalysis(
            analysis.analyze(table, score=score, item=item, factors=factors, scale=scale, **options)
        )
    except RowError as error:
        if read is None:
            raise
        where = read.where(error.position)
        raise DataError(f"In {where}, column {error.name!r}: {error.fault}") from None


def _refuse_look_alikes(table: pd.DataFrame, name: str) -> None:
    """`small` beside `Small ` is either a slip or two levels, and a guess changes the findings."""
    cells = column(table, name)
    usual: dict[str, str] = {}
    for level, _ in Counter(each for each in cells.tolist() if isinstance(each, str)).most_common():
        if (other := usual.setdefault(_folded(level), level)) != level:
            reason = (
                f"differs from {other!r} only in letter case, spaces or the like. Spell the two "
                "alike if they are one level, or else rename one"
            )
            refuse_rows(table, name, cells.isin([level]), reason)


def _folded(level: str) -> str:
    words = unicodedata.normalize("NFKC", level).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".")


def _typed(
    table: Table, *, texts: Sequence[str], amounts: Sequence[str], factors: Sequence[str]
) -> pd.DataFrame:
    """The table with the named columns spelled as the caller spells them, whatever the format."""
    special = (*PASS_COLUMNS, "replicate", "criterion")
    texts = [*texts, *(name for name in special if table.matching([name]))]
    columns: dict[str, pd.Series[Any]] = {}
    columns |= {name: pd.Series(table.texts(name), dtype=object) for name in texts}
    columns |= {name: pd.Series(table.numbers(name), dtype=float) for name in amounts}
    columns |= {name: pd.Series(_levels(table.texts(name)), dtype=object) for name in factors}
    for name in factors:
        if len(table) and columns[name].isna().all():
            raise DataError(f"In {table.name}, the column {name!r} is empty, so it has no levels.")
    for name in table.cells.keys() - set(map(table.find, columns)):
        columns[name] = pd.Series(table.values(name), dtype=object)
    return pd.DataFrame(columns)


def _levels(cells: list[str]) -> list[Any]:
    """Numbers where every level is plainly one, so that 2 comes before 10. `007` stays text."""
    found = set(cells) - {""}
    levels: dict[str, Any] = {cell: unicodedata.normalize("NFC", cell) for cell in found}
    if all(map(_PLAIN_NUMBER.fullmatch, found)) and not any(
        re.search(r",\d{3}$", c) for c in found
    ):
        numbers = {cell: float(cell.replace(",", ".")) for cell in found}
        levels = {cell: int(n) if n.is_integer() else n for cell, n in numbers.items()}
    return [levels.get(cell) for cell in cells]
