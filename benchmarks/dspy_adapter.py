"""The DSPy adapter's CPU overhead, and the calls that it saves in a study like the paper's.

python -m benchmarks.dspy_adapter [--quick]
"""

import os
import statistics
import tempfile
import time

import dspy

import cafe_adapters as ca
from benchmarks.common import command_line
from cafe_adapters.execution.cell import CELL, Cell
from tests.dspy_adapter import programs
from tests.dspy_adapter.model import lm, questions, reply
from tests.server import Server

DELAYS = {"a": 0.2, "b": 0.3, "c": 0.4, "small": 0.25}
PRICES = {f"openai/{name}": (n + 1, 4 * n + 4) for n, name in enumerate(DELAYS)}


def show(figure, target, met):
    print(f"{figure:<88} target: {target:<16} {'ok' if met else 'MISSED'}")


def overhead(server, rounds):
    """CPU of the calling thread, so the server's is left out. The two ways take turns."""
    server.script = reply
    cases = {
        "Predict": programs.predict(),
        "RAG": programs.RAG(),
        "multi-hop": programs.MultiHop(),
        "ReAct": programs.agent(),
        "BestOfN": programs.best_of_n(),
    }
    for name, program in cases.items():
        with dspy.context(lm=lm(server, "gpt-4o", cache=False)):
            variant = ca.from_dspy(program).variant({})
            argument = "claim" if name == "multi-hop" else "question"
            direct, wrapped = [], []
            for number in range(rounds):
                item = {"id": "1", "text": f"question {number}"}
                began = time.thread_time()
                program(**{argument: item["text"]})
                between = time.thread_time()
                token = CELL.set(Cell())
                variant(item)
                CELL.reset(token)
                direct.append(between - began)
                wrapped.append(time.thread_time() - between)
                server.requests.clear()
        alone = statistics.median(direct) * 1000
        added = statistics.median(wrapped) * 1000 - alone
        figure = f"{name}: {alone:.2f} ms direct, {added:+.2f} ms ({added / alone:+.0%}) wrapped"
        show(figure, "15% or 0.5 ms", added <= max(0.5, 0.15 * alone))


def sharing(server, items):
    def slow(request):
        time.sleep(DELAYS[request.json["model"]])
        return reply(request)

    server.script = slow
    factors = programs.paper_factors()
    calls, tables = [], []
    for share in (True, False):
        server.requests.clear()
        with tempfile.TemporaryDirectory() as directory:
            study = ca.Study(
                system=ca.from_dspy(programs.Paper()),
                factors=factors,
                dataset=questions(items),
                judge=ca.metrics.exact_match,
                prices=PRICES,
                share_calls=share,
                directory=directory,
            )
            answers = study.run(concurrency=8, track=False).answers
        calls.append(len(server.requests))
        tables.append(answers.set_index([f.name for f in factors] + ["item"]).sort_index())
    shared, alone = tables
    ratio = calls[0] / calls[1]
    show(f"Model calls: {calls[0]} shared, {calls[1]} unshared ({ratio:.0%})", "50%", ratio <= 0.5)
    same = (shared.output == alone.output).mean()
    show(f"Identical answers: {same:.0%}", "100%", same == 1)
    for column, limit in (("cost_usd", 1e-9), ("latency_s", 0.1)):
        first, second = (t.groupby(level=[0, 1, 2], observed=True)[column].mean() for t in tables)
        worst = (first / second - 1).abs().max(skipna=False)
        figure = f"Mean {column}: worst of {len(first)} configurations differs by {worst:.1%}"
        show(figure, f"{limit:.0%}", worst <= limit)


def main():
    quick = command_line(__doc__).parse_args().quick
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or DSPy downloads its price table
    with Server() as server, dspy.context(lm=lm(server), rm=programs.keyword_index):
        # First: the history of the direct calls makes garbage collections as long as a reply.
        sharing(server, 6 if quick else 30)
        overhead(server, 100 if quick else 1_000)


if __name__ == "__main__":
    main()
