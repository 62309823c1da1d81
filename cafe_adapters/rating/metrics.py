"""Scores worked out by code. Each can be a study's `judge`, or be called directly.

A reference may be a list of accepted texts; the best match counts.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from cafe_adapters.errors import InputError
from cafe_adapters.rating.functions import Metric, as_metric
from cafe_adapters.rating.rubrics import Rubric, Scale
from cafe_adapters.rating.words import words
from cafe_adapters.values import as_text

__all__ = ["contains", "exact_match", "metric", "regex", "token_f1"]


def metric(
    function: Any = None,
    /,
    *,
    rubric: Rubric | None = None,
    scale: Scale | None = None,
    name: str | None = None,
    **options: Any,
) -> Any:
    """Give a function, a DSPy metric or an MLflow scorer its scale. It also works as a decorator.

        @metric(scale="ordinal", low=1, high=5)
        def brevity(answer): ...

    Args:
        rubric: The criterion that it rates. Raters with the same rubric form a panel.
        scale: Makes a criterion of its own instead; numeric by default.
        name: The rater's name, by default the function's.
        options: `low`, `high` and the other arguments of `Rubric`.
    """
    if rubric is not None and (scale or options or not isinstance(rubric, Rubric)):
        raise InputError("Give `metric` either a Rubric as `rubric`, or a scale and its range.")

    def declare(function: Any) -> Metric:
        rater = as_metric(function)
        called = name or rater.name
        return rater.on(rubric or Rubric(called, scale or "numeric", **options), name=called)

    return declare if function is None else declare(function)


def _built_in(scale: Scale) -> Callable[[Callable[..., Any]], Metric]:
    def declare(function: Callable[..., Any]) -> Metric:
        rater: Metric = metric(function, scale=scale)
        rater.instant = True
        return rater

    return declare


def _best(output: Any, reference: Any, compare: Callable[[list[str], list[str]], float]) -> float:
    accepted = reference if isinstance(reference, list | tuple) else [reference]
    if isinstance(output, list) and output == reference:
        return 1.0
    answer = _words(output)
    return float(max((compare(answer, _words(each)) for each in accepted), default=0))


def _words(value: Any) -> list[str]:
    if isinstance(value, float) and value.is_integer():  # spreadsheets turn 42 into 42.0
        value = int(value)
    text = as_text(value)
    return words(text) or [text.strip()]  # "?" and "!" are still different answers


@_built_in("binary")
def exact_match(output: Any, reference: Any) -> float:
    """1 if the answer is the reference, apart from case, punctuation and articles."""
    return _best(output, reference, lambda answer, wanted: answer == wanted)


@_built_in("numeric")
def token_f1(output: Any, reference: Any) -> float:
    """The harmonic mean of precision and recall over the words of the answer and the reference."""

    def f1(answer: list[str], wanted: list[str]) -> float:
        return 2 * (Counter(answer) & Counter(wanted)).total() / (len(answer) + len(wanted))

    return _best(output, reference, f1)


@_built_in("binary")
def contains(output: Any, reference: Any) -> float:
    """1 if the reference's words stand in the answer, whole and in order."""
    return _best(
        output, reference, lambda answer, wanted: f" {' '.join(wanted)} " in f" {' '.join(answer)} "
    )


def regex(pattern: str | re.Pattern[str], *, name: str = "regex") -> Metric:
    """A metric that is 1 if `pattern` is found in the answer. `name` is its criterion."""
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError) as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}.") from error

    def found(answer: str) -> float:
        return float(compiled.search(answer) is not None)

    rater: Metric = metric(found, scale="binary", name=name)
    rater.recorded = {"pattern": compiled.pattern, "flags": compiled.flags}
    return rater
