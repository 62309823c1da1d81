"""Faults that the user's own error handling would hide from the study.

A study switches the SDK's retries off and calls far more often than one user does. So an `except`
or a fallback meets faults that it would never see in use, and its apology would be rated.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cafe_adapters.execution.cell import Cell, Stage
from cafe_adapters.execution.faults import classify


@contextmanager
def surfacing_faults(cell: Cell, *, within: Stage | None = None) -> Iterator[None]:
    """However the block ends, a fault that was hidden in it ends it instead.

    Args:
        within: The stage that encloses the block's calls, if others can run beside them.
    """
    earlier = len(cell.stages)
    try:
        yield
    except Exception:
        _raise_hidden(_inside(cell.stages[earlier:], within))
        raise
    _raise_hidden(_inside(cell.stages[earlier:], within))


def _inside(stages: list[Stage], outer: Stage | None) -> list[Stage]:
    if outer is None:
        return stages
    family = {outer}
    for stage in stages:
        if stage.parent in family:
            family.add(stage)
    return [stage for stage in stages if stage in family]


def _raise_hidden(stages: Sequence[Stage]) -> None:
    """Raise the first passing fault of a model or retriever that no later call made good."""
    for index, stage in enumerate(stages):
        if not isinstance(stage.error, Exception) or stage.kind not in ("model", "retriever"):
            continue
        if (fault := classify(stage.error)).kind == "error":
            continue
        # A fallback may answer for a model that has a fault, but not for a limit that we hit.
        made_good = any(
            later.error is None
            and (later.kind, later.input) == (stage.kind, stage.input)
            and (later.name == stage.name or not fault.is_missing)
            for later in stages[index + 1 :]
        )
        if not made_good:
            raise stage.error
