"""Plain functions, DSPy metrics and MLflow scorers as raters."""

import copy
import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, Self

from cafe_adapters.errors import DataError, InputError, require
from cafe_adapters.fingerprints import describe
from cafe_adapters.rating.rater import Case, Rater, Verdict
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.values import Item

_PARTS: dict[str, Callable[[Case], Any]] = {
    "output": lambda case: case.output,
    "answer": lambda case: case.answer,
    "reference": lambda case: case.item.get("reference"),
    "item": lambda case: case.item,
    "question": lambda case: case.item["text"],
    "passages": lambda case: case.passages or [],
}
# Left to their position, these would be handed the whole item, and never equal the answer.
_SYNONYMS = dict.fromkeys(
    ("references", "ref", "expected", "expected_output", "gold", "target", "ground_truth", "label"),
    "reference",
)


def has_value(item: Item, column: str) -> bool:
    """Whether the item's column is filled in. `0` and `False` are values."""
    value = item.get(column)
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [])


class Metric(Rater):
    """A function as a rater. Calling it calls the function.

    Attributes:
        assumed: Nobody declared the scale, so a score outside it means that the guess is wrong.
        recorded: Settings that the function's code does not show.
    """

    kind = "code"

    def __init__(self, function: Any) -> None:
        self.function = function
        self.name = _name(function)
        self.__doc__ = function.__doc__
        self.assumed = True
        self.recorded: dict[str, Any] = {}
        binary = _signature(function).return_annotation in (
            bool,
            "bool",
            bool | None,
            "bool | None",
        )
        self.rubric = Rubric(self.name, "binary" if binary else "numeric")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<metric {self.name}: {self.rubric.allowed}>"

    def on(self, rubric: Rubric, *, name: str | None = None) -> Self:
        """A copy that rates this criterion."""
        rater = copy.copy(self)
        rater.rubric, rater.name, rater.assumed = rubric, name or self.name, False
        return rater

    def fingerprint(self) -> Any:
        return [describe(self.function), self.recorded]

    def settings(self) -> dict[str, Any]:
        return self.recorded

    def rate(self, case: Case) -> Any:
        result = self._call(case)
        return self._finish(result) if inspect.isawaitable(result) else self._verdict(result)

    async def _finish(self, result: Any) -> Verdict:
        return self._verdict(await result)

    @abstractmethod
    def _call(self, case: Case) -> Any:
        """What the function returns for this case."""

    def _verdict(self, result: Any) -> Verdict:
        verdict = copy.copy(result) if isinstance(result, Verdict) else Verdict(result)
        value, verdict.score = verdict.score, None
        if isinstance(value, float) and math.isnan(value):
            verdict.error = f"{self.name} returned NaN"
        elif value is not None:
            try:
                verdict.score = self.rubric.check(value)
            except ValueError as error:
                if self.assumed:
                    raise InputError(
                        f"{self.name} returned {value!r:.80}, but it has no declared scale and "
                        f"was taken to give {self.rubric.allowed}. Declare one, as in "
                        f"ca.metrics.metric({self.name}, scale='numeric', low=0, high=10)."
                    ) from error
                verdict.error = str(error)
        return verdict


class _Function(Metric):
    """Parameters are matched by name; the others take the output, then the item."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._parameters = _match(self.name, _signature(function))
        self.sees_context = any(part == "passages" for _, part in self._parameters)
        self._needs_reference = any(
            part == "reference" and parameter.default is parameter.empty
            for parameter, part in self._parameters
        )

    def check(self, items: Sequence[Item]) -> None:
        if self._needs_reference and not any(has_value(item, "reference") for item in items):
            raise DataError(
                f"{self.name} compares answers with a reference, but no item has one. "
                "Add a `reference` column to the dataset."
            )

    def _call(self, case: Case) -> Any:
        if self._needs_reference and not has_value(case.item, "reference"):
            return None
        args, kwargs = [], {}
        for parameter, part in self._parameters:
            value = _PARTS[part](case)
            if not self.instant:  # the user's code must not change what other raters see
                value = copy.deepcopy(dict(value) if part == "item" else value)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                kwargs[parameter.name] = value
        return self.function(*args, **kwargs)


class _DSPyMetric(Metric):
    sees_context = True

    def _call(self, case: Case) -> Any:
        import dspy

        item = copy.deepcopy(dict(case.item))
        inputs = item.pop("_inputs", None) or ["question"]
        usual = {"question": item["text"]}
        if "reference" in item:
            usual |= dict.fromkeys(("answer", "response"), item["reference"])
        example = dspy.Example(usual | item).with_inputs(*inputs)
        return self.function(example, dspy.Prediction(**_predicted(case, inputs)))

    def _verdict(self, result: Any) -> Verdict:
        if hasattr(result, "toDict") and "score" in result:  # a Prediction, as GEPA's metrics give
            result = Verdict(result["score"], reasoning=result.get("feedback"))
        return super()._verdict(result)


def _predicted(case: Case, inputs: Sequence[str]) -> dict[str, Any]:
    """The fields of a Prediction. Another kind of system's output goes by every likely name."""
    if case.fields is not None or isinstance(case.output, Mapping):
        return copy.deepcopy(dict(case.fields or case.output))
    labels = [
        name
        for name, value in case.item.items()
        if name not in inputs and value == case.item.get("reference")
    ]
    context = [passage["text"] for passage in case.passages or []]
    return {"context": context} | dict.fromkeys(
        ("answer", "response", "output", *labels), case.output
    )


class _Scorer(Metric):
    def _call(self, case: Case) -> Any:
        item = copy.deepcopy(dict(case.item))
        expectations = {name: value for name, value in item.items() if name != "_inputs"}
        if has_value(item, "reference") and "expected_facts" not in item:
            expectations.setdefault("expected_response", item["reference"])
        inputs = {name: item[name] for name in item.get("_inputs", ())}
        return self.function.run(
            inputs=inputs or {"question": item["text"]},
            outputs=copy.deepcopy(case.output),
            expectations=expectations,
        )

    def _verdict(self, result: Any) -> Verdict:
        if isinstance(result, list) and len(result) == 1:
            result = result[0]
        verdict = Verdict(result)
        if hasattr(result, "rationale"):  # a Feedback
            error = result.error and (result.error.error_message or result.error.error_code)
            verdict = Verdict(None if error else result.value, result.rationale, error)
        value = verdict.score.value if isinstance(verdict.score, Enum) else verdict.score
        verdict.score = (
            {"yes": True, "no": False}.get(value, value) if isinstance(value, str) else value
        )
        return super()._verdict(verdict)


def as_metric(function: Any) -> Metric:
    """A rater for any supported kind of function, with an assumed scale unless it has one."""
    if isinstance(function, Metric):
        return function
    if isinstance(function, type) or not callable(function):
        raise InputError(
            f"{function!r:.80} cannot be a judge. Give ca.LLMJudge(model), a metric from "
            "ca.metrics, a function, a DSPy metric or an instance of an MLflow scorer."
        )
    if hasattr(function, "run") and hasattr(function, "aggregations"):
        return _Scorer(function)
    names = list(_signature(function).parameters)
    if "trace" in names[2:] or names[:1] == ["example"]:
        require("dspy", extra="dspy", feature="A DSPy metric")
        return _DSPyMetric(function)
    return _Function(function)


def _name(function: Any) -> str:
    function = getattr(function, "func", function)  # a partial
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    return "score" if name == "<lambda>" else str(name or type(function).__name__)


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(getattr(function, "forward", function))
    except ValueError:  # some built-ins have none
        return inspect.signature(lambda output, /: None)


def _match(name: str, signature: inspect.Signature) -> list[tuple[inspect.Parameter, str]]:
    """Which part of a case each parameter takes."""
    parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    named = {}
    for parameter in parameters:
        if parameter.name in _PARTS:
            named[parameter.name] = parameter.name
        elif parameter.name in _SYNONYMS and parameter.default is parameter.empty:
            named[parameter.name] = _SYNONYMS[parameter.name]
    taken = {"output" if part == "answer" else part for part in named.values()}
    spare = [part for part in ("output", "item") if part not in taken]
    matched = []
    for parameter in parameters:
        if parameter.name in named or (spare and parameter.default is parameter.empty):
            matched.append((parameter, named.get(parameter.name) or spare.pop(0)))
        elif parameter.default is parameter.empty:
            raise InputError(
                f"{name} has a parameter {parameter.name!r} that a study cannot fill. "
                f"Name its parameters among {', '.join(_PARTS)}, or give it a default."
            )
    return matched
