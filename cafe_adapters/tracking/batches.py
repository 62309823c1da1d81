"""Finding a run's traces in a store, and adding new ones in batches."""

from typing import Any

from mlflow.entities import Span as MlflowSpan
from mlflow.entities import TraceInfo, TraceLocation, TraceState

from cafe_adapters.tracking import sqlite
from cafe_adapters.tracking.connection import pages
from cafe_adapters.tracking.names import clip
from cafe_adapters.tracking.spans import TRACE_ID, Span

_TRACES = 100
_SPANS = 5000  # a server takes 10,000 in a request
_CHARACTERS = 4_000_000
_PREVIEW = 1000


def find_traces(store: Any, experiment_id: str, key: str, uid: str) -> dict[str, TraceInfo]:
    """By id, the traces whose metadata `key` is this run's uid."""
    found = pages(
        store.search_traces,
        locations=[experiment_id],
        filter_string=f"metadata.`{key}` = '{uid}'",
        max_results=500,
    )
    return {info.trace_id: info for info in found}


def has_spans(info: TraceInfo | None) -> bool:
    """False also for a trace whose logging was cut short."""
    return info is not None and "mlflow.trace.spansLocation" in info.tags


def describe_trace(
    experiment_id: str, root: Span, question: str, answer: str, metadata: dict[str, str]
) -> TraceInfo:
    return TraceInfo(
        trace_id=root.trace_id,
        trace_location=TraceLocation.from_experiment_id(experiment_id),
        request_time=root.start_ns // 10**6,
        execution_duration=root.end_ns // 10**6 - root.start_ns // 10**6,
        state=TraceState.ERROR if root.error else TraceState.OK,
        request_preview=clip(question, _PREVIEW),
        response_preview=clip(answer, _PREVIEW),
        trace_metadata=metadata,
        tags={"mlflow.traceName": root.name},
    )


class _SentSpan(MlflowSpan):
    def to_otel_proto(self, **options: Any) -> Any:
        """Without the copy of its trace's id, whose quotes an older server would keep."""
        sent = super().to_otel_proto(**options)
        del sent.attributes[[each.key for each in sent.attributes].index(TRACE_ID)]
        return sent


class Batch:
    """New traces on their way to a store. End with `flush`."""

    def __init__(self, store: Any, experiment_id: str) -> None:
        self._store, self._experiment_id = store, experiment_id
        self._direct = sqlite.is_known(store)
        self._waiting: list[tuple[TraceInfo, list[Span]]] = []
        self._spans = self._characters = 0

    def add(self, info: TraceInfo, spans: list[Span], *, characters: int) -> None:
        self._waiting.append((info, spans))
        self._characters += characters
        self._spans += len(spans)
        if len(self._waiting) >= _TRACES or self._spans > _SPANS or self._characters > _CHARACTERS:
            self.flush()

    def flush(self) -> None:
        if self._direct:
            sqlite.insert(self._store, self._experiment_id, self._waiting)
        else:
            for info, _ in self._waiting:
                self._store.start_trace(info)
            # Afterwards, and together: the other way round takes twice the CPU.
            spans = [span.to_dict() for _, spans in self._waiting for span in spans]
            self._store.log_spans(self._experiment_id, list(map(_SentSpan.from_dict, spans)))
        self._waiting, self._spans, self._characters = [], 0, 0
