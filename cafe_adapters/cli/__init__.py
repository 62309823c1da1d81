"""The `cafe-adapters` command. Each command imports what it needs only when it runs."""

import sys
from typing import Annotated

import typer

from cafe_adapters import __version__
from cafe_adapters.cli import doctor, inspecting, running, stored, tables
from cafe_adapters.cli.output import Exit, complain
from cafe_adapters.errors import CafeError, StudyStopped, TrackingError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    running.demo,
    inspecting.inspect,
    running.preflight,
    running.run,
    stored.report,
    tables.analyze,
    stored.compare,
    stored.sheet,
    stored.log,
    doctor.doctor,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cafe-adapters {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn which part of an LLM pipeline drives quality, whether it is real, and what to ship."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn a mistake into one message and an exit code."""
    try:
        app(arguments, prog_name="cafe-adapters")
    except (CafeError, OSError) as error:
        complain(error)
        unfinished = isinstance(error, StudyStopped | TrackingError)
        sys.exit(Exit.UNFINISHED if unfinished else Exit.BAD_INPUT)
