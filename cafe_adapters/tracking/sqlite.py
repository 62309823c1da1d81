"""New traces written straight into MLflow's SQLite tables, a batch to a transaction.

MLflow's own calls spend a transaction and some twenty statements on each trace. These rows are the
ones that those calls would write, which a test checks, except that no model's name is guessed from
a stage's input. Any other schema gets the calls instead.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from mlflow.entities import TraceInfo

from cafe_adapters.tracking.spans import COST, MODEL, SPAN_TYPE, TOKENS, Span

SCHEMA = "a8f7c2d654e9"  # MLflow 3.19

_Row = tuple[str, dict[str, Any]]
_TOTALS = (
    "input_tokens",
    "output_tokens",
    "total_tokens",
    "input_cost",
    "output_cost",
    "total_cost",
)
# With either of these, a trace is more than its rows in these tables.
_OTHER_BOOKKEEPING = ("MLFLOW_SQL_TRACE_ROLLUPS_ENABLED", "MLFLOW_TRACE_STORE_URI")


def is_known(store: Any) -> bool:
    """Whether `insert` can write to this store."""
    if getattr(store, "db_type", None) != "sqlite" or any(map(os.environ.get, _OTHER_BOOKKEEPING)):
        return False
    with store.engine.connect() as database:
        return bool(database.exec_driver_sql("SELECT * FROM alembic_version").scalar() == SCHEMA)


def insert(store: Any, experiment_id: str, traces: Iterable[tuple[TraceInfo, list[Span]]]) -> None:
    """Add traces that the store does not have. A row that is there already is left as it is."""
    folder = store.get_experiment(experiment_id).artifact_location.rstrip("/")
    tables = defaultdict(list)
    for info, spans in traces:
        for table, row in _rows(info, spans, int(experiment_id), folder):
            tables[table].append(row)
    with store.engine.begin() as database:
        for table, rows in tables.items():
            columns, marks = ", ".join(rows[0]), ", ".join("?" * len(rows[0]))
            database.exec_driver_sql(
                f"INSERT INTO {table} ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING",
                [tuple(row.values()) for row in rows],
            )


def _rows(info: TraceInfo, spans: list[Span], experiment: int, folder: str) -> Iterator[_Row]:
    totals: Counter[str] = Counter()
    for span in spans:
        if TOKENS in span.attributes:
            totals.update({"input_tokens": 0, "output_tokens": 0, **span.attributes[TOKENS]})
        if COST in span.attributes:
            totals.update({"input_cost": 0, "output_cost": 0, **span.attributes[COST]})
    yield "trace_info", {
        "request_id": info.trace_id,
        "experiment_id": experiment,
        "timestamp_ms": info.request_time,
        "execution_time_ms": info.execution_duration,
        "status": info.state.value,
        "request_preview": info.request_preview,
        "response_preview": info.response_preview,
        "db_payload_generation": 1,
        "trace_name": info.tags["mlflow.traceName"],
        **{name: totals.get(name) for name in _TOTALS},
    }  # fmt: skip
    tags = {
        "mlflow.artifactLocation": f"{folder}/traces/{info.trace_id}/artifacts",
        "mlflow.trace.spansLocation": "TRACKING_STORE",
    }
    metadata = {**info.trace_metadata, "mlflow.trace.infoFinalized": "true"}
    for table, pairs in (("trace_tags", tags), ("trace_request_metadata", metadata)):
        for key, value in pairs.items():
            yield table, {"request_id": info.trace_id, "key": key, "value": value}
    shared = {"trace_id": info.trace_id, "experiment_id": experiment}
    for each in info.assessments:
        yield (
            "assessments",
            {**shared, "trace_timestamp_ms": info.request_time, **_assessment(each)},
        )
    for span in spans:
        yield "spans", {**shared, **_span(span)}


def _assessment(assessment: Any) -> dict[str, Any]:
    value = assessment.value
    error = assessment.feedback and assessment.feedback.error
    return {
        "assessment_id": assessment.assessment_id,
        "name": assessment.name,
        "assessment_type": "feedback" if assessment.feedback else "expectation",
        "value": json.dumps(value),
        "error": error and json.dumps(error.to_dictionary()),
        "created_timestamp": assessment.create_time_ms,
        "last_updated_timestamp": assessment.last_update_time_ms,
        "source_type": assessment.source.source_type,
        "source_id": assessment.source.source_id,
        "rationale": assessment.rationale,
        "valid": True,
        "aggregate_value": _as_number(value),
        "is_numeric_value": type(value) is float,
    }


def _as_number(value: Any) -> float | None:
    if isinstance(value, str):
        return {"yes": 1.0, "no": 0.0}.get(value.strip().lower())
    return float(value) if isinstance(value, bool | float) else None


def _span(span: Span) -> dict[str, Any]:
    return {
        "span_id": f"{span.number:016x}",
        "parent_span_id": span.parent and f"{span.parent:016x}",
        "name": span.name,
        "type": span.attributes[SPAN_TYPE],
        "status": "ERROR" if span.error else "OK",
        "start_time_unix_nano": span.start_ns,
        "end_time_unix_nano": span.end_ns,
        "content": json.dumps(span.to_dict(), ensure_ascii=False),
        "total_cost": span.attributes.get(COST, {}).get("total_cost"),
        "model_name": span.attributes.get(MODEL),
    }
