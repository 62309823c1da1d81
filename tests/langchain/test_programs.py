"""Every knob of every tutorial-shaped program, as the server sees it."""

import asyncio
import collections
import re

import pytest
from langchain_core.load import dumpd
from langchain_core.runnables import RunnableLambda

import cafe_adapters as ca
from cafe_adapters.adapters.langchain.prompts import text_of
from cafe_adapters.execution.cell import Cell
from cafe_adapters.execution.loop import block_on
from tests.langchain.parts import ITEMS, answer_in, chat, one_cell, store, study
from tests.langchain.programs import PROGRAMS, script

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
SAMPLING = (".model", ".temperature", ".top_p", ".max_tokens", ".reasoning_effort")


@pytest.fixture(autouse=True)
def _scripted(server):
    server.script = script


@each_program
def test_knob_names(program, server):
    system = ca.from_langchain(program(server))
    names = {name for name in system.knobs if not name.endswith(SAMPLING)}
    assert names == set(PROGRAMS[program].split())
    assert not system.unreachable


@each_program
def test_a_study_with_derived_factors_runs(program, server):
    result = study(program(server), None, dataset=ITEMS[:1]).run(track=False, concurrency=32)
    assert len(result.answers) >= 2
    assert set(result.answers.output) == {"ok"}


def probes(name, knob, server):
    """Two levels of a knob, each with the pattern that it leaves in a request."""
    setting = name.rpartition(".")[2]
    if knob.kind == "temperature":
        return [(t, f'"temperature": ?{t}') for t in (0.11, 0.22)]
    if knob.kind == "k":
        return [(k, rf"^(?:(?!PASSAGE).)*(?:PASSAGE(?:(?!PASSAGE).)*){{{k}}}$") for k in (1, 7)]
    if knob.kind == "prompt":
        return [(f"{word} {text_of(knob.current)}", word) for word in ("ALPHA", "OMEGA")]
    if knob.kind == "module":
        return [(chat(server, word), f'"{word}"') for word in ("whole-a", "whole-b")]
    if name == "llm" and knob.kind == "alternative":
        return [("big", '"big"')]
    if name.endswith(("retriever", ".base")):
        other = store()
        other.add_texts(["OTHER 1"] * 9)
        whole = other if knob.current == "InMemoryVectorStore" else other.as_retriever()
        return [(whole, "OTHER")]
    levels = {
        "model": ("name-a", "name-b"),
        "top_p": (0.33, 0.44),
        "max_tokens": (555, 666),
        "reasoning_effort": ("low", "high"),
    }
    if "." in name and setting in levels:
        return [(level, f'{setting[-6:]}": ?"?{level}') for level in levels[setting]]
    return []  # steps, demos and search types have tests of their own


@each_program
def test_each_level_reaches_the_server_and_no_other_configuration(program, server):
    runnable = program(server)
    system = ca.from_langchain(runnable)
    cases = [({}, None)] + [
        ({name: level}, pattern)
        for name, knob in system.knobs.items()
        if not name.startswith("fallback")
        for level, pattern in probes(name, knob, server)
    ]
    # Later calls do not repeat the question, so each reply carries its case's number on.
    number = re.compile(r"Case (\d+)")
    server.script = lambda request: (
        reply if (reply := script(request)) != "ok" else number.search(request.prompt)[0]
    )
    cells, before = [Cell() for _ in cases], ca.from_langchain(runnable).fingerprint({})

    async def run():
        slots = asyncio.Semaphore(32)

        async def one(n):
            async with slots:
                await answer_in(cells[n], system.variant(cases[n][0]), {"text": f"Case {n} 1?"})

        await asyncio.gather(*map(one, range(len(cases))))

    block_on(run())
    bodies = collections.defaultdict(list)
    for request in server.requests:
        bodies[int(number.search(request.prompt)[1])].append(request.body.decode())
    for n, (config, pattern) in enumerate(cases):
        assert cells[n].arrived == set(system.watched(config)) == set(config)
        if pattern:
            seen = {m for m in bodies if any(re.search(pattern, body) for body in bodies[m])}
            assert seen == {m for m, case in enumerate(cases) if case[1] == pattern}, config
    assert ca.from_langchain(runnable).fingerprint({}) == before


def test_the_original_sends_what_it_sent_before(server):
    program = next(iter(PROGRAMS))(server)
    program.invoke("Question 1?")
    before = dumpd(program)
    config = {"llm.model": "large", "retriever.k": 1, "prompt.system": "New {context}"}
    one_cell(ca.from_langchain(program), {**config, "join": RunnableLambda(str)})
    program.invoke("Question 1?")
    first, varied, last = (request.json for request in server.requests)
    assert first == last != varied
    assert dumpd(program) == before
