"""Noticing that a system or a judge is broken, before the rest of the study is spent on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cafe_adapters.execution.faults import Fault


class _Size(NamedTuple):
    """One hard item can fail in every configuration, so a run of faults must span several."""

    calls: int
    items: int


_BROKEN_FROM_THE_START = _Size(10, 3)
_ABSENT_FROM_THE_START = _Size(3, 1)
_BROKEN_MIDWAY = _Size(50, 20)
_ABSENT_MIDWAY = _Size(10, 3)


@dataclass
class _Streak:
    calls: int = 0
    items: set[str] = field(default_factory=set)

    def add(self, item_key: str) -> None:
        self.calls += 1
        self.items.add(item_key)

    def reaches(self, size: _Size) -> bool:
        return self.calls >= size.calls and len(self.items) >= size.items


class Watch:
    """Follows the calls to one system or rater.

    Failures count in the order that their calls began, since they come back sooner than answers.

    Args:
        can_break: Whether a long run of failures stops the study even after some calls worked.
    """

    def __init__(self, who: str, *, has_worked: bool = False, can_break: bool = False) -> None:
        self.who = who
        self.has_worked = has_worked
        self.last_fault: Fault | None = None
        self._can_break = can_break
        self._begun = self._counted = 0
        self._ended: dict[int, str | None] = {}  # the item of a call that failed
        self._failed, self._missing = _Streak(), _Streak()

    def begin(self) -> int:
        self._begun += 1
        return self._begun - 1

    def end(
        self, number: int, item_key: str, fault: Fault | None, *, again: bool = False
    ) -> str | None:
        """The reason to stop the study, if there now is one.

        Args:
            again: The item had faults in an earlier sitting. They may be its own, such as a page
                that it cannot fetch, and must not stop the study at the same place each time.
        """
        known = again and self.has_worked
        self._count(number, item_key if fault and not known else None)
        if fault is None:
            self.has_worked = True
            if self._missing.calls:
                self._missing = _Streak()
            return None
        self.last_fault = fault
        if fault.is_missing:
            self._missing.add(item_key)
        reason = self._reason(fault, known)
        return reason and f"{self.who} {reason}. {fault.message}"

    def _count(self, number: int, failed_item: str | None) -> None:
        self._ended[number] = failed_item
        while self._counted in self._ended:
            if (item_key := self._ended.pop(self._counted)) is not None:
                self._failed.add(item_key)
            elif self._failed.calls:
                self._failed = _Streak()
            self._counted += 1

    def _reason(self, fault: Fault, known: bool) -> str | None:
        failed = self._failed
        if fault.kind == "credentials" and not known:
            return "was refused for its key or credit"
        if self._missing.reaches(_ABSENT_MIDWAY):
            return f"was unavailable {self._missing.calls} times in a row"
        if not self.has_worked:
            size = _ABSENT_FROM_THE_START if fault.is_missing else _BROKEN_FROM_THE_START
            return f"failed its first {failed.calls} calls" if failed.reaches(size) else None
        if self._can_break and failed.reaches(_BROKEN_MIDWAY):
            return (
                f"failed {failed.calls} calls in a row. They count as failures unless you go on "
                "with resume=True (--resume)"
            )
        return None
