"""Which code is the user's own, and what their classes define."""

import functools
import inspect
import sys
import sysconfig
from types import FunctionType, ModuleType
from typing import Any

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def is_users(thing: type | FunctionType | ModuleType) -> bool:
    """Whether a class, function or module is the user's own code, not an installed library's."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    package = module.partition(".")[0]
    if package == "cafe_adapters" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not (file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file)


def own_members(cls: type) -> dict[str, Any]:
    """All that the user's own classes define, among `cls` and its bases."""
    bases = [base for base in reversed(cls.__mro__) if is_users(base)]
    return {name: member for base in bases for name, member in vars(base).items()}


def overridden(cls: type) -> dict[tuple[str, str], FunctionType]:
    """The methods that only `super()` reaches, by their class's name and their own."""
    members = own_members(cls)
    return {
        (base.__name__, name): function
        for base in filter(is_users, cls.__mro__)
        for name, member in vars(base).items()
        if member is not members[name] and inspect.isfunction(function := unwrapped_member(member))
    }


def unwrapped_member(member: Any) -> Any:
    """The function in a static method, a class method or a property."""
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else member


def slots_of(value: Any) -> dict[str, Any]:
    """The attributes that one of the user's objects keeps outside its `__dict__`."""
    cls: type = type(value)
    return {name: getattr(value, name, None) for name in _slots(cls)}


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> list[str]:
    return [name for name, each in own_members(cls).items() if inspect.ismemberdescriptor(each)]
