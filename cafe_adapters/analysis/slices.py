"""Means within each value of an item column."""

from typing import Any

import numpy as np
import pandas as pd

from cafe_adapters.analysis.answers import Answers
from cafe_adapters.analysis.columns import labels
from cafe_adapters.analysis.inference import Inference
from cafe_adapters.analysis.intervals import Estimate, mean_interval
from cafe_adapters.analysis.means import configuration_means, frame, level_table
from cafe_adapters.errors import DataError, InputError, suggest

_MAX_SLICES = 1_000
_COLUMNS = {
    "overall": [*Estimate._fields],
    "levels": ["factor", "level", *Estimate._fields, "answers"],
    "configurations": ["label", "levels", *Estimate._fields],
}


def slice_table(
    table: pd.DataFrame, answers: Answers, column: str, by: str, order: int
) -> pd.DataFrame:
    if by not in _COLUMNS:
        raise InputError(f"Slices cannot be made by {by!r}. {suggest(by, _COLUMNS)}")
    codes, values = labels(table, column)
    if len(values) > _MAX_SLICES:
        raise DataError(
            f"Column {column!r} has {len(values):,} values, and at most {_MAX_SLICES:,} slices "
            "are made. Group its values first."
        )
    rows = []
    for code, value in enumerate(values):
        if (keep := (codes == code) & ~np.isnan(answers.score)).any():
            rows += [(value, *row) for row in _rows(answers.subset(keep), by, order)]
    kept = ["slice", "level"] if by == "levels" else ["slice"]
    return frame(rows, ["slice", *_COLUMNS[by]], labels=kept)


def _rows(part: Answers, by: str, order: int) -> list[Any]:
    if by == "overall":
        return [mean_interval(np.nanmean(part.cells, axis=1), bounds=part.bounds)]
    inference = Inference(part, order)
    if by == "levels":
        return list(level_table(inference).itertuples(index=False))
    found = configuration_means(part.cells, inference.terms.matrix).estimates(inference)
    pairs = zip(part.grid, found, strict=True)
    return [(part.label(codes), part.describe(codes), *each) for codes, each in pairs]
