"""`analyze`: a table of scores from any tool."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cafe_adapters.cli import reports
from cafe_adapters.cli.output import AsJson, given

_COLUMNS = "COLUMN[,...]"


def analyze(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")],
    factors: Annotated[
        list[str],
        typer.Option("--factors", "--factor", metavar=_COLUMNS, help="The columns of levels."),
    ],
    scale: Annotated[
        Literal["ordinal", "binary", "numeric"], typer.Option(help="It chooses the model.")
    ],
    score: Annotated[str, typer.Option(help="The column of scores.")] = "score",
    item: Annotated[str, typer.Option(help="The column of question ids.")] = "item",
    answer: Annotated[
        list[str] | None,
        typer.Option(metavar=_COLUMNS, help="What identifies an answer that has several rows."),
    ] = None,
    cost: Annotated[str | None, typer.Option(help="The column of costs.")] = None,
    latency: Annotated[str | None, typer.Option(help="The column of latencies.")] = None,
    interactions: reports.Interactions = None,
    engine: reports.Engine = None,
    max_cost: reports.MaxCost = None,
    max_latency: reports.MaxLatency = None,
    html: reports.Html = None,
    export: reports.Export = None,
    format: reports.Format = "markdown",
    as_json: AsJson = False,
) -> None:
    """Analyse a long table of scores, with one row per answer."""
    from cafe_adapters import score_tables

    options = given(cost=cost, latency=latency, max_cost=max_cost, max_latency=max_latency)
    options |= given(interactions=interactions, engine=engine, answer=answer and _names(answer))
    analysis = score_tables.analyze(
        file, score=score, item=item, factors=_names(factors), scale=scale, **options
    )
    reports.print_report(analysis, as_json=as_json, html=html, export=export, format=format)


def _names(lists: list[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]
