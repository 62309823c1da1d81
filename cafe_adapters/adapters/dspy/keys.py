"""Keys that tell whether two calls are identical."""

from collections.abc import Hashable
from typing import Any

from cafe_adapters.adapters.dspy.graph import LARGEST, SCALARS


class _Same:
    """Matches one object only, and keeps its id from being reused."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value


def as_key(value: Any) -> Hashable:
    """Equal for equal plain data, and otherwise only for the same object."""
    kind = type(value)
    if kind in SCALARS:
        return kind.__name__, value
    if kind in (list, tuple) and len(value) <= LARGEST:
        return tuple(map(as_key, value))
    if kind is dict and len(value) <= LARGEST:
        return frozenset(zip(value, map(as_key, value.values()), strict=True))
    return _Same(value)
