"""Which columns the program is given, and which of its fields is the answer."""

import dspy
import pytest

import cafe_adapters as ca
from cafe_adapters.errors import InputError, StudyStopped
from tests.dspy_adapter import programs
from tests.dspy_adapter.model import answer, last_text, reply, run, study
from tests.dspy_adapter.programs import module

ONE = {"temperature": [0.0]}


def test_examples_and_a_metric_work_as_they_are(server):
    def metric(example, pred, trace=None):
        return pred.city == example.city and pred.reasoning == "thought"

    server.script = lambda request: reply(request, city="Paris", plan="thought")
    examples = [
        dspy.Example(text=f"t{n}", items=["bread"], city=city).with_inputs("text", "items")
        for n, city in enumerate(["Paris", "Rome"])
    ]
    result = run(dspy.ChainOfThought("text, items -> city"), ONE, dataset=examples, judge=metric)
    assert sorted(result.verdicts.score) == [0, 1]
    for request in server.requests:
        assert "<text>\nt" in last_text(request)
        assert "bread" in last_text(request)
        assert "Rome" not in request.prompt


def test_columns_fill_inputs_by_name_and_the_text_fills_the_last(server):
    item = {"id": "1", "text": "cats", "context": "about dogs"}
    answer(dspy.Predict("context, claim -> answer"), item=item)
    assert "<context>\nabout dogs" in last_text(server.requests[0])
    assert "<claim>\ncats" in last_text(server.requests[0])


def test_an_optional_input_is_not_filled_from_a_column(server):
    def forward(self, question, context="none"):
        return self.ask(question=question + context)

    item = {"id": "1", "text": "cats", "context": "the gold passage"}
    answer(module(forward, ask=programs.predict()), item=item)
    assert "gold" not in server.requests[0].prompt


@pytest.mark.parametrize("column", ["answer", "reference", "solution"])
def test_the_reference_is_given_to_the_program_only_on_request(server, column):
    program = dspy.Predict(f"question, {column} -> verdict")
    rows = [{"question": f"q{n}", column: f"truth {n}"} for n in range(2)]
    dataset = ca.load_dataset(rows, columns={"reference": column})
    with pytest.raises(InputError, match="input="):
        study(program, ONE, dataset=dataset)
    run(ca.from_dspy(program, input={column: column}), ONE, dataset=dataset)
    assert all("truth" in request.prompt for request in server.requests)


def test_what_is_ambiguous_is_refused_before_any_call(server):
    with pytest.raises(InputError, match="nothing for the program's context and question"):
        study(dspy.Predict("context, question -> answer"), ONE)
    with pytest.raises(InputError, match="returns title, body"):
        study(dspy.ChainOfThought("topic -> title, body"), ONE)
    with pytest.raises(InputError, match="Did you mean 'title'"):
        study(ca.from_dspy(dspy.Predict("topic -> title, body"), output="titel"), ONE)
    with pytest.raises(InputError, match="Did you mean 'question'"):
        ca.from_dspy(programs.RAG(), input="questoin")
    assert server.requests == []


def test_an_ambiguous_result_of_own_code_stops_the_study():
    program = module(lambda self, topic: self.ask(topic=topic), ask=dspy.Predict("topic -> a, b"))
    with pytest.raises((InputError, StudyStopped), match="Say which is the answer"):
        run(program, ONE)


def test_functions_map_both_ends(server):
    server.script = lambda request: reply(request, title="T", body="B")
    system = ca.from_dspy(
        dspy.Predict("topic, tone -> title, body"),
        input=lambda item: {"topic": item["text"], "tone": "dry"},
        output=lambda found: f"{found.title}: {found.body}",
    )
    given, cell = answer(system)
    assert (given, cell.fields) == ("T: B", {"title": "T", "body": "B"})


def test_a_conversation_history_is_rebuilt_from_its_column(server):
    history = dspy.History(messages=[{"question": "earlier", "answer": "before"}])
    example = dspy.Example(question="now", history=history, answer="x")
    program = dspy.Predict("question, history: dspy.History -> answer")
    run(program, ONE, dataset=[example.with_inputs("question", "history")])
    roles = [message["role"] for message in server.requests[0].json["messages"]]
    assert roles == ["system", "user", "assistant", "user"]
