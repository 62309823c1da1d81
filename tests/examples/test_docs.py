"""Every Python block of the manual, and every short example, runs against the scripted server."""

import re
import runpy
from pathlib import Path

import pytest

import cafe_adapters as ca
from tests.dspy_adapter.model import reply as dspy_reply

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def reply(request):
    """A grade for a judge, DSPy's output fields for DSPy, and a word for anyone else."""
    if '"score"' in request.prompt:
        return '{"reasoning": "It is partly right.", "score": 1}'
    return dspy_reply(request) if "Your output fields" in request.prompt else "Paris"


@pytest.fixture(autouse=True)
def model(server, monkeypatch, tmp_path):
    server.script = reply
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_python_in_a_page_runs(page, capsys):
    namespace = {"__name__": "manual"}
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, str(page), "exec"), namespace)
    assert "Finished, but" not in capsys.readouterr().err


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example):
    names = runpy.run_path(str(example))
    studies = [value for value in names.values() if isinstance(value, ca.Study)]
    assert studies
    for study in studies:
        result = study.run(track=False)
        assert set(result.answers["status"]) == {"ok"}
        assert study.name in result.report()


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("integrations/*/README.md")], ids=lambda p: str(p.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{target}#{anchor}"
