"""Saying which conclusions the correction changes, and why."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from cafe_adapters.analysis.intervals import ALPHA
from cafe_adapters.analysis.wording import Scale, between

_MUCH_WIDER = 1.2


def contrast_changes(contrasts: pd.DataFrame, scale: Scale) -> Iterator[str]:
    for row in contrasts.to_dict("records"):
        was, now = row["judge_p_adjusted"] < ALPHA, row["p_adjusted"] < ALPHA
        reversed_ = row["judge"] * row["corrected"] < 0
        if math.isnan(row["p"]) or (was == now and not (was and reversed_)):
            continue
        sign = math.copysign(1, row["judge"] if was else row["corrected"])
        ahead, behind = (f"{row['factor']}={row[name]}" for name in ("level", "versus"))
        if sign < 0:
            ahead, behind = behind, ahead
        lead, bias = (
            _signed(row, ("corrected", "low", "high"), sign, scale),
            _bias(row, sign, scale),
        )
        biased = row["bias_low"] > 0 or row["bias_high"] < 0
        claim = f"The judge puts {ahead} ahead of {behind} by {scale.points(sign * row['judge'])}"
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


def winner_change(configurations: pd.DataFrame, best: str, scale: Scale) -> Iterator[str]:
    """Only a rival whose whole interval is above the winner's counts, as there can be many."""
    ranked = configurations.dropna(subset="corrected").set_index("label")
    if best in ranked.index and ranked["low"].max() > ranked["high"][best]:
        rival = str(ranked["low"].idxmax())
        scores = (scale.score(ranked["corrected"][label]) for label in (best, rival))
        yield (
            f"The judge's best configuration is {best}, but people prefer {rival}: corrected, they "
            f"score {' and '.join(scores)}."
        )


def overall_summary(row: Any, scale: Scale) -> str:
    if math.isnan(row["low"]):
        return (
            f"With {row['rated']:,} answers rated by people, it is too early to correct the judge."
        )
    verdict = "The judge's excess over people is not significant"
    if row["bias_low"] > 0 or row["bias_high"] < 0:
        verdict = f"The judge is more {'lenient' if row['bias'] > 0 else 'severe'} than people"
    return (
        f"Corrected with people's ratings of {row['rated']:,} answers, the mean score is "
        f"{scale.score(row['corrected'])} ({between(row['low'], row['high'], scale.score)}), "
        f"against the judge's {scale.score(row['judge'])}. {verdict}: {_bias(row, 1, scale)}."
    )


def _bias(row: Any, sign: float, scale: Scale) -> str:
    return _signed(row, ("bias", "bias_low", "bias_high"), sign, scale)


def _signed(row: Any, columns: tuple[str, str, str], sign: float, scale: Scale) -> str:
    def plus(text: str) -> str:
        return text if text.startswith("-") else f"+{text}"

    value, *ends = (sign * row[name] for name in columns)
    low, high = (plus(scale.gap(end)) for end in sorted(ends))
    return f"{plus(scale.points(value))} ({low} to {high})"
