"""Where to look once a study is logged."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cafe_adapters.tracking.connection import Address

_LOCAL_UI = "http://127.0.0.1:5000"


@dataclass(frozen=True)
class Links:
    """The pages of a logged study. Print it to see them.

    Attributes:
        command: What starts the UI, unless the study went to a server.
        report: The HTML report, or the study's run if there is nothing to report yet.
        configurations: The list of configurations with their metrics.
        side_by_side: The same questions under two configurations; None if there is only one.
        compared: Which two those are, in words.
        parallel_coordinates: Factors against a metric; None if there is only one configuration.
        notes: What was left out, and why.
    """

    experiment_id: str
    run_id: str
    command: str | None
    report: str
    configurations: str
    side_by_side: str | None
    compared: str | None
    parallel_coordinates: str | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        pages = {
            "Report": self.report,
            "Configurations": self.configurations,
            f"Side by side, {self.compared}": self.side_by_side,
            "Parallel coordinates": self.parallel_coordinates,
        }
        return "\n".join([_listing("Logged to MLflow.", self.command, pages), *self.notes])


@dataclass(frozen=True)
class ReviewLinks:
    """Where each person rates. Print it to see them.

    Attributes:
        command: What starts the UI, unless the study went to a server.
        queues: Each rater's link.
        answers: How many answers each was asked to rate.
    """

    command: str | None
    queues: dict[str, str]
    answers: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return _listing(f"{self.answers:,} answers await rating.", self.command, self.queues)


@dataclass(frozen=True)
class Routes:
    """The addresses of the UI's pages for one experiment."""

    address: Address
    experiment_id: str

    @property
    def command(self) -> str | None:
        if self.address.served:
            return None
        if self.address.file == Path("mlflow.db").resolve() and _bare_command_finds_it():
            return "mlflow ui"
        return f"mlflow ui --backend-store-uri {shlex.quote(str(self.address))}"

    def saved_view(self, key: str) -> str:
        return f"{self._experiment}/runs?workflowType=machine_learning&viewStateShareKey={key}"

    def artifact(self, run_id: str, path: str) -> str:
        return f"{self._experiment}/runs/{run_id}/artifacts/{path}"

    def side_by_side(self, first: str, second: str) -> str:
        # With any pair of traces named, the page opens on its rows instead of its summary.
        query = f"compare=true&compareRuns={second}&baselineTraceId=0&candidateTraceId=0"
        return f"{self._experiment}/evaluation-runs/{first}/details?{query}"

    def parallel_coordinates(self, run_ids: Sequence[str]) -> str:
        runs, experiments = (
            quote(json.dumps(ids, separators=(",", ":")), safe=",")
            for ids in (run_ids, [self.experiment_id])
        )
        return f"{self._root}/#/compare-runs?runs={runs}&experiments={experiments}"

    def review_queue(self, queue_id: str) -> str:
        return f"{self._experiment}/review-queue?selectedQueueId={queue_id}"

    @property
    def _root(self) -> str:
        address = self.address
        return address.uri.replace(address.login, "", 1) if address.served else _LOCAL_UI

    @property
    def _experiment(self) -> str:
        return f"{self._root}/#/experiments/{self.experiment_id}"


def _bare_command_finds_it() -> bool:
    # With experiments in an old file store, `mlflow ui` opens that instead.
    return not any(Path("mlruns").glob("*/meta.yaml"))


def _listing(heading: str, command: str | None, pages: Mapping[str, str | None]) -> str:
    if command:
        heading += f" Start the UI with `{command}`, then open:"
    return "\n".join([heading, *(f"  {name}\n    {link}" for name, link in pages.items() if link)])
