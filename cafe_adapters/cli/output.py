"""Exit codes, and the options and printing that commands share."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Annotated, Any

import typer

from cafe_adapters.redaction import redact


class Exit(IntEnum):
    WORSE = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    INCONCLUSIVE = 4


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Criterion = Annotated[str | None, typer.Option(help="By default the primary criterion.")]


def show(as_json: bool, data: Callable[[], Any], text: Callable[[], object]) -> None:
    """Print the result, and nothing else, to standard output."""
    if as_json:
        print(json.dumps(data(), indent=2, allow_nan=False))
    else:
        show_text(text())


def show_text(text: object) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows lacks some characters
    print(str(text).encode(encoding, errors="replace").decode(encoding))


def complain(error: object) -> None:
    print(f"Error: {redact(str(error))}", file=sys.stderr)


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Keep what the user's code prints out of standard output, which may be parsed."""
    with contextlib.redirect_stdout(sys.stderr):
        yield


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}
