"""Lists and configurations as messages spell them. Reports use `analysis/wording.py`."""

from collections.abc import Iterable, Mapping


def first_few(things: Iterable[object], most: int, separator: str = ", ") -> str:
    """Up to `most` of them, and how many more there are."""
    texts = list(map(str, things))
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + more


def levels_text(levels: Mapping[str, object]) -> str:
    """Such as `model=small, k=2`. It is empty for a study without factors."""
    return ", ".join(f"{name}={level}" for name, level in levels.items())
