"""Saying which conclusions the correction changes, and why."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from cafe_adapters.analysis.intervals import ALPHA

_MUCH_WIDER = 1.2


def contrast_changes(contrasts: pd.DataFrame) -> Iterator[str]:
    for row in contrasts.to_dict("records"):
        was, now = row["judge_p_adjusted"] < ALPHA, row["p_adjusted"] < ALPHA
        reversed_ = row["judge"] * row["corrected"] < 0
        if math.isnan(row["p"]) or (was == now and not (was and reversed_)):
            continue
        sign = math.copysign(1, row["judge"] if was else row["corrected"])
        ahead, behind = (f"{row['factor']}={row[name]}" for name in ("level", "versus"))
        if sign < 0:
            ahead, behind = behind, ahead
        lead, bias = _signed(row, "corrected", "low", "high", sign), _bias(row, sign)
        biased = row["bias_low"] > 0 or row["bias_high"] < 0
        claim = f"The judge puts {ahead} ahead of {behind} by {sign * row['judge']:.2f}"
        if not was:
            cause = f" The judge was biased: it moved the lead by {bias}." if biased else ""
            yield f"People put {ahead} ahead of {behind} by {lead}, which the judge missed.{cause}"
        elif now:
            yield f"{claim}, but people find the reverse: {lead}. The judge was biased."
        elif biased and sign * row["bias"] > 0:
            yield (
                f"{claim}, but the judge was biased: it overstates that lead by {bias}. "
                f"Corrected, it is {lead} and no longer significant."
            )
        elif row["high"] - row["low"] < _MUCH_WIDER * (row["judge_high"] - row["judge_low"]):
            yield (
                f"{claim}. Corrected, that is {lead} and no longer significant. It was a close "
                "call, and the ratings do not show that the judge overstates it."
            )
        else:
            yield (
                f"{claim}. Corrected, that is {lead} and no longer significant, because the "
                f"interval is wider with only {row['rated']:,} answers rated. They do not show "
                "that the judge overstates it; rate more to settle this."
            )


def winner_change(configurations: pd.DataFrame, best: str) -> Iterator[str]:
    """Only a rival whose whole interval is above the winner's counts, as there can be many."""
    ranked = configurations.dropna(subset="corrected").set_index("label")
    if best in ranked.index and ranked["low"].max() > ranked["high"][best]:
        rival = ranked["low"].idxmax()
        yield (
            f"The judge's best configuration is {best}, but people prefer {rival}: corrected, they "
            f"score {ranked['corrected'][best]:.2f} and {ranked['corrected'][rival]:.2f}."
        )


def overall_summary(row: Any) -> str:
    if math.isnan(row["low"]):
        return (
            f"With {row['rated']:,} answers rated by people, it is too early to correct the judge."
        )
    verdict = "The judge's excess over people is not significant"
    if row["bias_low"] > 0 or row["bias_high"] < 0:
        verdict = f"The judge is more {'lenient' if row['bias'] > 0 else 'severe'} than people"
    return (
        f"Corrected with people's ratings of {row['rated']:,} answers, the mean score is "
        f"{row['corrected']:.2f} ({row['low']:.2f} to {row['high']:.2f}), against the judge's "
        f"{row['judge']:.2f}. {verdict}: {_bias(row, 1)}."
    )


def _bias(row: Any, sign: float) -> str:
    return _signed(row, "bias", "bias_low", "bias_high", sign)


def _signed(row: Any, value: str, low: str, high: str, sign: float) -> str:
    ends = sorted((sign * row[low], sign * row[high]))
    return f"{sign * row[value]:+z.2f} ({ends[0]:+z.2f} to {ends[1]:+z.2f})"
