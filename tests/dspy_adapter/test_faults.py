"""A passing fault is retried by the study. It never becomes a wrong answer."""

import dspy
import pytest

from tests.dspy_adapter import programs
from tests.dspy_adapter.model import answer, failing, format_of, lm, reply, run
from tests.dspy_adapter.programs import module, predict
from tests.server import Response


def yes(request):
    return reply(request, answer="yes", summary="yes", advice="{}")


def careless(self, question):
    try:
        return self.ask(question=question)
    except BaseException:
        return dspy.Prediction(answer="I don't know")


def in_parallel(self, question):
    found = self.ask.batch([{"question": question}] * 2, disable_progress_bar=True)
    return dspy.Prediction(answer="yes" if all(found) else "lost one")


SWALLOWERS = {
    "best of n": lambda: programs.best_of_n(n=1),
    "refine": programs.refine,
    "own code": lambda: module(careless, ask=predict()),
    "batch": lambda: module(in_parallel, ask=predict()),
}


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("kind", SWALLOWERS)
def test_a_swallowed_fault_is_tried_again(server, kind, status):
    server.script = failing(status, 2, yes)
    answers = run(SWALLOWERS[kind](), {"temperature": [1.0]}, items=1).answers
    assert list(answers.output) == ["yes"]


@pytest.mark.parametrize("where", ["model", "retriever"])
def test_a_fault_inside_a_tool_never_reaches_the_agent(server, where):
    summarise, faults = dspy.Predict("text -> summary"), [ConnectionResetError()]

    def search(topic: str):
        if where == "retriever" and faults:
            raise faults.pop()
        return summarise(text=topic).summary

    flaky = failing(500, where == "model", yes)
    server.script = lambda request: reply(request) if "tools" in request.json else flaky(request)
    answers = run(
        dspy.ReAct("question -> answer", [search]), {"model": ["gpt-4o"]}, items=1
    ).answers
    assert list(answers.output) == ["yes"]
    assert not any("Execution error" in request.prompt for request in server.requests)


def test_the_model_does_not_retry_by_itself(server):
    server.script = failing(500, 9)
    with pytest.raises(dspy.LMServerError):
        answer(programs.best_of_n(n=3))
    assert len(server.requests) == 1
    assert dspy.settings.lm.num_retries == 3


def test_when_every_attempt_fails_the_cause_is_kept(server):
    refusal = Response({"error": {"message": "too spicy"}}, 400)
    server.script = lambda request: refusal if "question 1" in request.prompt else reply(request)
    answers = run(programs.best_of_n(n=1), {"temperature": [1.0]}).answers
    assert "too spicy" in answers.set_index("item").error["q1"]


def test_the_adapters_fallback_call_is_paid_for_and_its_fault_is_raised(server):
    def unparsable_then(script):
        return lambda request: script(request) if format_of(request) == "JSONAdapter" else "<?"

    server.script = unparsable_then(yes)
    given, cell = answer(predict())
    assert (given, len(cell.stages)) == ("yes", 2)
    server.script = unparsable_then(failing(429, 1))
    with pytest.raises(dspy.LMRateLimitError):
        answer(programs.best_of_n())


def test_refine_gives_its_advice_through_the_chosen_adapter(server):
    server.script = lambda request: reply(request, advice={"self": "Try harder."})
    _, cell = answer(programs.refine(), {"adapter": "JSONAdapter", "model": lm(server, "own")})
    assert "Try harder." in server.requests[2].prompt
    assert [stage.model for stage in cell.stages] == ["openai/own"] * 3
