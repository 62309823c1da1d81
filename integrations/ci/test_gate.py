"""Runs the workflow's own shell steps on two checkouts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

JOB = YAML(typ="safe").load(Path(__file__).with_name("quality-gate.yml"))["jobs"]["compare"]
STUDY = """
import cafe_adapters as ca
def run(config, item):
    return str((int(item["text"].split()[0]) - 20){change})
dataset = [dict(question=f"{{n}} - 20", answer=str(n - 20)) for n in range(100)]
study = ca.Study("sums", system=run, dataset=dataset, judge=ca.metrics.exact_match)
"""


@pytest.mark.parametrize(
    ("change", "code", "summary"), [(" + 0", 0, "Not worse"), (".__abs__()", 1, "Worse")]
)
def test_the_gate_passes_a_harmless_change_and_fails_a_harmful_one(change, code, summary):
    for side, text in {"base": "", "change": change}.items():
        file = Path(side, JOB["env"]["STUDY"])
        file.parent.mkdir(parents=True)
        file.write_text(STUDY.format(change=text))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**JOB["env"], **os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"}
    codes = [
        subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=environment).returncode
        for step in JOB["steps"]
        if step.get("shell") == "bash"
    ]
    assert codes == [0, code]
    assert Path("summary.md").read_text().startswith(summary)
