"""The tables of a RAG diagnosis, from a row per answer. `diagnose_stages` names the columns."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from cafe_adapters.analysis.intervals import (
    ALPHA,
    Floats,
    estimate,
    mean_interval,
    paired_difference,
)

RETRIEVAL = ("recall", "mrr", "ndcg")
OUTCOMES = ("right", "right_without_evidence", "retrieval_fault", "generation_fault", "failed")
REFUSALS = ("correct_refusals", "fabrications", "false_refusals")

FEWEST_WITH_EVIDENCE = 10
"""Items with their evidence, below which the generator's skill is not estimated from them."""

_SHARE = (0.0, 1.0)

Rows = dict[int, dict[str, float | str]]
"""Columns by configuration."""


def retrieval(answers: pd.DataFrame) -> Rows:
    """Mean recall, MRR and nDCG."""
    known = answers[answers["recall"].notna()]
    return _shares(known, {name: known[name] for name in RETRIEVAL})


def failures(answers: pd.DataFrame) -> Rows:
    """Five shares that add up to 1. A partly right answer is split between right and wrong."""
    scored = _attributable(answers)
    return _shares(scored, _outcomes(scored))


def refusals(answers: pd.DataFrame) -> Rows:
    """Rates among the answers that were given, if some item is unanswerable."""
    given = answers[answers["refused"].notna()]
    refused, answerable = given["refused"], given["answerable"]
    if answerable.all():
        return {}
    rates = refused.mask(answerable), 1 - refused.mask(answerable), refused.where(answerable)
    rows = _shares(given, dict(zip(REFUSALS, rates, strict=True)))
    counts = given[~answerable].groupby("configuration")["item"].nunique()
    return {at: {**row, "unanswerable": int(counts.get(at, 0))} for at, row in rows.items()}


def headroom(answers: pd.DataFrame) -> Rows:
    """What making one stage perfect would gain, the other left as it is."""
    scored = _attributable(answers)
    given = ~scored["failed"]
    columns = {
        **_outcomes(scored),
        "score": scored["score"],
        "gold_score": scored["gold_score"],
        "gold_gain": (scored["gold_score"] - scored["score"]).where(given, 0.0),
    }
    items = _by_item(scored, columns)
    records = items.astype(float).to_records(index=False).view(np.ndarray)
    found, starts = np.unique(items.index.get_level_values(0), return_index=True)
    parts = zip(found.tolist(), np.split(records, starts)[1:], strict=True)
    return {at: _headroom(own) for at, own in parts}


def _headroom(items: np.ndarray) -> dict[str, float | str]:
    """From one configuration's record for each item."""
    has_gold_score = ~np.isnan(items["gold_score"])
    if measured := has_gold_score.sum() > 1:
        items = items[has_gold_score]
        gold_score, gain = float(items["gold_score"].mean()), items["gold_gain"]
    else:
        gold_score, gain = _without_gold_run(items)
    generation = items["generation_fault"]
    # With next to no evidence found, the faults themselves are all there is to compare.
    lead = (items["retrieval_fault"] if math.isnan(gold_score) else gain) - generation
    gap = paired_difference(lead, bounds=_SHARE)
    first = "retrieval" if gap.difference > 0 else "generation"
    return {
        "items": len(items),
        "score": float(items["score"].mean()),
        "gold_score": gold_score,
        "source": "gold run" if measured else "estimated",
        **_columns("retrieval", *paired_difference(gain, bounds=_SHARE)[:3]),
        **_columns("generation", *mean_interval(generation, bounds=_SHARE)[:3]),
        "p": gap.p,
        "fix_first": first if gap.p < ALPHA else "unclear",
    }


def _without_gold_run(items: np.ndarray) -> tuple[float, Floats]:
    """Take it that answers without their evidence would do as well as those that had it."""
    found = items["right"] + items["generation_fault"]
    missed = items["right_without_evidence"] + items["retrieval_fault"]
    if (found > 0).sum() < FEWEST_WITH_EVIDENCE:
        return math.nan, missed * math.nan
    skill = float(items["right"].sum() / found.sum())
    # This term adds up to zero. It carries the uncertainty of `skill` into the interval.
    doubt = (items["right"] - skill * found) * missed.sum() / found.sum()
    return skill, skill * missed - items["right_without_evidence"] + doubt


def _attributable(answers: pd.DataFrame) -> pd.DataFrame:
    known = answers["evidence"].notna() | answers["failed"]
    wanted = answers["has_gold"] & answers["answerable"] & answers["score"].notna() & known
    # Errors alone say nothing of a configuration whose passages or scores are unknown.
    seen = (wanted & ~answers["failed"]).groupby(answers["configuration"]).transform("any")
    return answers[wanted & seen]


def _outcomes(scored: pd.DataFrame) -> dict[str, pd.Series]:
    score, failed = scored["score"], scored["failed"]
    found, missed = scored["evidence"].mask(failed, 0.0), (1 - scored["evidence"]).mask(failed, 0.0)
    shares = score * found, score * missed, (1 - score) * missed, (1 - score) * found, failed * 1.0
    return dict(zip(OUTCOMES, shares, strict=True))


def _by_item(answers: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame(columns).groupby([answers["configuration"], answers["item"]]).mean()


def _shares(answers: pd.DataFrame, columns: Mapping[str, pd.Series]) -> Rows:
    grouped = _by_item(answers, columns).groupby(level=0)
    sizes = grouped.size()
    rows: Rows = {at: {"items": int(size)} for at, size in zip(sizes.index, sizes, strict=True)}
    means, errors, counts = grouped.mean(), grouped.sem(), grouped.count()
    for name in columns:
        for at, *summary in zip(sizes.index, means[name], errors[name], counts[name], strict=True):
            rows[at] |= _columns(name, *estimate(*summary, bounds=_SHARE)[:3])
    return rows


def _columns(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}
