import gc

import pytest


@pytest.fixture(autouse=True, scope="session")
def _settled_imports():
    """Otherwise each full collection walks through LangChain, DSPy and the providers' SDKs."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_certificates(monkeypatch, tmp_path):
    """Each new client would read the machine's whole bundle, and loopback needs none."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
