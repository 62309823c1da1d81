import pytest

from tests.diagnosis.systems import script


@pytest.fixture(autouse=True)
def _scripted(server):
    server.script = script
