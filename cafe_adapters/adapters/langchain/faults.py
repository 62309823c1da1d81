"""Faults that the user's own error handling would hide from the study.

A study switches the SDK's retries off and calls far more often than one user does. So an `except`
or a fallback meets faults that it would never see in use, and its apology would be rated.
"""

from collections.abc import Sequence

from cafe_adapters.execution.cell import Stage
from cafe_adapters.execution.faults import classify


def raise_hidden_fault(stages: Sequence[Stage]) -> None:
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
