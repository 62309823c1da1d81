"""The study's own copies of a program's language models: uncached, unretried, shared and timed."""

import copy
import json
import os
import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import dspy
from dspy._vendor.lm15.serde import request_to_dict
from dspy.clients.requests import CLIENT_KEYS

from cafe_adapters.adapters.dspy.run import Run, Uncopied, mixed
from cafe_adapters.execution.cell import Stage
from cafe_adapters.redaction import is_secret_name, remember

SAMPLING = ("temperature", "top_p", "max_tokens")
RARER_SAMPLING = ("top_k", "seed", "frequency_penalty", "presence_penalty", "reasoning_effort")

_MAX_CONNECTIONS = 100_000


class Pools(dict[Any, Any]):
    """The connection pools of one system, in the form in which a `dspy.LM` keeps its own."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def __setitem__(self, key: Any, engine: Any) -> None:
        # DSPy has no option for this, and its 100 connections would cap the study's concurrency.
        wide = replace(engine.config, max_connections=_MAX_CONNECTIONS)
        engine.__init__(wide, model_type=engine.model_type)
        super().__setitem__(key, engine)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Pools, ()


class Models:
    """Makes each model that a variant uses, once."""

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._made: WeakKeyDictionary[Any, dict[str | None, Any]] = WeakKeyDictionary()

    def pick(self, lm: Any, level: Any = None) -> Any:
        """The watched model to use in place of `lm`, under a level: a name, an LM or `None`."""
        if isinstance(level, dspy.BaseLM):
            lm, level = level, None
        elif lm is None:
            return None if level is None else self._watched(dspy.LM(level))
        if level is not None and _full_name(level, lm) == lm.model:
            level = None
        if level is None and isinstance(lm, _Watched):
            return lm
        made = self._made.setdefault(lm, {})
        if level not in made:
            made[level] = self._watched(lm if level is None else renamed(lm, level))
        return made[level]

    def _watched(self, lm: Any) -> Any:
        remember_secrets(lm)
        made = copy.copy(lm)
        made.__class__ = mixed(_Watched, type(lm))
        vars(made).update(history=[], kwargs=dict(lm.kwargs), cache=False, num_retries=0)
        if isinstance(lm, dspy.LM):
            vars(made).update(_engine_store=self._pools, _engine_lock=self._pools.lock)
        return made


def renamed(lm: Any, name: str) -> Any:
    """`lm` with another model. Its key and address never go to another provider."""
    name = _full_name(name, lm)
    if _provider(name) == _provider(lm.model) or not isinstance(lm.engine, str):
        return lm.copy(model=name)
    return dspy.LM(name).copy(**{key: sampling(lm.kwargs, key) for key in SAMPLING})


def sampling(options: Mapping[str, Any], key: str) -> Any:
    """A sampling setting from an LM's `kwargs` or a predictor's `config`."""
    return options.get(key, options.get("max_completion_tokens") if key == "max_tokens" else None)


def objection(model: str, temperature: Any, max_tokens: Any = None) -> str | None:
    """Why DSPy would refuse to build this model. `LM.copy` skips that check."""
    try:
        dspy.LM(model, temperature=temperature, max_tokens=max_tokens)
    except (ValueError, dspy.LMConfigurationError) as error:
        return str(error)
    return None


def address(lm: Any) -> str | None:
    """Where the calls go, if not to the provider's own address."""
    prefix = _provider(lm.model).upper()
    given = lm.kwargs.get("api_base") or lm.kwargs.get("base_url")
    return given or os.getenv(f"{prefix}_API_BASE") or os.getenv(f"{prefix}_BASE_URL")


def remember_secrets(lm: Any) -> None:
    remember(urlsplit(str(address(lm))).password)
    remember_options(lm.kwargs)


def remember_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if isinstance(value, Mapping):
            remember_options(value)
        elif is_secret_name(str(name)):
            remember(value)


def _provider(model: str) -> str:
    return model.partition("/")[0] if "/" in model else "openai"


def _full_name(name: str, lm: Any) -> str:
    return name if "/" in name or "/" not in lm.model else f"{_provider(lm.model)}/{name}"


class Same:
    """Part of a key that matches one object only, and keeps its id from being reused."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other._value is self._value


def as_key(value: Any) -> Hashable:
    """Equal for equal plain data, and otherwise only for the same object."""
    if isinstance(value, str | int | float | None):
        return type(value), value
    if type(value) in (list, tuple) and len(value) <= 1_000:
        return tuple(map(as_key, value))
    if type(value) is dict and len(value) <= 1_000:
        return frozenset((name, as_key(each)) for name, each in value.items())
    return Same(value)


class _Reply(NamedTuple):
    result: Any
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None

    def copy(self) -> "_Reply":
        # A response is frozen, except for the arguments of its tool calls.
        frozen = isinstance(self.result, dspy.lm15.Response) and not self.result.tool_calls
        return self if frozen else copy.deepcopy(self)


class _Watched(Uncopied):
    """Mixed into the class of an LM's copy."""

    model: str
    model_type: str
    kwargs: dict[str, Any]
    engine: Any
    async_engine: Any

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        prompt, plain = options.pop("request", prompt), super().__call__  # type: ignore[misc]

        def call() -> _Reply:
            with dspy.track_usage() as tracker:
                return _reply(plain(prompt, **{**options, "cache": False}), tracker)

        if (run := dspy.settings.get("cafe_run")) is None:
            return call().result
        with self._stage(run, prompt, options) as (stage, key):
            reply = stage.share_sync(key, call, copy=_Reply.copy)
            return _record(run, stage, prompt, reply)

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        prompt, plain = options.pop("request", prompt), super().acall  # type: ignore[misc]

        async def call() -> _Reply:
            with dspy.track_usage() as tracker:
                return _reply(await plain(prompt, **{**options, "cache": False}), tracker)

        if (run := dspy.settings.get("cafe_run")) is None:
            return (await call()).result
        with self._stage(run, prompt, options) as (stage, key):
            # Apart from blocking calls: one made on the event loop could wait for this for ever.
            reply = await stage.share((key, "async"), call, copy=_Reply.copy)
            return _record(run, stage, prompt, reply)

    def update_history(self, entry: dict[str, Any]) -> None:
        """Keep no history: the cell's stages are the record."""

    @contextmanager
    def _stage(
        self, run: Run, prompt: Any, options: dict[str, Any]
    ) -> Iterator[tuple[Stage, Hashable]]:
        settings = {**self.kwargs, **options}
        if isinstance(prompt, dspy.lm15.Request):  # it holds the sampling settings itself
            request = json.dumps(request_to_dict(prompt))
            settings = {name: each for name, each in settings.items() if name in CLIENT_KEYS}
            shown = _messages(prompt)
        else:
            request = shown = prompt
        engines = as_key((self.engine, self.async_engine))
        key = self.model, self.model_type, engines, as_key(settings), request
        step = dspy.settings.get("cafe_step")
        name = step.name if step else self.model
        with run.stage(name, "model", input=shown, model=self.model) as stage:
            yield stage, key


def _reply(result: Any, tracker: Any) -> _Reply:
    usage: dict[str, Any] = next(iter(tracker.get_total_tokens().values()), {})
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return _Reply(result, usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)


def _record(run: Run, stage: Stage, prompt: Any, reply: _Reply) -> Any:
    result = reply.result
    stage.input_tokens, stage.output_tokens = reply.input_tokens, reply.output_tokens
    stage.cached_tokens = reply.cached_tokens or 0
    step = dspy.settings.get("cafe_step")
    if step is None and "model" in dspy.settings.cafe_other_steps.levels:
        run.cell.arrived.add("model")  # a direct call, to a model that the knob has replaced
    if not isinstance(result, dspy.lm15.Response):
        stage.output = [each["text"] if isinstance(each, dict) else each for each in result]
        return result
    calls = [{"name": call.name, "args": call.input} for call in result.tool_calls]
    stage.output = {"text": _text(result.message), "tool_calls": calls} if calls else result.text
    if step is not None:
        step.confirm(run, prompt, result)
    return result


def _messages(request: Any) -> list[dict[str, str]]:
    system = request.system
    first = [{"role": "system", "content": system}] if isinstance(system, str) else []
    return first + [{"role": each.role, "content": _text(each)} for each in request.messages]


def _text(message: Any) -> str:
    return "\n".join(_part_text(part) for part in message.parts)


def _part_text(part: Any) -> str:
    if part.type == "tool_result":
        return "\n".join(map(_part_text, part.content))
    return str(part.text) if part.type == "text" else f"[{part.type}]"
