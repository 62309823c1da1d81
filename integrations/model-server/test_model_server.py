"""Each adapter and the judge against a real model, with as few and as short calls as will do."""

import json
import math

import dspy
import httpx
import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

import cafe_adapters as ca

pytestmark = pytest.mark.timeout(900)  # the first test may wait for a download

QUESTION = {"text": "What is the capital of France?", "reference": "Paris"}
SHORT, LONG = 2, 12  # tokens: too few to reach the city's name, and enough


def run(system, factors, judge=ca.metrics.contains):
    study = ca.Study(system=system, factors=factors, dataset=[QUESTION], judge=judge)
    return study.run(concurrency=1, retries=0, track=False)


@pytest.fixture(scope="module")
def direct(base_url, model):
    """The server's reply to a request that none of our code touched."""
    messages = [{"role": "user", "content": QUESTION["text"]}]
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": LONG}
    return httpx.post(f"{base_url}/chat/completions", json=body, timeout=300).json()


def check_limits(result, direct):
    """Both token limits arrived, and the text and usage are the server's own."""
    short, long = result.scores().itertuples()
    assert (short.status, long.status) == ("ok", "ok"), (short.error, long.error)
    assert long.output == direct["choices"][0]["message"]["content"]
    assert long.output.startswith(short.output)
    assert (short.score, long.score) == (0, 1)
    assert short.input_tokens == long.input_tokens == direct["usage"]["prompt_tokens"]
    assert (short.output_tokens, long.output_tokens) == (
        SHORT,
        direct["usage"]["completion_tokens"],
    )


def chain(base_url, model, **settings):
    llm = ChatOpenAI(model=model, base_url=base_url, temperature=0, **settings)
    return ChatPromptTemplate([("human", "{question}")]) | llm | StrOutputParser()


@pytest.mark.parametrize("streaming", [False, True])
def test_langchain(base_url, model, direct, streaming):
    system = ca.from_langchain(chain(base_url, model, streaming=streaming))
    check_limits(run(system, {"llm.max_tokens": [SHORT, LONG]}), direct)


def test_a_late_factor_shares_the_call(base_url, model):
    def shout(answer):
        return answer.upper()

    system = ca.from_langchain(chain(base_url, model, max_tokens=SHORT) | shout)
    result = run(system, {"shout": {"off": None, "on": shout}})
    plain, loud = result.answers["output"]
    assert plain != loud == plain.upper()
    assert (result.spending.calls_made, result.spending.calls_shared) == (1, 1)


@pytest.mark.parametrize("stream", [False, True])
def test_from_openai(base_url, model, direct, stream):
    system = ca.from_openai(model, base_url=base_url, temperature=0, stream=stream)
    result = run(system, {"max_tokens": [SHORT, LONG]})
    check_limits(result, direct)
    answers = result.answers
    assert list(answers["first_token_s"] < answers["latency_s"]) == [stream, stream]


@pytest.mark.parametrize("stream", [False, True])
def test_from_http(base_url, model, direct, stream):
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "{{ item.text }}"}],
        "temperature": 0,
        "max_tokens": "{{ config.limit }}",
    }
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    system = ca.from_http(
        f"{base_url}/chat/completions",
        json=body,
        output="choices[0].delta.content" if stream else "choices[0].message.content",
        usage={"input_tokens": "usage.prompt_tokens", "output_tokens": "usage.completion_tokens"},
        stream="sse" if stream else None,
        done="choices[0].finish_reason" if stream else None,  # this server sends no [DONE]
    )
    check_limits(run(system, {"limit": [SHORT, LONG]}), direct)


def test_a_refused_request_is_a_failure_with_the_servers_reason(base_url, model):
    system = ca.from_openai(model, base_url=base_url, max_tokens=SHORT)
    answered, refused = run(system, {"model": [model, "absent"]}).scores().itertuples()
    assert (answered.status, refused.status, refused.score) == ("ok", "failed", 0)
    assert "absent" in refused.error


def test_dspy(base_url, model):
    lm = dspy.LM(f"openai/{model}", model_type="chat", api_base=base_url, temperature=0)
    program = dspy.Predict("question -> answer")
    program.demos = [dspy.Example(question="What is the capital of Peru?", answer="Lima")]
    with dspy.context(lm=lm):
        system = ca.from_dspy(program)
    result = run(system, {"max_tokens": [24]})
    (answer,) = result.scores().itertuples()
    assert (answer.output, answer.score) == ("Paris", 1), answer.error
    assert answer.input_tokens > answer.output_tokens > 0
    assert not lm.history


def verdict(base_url, model, max_tokens):
    """A model this small cannot grade, so it is shown a reply, which it copies."""
    prompt = """Is this the capital of France?
{{ answer }}
Example of a reply: {"reasoning": "It is right.", "score": 2}"""
    judge = ca.LLMJudge(
        model,
        base_url=base_url,
        rubric=ca.rubrics.CORRECTNESS,
        prompt=prompt,
        max_tokens=max_tokens,
    )
    result = run(lambda config, item: config["city"], {"city": ["Paris"]}, judge)
    (row,) = result.verdicts.itertuples()
    return row


def test_the_judges_reply_is_read_and_kept(base_url, model):
    row = verdict(base_url, model, 32)
    assert json.loads(row.judge_reply) == {"reasoning": row.reasoning, "score": row.score}


def test_a_judge_that_is_cut_off_gives_no_score(base_url, model):
    row = verdict(base_url, model, SHORT)
    assert math.isnan(row.score)
    assert "cut off" in row.error
