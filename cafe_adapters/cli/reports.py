"""The options and outputs that every command which prints a report has."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cafe_adapters.cli.output import show
from cafe_adapters.errors import InputError


def _writable(file: Path | None) -> Path | None:
    """Checked as the command line is read, so before a study is paid for."""
    if file is None:
        return None
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {file}: there is no folder {file.parent}. Make it first.")
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give a file, such as {file / 'report.html'}.")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"Cannot write {file}: permission denied.")
    return file


Html = Annotated[
    Path | None, typer.Option(callback=_writable, help="Also write the HTML report to this file.")
]
Export = Annotated[Path | None, typer.Option(help="Also write tables and plots to this folder.")]
Format = Annotated[
    Literal["markdown", "csv", "latex"], typer.Option("--format", help="Of the exported tables.")
]
Interactions = Annotated[int | None, typer.Option(help="The highest order of term (2).")]
Engine = Annotated[Literal["native", "r"] | None, typer.Option(help="What fits the model.")]
MaxCost = Annotated[float | None, typer.Option(help="Ship nothing dearer than this per answer.")]
MaxLatency = Annotated[float | None, typer.Option(help="Ship nothing slower than this.")]


def print_report(
    source: Any,
    *,
    as_json: bool,
    html: Path | None = None,
    export: Path | None = None,
    format: Any = "markdown",
    extra: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """`options` choose the criterion and shape the analysis; `extra` joins the JSON."""
    from cafe_adapters import reporting

    show(
        as_json,
        lambda: {**reporting.report_data(source, **options), **(extra or {})},
        lambda: reporting.text_report(source, **options),
    )
    if html is not None:
        reporting.html_report(source, path=html, **options)
    if export is not None:
        reporting.export(source, export, format=format, figures="png", **options)
