"""The section on retrieval against generation, and its sentence in the conclusion."""

from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from cafe_adapters.analysis.wording import between, decimal, percent, whole
from cafe_adapters.reporting.blocks import Column, Section, Table, numbers, words
from cafe_adapters.reporting.facts import Facts, Row, rows
from cafe_adapters.reporting.score_sections import configuration_columns

_TITLE = "Retrieval and generation"
_MEASURES = {"recall": "Recall", "mrr": "MRR", "ndcg": "nDCG"}


def stage_to_fix(facts: Facts) -> Iterator[str]:
    if (found := facts.diagnosis) and found.advice and facts.scores:
        several = len(facts.scores.configurations) > 1
        opening = f"With {facts.scores.label(found.best)}, {found.advice[0].lower()}"
        yield opening + found.advice[1:] if several else found.advice


def diagnosis(facts: Facts) -> Section:
    if (found := facts.diagnosis) is None:
        return Section(_TITLE)

    def leading(table: pd.DataFrame) -> tuple[list[Row], list[Column]]:
        own = rows(table)
        if facts.scores:
            return own, list(configuration_columns(facts.scores, own))
        return own, [words("Configuration", (row["label"] for row in own))]

    own, columns = leading(found.headroom)
    columns += [_figure(name.title(), own, name, _points) for name in ("retrieval", "generation")]
    columns.append(words("Fix first", (row["fix_first"] for row in own)))
    caption = f"Points in 100 of {found.criterion} that making only this stage perfect would gain."
    if estimated := sum(row["source"] == "estimated" for row in own):
        caption += " Retrieval's is an estimate."
        if estimated < len(own):
            caption = caption.removesuffix(".") + " where there was no gold-context run."
    tables = [Table("headroom", "Headroom", columns, caption)]

    own, columns = leading(found.failures)
    titles = {
        "retrieval_fault": "Retrieval's fault",
        "generation_fault": "Generation's fault",
        "right_without_evidence": "Right without evidence",
        "failed": "Errors",
    }
    columns += [_figure(title, own, name, percent) for name, title in titles.items()]
    caption = "Shares of all answers. A wrong one is retrieval's fault if it lacked a gold passage."
    tables.append(Table("faults", "Whose fault", columns, caption, in_text=False))

    own, columns = leading(found.retrieval)
    columns += [_figure(title, own, name, decimal) for name, title in _MEASURES.items()]
    tables.append(Table("retrieval", "Retrieval", columns, in_text=found.headroom.empty))

    own, columns = leading(found.refusals)
    for name in ("correct_refusals", "fabrications", "false_refusals"):
        columns.append(_figure(name.replace("_", " ").capitalize(), own, name, percent))
    columns.append(numbers("Unanswerable", own, "unanswerable", whole))
    tables.append(Table("refusals", "Refusals", columns))

    sentences = list(found.findings)
    if sentences and max(len(table.rows) for table in tables) > 1:
        sentences[0] = f"In the first configuration below: {sentences[0]}"
    return Section(_TITLE, tables, [*sentences, *found.notes])


def _figure(title: str, own: Sequence[Row], name: str, show: Callable[[float], str]) -> Column:
    """A figure with its 95% interval in one cell."""
    ends = {title: name, f"{title} low": f"{name}_low", f"{title} high": f"{name}_high"}
    data = {heading: [row[column] for row in own] for heading, column in ends.items()}
    cells = [
        show(value) + ("" if pd.isna(low) else f" ({between(low, high, show)})")
        for value, low, high in zip(*data.values(), strict=True)
    ]
    return Column(title, cells, data, numeric=True)


def _points(share: float) -> str:
    return decimal(100 * share, 0)
