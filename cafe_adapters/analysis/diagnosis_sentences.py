"""A configuration's diagnosis in words. Each function takes its row of one table."""

import math
from collections.abc import Mapping
from typing import Any

from cafe_adapters.analysis.wording import percent

Row = Mapping[Any, Any]

ESTIMATED = (
    "Retrieval's headroom is estimated from the answers that had their evidence. Those tend to be "
    "the easier questions, so it is likely too high. A gold-context run measures it."
)


def advice(headroom: Row, failures: Row, *, is_rate: bool) -> str:
    """Which stage to fix first."""
    unit = "points" if is_rate else "points in 100"

    def gain(stage: str) -> str:
        value, low, high = (100 * headroom[stage + end] for end in ("", "_low", "_high"))
        return f"{value:z.0f} {unit}" + ("" if math.isnan(low) else f" ({low:z.0f} to {high:z.0f})")

    first, count = headroom["fix_first"], headroom["items"]
    items = "this one item" if count == 1 else f"these {count:,} items"
    if failures["retrieval_fault"] + failures["generation_fault"] + failures["failed"] == 0:
        return f"Neither stage lost anything on {items}."
    if math.isnan(headroom["retrieval"]):
        detail = "too few answers had their evidence to tell what the generator would do with it"
    else:
        about = " an estimated" * (headroom["source"] == "estimated")
        detail = (
            f"perfect retrieval would gain{about} {gain('retrieval')}, "
            f"and perfect generation {gain('generation')}"
        )
    opening = f"Fix {first} first"
    if first == "retrieval" and headroom["source"] == "estimated" and headroom["retrieval"] > 0:
        # The estimate leans towards this verdict, so it cannot establish it.
        opening = "Retrieval may be the stage to fix first, which a gold-context run would settle"
    elif first == "unclear":
        opening = f"{items.capitalize()} cannot tell which stage to fix first"
    if failures["failed"] > max(failures["retrieval_fault"], failures["generation_fault"]):
        opening = f"Errors ({percent(failures['failed'])} of answers) cost more than either stage"
    return f"{opening}: {detail}."


def split(failures: Row) -> str:
    """Whose fault the wrong answers are."""
    sentence = (
        f"{_share(failures, 'retrieval_fault')} of answers are wrong without their evidence, which "
        f"is retrieval's fault, and {_share(failures, 'generation_fault')} are wrong with it, "
        "which is generation's."
    )
    if lucky := failures["right_without_evidence"]:
        sentence += f" {percent(lucky)} are right without it."
    return sentence


def retrieval(row: Row) -> str:
    return (
        f"Retrieval finds {_share(row, 'recall')} of the gold passages, with an MRR of "
        f"{row['mrr']:.2f} and an nDCG of {row['ndcg']:.2f}."
    )


def refusals(row: Row) -> str:
    parts = []
    if row["unanswerable"]:
        parts.append(
            f"rightly declines {_share(row, 'correct_refusals')} of the unanswerable items and "
            f"fabricates an answer to {percent(row['fabrications'])}"
        )
    if not math.isnan(row["false_refusals"]):
        parts.append(f"wrongly declines {_share(row, 'false_refusals')} of the answerable items")
    return f"The system {'; it '.join(parts)}."


def _share(row: Row, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return percent(row[name]) + ("" if math.isnan(low) else f" ({low:.0%} to {high:.0%})")
