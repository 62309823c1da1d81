import re
import subprocess
import sys
from pathlib import Path

import pytest

import cafe_adapters as ca

ROOT = Path(__file__).parents[1]


def test_the_api_page_lists_exactly_the_public_names():
    listed = re.findall(r"^\| `ca\.(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(ca.__all__)
    assert all(getattr(ca, name).__doc__ for name in ca.__all__)


@pytest.mark.parametrize(
    ("package", "use", "extra"),
    [
        ("langchain_core", "ca.from_langchain(None)", "langchain"),
        ("dspy", "ca.from_dspy(None)", "dspy"),
        ("ray", "ca.Ray()", "ray"),
    ],
)
def test_a_feature_names_the_extra_that_it_needs(package, use, extra):
    script = f"import sys; sys.modules[{package!r}] = None; import cafe_adapters as ca; {use}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in done.stderr
