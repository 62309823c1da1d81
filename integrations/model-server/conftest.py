"""A real OpenAI-compatible server: one that is running, or `transformers serve` on loopback."""

import contextlib
import os
import socket
import subprocess
import time

import httpx
import pytest


@pytest.fixture(scope="session")
def model():
    return os.environ.get("CAFE_MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")


@pytest.fixture(scope="session")
def base_url(model, tmp_path_factory):
    if url := os.environ.get("CAFE_MODEL_URL"):
        yield url
    elif program := os.environ.get("CAFE_TRANSFORMERS"):
        with serving(program, model, tmp_path_factory.mktemp("server") / "log") as url:
            yield url
    else:
        pytest.fail("Set CAFE_TRANSFORMERS or CAFE_MODEL_URL. See integrations/model-server.")


@contextlib.contextmanager
def serving(program, model, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with log.open("w") as output:
        process = subprocess.Popen(
            [program, "serve", model, "--host=127.0.0.1", f"--port={port}", "--dtype=float32"],
            env={**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"},
            stdout=output,
            stderr=output,
        )
    try:
        while not healthy(url):
            assert process.poll() is None, log.read_text()
            time.sleep(0.5)
        yield f"{url}/v1"
    finally:
        process.terminate()  # so that it stops its own worker
        process.wait()


def healthy(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False
