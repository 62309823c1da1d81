"""The original is never changed, and no cell sees another's state."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import dspy
import pytest
from dspy.utils.callback import BaseCallback
from hypothesis import given
from hypothesis import strategies as st

import cafe_adapters as ca
from cafe_adapters.adapters.dspy.parts import Program
from cafe_adapters.errors import FactorError, InputError, StudyStopped
from tests.dspy_adapter import programs
from tests.dspy_adapter.model import answer, demos_in, lm, output_fields, reply, run, system_text
from tests.dspy_adapter.programs import module, predict

COUNT = 0
GLOBAL = predict()


def test_instructions_leave_the_shared_signature_alone(server):
    server.script = lambda request: reply(request, sentiment="positive")
    program = dspy.Predict(programs.Classify)
    answer(program, {"instructions": "Other words."})
    program(sentence="cats")
    changed, original = map(system_text, server.requests)
    assert "Other words." in changed
    assert "Classify the sentiment" in original
    assert "Classify the sentiment" not in changed


def test_react_keeps_its_own_instructions_after_the_task(server):
    answer(programs.agent(), {"instructions": "Find cats.", "model": "gpt-4o"})
    assert "Find cats.\n        You are an Agent." in system_text(server.requests[0])


def test_a_lock_aliases_closures_and_bound_methods_all_lead_to_the_copy(server):
    class Tangled(dspy.Module):
        def __init__(self):
            self.lock = threading.Lock()
            self.ask = self.alias = predict()
            self.closure = lambda question: self.ask(question=question)
            self.partial = functools.partial(self.ask, config={})
            self.pair = (self.method,)

        def method(self, question):
            return self.ask(question=question)

        def forward(self, question):
            with self.lock:
                calls = (self.alias, self.closure, self.partial, *self.pair)
                return [call(question=question) for call in calls][-1]

    program = Tangled()
    answer(program, {"ask.instructions": "Changed."})
    program(question="cats")
    assert ["Changed." in request.prompt for request in server.requests] == [True] * 4 + [False]


def test_a_predictor_inside_a_tool_is_a_stage(server):
    summarise = dspy.Predict("text -> summary")

    def read(topic: str):
        return summarise(text=topic).summary

    answer(dspy.ReAct("question -> answer", [read]), {"model": "gpt-4o", "summarise.model": "tiny"})
    assert [request.json["model"] for request in server.requests] == ["gpt-4o", "tiny", "gpt-4o"]


def test_callbacks_and_usage_tracking_still_work():
    class Counter(BaseCallback):
        starts = 0

        def on_module_start(self, call_id, instance, inputs):
            self.starts += 1

    program = programs.Draft()
    program.callbacks = program.draft.callbacks = [counter := Counter()]
    with dspy.context(track_usage=True):
        system = ca.from_dspy(program, output=lambda found: found.get_lm_usage())
    assert system({}, "cats")["openai/small"]["completion_tokens"] == 6
    assert counter.starts == 2


def test_state_is_each_cells_own_and_large_data_is_not_copied(server):
    def forward(self, question):
        self.memory["turns"].append(question)
        self.count += 1
        assert self.corpus is corpus
        return self.ask(question=f"{self.count} {self.memory['turns']}")

    corpus = list(range(5_000))
    program = module(forward, ask=predict(), memory={"turns": []}, count=0, corpus=corpus)
    result = run(program, {"temperature": [0.0, 1.0]}, items=4)
    assert result.answers.error.isna().all()
    assert all("1 ['question " in request.prompt for request in server.requests)
    assert (program.memory, program.count) == ({"turns": []}, 0)


def test_failures_do_not_use_up_the_fail_count_of_later_cells(server):
    server.script = lambda r: reply(r, answer="yes" if r.json["temperature"] else "no")
    attempts = threading.local()

    def reward(arguments, prediction):
        attempts.count = getattr(attempts, "count", 0) + 1
        if attempts.count % 2:
            raise ValueError("the first attempt of each cell fails")
        return 1.0

    program = dspy.BestOfN(predict(), 2, reward, 1.0)
    result = run(program, {"model": ["a", "b"]}, items=4, concurrency=4)
    assert list(result.answers.output) == ["yes"] * 8
    assert program.fail_count == 2


@pytest.mark.parametrize("how", ["batch", "threads"])
def test_parallel_calls_keep_their_configuration_and_their_cell(server, how):
    def forward(self, question):
        inputs = [{"question": f"{question} {n}"} for n in range(3)]
        if how == "batch":
            return self.ask.batch(inputs, disable_progress_bar=True)[0]
        with ThreadPoolExecutor(3) as pool:
            first, *_ = pool.map(lambda each: self.ask(**each), inputs)
        return first

    with dspy.context(lm=lm(server, "context")):
        _, cell = answer(module(forward, ask=predict()), {"ask.temperature": 0.4})
    assert {(r.json["model"], r.json["temperature"]) for r in server.requests} == {("context", 0.4)}
    assert [stage.name for stage in cell.stages] == ["ask"] * 3


def test_demos_and_instructions_that_the_program_overrides_stop_the_study():
    def forward(self, question):
        return self.ask(question=question, demos=programs.DEMOS, signature="question -> answer")

    for factors in ({"ask.demos": [[], programs.DEMOS[:1]]}, {"ask.instructions": ["a b", "c d"]}):
        with pytest.raises((FactorError, StudyStopped), match="did not reach the model"):
            run(module(forward, ask=predict()), factors)


def test_a_predictor_that_is_never_called_stops_the_study():
    program = module(lambda self, question: self.a(question=question), a=predict(), b=predict())
    with pytest.raises((FactorError, StudyStopped), match="never reached"):
        run(program, {"b.temperature": [0.0, 1.0]})


def test_a_function_that_assigns_a_global_is_listed_and_keeps_working():
    def forward(self, question):
        global COUNT
        COUNT += 1
        return GLOBAL(question=question)

    system, before = ca.from_dspy(module(forward)), COUNT
    assert "assigns to a global" in system.unreachable["forward"]
    system({}, "cats")
    assert before + 1 == COUNT


def test_predict_in_place_of_a_chain_keeps_demos_and_gives_an_empty_reasoning(server):
    program = programs.RAG()
    program.answer.predict.demos = programs.DEMOS
    _, cell = answer(program, {"answer.module": "Predict", "answer.demos": 2})
    assert (list(output_fields(server.requests[0])), demos_in(server.requests[0])) == (
        ["answer"],
        2,
    )
    assert cell.fields["reasoning"] == ""


def test_a_skipped_stage_hands_on_its_input(server):
    server.script = lambda request: reply(request, answer="drafted")
    assert answer(programs.Draft(), {"polish": None, "polish.model": "moot"})[0] == "drafted"
    assert answer(programs.AsyncDraft(), {"polish": None})[0] == "drafted"
    assert len(server.requests) == 2
    answer(programs.RAG(), {"retrieve": None})
    answer(programs.MultiHop(), {"lookup": None})
    assert all("passage-" not in request.prompt for request in server.requests)


def test_a_stage_that_cannot_be_skipped_is_refused():
    program = module(lambda self, question: self.step(question).other, step=programs.Draft())
    with pytest.raises(FactorError, match="the program reads its 'other'"):
        answer(program, {"step": None})
    with pytest.raises(FactorError, match="unclear which of its inputs"):
        answer(module(lambda self, question: 1, step=dspy.Predict("a, b -> c")), {"step": None})


def test_a_replacement_is_copied_too_and_has_knobs(server):
    level = programs.Rerank()
    answer(programs.RAG(), {"retrieve": level, "retrieve.rank.instructions": "Rank well."})
    assert "Rank well." in server.requests[0].prompt
    assert "Rank well." not in level.rank.signature.instructions
    assert type(level.rank) is dspy.Predict


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"answer.temprature": 1}, "Did you mean 'answer.temperature'"),
        ({"temperature": "hot"}, "'temperature' cannot be hot"),
        ({"max_tokens": 0}, "'max_tokens' cannot be 0"),
        ({"reasoning_effort": "lots"}, "'reasoning_effort' cannot be lots"),
        ({"model": None}, "a model's name or a dspy.LM"),
        ({"adapter": "yaml"}, "a dspy.Adapter or one of"),
        ({"retrieve.k": 0}, "a whole number from 1"),
        ({"retrieve": "dense"}, "a module, a retriever, a function"),
        ({"answer.module": "ReAct"}, "'Predict' or 'ChainOfThought'"),
        ({"answer.instructions": " "}, "A level is text"),
        ({"answer.demos": True}, "has 0 demos"),
        ({"answer.demos": [{"q": "a"}]}, "would drop a demo"),
    ],
)
def test_a_bad_level_is_refused_before_any_call(config, message):
    with pytest.raises(FactorError, match=message):
        ca.from_dspy(programs.RAG()).variant(config)


def test_only_a_module_is_taken():
    with pytest.raises(InputError, match="Create one from the class"):
        ca.from_dspy(programs.RAG)


def containers(inner):
    lists = st.lists(inner, max_size=3)
    return lists | lists.map(tuple) | st.dictionaries(st.sampled_from("abc"), inner)


@given(st.recursive(st.integers() | st.just("question -> answer"), containers))
def test_a_copy_has_the_same_names_and_none_of_the_same_predictors(shape):
    def built(value):  # not in the strategy, since a Predict draws a random id
        if isinstance(value, dict):
            return {key: built(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(built, value))
        return dspy.Predict(value) if isinstance(value, str) else value

    def count(value):
        if isinstance(value, list | tuple | dict):
            return sum(map(count, value.values() if isinstance(value, dict) else value))
        return isinstance(value, dspy.Predict)

    held = built(shape)
    original = Program(module(lambda self: None, held=held))
    copied = original.copy()
    assert len(original.predictors) == count(held)
    assert list(copied.parts) == list(original.parts)
    assert all(copied.parts[name].outer is not p.outer for name, p in original.parts.items())
