"""The commands that call a system: `demo`, `preflight` and `run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cafe_adapters.cli.output import AsJson, Exit, given, show, show_text, users_code
from cafe_adapters.cli.reports import Html, print_report

if TYPE_CHECKING:
    from cafe_adapters.study import Study

StudyFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="A YAML, TOML or Python file; FILE.py:NAME or MODULE:NAME picks one."
    ),
]
Concurrency = Annotated[int | None, typer.Option(help="Cells in flight (8).")]
Timeout = Annotated[float | None, typer.Option(help="Seconds for one try at a cell (300).")]
Resume = Annotated[
    bool | None,
    typer.Option(
        "--resume/--fresh",
        help="Continue the latest run, or start anew. By default only an unfinished run goes on.",
    ),
]
Track = Annotated[bool | None, typer.Option("--track/--no-track", help="Log to MLflow (yes).")]
TrackingUri = Annotated[str | None, typer.Option(help="By default MLflow's own.")]


def demo(
    track: Track = None,
    tracking_uri: TrackingUri = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Study a small RAG chain. It needs no key, network or download."""
    from cafe_adapters.demo import demo_study

    _run(demo_study(), _tracking(track, tracking_uri), html, as_json)


def preflight(
    file: StudyFile,
    trial: Annotated[bool, typer.Option(help="Try a few real cells.")] = True,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    resume: Resume = None,
    as_json: AsJson = False,
) -> None:
    """Try a few cells, and estimate a study's time and cost."""
    from cafe_adapters.cli.loading import load_study

    with users_code():
        study, options = load_study(file)
        options |= given(concurrency=concurrency, timeout=timeout, resume=resume)
        for name in ("track", "gold_context"):
            options.pop(name, None)
        found = study.preflight(trial=trial, **options)
    show(as_json, found.to_dict, lambda: found)
    if not found.ok:
        raise typer.Exit(Exit.UNFINISHED)


def run(
    file: StudyFile,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_cost_usd: Annotated[float | None, typer.Option(help="Stop after spending this.")] = None,
    resume: Resume = None,
    gold_context: Annotated[
        bool | None, typer.Option("--gold-context", help="Also answer from the gold passages.")
    ] = None,
    retrieval_only: Annotated[
        bool, typer.Option("--retrieval-only", help="Score the retrievers; call no generator.")
    ] = False,
    track: Track = None,
    tracking_uri: TrackingUri = None,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Run a study, print its report, and log it to MLflow."""
    from cafe_adapters.cli.loading import load_study

    with users_code():
        study, options = load_study(file)
    options |= given(concurrency=concurrency, timeout=timeout, max_cost_usd=max_cost_usd)
    options |= given(resume=resume, gold_context=gold_context) | _tracking(track, tracking_uri)
    _run(study, options, html, as_json, retrieval_only=retrieval_only)


def _tracking(track: bool | None, uri: str | None) -> dict[str, Any]:
    return given(track=track if uri is None or track is False else uri)


def _run(
    study: "Study",
    options: dict[str, Any],
    html: Path | None,
    as_json: bool,
    *,
    retrieval_only: bool = False,
) -> None:
    from cafe_adapters.study import log_or_explain

    track = options.pop("track", True)
    if retrieval_only:
        options.pop("gold_context", None)
    with users_code():
        result = (study.screen_retrieval if retrieval_only else study.run)(track=False, **options)
    if not as_json:  # the report first: it is ready now, and the links belong at the end
        print_report(result, as_json=False, html=html)
    links = log_or_explain(result, track)
    if as_json:
        extra = {"store": str(result.path), "mlflow": links and links.to_dict()}
        print_report(result, as_json=True, html=html, extra=extra)
    elif links:
        show_text(f"\n{links}")
    if not result.complete:
        raise typer.Exit(Exit.UNFINISHED)
