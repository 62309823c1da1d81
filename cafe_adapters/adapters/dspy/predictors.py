"""Getting a configuration into each predictor's call, and checking that it arrived.

Models and sampling settings are applied between the predictor and its adapter. That is after
everything that could override them: a pinned LM, `dspy.context`, a call's `config`, BestOfN.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import dspy
from dspy.adapters.utils import _get_adapter

from cafe_adapters.adapters.dspy.models import Models, remember_options
from cafe_adapters.adapters.dspy.run import Call, Hook, Run
from cafe_adapters.adapters.dspy.settings import Using, in_force
from cafe_adapters.errors import FactorError

_ALTERED = ("dropped", "clamped", "substituted")


@dataclass
class Step(Hook):
    """What one predictor's calls must be like.

    Attributes:
        levels: The `model` and sampling settings to apply, each with the knob that sets it.
        expected: The `instructions`, `demos` and `module` that the predictor was given, likewise.
    """

    name: str
    models: Models
    adapter: Any = None
    levels: dict[str, tuple[str, Any]] = field(default_factory=dict)
    expected: dict[str, tuple[str, Any]] = field(default_factory=dict)

    def around(self, call: Call) -> AbstractContextManager[None]:
        # Refine wraps the Tap in a subclass, whose hints must still get through.
        if isinstance(in_force()["adapter"], Tap):
            return Using(cafe_step=self)
        return Using(cafe_step=self, adapter=Tap(_get_adapter()))

    def steer(self, run: Run, lm: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The model and options to call with."""
        remember_options(options)
        options = dict(options)
        _, level = self.levels.get("model", (None, None))
        if isinstance(level, dspy.BaseLM) and "rollout_id" in lm.kwargs:
            options.setdefault("temperature", lm.kwargs.get("temperature"))  # set by BestOfN
        for setting, (_, value) in self.levels.items():
            if setting != "model":
                options[setting] = value
            if setting == "max_tokens":
                options.pop("max_completion_tokens", None)
        lm = self.models.pick(lm, level)
        if "module" in self.expected and always_reasons(lm, options):
            knob = self.expected["module"][0]
            run.refuse(
                FactorError(
                    f"{knob!r} changes nothing on {lm.model}: with `reasoning_effort` set, Predict "
                    "and ChainOfThought send the same request. Vary `reasoning_effort` instead."
                )
            )
        return lm, options

    def check(self, run: Run, signature: Any, demos: Any) -> None:
        """Refuse a level that the program replaced on its way to the adapter."""
        for setting, (knob, value) in self.expected.items():
            if setting == "instructions":
                kept = value in signature.instructions
            elif setting == "demos":
                kept = len(demos) == len(value) and all(map(_same_demo, demos, value))
            else:
                kept = ("reasoning" in signature.output_fields) == (value == "ChainOfThought")
            if not kept:
                what = "demos" if setting == "demos" else "signature"
                run.refuse(
                    FactorError(
                        f"{knob!r} did not reach the model: the program gives {self.name!r} "
                        f"other {setting} when it runs. Stop it from setting or passing `{what}`."
                    )
                )

    def confirm(self, run: Run, request: Any, response: Any) -> None:
        """Note the knobs that a finished call carried, unless its client left one out."""
        arrived = run.cell.arrived
        for setting, (knob, value) in self.levels.items():
            arrived.add(knob)
            sent = "config.reasoning" if setting == "reasoning_effort" else f"config.{setting}"
            for change in response.adaptations:
                if change.field in (sent, f"{sent}.effort") and change.action in _ALTERED:
                    run.refuse(
                        FactorError(
                            f"{knob!r} = {value!r} did not reach {request.model}. DSPy "
                            f"{change.action} it: {change.reason}."
                        )
                    )
        for knob, _ in self.expected.values():
            arrived.add(knob)
        if self.adapter is not None:
            arrived.add("adapter")


class EmptyReasoning(Hook):
    """For a ChainOfThought that runs as a Predict: the code around it may read this field."""

    @contextmanager
    def around(self, call: Call) -> Iterator[None]:
        yield
        call.result["reasoning"] = ""


def always_reasons(lm: Any, options: dict[str, Any]) -> bool:
    """Whether the model reasons natively whether or not the signature asks it to."""
    effort = {**lm.kwargs, **options}.get("reasoning_effort")
    return effort not in (None, "none") and lm.supports_reasoning


def _same_demo(first: Any, second: Any) -> bool:
    return first is second or dict(first.items()) == dict(second.items())


class Tap:
    """Stands in for the adapter, to see and steer the calls of every predictor.

    That includes predictors that no walk can find, such as one built inside `forward`.
    """

    def __init__(self, adapter: Any = None) -> None:  # Refine builds a subclass with no arguments
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "with_decisions":
            raise AttributeError(name)
        return getattr(self._adapter, name)

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
        with _Steered() as steered:
            lm, options = steered.call(lm, lm_kwargs, signature, demos)
            return (steered.step.adapter or self._adapter)(lm, options, signature, demos, inputs)

    async def acall(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
        with _Steered() as steered:
            lm, options = steered.call(lm, lm_kwargs, signature, demos)
            adapter = steered.step.adapter or self._adapter
            return await adapter.acall(lm, options, signature, demos, inputs)


class _Steered:
    """One pass through the adapter, under the step of its predictor or the program-wide one."""

    def __enter__(self) -> Self:
        settings = in_force()
        self.run: Run = settings["cafe_run"]
        self.step: Step = settings["cafe_step"] or settings["cafe_other_steps"]
        self._using = None if settings["cafe_step"] else Using(cafe_step=self.step)
        if self._using:
            self._using.__enter__()
        return self

    def call(self, lm: Any, options: Any, signature: Any, demos: Any) -> tuple[Any, Any]:
        self.step.check(self.run, signature, demos)
        return self.step.steer(self.run, lm, options)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._using:
            self._using.__exit__()
        if isinstance(error, Exception):
            self.run.notice(self.step.name, error)
