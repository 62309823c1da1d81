"""The commands that work on stored studies: `report`, `compare`, `sheet` and `log`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cafe_adapters.cli import reports
from cafe_adapters.cli.output import AsJson, Criterion, Exit, given, show
from cafe_adapters.cli.running import TrackingUri
from cafe_adapters.errors import InputError

if TYPE_CHECKING:
    from cafe_adapters.result import Result

_STUDY = (
    "A study's name or its file. STUDY@2 is its second run, STUDY@-2 the one before its latest."
)
Stored = Annotated[str, typer.Argument(metavar="[STUDY]", help=_STUDY)]
Levels = Annotated[list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="May be repeated.")]


def report(
    study: Stored = ".cafe",
    criterion: Criterion = None,
    interactions: reports.Interactions = None,
    engine: reports.Engine = None,
    max_cost: reports.MaxCost = None,
    max_latency: reports.MaxLatency = None,
    html: reports.Html = None,
    export: reports.Export = None,
    format: reports.Format = "markdown",
    as_json: AsJson = False,
) -> None:
    """Print the report of a stored study, finished or not."""
    options = given(criterion=criterion, interactions=interactions, engine=engine)
    options |= given(max_cost=max_cost, max_latency=max_latency)
    reports.print_report(
        _open(study), as_json=as_json, html=html, export=export, format=format, **options
    )


def compare(
    first: Annotated[str, typer.Argument(metavar="[STUDY]", help=_STUDY)] = ".cafe",
    second: Annotated[
        str | None, typer.Argument(metavar="[CANDIDATE_STUDY]", help="To compare two runs.")
    ] = None,
    baseline: Levels = None,
    candidate: Levels = None,
    margin: Annotated[
        float | None, typer.Option(help="The largest drop that you accept (5% of the scale).")
    ] = None,
    criterion: Criterion = None,
    allow_other_judge: Annotated[
        bool, typer.Option("--allow-other-judge", help="Decide although the judges differ.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two configurations or two runs, for a CI gate.

    Exits with 0 if the candidate is better or not worse, 1 if it is worse, 4 if inconclusive.
    """
    from cafe_adapters import comparison

    found = comparison.compare(
        _open(first),
        None if second is None else _open(second),
        baseline=_levels(baseline),
        candidate=_levels(candidate),
        margin=margin,
        criterion=criterion,
        allow_other_judge=allow_other_judge,
    )
    show(as_json, found.to_dict, lambda: found)
    if not found.passed:
        raise typer.Exit(Exit.WORSE if found.outcome == "worse" else Exit.INCONCLUSIVE)


def sheet(
    study: Stored = ".cafe",
    write: Annotated[Path | None, typer.Option(help="The CSV or xlsx sheet to write.")] = None,
    read: Annotated[
        list[Path] | None, typer.Option(help="A filled sheet. May be repeated.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="How many answers to draw.")] = None,
    rater: Annotated[str | None, typer.Option(help="Who filled the sheet.")] = None,
    criterion: Criterion = None,
    as_json: AsJson = False,
) -> None:
    """Write a blind sheet for people to rate, or read it back."""
    from cafe_adapters import human

    if write is not None and not read:
        path = human.answer_sheet(_open(study), write, size=size, criterion=criterion)
        advice = f"Wrote {path}. Once it is filled in, pass it to `sheet --read`."
        show(as_json, lambda: {"sheet": str(path)}, lambda: advice)
    elif read and write is None:
        result = human.human_ratings(_open(study), read, rater=rater, criterion=criterion)
        reports.print_report(result, as_json=as_json, **given(criterion=criterion))
    else:
        raise InputError("Give either --write SHEET or --read SHEET.")


def log(study: Stored = ".cafe", tracking_uri: TrackingUri = None, as_json: AsJson = False) -> None:
    """Log a stored study to MLflow, or complete its logging. Feedback from people is kept."""
    links = _open(study).log(tracking_uri)
    show(as_json, links.to_dict, lambda: links)


def _open(study: str) -> "Result":
    from cafe_adapters.result import load_result

    name, _, run = study.rpartition("@")
    if name and run.removeprefix("-").isdecimal():
        return load_result(name, run=int(run))
    return load_result(study)


def _levels(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"Write a level as FACTOR=LEVEL, not {pair!r}.")
    return {name: level for name, _, level in (pair.partition("=") for pair in pairs or ())}
