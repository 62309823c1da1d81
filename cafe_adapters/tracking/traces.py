"""A trace per answer. Only what differs from the store's current state is written."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlflow.entities import (
    AssessmentSource,
    Expectation,
    Feedback,
    TraceInfo,
    TraceLocation,
    TraceState,
)
from mlflow.entities import Span as MlflowSpan

from cafe_adapters.fingerprints import digest
from cafe_adapters.store.record import Record, StoredCell
from cafe_adapters.store.rows import configurations_for
from cafe_adapters.tracking import sqlite
from cafe_adapters.tracking.connection import pages
from cafe_adapters.tracking.feedback import Score
from cafe_adapters.tracking.names import RUN_KEY, clip, short_name, storable
from cafe_adapters.tracking.spans import ROOT_NAME, Span, answer_spans, shown_output
from cafe_adapters.values import as_text

MAX_PER_CONFIGURATION = 1000  # all that the side-by-side page loads
MAX_TRACES = 10_000

_SOURCE_RUN = "mlflow.sourceRun"
_NO_RUN = "none"
_OURS = "a-cafe-"
_SOURCES = {"llm": "LLM_JUDGE", "code": "CODE", "human": "HUMAN"}
_BATCH_TRACES = 100
_BATCH_CHARACTERS = 4_000_000
_PREVIEW = 1000


def traced_items(record: Record, configurations: Collection[str]) -> set[str]:
    """The ids of the items to trace: all, or a random sample that more items barely disturb."""
    spec = record.spec
    pairs = zip(spec["items"], record.items, strict=True)
    chosen: set[str] = set()
    counts: Counter[str] = Counter()
    for keys, item in sorted(pairs, key=lambda pair: digest(spec["seed"], pair[1]["id"])):
        for each in configurations_for(spec, keys, item):
            counts[each["key"]] += spec["replications"] * (each["key"] in configurations)
        if chosen and (max(counts.values()) > MAX_PER_CONFIGURATION or counts.total() > MAX_TRACES):
            break
        chosen.add(item["id"])
    return chosen


def trace_id(experiment_id: str, record: Record, cell: StoredCell) -> str:
    """The same for as long as the answer is, so feedback stays with what people read."""
    answer = cell.answer
    which = answer.item_key, answer.configuration_key, answer.replicate, answer.started_at
    return f"tr-{digest(experiment_id, record.uid, which)}{digest(which, answer.output_key)}"


def logged_traces(store: Any, experiment_id: str, record: Record) -> dict[str, TraceInfo]:
    found = pages(
        store.search_traces,
        locations=[experiment_id],
        filter_string=f"metadata.`{RUN_KEY}` = '{record.uid}'",
        max_results=500,
    )
    return {info.trace_id: info for info in found}


class TraceWriter:
    """Brings one run's traces up to date: `write` each current answer, then `finish`."""

    def __init__(self, store: Any, experiment_id: str, record: Record) -> None:
        self._store, self._experiment_id, self._record = store, experiment_id, record
        self._unseen = logged_traces(store, experiment_id, record)
        self._direct = sqlite.is_known(store)
        self._waiting: list[tuple[TraceInfo, list[Span]]] = []
        self._characters = 0

    def has(self, cell: StoredCell) -> bool:
        return trace_id(self._experiment_id, self._record, cell) in self._unseen

    def write(self, cell: StoredCell, scores: Sequence[Score], run_id: str | None) -> None:
        """Log an answer. Without a run, it stays out of the comparison of configurations."""
        identity = trace_id(self._experiment_id, self._record, cell)
        old = self._unseen.pop(identity, None)
        answer = cell.answer
        info = TraceInfo(
            trace_id=identity,
            trace_location=TraceLocation.from_experiment_id(self._experiment_id),
            request_time=int(answer.started_at * 1000),
            execution_duration=round((answer.latency_s or 0) * 1000),
            state=TraceState.OK if answer.status == "ok" else TraceState.ERROR,
            request_preview=clip(as_text(cell.item["text"]), _PREVIEW),
            response_preview=clip(as_text(shown_output(cell)), _PREVIEW),
            trace_metadata={RUN_KEY: self._record.uid, _SOURCE_RUN: run_id or _NO_RUN},
            tags={"mlflow.traceName": ROOT_NAME},
        )
        wanted = _assessments(identity, cell, scores)
        if old is not None:
            self._update(info, old, wanted)
            if "mlflow.trace.spansLocation" in old.tags:  # or an earlier logging was cut short
                return
        else:
            info.assessments = list(wanted.values())
        self._waiting.append((info, answer_spans(identity, cell)))
        self._characters += len(answer.details or "") + len(answer.output or "")
        if len(self._waiting) >= _BATCH_TRACES or self._characters > _BATCH_CHARACTERS:
            self._flush()

    def finish(self) -> None:
        """Remove the answers that the run no longer has, except those that people gave feedback."""
        self._flush()
        stale = []
        for old in self._unseen.values():
            if all(each.assessment_id.startswith(_OURS) for each in old.assessments):
                stale.append(old.trace_id)
            elif "cafe.superseded" not in old.tags:
                info = replace(
                    old, trace_metadata={_SOURCE_RUN: _NO_RUN}, tags={"cafe.superseded": "true"}
                )
                self._update(info, old, {})
        for start in range(0, len(stale), _BATCH_TRACES):
            self._store.delete_traces(
                self._experiment_id, trace_ids=stale[start : start + _BATCH_TRACES]
            )

    def _update(self, info: TraceInfo, old: TraceInfo, wanted: Mapping[str, Any]) -> None:
        had = {each.assessment_id for each in old.assessments}
        for identity in had - wanted.keys():
            if identity.startswith(_OURS):
                self._store.delete_assessment(info.trace_id, identity)
        info.assessments = [each for identity, each in wanted.items() if identity not in had]
        if (
            info.assessments
            or not info.trace_metadata.items() <= old.trace_metadata.items()
            or not info.tags.items() <= old.tags.items()
        ):
            self._store.start_trace(info)  # for a trace that exists, this adds and overwrites

    def _flush(self) -> None:
        if self._direct:
            sqlite.insert(self._store, self._experiment_id, self._waiting)
        else:
            for info, _ in self._waiting:
                self._store.start_trace(info)
            # Afterwards, and together: the other way round takes twice the CPU.
            spans = [span.to_dict() for _, spans in self._waiting for span in spans]
            self._store.log_spans(self._experiment_id, list(map(MlflowSpan.from_dict, spans)))
        self._waiting, self._characters = [], 0


def _assessments(identity: str, cell: StoredCell, scores: Sequence[Score]) -> dict[str, Any]:
    """By an id made from their content, so that a changed verdict is a new one."""
    made = {
        digest(identity, score): Feedback(
            name=short_name(score.name),
            value=score.value,
            error=score.error and storable(score.error),
            rationale=score.reasoning and storable(score.reasoning),
            source=AssessmentSource(_SOURCES[score.kind], short_name(score.rater)),
            trace_id=identity,
        )
        for score in scores
    }
    if (reference := cell.item.get("reference")) is not None:
        made[digest(identity, "reference", reference)] = Expectation(
            name="expected_response",
            value=storable(as_text(reference)),
            source=AssessmentSource("CODE", "dataset"),
            trace_id=identity,
        )
    for key, assessment in made.items():
        assessment.assessment_id = _OURS + key
    return {assessment.assessment_id: assessment for assessment in made.values()}
