"""Columns inside columns, as evaluation tools export them: `{"scores": {"f1": 0.5}}`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from cafe_adapters.errors import DataError, suggest
from cafe_adapters.files.cells import ABSENT, is_blank, nested
from cafe_adapters.files.table import Table, check_size


def with_nested(table: Table, names: Iterable[str]) -> Table:
    """The table with a column for each name, such as `scores.f1`, that leads into its objects."""
    added = {}
    for name in names:
        outer, dot, path = name.partition(".")
        if not dot or table.matching([name]) or not table.matching([outer]):
            continue
        objects = [nested(cell) for cell in table.values(outer)]
        if not (first := next((each for each in objects if isinstance(each, Mapping)), None)):
            continue
        added[name] = [_at(each, path) for each in objects]
        if all(cell is ABSENT for cell in added[name]):
            known = [f"{outer}.{key}" for key in first]
            raise DataError(f"{table.name} has no column {name!r}. {suggest(name, known)}")
    return replace(table, cells=table.cells | added)


def _at(value: Any, path: str) -> Any:
    if not isinstance(value, Mapping):
        return ABSENT
    key, dot, rest = path.partition(".")
    return value.get(path, ABSENT) if path in value or not dot else _at(value.get(key), rest)


def fields_of(table: Table, column: str) -> dict[str, list[Any]]:
    """A column for each key of this column's objects; none unless it holds only objects."""
    objects = []
    for cell in table.cells[column]:
        value = {} if is_blank(cell) else nested(cell) if table.flat else cell
        if not isinstance(value, Mapping):
            return {}
        objects.append(value)
    keys = dict.fromkeys(key for each in objects for key in each)
    check_size(table.name, rows=len(table), columns=len(table.cells) + len(keys))
    return {str(key): [each.get(key, ABSENT) for each in objects] for key in keys}
