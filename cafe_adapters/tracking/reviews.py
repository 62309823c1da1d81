"""Rating in MLflow's review UI.

A server without logins calls every reviewer `default`, and one review completes an item for its
whole queue. So each person gets a queue and a question of their own, which is named after them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mlflow.exceptions import MlflowException
from mlflow.genai.label_schemas import InputCategorical, InputNumeric

from cafe_adapters.errors import InputError
from cafe_adapters.fingerprints import digest
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.store.record import StoredCell
from cafe_adapters.tracking.connection import Connection
from cafe_adapters.tracking.export import export
from cafe_adapters.tracking.feedback import place
from cafe_adapters.tracking.links import ReviewLinks, Routes
from cafe_adapters.tracking.names import clip, short_name
from cafe_adapters.tracking.runs import find_experiment
from cafe_adapters.tracking.traces import logged_traces, trace_id

if TYPE_CHECKING:
    from cafe_adapters.result import Result

_MOST_OPTIONS = 10
_LONGEST_OPTION = 64
_LONGEST_INSTRUCTION = 1000
_BATCH = 100


class Review(NamedTuple):
    """One person's latest rating of one sampled answer. `score` is not yet checked."""

    key: str
    rater: str
    score: Any
    comment: str | None


def make_queues(
    connection: Connection,
    result: "Result",
    sample: Mapping[str, StoredCell],
    raters: Sequence[str],
    rubric: Rubric,
) -> ReviewLinks:
    store, record = connection.store, result.record
    experiment_id = export(connection, result, set(map(place, sample.values()))).experiment_id
    traces = [trace_id(experiment_id, record, cell) for cell in sample.values()]
    for trace, key in zip(traces, sample, strict=True):
        store.set_trace_tag(trace, _key_tag(rubric), key)

    routes = Routes(connection.address, experiment_id)
    links = {}
    for rater in raters:
        question = _question(rubric) + rater
        schema = _get_or_create(
            partial(store.get_label_schema_by_name, experiment_id, question),
            partial(store.create_label_schema, experiment_id, name=question, **_form(rubric)),
        )
        name = short_name(
            f"{rater}: {rubric.name}, run {record.run} ({digest(record.uid, question)[:4]})"
        )
        queue = _get_or_create(
            partial(store.get_review_queue_by_name, experiment_id, name=name),
            partial(
                store.create_review_queue,
                experiment_id,
                name=name,
                queue_type="custom",
                schema_ids=[schema.schema_id],
            ),
        )
        for start in range(0, len(traces), _BATCH):
            store.add_items_to_review_queue(queue.queue_id, item_ids=traces[start : start + _BATCH])
        links[rater] = routes.review_queue(queue.queue_id)
    return ReviewLinks(routes.command, links, len(traces))


def read_queues(connection: Connection, result: "Result") -> list[Review]:
    experiment = find_experiment(connection.store, result.name)[1]
    traces = experiment and logged_traces(connection.store, experiment.experiment_id, result.record)
    asked = [
        (trace.tags[tag], question, trace.assessments)
        for tag, question in ((_key_tag(each), _question(each)) for each in result.rubrics.values())
        for trace in (traces or {}).values()
        if tag in trace.tags
    ]
    if not asked:
        raise InputError(
            f"MLflow at {connection.address} has no review of run {result.record.run} of "
            f"{result.name!r} on its present rubrics. Start one with request_review()."
        )
    given = [
        (key, each.name.removeprefix(question), each)
        for key, question, assessments in asked
        for each in assessments
        if each.name.startswith(question) and each.valid is not False and each.feedback
    ]
    given.sort(key=lambda entry: entry[2].last_update_time_ms)
    latest = {
        (key, rater): Review(key, rater, _score(each.feedback.value), each.rationale)
        for key, rater, each in given
    }
    return list(latest.values())


def _question(rubric: Rubric) -> str:
    """The start of a feedback's name. Its mark keeps ratings on a changed rubric apart."""
    return f"{short_name(rubric.name, 100)} [{_mark(rubric)}], rated by "


def _key_tag(rubric: Rubric) -> str:
    return f"cafe.sample.{_mark(rubric)}"


def _mark(rubric: Rubric) -> str:
    return digest(rubric.to_dict())[:6]


def _form(rubric: Rubric) -> dict[str, Any]:
    levels = {
        score: f"{score}: {text}" if text else str(score) for score, text in rubric.levels.items()
    }
    if rubric.scale == "numeric" or len(levels) > _MOST_OPTIONS:
        entry = InputNumeric(min_value=rubric.low, max_value=rubric.high)
        guide = [f"Enter a score from {rubric.low} to {rubric.high}."]
        guide += [levels[score] for score, text in rubric.levels.items() if text]
    else:
        entry = InputCategorical([clip(text, _LONGEST_OPTION) for text in levels.values()])
        guide = [text for text in levels.values() if len(text) > _LONGEST_OPTION]
    instruction = clip("\n".join([rubric.instruction, *guide]).strip(), _LONGEST_INSTRUCTION)
    return {
        "type": "feedback",
        "input": entry,
        "instruction": instruction or None,
        "enable_comment": True,
    }


def _score(value: Any) -> Any:
    return value.partition(":")[0] if isinstance(value, str) else value


def _get_or_create(get: Callable[[], Any], create: Callable[[], Any]) -> Any:
    try:
        return get()
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    return create()
