"""The `cafe-adapters` command."""

import sys

from cafe_adapters.cli.grammar import parse


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with its code."""
    command, options = parse(sys.argv[1:] if arguments is None else arguments)
    from cafe_adapters.cli.output import run_command  # help and usage errors need none of it

    sys.exit(run_command(command, options))
