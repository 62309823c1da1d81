import dspy
import pytest
from dspy.clients.cache import Cache
from dspy.dsp.utils.settings import main_thread_config

from tests.dspy_adapter.model import lm, reply
from tests.dspy_adapter.programs import keyword_index


@pytest.fixture(autouse=True)
def _configured(server, monkeypatch):
    """As after `dspy.configure`, with DSPy's cache on but in memory, and undone afterwards."""
    server.script = reply
    monkeypatch.setitem(vars(dspy), "cache", Cache(False, True, None))
    monkeypatch.setitem(main_thread_config, "lm", lm(server))
    monkeypatch.setitem(main_thread_config, "rm", keyword_index)
    monkeypatch.setitem(main_thread_config, "trace", [])
