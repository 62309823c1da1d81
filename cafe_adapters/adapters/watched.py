"""A configuration that notices which levels the user's own function reads."""

from collections.abc import Iterator, Mapping
from typing import Any


class WatchedConfig(Mapping[str, Any]):
    """A read-only `config`. Each name that is looked up is added to `read`."""

    def __init__(self, levels: Mapping[str, Any]) -> None:
        self._levels = levels
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        level = self._levels[name]
        self.read.add(name)
        return level

    def __iter__(self) -> Iterator[str]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __repr__(self) -> str:
        return repr(dict(self))
