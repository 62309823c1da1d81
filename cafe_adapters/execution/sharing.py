"""Paying once for identical calls within one item and replicate."""

import threading
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, frozen=True)
class Paid:
    """A call's result, and how long it took the cell that made it."""

    result: Any
    seconds: float


Claim = Future[Paid | None]
"""Resolves to `None` when its maker failed: failures are never shared."""


class SharedCalls:
    """The calls made for one item and replicate. Safe across tasks and threads."""

    __slots__ = ("_claims", "_lock")

    def __init__(self) -> None:
        self._claims: dict[Hashable, Claim] = {}
        self._lock = threading.Lock()

    def claim(self, key: Hashable) -> tuple[Claim, bool]:
        """The claim on this call, and whether the caller is the one who must make it."""
        with self._lock:
            if (claim := self._claims.get(key)) is not None:
                return claim, False
            claim = self._claims[key] = Future()
            claim.set_running_or_notify_cancel()  # a waiter's timeout must not cancel it for all
            return claim, True

    def settle(self, key: Hashable, claim: Claim, paid: Paid | None) -> None:
        """Hand over the result, or with `None` let the next waiter make the call."""
        with self._lock:
            if claim.done():  # abandoned at a timeout, and answered after all
                return
            if paid is None:
                del self._claims[key]
            claim.set_result(paid)
