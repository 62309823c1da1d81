"""Noticing that a system or a judge is broken, before the rest of the study is spent on it."""

from cafe_adapters.execution.faults import Fault

_FIRST_CALLS = 10
_FIRST_ITEMS = 3
_MISSING_IN_A_ROW = 10


class Watch:
    """Follows the calls to one system or rater.

    Calls count in the order they began, since failures come back sooner than answers.
    """

    def __init__(self, who: str, *, has_worked: bool = False) -> None:
        self.who = who
        self.has_worked = has_worked
        self.last_fault: Fault | None = None
        self._begun = 0
        self._failed: dict[int, str] = {}
        self._leading_failures = 0
        self._items: set[str] = set()
        self._missing = 0

    def begin(self) -> int:
        self._begun += 1
        return self._begun - 1

    def end(self, number: int, item_key: str, fault: Fault | None) -> str | None:
        """The reason to stop the study, if there now is one."""
        if fault is None:
            self.has_worked, self._missing = True, 0
            return None
        self.last_fault = fault
        self._missing += fault.is_missing
        if fault.kind == "credentials":
            return f"{self.who} was refused for its key or credit. {fault.message}"
        if self._missing >= _MISSING_IN_A_ROW:
            return f"{self.who} was unavailable {self._missing} times in a row. {fault.message}"
        if self.has_worked:
            return None
        self._failed[number] = item_key
        while self._leading_failures in self._failed:
            self._items.add(self._failed.pop(self._leading_failures))
            self._leading_failures += 1
        # One hard item can fail in every configuration, so wait for a few.
        broken = self._leading_failures >= _FIRST_CALLS and len(self._items) >= _FIRST_ITEMS
        if broken or (fault.is_missing and self._leading_failures >= _FIRST_ITEMS):
            return f"{self.who} failed its first {self._leading_failures} calls. {fault.message}"
        return None
