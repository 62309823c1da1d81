"""Which stage of a RAG system loses the score, and how it meets unanswerable questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cafe_adapters.analysis import diagnosis_sentences as say
from cafe_adapters.analysis import diagnosis_tables as tables
from cafe_adapters.analysis.strict_json import jsonable
from cafe_adapters.phrases import levels_text

_TABLES = ("retrieval", "failures", "headroom", "refusals")


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """Retrieval against generation, for each configuration.

    Each table has a row per configuration, the best first, and is empty if the items do not allow
    it. All have `configuration` (its number in `Result.answers`), `label`, `levels` and `items`.
    A figure `x` has its 95% interval in `x_low` and `x_high`, with the item as the sampling unit.
    Scores are shares of their scale, from 0 to 1.

    Attributes:
        criterion: What tells right answers from wrong ones, if anything does.
        best: The levels of the configuration that the sentences are about.
        retrieval: `recall`, `mrr` and `ndcg` of all that was retrieved.
        failures: Shares of the answers to answerable items, which add up to 1: `right`,
            `right_without_evidence`, `retrieval_fault` (wrong without the evidence),
            `generation_fault` (wrong with it) and `failed` (an error in place of an answer).
        headroom: `score`; `gold_score`, the score given the gold passages; its `source`, which is
            `"gold run"` or `"estimated"`; what a perfect `retrieval` or `generation` alone would
            gain; the `p` of their difference; and `fix_first`, a stage or `"unclear"`.
        refusals: `correct_refusals` and `fabrications` among the `unanswerable` items, and
            `false_refusals` among the others.
        advice: The sentence on which stage to fix first, if the failures can be split.
        findings: The best configuration's other figures, in sentences.
        notes: What changes the reading of the tables.
    """

    criterion: str | None
    best: dict[str, Any]
    retrieval: pd.DataFrame
    failures: pd.DataFrame
    headroom: pd.DataFrame
    refusals: pd.DataFrame
    advice: str | None
    findings: list[str]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Everything as strict JSON data."""
        return {name: jsonable(value) for name, value in vars(self).items()}

    def __repr__(self) -> str:
        sentences = [*filter(None, [self.advice]), *self.findings]
        heading = [f"For {_label(self.best)}:"] if sentences else []
        parts = ["\n".join([*heading, *sentences, *self.notes])]
        for name in _TABLES:
            if len(table := getattr(self, name)):
                shown = table.loc[:, ~table.columns.str.endswith(("_low", "_high"))]
                shown = shown.drop(columns=["configuration", "levels"])
                text = shown.to_string(index=False, float_format="{:z.3f}".format, na_rep="–")
                parts.append(f"{name.capitalize()}\n{text}")
        return "\n\n".join(parts)


def diagnose_stages(
    answers: pd.DataFrame,
    levels: Mapping[int, Mapping[str, Any]],
    *,
    criterion: str | None = None,
    is_rate: bool = True,
    notes: Sequence[str] = (),
) -> Diagnosis:
    """Diagnose each configuration.

    Args:
        answers: A row per answer, with `item` and `configuration`; the flags `failed`, `answerable`
            and `has_gold`; and, from 0 to 1 or NaN where unknown, `score`, `gold_score`, `recall`,
            `mrr`, `ndcg`, `evidence` (it was retrieved) and `refused`.
        levels: Each configuration's levels by its number, the best first.
        is_rate: Whether the scores are passes and fails.
    """
    found = {name: getattr(tables, name)(answers) for name in _TABLES}
    best = next(iter(levels))
    own = {name: rows[best] for name, rows in found.items() if best in rows}
    advice = None
    if "headroom" in own:
        advice = say.advice(own["headroom"], own["failures"], is_rate=is_rate)
        if own["headroom"]["source"] == "estimated":
            notes = [*notes, say.ESTIMATED]
    sentences = {"failures": say.split, "retrieval": say.retrieval, "refusals": say.refusals}
    return Diagnosis(
        criterion=criterion,
        best=dict(levels[best]),
        **{name: _frame(rows, levels) for name, rows in found.items()},
        advice=advice,
        findings=[write(own[name]) for name, write in sentences.items() if name in own],
        notes=list(notes),
    )


def _frame(rows: tables.Rows, levels: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"configuration": at, "label": _label(own), "levels": dict(own), **rows[at]}
        for at, own in levels.items()
        if at in rows
    )


def _label(levels: Mapping[str, Any]) -> str:
    return levels_text(levels) or "the system"
