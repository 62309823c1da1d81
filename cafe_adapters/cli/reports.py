"""Printing and writing a report, and `analyze`, which makes one from a table of scores."""

import os
from pathlib import Path
from typing import Any

from cafe_adapters.cli.output import show
from cafe_adapters.errors import InputError


def analyze(
    tables: list[str],
    *,
    as_json: bool,
    html: Path | None = None,
    export: Path | None = None,
    format: str = "markdown",
    **options: Any,
) -> None:
    from cafe_adapters import score_tables

    check_targets(html, export)
    analysis = score_tables.analyze(tables, **options)
    print_report(analysis, as_json=as_json, html=html, export=export, format=format)


def check_targets(html: Path | None, export: Path | None = None) -> None:
    """Refuse a report that could not be written, before a study is paid for."""
    if export is not None and export.is_file():
        raise InputError(f"{export} is a file. Give --export a folder.")
    if html is None:
        return
    if not html.parent.is_dir():
        raise InputError(f"Cannot write {html}: there is no folder {html.parent}. Make it first.")
    if html.is_dir():
        raise InputError(f"{html} is a folder. Give a file, such as {html / 'report.html'}.")
    # `report --html bot.sqlite` takes the option for a switch, and must not cost the study.
    if html.is_file() and html.stat().st_size and html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html would replace {html}. Give it a name such as report.html.")
    if not os.access(html if html.exists() else html.parent, os.W_OK):
        raise InputError(f"Cannot write {html}: permission denied.")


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
