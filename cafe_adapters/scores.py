"""From verdicts to one score per answer, which is what the analysis takes."""

from typing import Any

import pandas as pd

from cafe_adapters.analysis import Analysis, analyze
from cafe_adapters.analysis.passes import combine_passes
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.store.record import Record

_ANSWER = ["item", "configuration", "replicate"]


def score_answers(answers: pd.DataFrame, verdicts: pd.DataFrame, rubric: Rubric) -> pd.DataFrame:
    """`answers` with a `score` column.

    Passes and panels are combined. People count only where no judge or metric rates the criterion;
    otherwise they check the judge. A failed answer takes the lowest score, and a missing answer or
    verdict takes none.
    """
    verdicts = verdicts[verdicts["criterion"] == rubric.name]
    automatic = verdicts["rater_kind"] != "human"
    verdicts = verdicts[automatic] if automatic.any() else verdicts
    scored = verdicts.dropna(subset="score")
    combined = combine_passes(scored, keys=_ANSWER, score="score", scale=rubric.scale)
    scores = answers.merge(combined[[*_ANSWER, "score"]], on=_ANSWER, how="left")

    # An item to which the criterion does not apply stays out of it, even where the system failed.
    exempt = set(verdicts.loc[verdicts["error"].isna(), "item"]) - set(scored["item"])
    failed = (scores["status"] == "failed") & ~scores["item"].isin(exempt)
    scores.loc[failed, "score"] = float(rubric.low)
    return scores


def analyze_scores(
    scores: pd.DataFrame, record: Record, rubric: Rubric, **options: Any
) -> Analysis:
    """Analyse a run as its design demands. The items' own columns come along, for slices."""
    spec = record.spec
    items = pd.DataFrame.from_records(record.items).set_index("id")
    columns = items.columns.difference([*scores.columns, "gold_passages", "_inputs"], sort=False)
    settled: dict[str, Any] = {
        "score": "score",
        "item": "item",
        "factors": [factor["name"] for factor in spec["factors"]],
        "levels": {factor["name"]: factor["labels"] for factor in spec["factors"]},
        "scale": rubric.scale,
        "bounds": (rubric.low, rubric.high),
        "cost": "cost_usd",
        "latency": "latency_s",
        "candidates": spec["candidates"] or None,
    }
    return analyze(scores.join(items[columns], on="item"), **{**settled, **options})
