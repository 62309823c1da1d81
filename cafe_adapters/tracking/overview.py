"""What the parent run shows: the conclusion, the models' results, the report and provenance."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from cafe_adapters import reporting
from cafe_adapters.analysis import Analysis
from cafe_adapters.errors import InputError
from cafe_adapters.tracking.configurations import answer_table, configuration_name
from cafe_adapters.tracking.feedback import scores_by_answer
from cafe_adapters.tracking.names import file_names
from cafe_adapters.tracking.runs import Content

if TYPE_CHECKING:
    from cafe_adapters.result import Result

REPORT = "report.html"

_TABLES = ("terms", "coefficients", "contrasts", "levels", "configurations", "variance_components")
_MOST_METRICS = 50  # of one kind; the tables hold the rest


def fit_criteria(result: "Result") -> tuple[dict[str, Analysis], list[str]]:
    """The analysis of each criterion that has one, and a sentence on each that has none."""
    analyses, notes = {}, []
    for criterion in result.rubrics:
        try:
            analyses[criterion] = result.analyze(criterion)
        except InputError as error:
            unrated = result.scores(criterion)["score"].isna().all()
            notes.append(
                f"{criterion} has no scores yet."
                if unrated
                else f"{criterion} is not analysed. {error}"
            )
    if not result.rubrics:
        notes.append("The answers are not rated, so the configurations are not ranked.")
    return analyses, notes


def describe_study(
    result: "Result", analyses: Mapping[str, Analysis], notes: Sequence[str]
) -> Content:
    record = result.record
    content = Content(
        name=f"{result.name}, run {record.run}",
        tags=_provenance(result),
        metrics={
            "spent/system_usd": result.spending.system_usd,
            "spent/judge_usd": result.spending.judge_usd,
        },
        tables={"factors": _factor_table(result)},
    )
    for criterion, stem in file_names(analyses).items():
        _add_analysis(content, criterion, stem, analyses[criterion])
        _add_reliability(content, criterion, stem, result)
    if result.gold is not None:
        content.tables["gold_context_diagnostic"] = _gold_table(result.gold)

    sentences = list(notes)
    if analysis := analyses.get(next(iter(result.rubrics), "")):
        conclusion = reporting.conclusion(result)
        sentences = [*conclusion, *notes]
        content.tags["cafe.conclusion"] = " ".join(conclusion)
        if analysis.best:
            content.tags["cafe.best"] = configuration_name(analysis.best)
        content.files[REPORT] = result.html().encode(errors="replace")
        figures = reporting.figures(result)
        for name, stem in file_names(figures).items():
            image = io.BytesIO()
            figures[name].savefig(image, format="png")
            content.files[f"plots/{stem}.png"] = image.getvalue()
    content.note = "\n\n".join(map(_as_markdown, sentences))
    return content


def _add_analysis(content: Content, criterion: str, stem: str, analysis: Analysis) -> None:
    for name in _TABLES:
        table = getattr(analysis, name)
        # The UI shows only plain cells, and these repeat other columns.
        table = table.drop(columns=["levels", "factors"], errors="ignore")
        content.tables[f"{stem}.{name}"] = table
    metrics = {
        "model/log_likelihood": analysis.log_likelihood,
        "model/item_sd": analysis.item_sd,
        "model/items": analysis.n_items,
    }
    for term in analysis.terms.head(_MOST_METRICS).to_dict("records"):
        for name in ("p_adjusted", "share", "partial_eta_sq"):
            metrics[f"effect/{term['term']}/{name}"] = term[name]
    for row in analysis.coefficients.head(_MOST_METRICS).to_dict("records"):
        metrics[f"coefficient/{row['name']}"] = row["estimate"]
    content.metrics |= {f"{criterion}/{name}": value for name, value in metrics.items()}


def _add_reliability(content: Content, criterion: str, stem: str, result: "Result") -> None:
    if (reliability := result.reliability(criterion)) is None:
        return
    content.tables[f"{stem}.reliability"] = reliability.agreement
    for row in reliability.agreement.to_dict("records"):
        rater = f"/{row['rater']}" if isinstance(row["rater"], str) else ""
        content.metrics[f"{criterion}/alpha/{row['comparison']}{rater}"] = row["alpha"]


def _provenance(result: "Result") -> dict[str, str]:
    record, spec = result.record, result.record.spec
    raters = [
        {name: rater[name] for name in ("name", "kind", "passes", "settings")}
        for rater in spec["raters"]
    ]
    facts = {
        "state": "finished" if result.complete else "partial",
        "system": spec["system"],
        "design": spec["design"],
        "dataset": spec["dataset"]["name"],
        "dataset_fingerprint": spec["dataset"]["fingerprint"],
        "items": len(record.items),
        "replications": spec["replications"],
        "seed": spec["seed"],
        "rubrics": json.dumps(spec["rubrics"], ensure_ascii=False),
        "raters": json.dumps(raters, ensure_ascii=False),
    }
    for name, value in spec["provenance"].items():
        facts[name if name == "git_commit" else f"version.{name}"] = value
    return {f"cafe.{name}": str(value) for name, value in facts.items()}


def _factor_table(result: "Result") -> pd.DataFrame:
    """Each level in full, since a param holds only its label."""
    rows = [
        (factor["name"], str(label), detail)
        for factor in result.record.spec["factors"]
        for label, detail in zip(factor["labels"], factor["details"], strict=False)
    ]
    return pd.DataFrame(rows, columns=["factor", "level", "in full"])


def _gold_table(gold: "Result") -> pd.DataFrame:
    """Answers from gold passages. They get no run, where they would look like a contender."""
    items = {item["id"]: item for item in gold.record.items}
    names = {
        each["position"]: configuration_name(each["levels"])
        for each in gold.record.spec["configurations"]
    }
    table = answer_table(gold.answers, items, scores_by_answer(gold))
    table.insert(0, "configuration", gold.answers["configuration"].map(names))
    return table


def _as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#|~&]", r"\\\g<0>", text)
