"""Content keys: what makes a stored answer or verdict the same one, or a stale one."""

import dis
import functools
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from hashlib import blake2b
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeGuard

from cafe_adapters.redaction import is_secret_name

_SCALARS = (str, int, float, bool, type(None))
_DEPTH = 12
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_STORES = {"STORE_GLOBAL", "STORE_DEREF"}
_MUTATORS = {"append", "add", "extend", "update", "pop", "popleft", "setdefault", "remove", "clear"}
# Library objects hold clients, caches and counters. Only these say what one does.
_SETTINGS = (
    "model", "model_name", "temperature", "k", "template", "kwargs", "config",
    "lm", "predict", "signature", "demos", "_store",
)  # fmt: skip
# What a library's base class keeps on the user's object as it runs.
_LOGS = ("history", "callbacks")


def digest(*parts: Any) -> str:
    """A 16-character key for JSON data."""
    return digest_text(json.dumps(parts, sort_keys=True))


def digest_text(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def describe(value: Any) -> Any:
    """JSON data that is equal across processes for equal values, functions and components.

    It is made to be digested, not shown. Secrets are left out, so a new key changes nothing.
    """
    return _describe(value, ())


def is_users(thing: type | FunctionType) -> bool:
    """Whether a class or function is the user's own code, not an installed library's."""
    module = thing.__module__ or ""
    if module.partition(".")[0] in ("cafe_adapters", *sys.stdlib_module_names):
        return False
    return not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_LIBRARIES)


def _describe(value: Any, above: tuple[int, ...]) -> Any:
    if isinstance(value, Enum | PurePath | bytes):
        return str(value)
    if isinstance(value, _SCALARS):
        return value
    if id(value) in above or len(above) > _DEPTH:
        return type(value).__name__
    inner = functools.partial(_describe, above=(*above, id(value)))
    if isinstance(value, Mapping):
        pairs = [(k, v) for k, v in value.items() if not (isinstance(k, str) and is_secret_name(k))]
        return {"items": sorted(([inner(k), inner(v)] for k, v in pairs), key=lambda p: repr(p[0]))}
    if isinstance(value, list | tuple):
        return [inner(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=repr)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return inner([value.__func__, value.__self__])
    if isinstance(value, FunctionType):
        if not is_users(value):
            return value.__qualname__
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, _constants(value)]
        return inner(parts)
    if isinstance(value, type):
        # The docstring of a schema or a signature goes into the prompt.
        schema = [value.__doc__, list(value.model_fields)] if _is_schema(value) else None
        return [value.__qualname__, inner(_methods(value)), schema]
    return [inner(type(value)), inner(_attributes(value))]


def _is_schema(cls: type) -> TypeGuard[Any]:
    return isinstance(getattr(cls, "model_fields", None), dict) and (
        is_users(cls) or hasattr(cls, "instructions")
    )


def _methods(cls: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(cls.__mro__)
        if is_users(base)
        for name, member in vars(base).items()
        if isinstance(member, FunctionType)
        or (isinstance(member, str) and not name.startswith("__"))
    }


def _attributes(value: Any) -> dict[str, Any]:
    cls = type(value)
    if hasattr(cls, "fingerprint_parts"):
        return {"parts": value.fingerprint_parts()}
    if hasattr(value, "shape") and hasattr(cls, "tolist"):
        return {"values": value.tolist()}
    held = dict(getattr(value, "__dict__", {}))
    if "__wrapped__" in held:
        return {"wrapped": held["__wrapped__"]}
    if is_users(cls) and not hasattr(cls, "model_fields"):
        held = {name: each for name, each in held.items() if name not in _LOGS}
        return _settled(held, list(_methods(cls).values()))
    # Declared fields are settings; anything else on a library's object is its working state.
    fields = getattr(cls, "model_fields", None) or getattr(cls, "__dataclass_fields__", _SETTINGS)
    return {name: held[name] for name in fields if name in held}


def _constants(function: FunctionType) -> dict[str, Any]:
    """The globals and closure variables that a function reads as settings."""
    names = {
        step.argval for step in _instructions(function.__code__) if step.opname == "LOAD_GLOBAL"
    }
    held = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return _settled(held, [function])


def _settled(held: dict[str, Any], users: list[Any]) -> dict[str, Any]:
    """Leave out counters, logs and caches, which change while the behaviour does not."""
    steps = [
        step
        for function in users
        if isinstance(function, FunctionType) and function.__name__ != "__init__"
        for step in _instructions(function.__code__)
    ]
    assigned = {step.argval for step in steps if step.opname in {*_STORES, "STORE_ATTR"}}
    mutated = _mutated(steps)

    def is_setting(name: str, value: Any) -> bool:
        if name in assigned or inspect.ismodule(value):
            return False
        if isinstance(value, list | dict | set):
            return name not in mutated
        return isinstance(value, (*_SCALARS, tuple)) or callable(value) or _is_component(value)

    return {name: value for name, value in held.items() if is_setting(name, value)}


def _is_component(value: Any) -> bool:
    return hasattr(type(value), "model_fields") or hasattr(type(value), "__dataclass_fields__")


def _mutated(steps: list[dis.Instruction]) -> set[str]:
    """Names read on a line that appends to something or assigns into it."""
    lines = {
        step.positions.lineno
        for step in steps
        if step.positions
        and (
            step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")
            or (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS)
        )
    }
    return {
        step.argval
        for step in steps
        if step.positions and step.positions.lineno in lines and isinstance(step.argval, str)
    }


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
