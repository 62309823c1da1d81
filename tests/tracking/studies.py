"""A small study, and reading back what was logged through MLflow's public client."""

import contextlib
import json
import sqlite3
from pathlib import Path

from mlflow import MlflowClient

import cafe_adapters as ca


def items(count=6):
    return [
        {"id": f"q{n}", "text": f"What is {n}+{n}?", "reference": str(2 * n)} for n in range(count)
    ]


def adder(config, item):
    """The large model is always right, and the small one only about its first two items."""
    ca.record(passages=[{"id": "p", "text": "Sums."}])
    ca.record(model=config["model"], input_tokens=7, output_tokens=1, cost_usd=0.25)
    number = int(item["id"][1:])
    return str(2 * number) if config["model"] == "large" or number < 2 else "no idea"


def study(**changes):
    usual = {
        "system": adder,
        "factors": {"model": ["small", "large"]},
        "dataset": items(),
        "judge": ca.metrics.exact_match,
    }
    return ca.Study("sums", **{**usual, **changes})


class Logged:
    """The state of a store after a logging."""

    def __init__(self, uri, links):
        self.client, self.links = MlflowClient(uri), links
        self.parent = self.client.get_run(links.run_id)
        self.children = self.client.search_runs(
            [links.experiment_id], f"tags.mlflow.parentRunId = '{links.run_id}'"
        )

    def child(self, **params):
        [run] = [run for run in self.children if params.items() <= run.data.params.items()]
        return run

    def traces(self, run=None):
        run_id = run and run.info.run_id
        found = self.client.search_traces(
            locations=[self.links.experiment_id], run_id=run_id, max_results=500
        )
        return list(found)

    def trace(self, item, **params):
        return next(
            each for each in self.traces(self.child(**params)) if asked(each)["item"] == item
        )

    def file(self, run, path):
        return Path(self.client.download_artifacts(run.info.run_id, path)).read_text("utf-8")

    def table(self, run, name):
        table = json.loads(self.file(run, f"tables/{name}.json"))
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]

    def files(self, folder):
        return {each.path for each in self.client.list_artifacts(self.links.run_id, folder)}


def log(result, uri):
    return Logged(uri, result.log(uri))


def asked(trace):
    return next(span for span in trace.data.spans if span.parent_id is None).inputs


def values(trace):
    found = {each.name: each.value for each in trace.info.assessments}
    assert len(found) == len(trace.info.assessments), "MLflow would average these"
    return found


def rows(uri):
    """Every row of every table of a SQLite store."""
    with contextlib.closing(sqlite3.connect(uri.removeprefix("sqlite:///"))) as database:
        database.row_factory = sqlite3.Row
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: list(map(dict, database.execute(f"SELECT * FROM {name}"))) for (name,) in tables
        }
