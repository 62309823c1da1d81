"""Identical calls are paid for once, and nothing else changes."""

import dspy
import pytest

from tests.dspy_adapter import programs
from tests.dspy_adapter.model import lm, reply, run
from tests.dspy_adapter.programs import module, predict


def test_a_study_shaped_like_the_papers_makes_under_half_the_calls(server):
    factors = programs.paper_factors()
    prices = {"openai/a": (1, 2), "openai/b": (3, 4), "openai/c": (5, 6), "openai/small": (7, 8)}
    calls, tables = [], []
    for share in (True, False):
        server.requests.clear()
        answers = run(
            programs.Paper(), factors, share_calls=share, prices=prices, concurrency=32
        ).answers
        calls.append(len(server.requests))
        tables.append(answers.set_index(["item", "retrieve", "answer.model", "last"]).sort_index())
    assert calls == [2 * (9 + 1), 2 * (18 + 6)]
    assert list(tables[0].output) == list(tables[1].output)
    assert list(tables[0].cost_usd) == pytest.approx(list(tables[1].cost_usd))
    assert (tables[0].cost_usd > 0).all()


@pytest.mark.parametrize("program", [programs.Draft, programs.AsyncDraft])
def test_an_earlier_stage_is_shared_within_a_replicate_only(server, program):
    run(program(), {"polish.temperature": [0.0, 0.5, 1.0]}, items=1, replications=2)
    assert sum("temperature" not in request.json for request in server.requests) == 2
    assert len(server.requests) == 8


def test_repeated_draws_stay_distinct(server):
    draws = iter(range(100))
    server.script = lambda request: reply(request, answer=next(draws))

    def forward(self, question):
        found = [self.ask(question=question).answer for _ in range(3)]
        return found if self.placebo else list(found)

    program = module(forward, ask=predict(), placebo=True)
    first, second = run(program, {"placebo": [False, True]}, items=1).answers.output
    assert first == second
    assert all(draw in str(first) for draw in "012")
    assert len(server.requests) == 3


def test_tools_always_run_and_retrievers_are_shared(server):
    used, searched = [], []
    index = dspy.Retrieve()

    def note(topic: str):
        used.append(topic)
        return index(topic).passages[0]

    def rm(query, k):
        searched.append(query)
        return programs.keyword_index(query, k)

    program = module(
        lambda self, question: self.agent(question=question) if self.placebo < 9 else None,
        agent=dspy.ReAct("question -> answer", [note]),
        placebo=0,
    )
    with dspy.context(lm=lm(server, "gpt-4o"), rm=rm):
        result = run(program, {"placebo": [1, 2, 3]}, items=1)
    assert list(result.answers.output) == ["passage-00"] * 3
    assert (len(server.requests), len(used), len(searched)) == (2, 3, 1)


def test_images_that_differ_are_not_shared(server):
    def forward(self, question):
        picture = dspy.Image(f"data:image/png;base64,AAAA{'BCDE'[self.which] * 4}")
        return self.ask(picture=picture)

    program = module(forward, ask=dspy.Predict("picture: dspy.Image -> answer"), which=0)
    run(program, {"which": [0, 1]}, items=1)
    assert len(server.requests) == 2
