"""Study a LangChain RAG chain on HotpotQA, or print a stored study again."""

import argparse
from pathlib import Path

import cafe_adapters as ca

from .checks import checks
from .studies import paper_study, simple_study

GENERATORS = ["google/flan-t5-small", "google/flan-t5-base", "HuggingFaceTB/SmolLM2-360M-Instruct"]


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="python -m examples.hotpotqa", description=__doc__)
    commands = root.add_subparsers(dest="command", required=True)
    for name, build in {"simple": simple_study, "paper": paper_study}.items():
        simple = name == "simple"
        command = commands.add_parser(name, help=build.__doc__)
        command.set_defaults(build=build, models=GENERATORS[-1:] if simple else GENERATORS)
        add = command.add_argument
        add("--questions", type=Path, required=True, help="HotpotQA questions, as JSON")
        add("--base-url", required=simple, help="an OpenAI-compatible server, for models and judge")
        add("--models", nargs="+", help="the generators (default: %(default)s)")
        add("--judge", help="an LLM that rates correctness, beside token F1")
        add("--limit", type=int, help="ask only the first questions")
        add("--max-tokens", type=int, default=24, help="of an answer (default: %(default)s)")
        add("--concurrency", type=int, default=12, help="cells in flight (default: %(default)s)")
        add("--directory", default=".cafe", help="for the study's file (default: %(default)s)")
        add("--no-track", dest="track", action="store_false", help="do not log to MLflow")
    stored = commands.add_parser("report", help="Print a stored study again, with no model call.")
    stored.add_argument("study", help="its name or its file")
    return root


def main(arguments: list[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    if options.command == "report":
        result = ca.load_result(options.study)
    else:
        result = options.build(options).run(
            gold_context=options.command == "paper",
            concurrency=options.concurrency,
            track=options.track,
        )
    print(result.report(), checks(result), sep="\n\n")


if __name__ == "__main__":
    main()
