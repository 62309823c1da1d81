"""Models, sampling settings, the cache and secrets: what the server really receives."""

import threading
from importlib.util import find_spec
from pathlib import Path

import dspy
import pytest
from dspy.utils.dummies import DummyLM

import cafe_adapters as ca
from cafe_adapters.errors import FactorError, InputError, StudyStopped
from tests.dspy_adapter import programs
from tests.dspy_adapter.model import answer, format_of, lm, output_fields, reply, run, study
from tests.dspy_adapter.programs import module, predict
from tests.server import Response, Server

STOPS = (InputError, StudyStopped)


def sent(server, key):
    return [request.json.get(key) for request in server.requests]


@pytest.mark.parametrize("config", [{}, {"cache": True}, {"rollout_id": 1}])
def test_replicates_reach_the_server_with_the_cache_on(server, config):
    program = predict(temperature=1.0, **config)
    program(question="question 0")
    program(question="question 0")
    assert len(server.requests) == 1
    run(program, {"temperature": [1.0]}, items=1, replications=3)
    assert len(server.requests) == 4
    assert dspy.settings.lm.cache
    assert len(dspy.settings.lm.history) == 2


def test_two_endpoints_with_one_model_name_share_nothing(server):
    with Server(lambda request: reply(request, answer="far")) as other:
        levels = {"near": lm(server), "far": lm(other)}
        answers = run(predict(), [ca.Factor("model", levels)], items=1).answers
    assert len(server.requests) == len(other.requests) == 1
    assert answers.set_index("model").output["far"] == "far"


def test_temperature_wins_over_the_call_the_predictor_and_the_model(server):
    def forward(self, question):
        return self.ask(question=question, config={"temperature": 0.3})

    program = module(forward, ask=predict(temperature=0.2))
    program.ask.lm = lm(server, temperature=0.1)
    for config in ({}, {"ask.temperature": 0.9}, {"temperature": 0.8}, {"temperature": None}):
        answer(program, config)
    assert sent(server, "temperature") == [0.3, 0.9, 0.8, None]


def test_temperature_zero_is_kept_with_several_completions(server):
    answer(predict(n=2), {"temperature": 0.0})
    assert sent(server, "temperature") == [0.0, 0.0]


def test_best_of_n_keeps_its_temperature_unless_that_is_the_factor(server):
    for config in ({"model": "large"}, {"model": lm(server, "own")}, {"temperature": 0.2}):
        answer(programs.best_of_n(), config)
    assert sent(server, "temperature") == [1.0] * 4 + [0.2] * 2
    assert sent(server, "model") == ["large"] * 2 + ["own"] * 2 + ["small"] * 2


def test_best_of_n_takes_a_model_for_each_of_its_predictors(server):
    answer(programs.best_of_n(programs.Draft(), 1), {"draft.model": "a", "polish.model": "b"})
    assert sent(server, "model") == ["a", "b"]


def test_model_wins_over_a_pinned_one_and_a_context(server):
    big = lm(server, "big")

    def forward(self, question):
        with dspy.context(lm=big, adapter=dspy.ChatAdapter()):
            self.first(question=question)
        return self.second(question=question)

    program = module(forward, first=predict(), second=predict())
    program.second.lm = lm(server, "pinned")
    for config in ({}, {"model": "all"}, {"model": "all", "first.model": "own"}):
        answer(program, config)
    answer(program, {"adapter": "JSONAdapter"})
    assert sent(server, "model")[:6] == ["big", "pinned", "all", "all", "own", "all"]
    assert [format_of(request) for request in server.requests[-2:]] == ["JSONAdapter"] * 2
    assert big.history == program.second.lm.history == []


def test_one_factor_sets_every_model_even_beside_a_replaced_stage(server):
    stages = {"kept": predict(), "function": lambda question: dspy.Prediction(answer="x")}
    factors = [ca.Factor("llm", ["a", "b"], knobs="*.model"), ca.Factor("draft", stages)]
    run(programs.Draft(), factors, items=1)
    assert sorted(sent(server, "model")) == ["a"] * 3 + ["b"] * 3


def test_a_key_and_an_address_never_follow_a_name_to_another_provider(server, monkeypatch):
    with Server(reply) as other:
        monkeypatch.setenv("GROQ_API_BASE", other.base_url)
        monkeypatch.setenv("GROQ_API_KEY", "their-own")
        answer(predict(), {"model": "groq/other"})
    assert server.requests == []
    assert other.requests[0].headers["authorization"] == "Bearer their-own"


def test_a_temperature_that_the_model_refuses_is_refused_before_any_call(server):
    with pytest.raises(STOPS, match="reasoning models require"):
        run(predict(temperature=0.2), {"model": ["small", "gpt-5"]})
    with dspy.context(lm=lm(server, "gpt-5")):
        assert ca.from_dspy(predict()).knobs["temperature"].levels == []
    assert server.requests == []


def test_a_setting_that_the_responses_route_drops_stops_the_study(server):
    text = {"type": "output_text", "text": "<answer>a</answer>"}
    message = {"type": "message", "role": "assistant", "content": [text]}
    body = {"id": "r", "model": "small", "status": "completed", "output": [message]}
    server.script = lambda request: Response(body)
    with dspy.context(lm=lm(server, model_type="auto")):
        assert answer(predict(), {"model": "large"})[0] == "a"
        with pytest.raises(STOPS, match=r"'seed' = \d did not reach .* dropped"):
            run(predict(), {"seed": [1, 2]})
    assert {request.path for request in server.requests} == {"/v1/responses"}
    assert set(sent(server, "seed")) == {None}


@pytest.mark.skipif(find_spec("litellm") is not None, reason="LiteLLM can send these")
@pytest.mark.parametrize("option", [{"temprature": 0.5}, {"extra_headers": {"a": "b"}}])
def test_a_model_that_cannot_be_called_is_no_low_score(server, option):
    levels = {"good": lm(server), "bad": lm(server, **option)}
    with pytest.raises(STOPS, match="DSPy cannot call the model"):
        run(programs.best_of_n(), [ca.Factor("model", levels)])


def test_on_a_reasoning_model_chain_of_thought_means_effort(server):
    with dspy.context(lm=lm(server, "gpt-5")):
        for level in ("Predict", dspy.ChainOfThought):
            answer(predict(), {"module": level})
    assert sent(server, "reasoning_effort") == [None, "low"]
    assert all(list(output_fields(request)) == ["answer"] for request in server.requests)
    with dspy.context(lm=lm(server, "gpt-5", reasoning_effort="high")):
        assert ca.from_dspy(predict()).knobs["module"].levels == []
        with pytest.raises(FactorError, match="send the same request"):
            answer(predict(), {"module": "ChainOfThought"})


def test_a_predictor_built_in_forward_takes_program_wide_knobs(server):
    def forward(self, question):
        with dspy.context(lm=dspy.LM("openai/inline", "chat", api_base=url)):
            return dspy.Predict("question -> answer")(question=question)

    url = server.base_url
    system = ca.from_dspy(module(forward))
    assert "builds a Predict on every call" in system.unreachable["forward"]
    run(system, {"model": ["a", "b"]}, items=1, replications=2)
    assert sorted(sent(server, "model")) == ["a", "a", "b", "b"]


def test_a_direct_call_to_a_model_is_uncached_and_counted(server):
    direct = lm(server, "direct")
    program = module(lambda self, question: direct(question)[0])
    for _ in range(2):
        _, cell = answer(program, item="three words here")
    assert len(server.requests) == 2
    assert [(each.model, each.input_tokens) for each in cell.stages] == [("openai/direct", 3)]
    assert answer(program, {"model": "large"})[1].arrived == {"model"}
    assert sent(server, "model")[-1] == "large"


def test_a_model_out_of_reach_is_counted_and_may_not_answer_from_the_cache(server):
    url = server.base_url
    program = module(lambda self, question: dspy.LM("openai/m", "chat", api_base=url)(question)[0])
    assert answer(program)[1].stages[0].input_tokens == 1
    with pytest.raises(InputError, match="cache=False"):
        answer(program)


def test_a_custom_engine_works():
    with dspy.context(lm=DummyLM({"cats": {"answer": "purr"}})):
        assert answer(predict(), {"temperature": 0.5})[0] == "purr"


def test_a_model_level_needs_no_configured_model(server):
    with dspy.context(lm=None):
        with pytest.raises(InputError, match="No LM is loaded"):
            answer(programs.Draft())
        answer(programs.Draft(), {"draft.model": lm(server, "a"), "polish.model": lm(server, "b")})
    assert sent(server, "model") == ["a", "b"]


def test_more_than_a_hundred_calls_are_in_flight_on_one_model(server):
    together = threading.Barrier(110, timeout=60)
    server.script = lambda request: (together.wait(), reply(request))[1]
    result = run(predict(), {"temperature": [0.0]}, items=110, concurrency=110)
    assert server.peak == 110
    assert result.answers.error.isna().all()


def test_an_echoed_key_is_stored_nowhere(server):
    key = "plain0secret0value"
    echo = Response({"error": {"message": f"bad request from {key}"}}, 400)
    server.script = lambda request: echo if "question 1" in request.prompt else reply(request)
    made = study(predict(), {"model": [lm(server, "a", api_key=key), lm(server, "b")]})
    result = made.run(track=False)
    assert "bad request from [redacted]" in result.answers.error.dropna().iloc[0]
    assert key not in repr(made.system.knobs)
    assert all(key.encode() not in file.read_bytes() for file in Path(".cafe").iterdir())
