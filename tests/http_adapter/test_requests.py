import itertools
from urllib.parse import parse_qs, unquote, urlsplit

import cloudpickle
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import cafe_adapters as ca
from cafe_adapters.errors import CafeError, DataError, FactorError, InputError
from tests.http_adapter.helpers import BODY, endpoint, in_cell, replying, run
from tests.server import Response

WITH_K = {**BODY, "k": "{{ config.k }}"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=st.text(min_size=1))
@example(text='a "quote", a \\ and\n{{x}} {{ env.HOME }} {{ config.k }}')
@example(text="../../admin?x=1&q=2#top %41 + \u2028")
@example(text="..")
def test_text_arrives_unchanged_wherever_it_lands(server, text):
    replying(server)
    system = ca.from_http(
        server.url + "/ask/{{ item.text }}/now?a={{ item.text }}",
        query={"q": "{{ item.text }}"},
        json={"q": "{{ item.text }}", "nested": [{"wrapped": "<{{ item.text }}>"}]},
    )
    system({}, text)
    request = server.requests[-1]
    url = urlsplit(request.path)
    assert [unquote(each) for each in url.path.split("/")] == ["", "ask", text, "now"]
    assert parse_qs(url.query) == {"a": [text], "q": [text]}
    assert request.json == {"q": text, "nested": [{"wrapped": f"<{text}>"}]}


@pytest.mark.parametrize("level", [3, 0.5, True, None, "3", ["a"], {"a": "{{ item.text }}"}])
def test_a_lone_placeholder_keeps_its_type(server, level):
    replying(server)
    endpoint(server, json=WITH_K)({"k": level}, "hi")
    sent = server.requests[0].json["k"]
    assert (sent, type(sent)) == (level, type(level))


def test_queries_and_headers_spell_values_and_leave_out_none(server):
    replying(server)
    slots = {name: f"{{{{ config.{name} }}}}" for name in ("flag", "unset", "tags")}
    system = ca.from_http(
        server.url, query={**BODY, **slots}, headers={"X-Q": BODY["q"], "X-Unset": slots["unset"]}
    )
    system({"flag": False, "unset": None, "tags": [1, "b"]}, 'é "{{x}}"')
    (request,) = server.requests
    assert request.method == "GET"
    assert request.path.endswith("&flag=false&tags=1&tags=b")
    assert request.headers["x-q"].encode("latin-1").decode() == 'é "{{x}}"'
    assert "x-unset" not in request.headers


def test_every_level_reaches_the_server_without_leaking_into_others(server):
    server.script = lambda request: Response({"answer": [request.path, request.json]})
    system = endpoint(server, json=WITH_K, query={"mode": "{{ config.mode }}"})
    result = run(system, {"k": [1, 2, 3], "mode": ["a", "b"]}, concurrency=32, replications=2)
    assert len(server.requests) == len(result.answers) == 48
    for row in result.answers.to_dict("records"):
        question = f"question {row['item'][1:]}"
        assert row["output"] == [f"/ask?mode={row['mode']}", {"q": question, "k": row["k"]}]
    assert {request.headers["cache-control"] for request in server.requests} == {"no-cache"}


def test_factors_are_derived_from_defaults_and_levels(server):
    replying(server)
    body = {**WITH_K, "rerank": "{{ config.rerank }}", "model": "{{ config.model }}"}
    defaults = {"k": 4, "rerank": True, "model": "mine"}
    assert run(endpoint(server, json=body, defaults=defaults), items=1).factors == {
        "k": [2, 4, 8],
        "rerank": [False, True],
    }
    sent = {(r.json["k"], r.json["rerank"], r.json["model"]) for r in server.requests}
    assert sent == set(itertools.product([2, 4, 8], [False, True], ["mine"]))
    assert endpoint(server, json=body, levels={"model": ["a", "b"]}).knobs["model"].levels == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("options", "factors", "error", "message"),
    [
        ({"json": WITH_K}, {"kk": [1, 2]}, FactorError, "Did you mean 'k'"),
        ({"json": WITH_K}, {}, FactorError, "config.k }} has no value"),
        ({"json": WITH_K}, {"k": [1, object()]}, InputError, "not JSON data"),
        ({"json": {"q": "{{ item.text }} {{ config.k }}"}}, {"k": [1, None]}, InputError, "None"),
        ({"json": {"q": "{{ item.txt }}"}}, {}, DataError, "Did you mean 'text'"),
        ({"json": {"q": "{{ question }}"}}, {}, InputError, "not a placeholder"),
        ({"json": {"q": "fixed"}}, {}, InputError, "same for every item"),
        ({"json": {"{{ item.text }}": 1}}, {}, InputError, "Only values"),
        ({"headers": {"X-Key": "{{ env.NOT_SET_HERE }}"}}, {}, InputError, "NOT_SET_HERE"),
        ({"headers": {"X": "{{ config.k }}"}}, {"k": ["a", "b\nc"]}, InputError, "line break"),
        ({"defaults": {"kk": 1}, "json": WITH_K}, {}, FactorError, "Did you mean 'k'"),
        ({"output": "a..b"}, {}, InputError, "not a JMESPath"),
        ({"usage": {"input": "n"}}, {}, InputError, "input_tokens"),
        ({"stream": True}, {}, InputError, "'sse' or 'ndjson'"),
    ],
)
def test_mistakes_are_refused_before_any_call(server, options, factors, error, message):
    with pytest.raises(error, match=message):
        run(endpoint(server, **options), factors)
    assert not server.requests


def test_an_item_that_would_break_a_header_is_refused_before_any_call(server):
    system = endpoint(server, headers={"X-Q": "{{ item.text }}"})
    items = [{"text": text, "reference": "a"} for text in ("fine", "one\r\nX-Admin: 1")]
    with pytest.raises(DataError, match="line break"):
        run(system, {}, dataset=items)
    assert not server.requests


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("localhost:9/ask", "http or https"),
        ("http://{{ item.text }}/ask", "cannot choose the host"),
        ("http://127.0.0.1:9/ask#{{ config.k }}", "never sent"),
    ],
)
def test_a_bad_url_is_refused(url, message):
    with pytest.raises(InputError, match=message):
        ca.from_http(url, json=BODY).variant({})


def test_the_address_can_come_from_the_environment_or_a_factor(server, monkeypatch):
    replying(server)
    monkeypatch.setenv("BOT_URL", f"{server.url}/v2/?tenant=a")
    monkeypatch.setenv("BOT_HOST", server.url.removeprefix("http://"))
    ca.from_http("{{ env.BOT_URL }}/ask?x=1", json=BODY)({}, "hi")
    ca.from_http("http://{{ env.BOT_HOST }}/ask", json=BODY)({}, "hi")
    ca.from_http("{{ config.url }}", json=BODY)({"url": f"{server.url}/beta"}, "hi")
    assert [each.path for each in server.requests] == ["/v2/ask?tenant=a&x=1", "/ask", "/beta"]


def test_functions_build_requests_and_their_text_is_not_a_template(server):
    replying(server)

    async def headers(config, item):
        return {"X-Item": item["id"]}

    system = ca.from_http(
        lambda config, item: f"{server.url}/{config['route']}",
        headers=headers,
        json=lambda config, item: {"q": item["text"], **config},
        output=lambda reply: reply["answer"].upper(),
        defaults={"route": "ask"},
    )
    assert system({"k": 2}, "{{ env.HOME }}") == "A"
    (request,) = server.requests
    assert (request.path, request.headers["x-item"]) == ("/ask", "1")
    assert request.json == {"q": "{{ env.HOME }}", "k": 2, "route": "ask"}


def test_a_level_that_a_function_never_reads_stops_the_study(server):
    replying(server)
    system = endpoint(server, json=lambda config, item: {"k": config.get("top_k", 4)})
    assert len(run(system, {"top_k": [1, 2]}).answers) == 8
    with pytest.raises(CafeError, match="topk=1, topk=2 never reached"):
        run(system, {"topk": [1, 2]})


@pytest.mark.parametrize(("share", "calls"), [(False, 16), (True, 8)])
def test_identical_requests_are_shared_only_on_request_and_never_by_replicates(
    server, share, calls
):
    replying(server)
    system = endpoint(server, share=share)
    run(lambda config, item: system.arun({}, item), {"placebo": [1, 2]}, replications=2)
    assert len(server.requests) == calls


def test_each_cell_has_its_own_id_and_no_cookies(server):
    replying(server, headers={"Set-Cookie": "session=1"})
    system = endpoint(server, json={**BODY, "session": "{{ cell_id }}"})
    run(system, {}, replications=2, concurrency=1)
    assert len({request.json["session"] for request in server.requests}) == 8
    assert not any("cookie" in request.headers for request in server.requests)


def test_gold_passages_are_sent_only_in_a_gold_run(server):
    replying(server)
    system = endpoint(server, json={**BODY, "context": "{{ gold_passages }}"})
    gold = [{"id": "g", "text": "the truth"}]
    assert not in_cell(system)[1].gold_used
    _, cell = in_cell(system, gold=gold)
    assert (cell.gold_used, cell.passages()) == (True, gold)
    assert [request.json.get("context", "-") for request in server.requests] == ["-", ["the truth"]]
    assert not in_cell(endpoint(server), gold=gold)[1].gold_used


def test_the_fingerprint_follows_what_is_sent_and_read(server, monkeypatch):
    def fingerprint(config=None, **options):
        options = {"json": WITH_K, "defaults": {"k": 1}, **options}
        return str(endpoint(server, **options).fingerprint(config or {}))

    tenant = {"X-Tenant": "{{ env.TENANT }}"}
    different = [
        fingerprint(),
        fingerprint(output="text"),
        fingerprint(defaults={"k": 2}),
        fingerprint(json={**WITH_K, "mode": "fast"}),
        fingerprint(headers=tenant),
    ]
    monkeypatch.setenv("TENANT", "b")
    assert len({*different, fingerprint(headers=tenant)}) == 6
    assert fingerprint({"k": 5}) == fingerprint({"k": 5}, defaults={"k": 2})


def test_systems_survive_pickling_after_a_call(server):
    replying(server, {"answer": "a", "choices": [{"message": {"content": "a"}}]})
    built = endpoint(server, json=lambda config, item: dict(item))
    for system in (endpoint(server), built, ca.from_openai("m", base_url=server.base_url)):
        system({}, "hi")
        copy = cloudpickle.loads(cloudpickle.dumps(system))
        assert copy({}, "hi") == "a"
        assert copy.fingerprint({}) == system.fingerprint({})
