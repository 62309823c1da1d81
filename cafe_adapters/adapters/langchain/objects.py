"""Looking inside any object, and copying it with some of its contents exchanged.

A model can sit in a field, a list, a closure, a global or a method. Treating them all alike is
what reaches into lambdas, graph nodes, tools and agents without a case for each.
"""

import copy
import functools
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, Literal, NamedTuple, TypeVar

from langchain_core.runnables import Runnable
from pydantic import BaseModel

from cafe_adapters.adapters.copying import (
    ATOMS,
    MAX_ENTRIES,
    ModuleView,
    assigns_globals,
    closure_of,
    function_copy,
    globals_of,
    is_users_module,
    set_cell,
)
from cafe_adapters.fingerprints import is_users, own_members

T = TypeVar("T")

_HOLDERS = (Runnable, ModuleView, SimpleNamespace)
# Working state, and a compiled graph's source, which it no longer runs.
_IGNORED = {"builder", "_repr", "_history_chain", "callbacks", "schema_to_mapper"}
_FRAMEWORK_HOLDERS = (
    "PregelNode",
    "AgentMiddleware",
    "BaseDocumentCompressor",
    "BranchSpec",
    "_TaskFunction",
)


class Slot(NamedTuple):
    """Where an object holds something. What is `fixed` can be seen but not exchanged."""

    place: Literal["item", "attribute", "private", "member", "cell", "global", "fixed"]
    name: Any


def is_a(value: Any, *names: str) -> bool:
    """`isinstance` by class name, for classes of packages that may not be installed."""
    cls: type = type(value)
    return not _class_names(cls).isdisjoint(names)


@functools.lru_cache(maxsize=1024)
def _class_names(cls: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in cls.__mro__ if base.__module__.startswith("lang"))


def inherits(value: Any, method: str, base: str) -> bool:
    """Whether `value` has only the default that the class named `base` gives this method."""
    return next(each for each in type(value).__mro__ if method in vars(each)).__name__ == base


def contents(value: Any) -> dict[Slot, Any]:
    """What `value` holds. Data, clients and other libraries' objects hold nothing."""
    if isinstance(value, dict | list | tuple):
        values = value.values() if isinstance(value, dict) else value
        return (
            {} if len(value) > MAX_ENTRIES or ATOMS.issuperset(map(type, values)) else _items(value)
        )
    if isinstance(value, FunctionType):
        return _function_contents(value)
    if isinstance(value, MethodType):
        return {Slot("item", 0): value.__func__, Slot("item", 1): value.__self__}
    if isinstance(value, functools.partial):
        return contents((value.func, value.args, value.keywords))
    if isinstance(value, type):
        return {Slot("fixed", name): member for name, member in _members(value).items()}
    held = getattr(value, "__dict__", {})
    if isinstance(value, _HOLDERS) or is_a(value, *_FRAMEWORK_HOLDERS) or is_users(type(value)):
        return _object_contents(value)
    return {Slot("fixed", "__wrapped__"): held["__wrapped__"]} if "__wrapped__" in held else {}


def _items(value: dict | list | tuple) -> dict[Slot, Any]:
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return {Slot("item", key): each for key, each in entries}


def _members(cls: type) -> dict[str, Any]:
    return {
        name: member
        for name, member in own_members(cls).items()
        if isinstance(member, FunctionType | Runnable)
        and (name == "__call__" or not name.startswith("__"))
    }


def _object_contents(value: Any) -> dict[Slot, Any]:
    held = getattr(value, "__dict__", {})
    cls: type = type(value)
    ignored = _derived(cls) | (set() if is_users(cls) else _IGNORED)
    found = {Slot("attribute", name): each for name, each in held.items() if name not in ignored}
    if isinstance(value, BaseModel):
        private = value.__pydantic_private__ or {}
        found |= {Slot("private", name): each for name, each in private.items()}
    for name, member in _members(cls).items():
        if name not in held:
            exchangeable = name != "__call__" and hasattr(value, "__dict__")
            found[Slot("member" if exchangeable else "fixed", name)] = member
    return found


@functools.lru_cache(maxsize=1024)
def _derived(cls: type) -> frozenset[str]:
    """What a library computes once and keeps. In a copy it would describe the original."""
    return frozenset(
        name
        for base in cls.__mro__
        if not is_users(base)
        for name, member in vars(base).items()
        if isinstance(member, functools.cached_property)
    )


def _function_contents(function: FunctionType) -> dict[Slot, Any]:
    found = {Slot("cell", name): held for name, held in closure_of(function).items()}
    for name in ("__defaults__", "__kwdefaults__"):
        found[Slot("attribute", name)] = getattr(function, name)
    # Not `__module__`, which a decorator takes from the function that it wraps.
    home = function.__globals__.get("__name__", "")
    users = is_users_module(home)
    if not users and home.startswith("lang"):
        return found
    fixed = assigns_globals(function)
    for name, held in globals_of(function).items():
        if isinstance(held, Runnable) or users:
            found[Slot("fixed" if fixed else "global", name)] = held
    return found


def shallow(value: T) -> T:
    """A copy that shares its attributes' values, without what a library has cached."""
    cls: type = type(value)
    if isinstance(value, BaseModel | ModuleView):
        twin: Any = copy.copy(value)
    else:
        twin = SimpleNamespace() if cls is SimpleNamespace else object.__new__(cls)
        vars(twin).update(vars(value))
    for name in _derived(cls):
        vars(twin).pop(name, None)
    return twin


def changed(value: T, **attributes: Any) -> T:
    """A `shallow` copy with other attributes, which no validator or frozen class can object to."""
    twin = shallow(value)
    vars(twin).update(attributes)
    return twin


def exchange(
    value: Any,
    makers: Mapping[Slot, Callable[[], Any]],
    announce: Callable[[Any], object],
) -> Any:
    """A copy of `value` in which each slot holds what its maker returns.

    The copy is announced before any maker runs, so that contents can refer back to it.
    """
    if isinstance(value, tuple | MethodType | functools.partial):
        parts = [makers[s]() if s in makers else held for s, held in contents(value).items()]
        if isinstance(value, MethodType):
            return MethodType(*parts)
        if isinstance(value, functools.partial):
            return functools.partial(parts[0], *parts[1], **parts[2])
        return getattr(type(value), "_make", tuple)(parts)
    if isinstance(value, FunctionType):
        cells = [slot.name for slot in makers if slot.place == "cell"]
        own_globals = any(slot.place == "global" for slot in makers)
        twin: Any = function_copy(value, cells=cells, own_globals=own_globals)
    else:
        twin = copy.copy(value) if isinstance(value, dict | list) else shallow(value)
    announce(twin)
    for slot, make in makers.items():
        _put(twin, slot, make())
    return twin


def _put(holder: Any, slot: Slot, value: Any) -> None:
    match slot.place:
        case "item":
            holder[slot.name] = value
        case "cell":
            set_cell(holder, slot.name, value)
        case "global":
            holder.__globals__[slot.name] = value
        case "private":
            holder.__pydantic_private__[slot.name] = value
        case "member" if isinstance(value, FunctionType):
            vars(holder)[slot.name] = MethodType(value, holder)
        case _ if isinstance(holder, FunctionType):
            setattr(holder, slot.name, value)
        case _:
            vars(holder)[slot.name] = value
