import json
from typing import NamedTuple

import pytest

from cafe_adapters.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run `cafe-adapters` in this process."""
    monkeypatch.syspath_prepend(".")  # and so undo what a command adds to the path

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Ran(ended.value.code, *capsys.readouterr())

    return run
