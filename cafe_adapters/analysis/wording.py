"""How numbers, levels and users' text are written."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cafe_adapters.analysis.intervals import Bounds, Floats

UNKNOWN = "unknown"
NOTHING = "–"

# Controls, marks that reorder the text around them, and what no encoding or XML can hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def clean(text: object) -> str:
    """One line that cannot move a terminal's cursor."""
    return _UNSAFE.sub("\ufffd", " ".join(str(text).split()))


def shorten(text: str, most: int) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def listed(things: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, or the first few and how many more."""
    names = list(things)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def whole(value: float) -> str:
    return NOTHING if math.isnan(value) else f"{value:,.0f}"


def decimal(value: float, digits: int = 2) -> str:
    if math.isnan(value):
        return NOTHING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if abs(value) >= 1e12 or digits >= 9:
        return f"{value:.4g}"
    # Rounded first, so that a half goes the same way in whatever order it was summed.
    return f"{round(value, 12):z,.{digits}f}"


def percent(share: float, digits: int = 0) -> str:
    """Never 0% or 100% for what is only near it."""
    if math.isnan(share):
        return NOTHING
    share = round(share, 9)
    if 0 < share < 1 and round(100 * share, digits) in (0, 100):
        return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"
    return f"{share:z.{digits}%}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else decimal(p, 3)


def p_clause(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def amount(value: float | None, unit: str = "{}") -> str:
    """A cost or a latency to three figures. An unknown one never reads as zero."""
    if value is None or math.isnan(value):
        return UNKNOWN
    digits = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return unit.format(f"{value:,.{digits}f}" if digits < 12 else f"{value:.3g}")


def dollars(value: float | None) -> str:
    return amount(value, "${}")


def seconds(value: float) -> str:
    return amount(1000 * value, "{} ms") if value < 1 else amount(value, "{} s")


@dataclass(frozen=True)
class Scale:
    """Writes scores and their differences. Pass rates are percentages, and differ by points."""

    is_rate: bool = False
    digits: int = 2

    @classmethod
    def of(cls, scores: Floats, scale: str, bounds: Bounds, items: int) -> "Scale":
        # A function that returns only True or False has a numeric scale, but gives a pass rate.
        if scale != "ordinal" and bounds == (0, 1) and np.isin(scores, (0, 1)).all():
            return cls(is_rate=True, digits=int(items > 200))
        span = (bounds[1] - bounds[0] if bounds else float(np.ptp(scores))) or 2
        return cls(digits=max(0, 2 - math.floor(math.log10(span / 2))))

    def score(self, value: float) -> str:
        return percent(value, self.digits) if self.is_rate else decimal(value, self.digits)

    def gap(self, value: float) -> str:
        """A difference, without its unit."""
        if self.is_rate:
            return decimal(100 * value, self.digits or int(0 < abs(value) < 0.0095))
        return decimal(value, self.digits)

    def points(self, value: float) -> str:
        """A difference, with its unit."""
        gap = self.gap(value)
        return f"{gap} point{'s' * (gap != '1')}" if self.is_rate else gap

    def at_most(self, value: float) -> str:
        """`points` for a limit, which rounding must not make tighter than it is."""
        step = 10.0 ** -(self.digits + 2 * self.is_rate)
        return self.points(math.ceil(round(value / step, 6)) * step)


def between(low: float, high: float, show: Any) -> str:
    return NOTHING if math.isnan(low) else f"{show(low)} to {show(high)}"
