"""How a sitting ends: what it says, what it hands back, and what it closes."""

import sys
from typing import NamedTuple

from cafe_adapters.errors import StudyStopped
from cafe_adapters.execution.progress import say
from cafe_adapters.execution.session import CapReached, Tally
from cafe_adapters.store.record import Record


class Advice(NamedTuple):
    """What the user can do about work that is left, and about calls that went wrong."""

    go_on: str
    retry: str


RUNNING = Advice(
    "What was finished is saved. Run the study again to continue.",
    "To try only those again, run it with resume=True (--resume).",
)
RERATING = Advice(
    "The run keeps its earlier raters. Call `rerate` again to continue; no verdict is lost.",
    "To try only those again, call `rerate` again.",
)


class Outcome(NamedTuple):
    """How a sitting ended. The error is handed over, since Ctrl-C must not be raised in a loop."""

    record: Record
    error: BaseException | None
    complaint: str | None = None  # about levels that were never seen


def explained(error: BaseException | None, tally: Tally, advice: Advice) -> BaseException | None:
    """Say how the sitting ended, and return what is left to raise."""
    if error is None:
        lost = {"failed answer": tally.failed, "missing answer": tally.missing}
        lost["missing verdict"] = tally.unrated
        if counts := [f"{n:,} {what}{'s' * (n > 1)}" for what, n in lost.items() if n]:
            say(f"Finished, but with {' and '.join(counts)}. {advice.retry}")
    elif isinstance(error, CapReached):
        say(f"{error} Stopped at {_done(tally)}. Run again with a higher cap to continue.")
        return None
    elif isinstance(error, StudyStopped):
        return StudyStopped(f"{error}\n{advice.go_on}")
    elif isinstance(error, KeyboardInterrupt):
        say_interrupted(tally, advice)
    return error


def say_interrupted(tally: Tally, advice: Advice) -> None:
    say(f"Stopped at {_done(tally)}. {advice.go_on}")


def _done(tally: Tally) -> str:
    return f"{tally.stored + tally.answered:,} of {tally.cells:,} answers"


async def close_connections() -> None:
    # Only if something made one: httpx is not worth importing for this.
    if module := sys.modules.get("cafe_adapters.execution.connections"):
        await module.close_connections()
