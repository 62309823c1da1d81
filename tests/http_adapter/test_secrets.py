import base64
import logging
from pathlib import Path

import cafe_adapters as ca
from tests.http_adapter.helpers import BODY, run
from tests.server import Response

PLACES = ["login", "url", "path", "query", "header", "bearer", "body", "variable", "default"]


def system_with(server, monkeypatch, secrets):
    monkeypatch.setenv("BOT_PATH_TOKEN", secrets["path"])
    monkeypatch.setenv("BOT_PASS", secrets["variable"])
    address = server.url.replace("://", f"://me:{secrets['login']}@")
    return ca.from_http(
        address + "/{{ env.BOT_PATH_TOKEN }}/ask?key=" + secrets["url"],
        query={"access_token": secrets["query"]},
        headers={"X-Auth": secrets["header"], "Proxy-Authorization": f"Bearer {secrets['bearer']}"},
        json={
            **BODY,
            "options": {"api_key": secrets["body"], "password": "{{ env.BOT_PASS }}"},
            "t": "{{ config.token }}",
        },
        defaults={"token": secrets["default"]},
        output="answer",
    )


def test_no_secret_is_stored_logged_or_shown_even_when_it_is_echoed(server, monkeypatch, caplog):
    secrets = {place: f"Zq7{place}9Xw41" for place in PLACES}

    def echo(request):
        values = [request.path, *request.headers.values(), request.body.decode()]
        status = 400 if request.json["q"] == "question 0" else 200
        return Response({"answer": " ".join(values)}, status)

    server.script = echo
    system = system_with(server, monkeypatch, secrets)
    with caplog.at_level(logging.INFO):
        result = run(system, {})
    login = base64.b64encode(f"me:{secrets.pop('login')}".encode()).decode()
    assert all(each in str(server.requests[0]) for each in [login, *secrets.values()])
    assert "HTTP Request: POST" in caplog.text
    assert result.answers["error"].notna().sum() == 1
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"question 1" in stored
    shown = [
        stored.decode("latin-1"),
        caplog.text,
        result.answers.to_csv(),
        repr(vars(system.knobs["token"])),
        repr(system),
    ]
    assert not [text[:80] for text in shown if "Zq7" in text or login in text]


def test_a_new_secret_leaves_the_fingerprint_as_it_was(server, monkeypatch):
    def fingerprints(version):
        secrets = {place: f"{place}-secret-{version}" for place in PLACES}
        chat = ca.from_openai("m", base_url=server.base_url, api_key=secrets["bearer"])
        return system_with(server, monkeypatch, secrets).fingerprint({}), chat.fingerprint({})

    assert fingerprints(1) == fingerprints(2)
    assert "secret-1" not in str(fingerprints(1))


def test_a_short_key_stays_out_of_the_log_and_the_trace(server, monkeypatch, caplog):
    monkeypatch.setenv("CODE", "zq81")
    server.script = lambda request: Response({"answer": "a"})
    system = ca.from_http(server.url + "?code={{ env.CODE }}&key=zq82", json=BODY)
    with caplog.at_level(logging.INFO):
        result = run(system, {})
    assert server.requests[0].path == "/?code=zq81&key=zq82"
    assert "zq8" not in caplog.text
    assert b"zq8" not in result.path.read_bytes()
