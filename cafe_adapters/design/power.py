"""How many items a comparison needs, and what a given number of them can show.

Every figure is for a two-sided 5% test of one difference, with the item as the sampling unit.
Each function learns the noise in one of three ways:

- `baseline` and `correlation`, for a pass rate. The correlation is between the two systems'
  latent difficulty of an item; 0 is an unpaired comparison.
- `sd` and `correlation`, for an ordinal or numeric score: its SD among items, and its correlation
  between the two systems.
- `pilot`, a `Result` or an `Analysis`, with an optional `factor` (by default the noisiest) and
  `replications` (by default the pilot's).
"""

import math
from collections.abc import Callable
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, TypedDict, Unpack

from cafe_adapters.errors import InputError, suggest

__all__ = ["chance_of_picking_winner", "detectable_difference", "items_needed", "power"]

_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(0.975)
# Estimating the SD from the same items costs about this many of them (Guenther, 1981).
_ITEMS_LOST = _Z**2 / 2
# Five items that all agree still have p = 0.0625.
_FEWEST_ITEMS = 6
_MOST_ITEMS_EXACT = 10_000


class Noise(TypedDict, total=False):
    """The ways to say how much scores vary. See the module's description."""

    baseline: float
    sd: float
    correlation: float
    pilot: Any
    factor: str
    replications: int


def items_needed(*, difference: float, power: float = 0.8, **noise: Unpack[Noise]) -> int:
    """The items needed to detect a true `difference` with probability `power`.

    Examples:
        items_needed(baseline=0.70, difference=0.05)                   # 1250
        items_needed(baseline=0.70, difference=0.05, correlation=0.7)
        items_needed(sd=0.8, difference=0.2, correlation=0.5)
        items_needed(pilot=result, difference=0.1, factor="retriever.k")
    """
    sd = _spread(noise)(_number("difference", difference))
    if abs(difference) < 1e-100:
        raise InputError("No number of items detects a `difference` of 0. Give the least of note.")
    return max(_FEWEST_ITEMS, math.ceil((_margin(power) * sd / difference) ** 2 + _ITEMS_LOST))


def power(*, items: int, difference: float, **noise: Unpack[Noise]) -> float:
    """The probability that a true `difference` comes out significant."""
    sd = _spread(noise)(_number("difference", difference))
    if _count("items", items) < _FEWEST_ITEMS:
        return 0.0
    if sd == 0:
        return float(difference != 0)
    shift = abs(difference) / sd * math.sqrt(items - _ITEMS_LOST)
    return _NORMAL.cdf(shift - _Z) + _NORMAL.cdf(-shift - _Z)


def detectable_difference(
    *, items: int, power: float = 0.8, **noise: Unpack[Noise]
) -> float | None:
    """The smallest gain that `items` detect with probability `power`, or None if there is none."""
    spread, margin = _spread(noise), _margin(power)
    if _count("items", items) < _FEWEST_ITEMS:
        return None
    per_sd = margin / math.sqrt(items - _ITEMS_LOST)
    if not _is_rate(noise):
        return per_sd * spread(0)
    low, high = 0.0, 1 - noise.get("baseline", 0.5)
    if high <= per_sd * spread(high):
        return None
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if middle < per_sd * spread(middle) else (low, middle)
    return high


def chance_of_picking_winner(*, items: int, difference: float, **noise: Unpack[Noise]) -> float:
    """The probability that the better system gets the higher score. A tie counts as a miss.

    This is not power: it is near one half when the systems are equal, and it gives no evidence
    that the difference is real.
    """
    sd = _spread(noise)(_number("difference", difference))
    _count("items", items)
    gap = abs(difference)
    if sd == 0:
        return float(gap > 0)
    if _is_rate(noise) and items <= _MOST_ITEMS_EXACT:
        return _more_wins_than_losses(items, gap=gap, disagreement=sd**2 + gap**2)
    half_a_pass = 0.5 if _is_rate(noise) else 0
    return _NORMAL.cdf((items * gap - half_a_pass) / (sd * math.sqrt(items)))


def _more_wins_than_losses(items: int, *, gap: float, disagreement: float) -> float:
    import numpy as np
    from scipy.special import bdtr, bdtrc

    disagreement = min(disagreement, 1)
    counts = np.arange(items + 1)
    chances = np.diff(bdtr(counts, items, disagreement), prepend=0)
    return float(chances @ bdtrc(counts // 2, counts, min(1, (1 + gap / disagreement) / 2)))


def _is_rate(noise: Noise) -> bool:
    return "sd" not in noise and "pilot" not in noise


def _spread(noise: Noise) -> Callable[[float], float]:
    """The SD of one item's difference in score, as a function of the true difference."""
    for name in noise.keys() - Noise.__annotations__.keys():
        raise InputError(f"There is no option {name!r}. {suggest(name, Noise.__annotations__)}")
    for_pilot = noise.keys() & {"pilot", "factor", "replications"}
    if for_pilot and ("pilot" not in noise or len(for_pilot) < len(noise)):
        raise InputError("`factor` and `replications` go with `pilot`, and nothing else does.")
    if "baseline" in noise and "sd" in noise:
        raise InputError("Give `baseline` for a pass rate or `sd` for a score, not both.")
    if for_pilot:
        sd = _pilot_sd(noise)
        return lambda _: sd
    correlation = _number("correlation", noise.get("correlation", 0.0), -1, 1)
    if "sd" in noise:
        sd = _number("sd", noise["sd"], 0) * math.sqrt(2 * (1 - correlation))
        return lambda _: sd
    first = _number("baseline", noise.get("baseline", 0.5), 0, 1)

    def of_rates(difference: float) -> float:
        second = round(first + difference, 12)
        if not 0 <= second <= 1:
            raise InputError(
                f"A baseline of {first:g} and a difference of {difference:g} give a pass rate of "
                f"{second:g}. Five points is difference=0.05; for a score, give `sd`."
            )
        disagreement = first + second - 2 * _both_pass(first, second, correlation)
        return math.sqrt(max(0, disagreement - difference**2))

    return of_rates


def _pilot_sd(noise: Noise) -> float:
    analysis = getattr(noise["pilot"], "analysis", noise["pilot"])
    if not hasattr(analysis, "difference_sd"):
        raise InputError(f"`pilot` takes a Result or an Analysis, not {type(analysis).__name__}.")
    if "replications" in noise:
        _count("replications", noise["replications"])
    return analysis.difference_sd(noise.get("factor"), replications=noise.get("replications"))


def _both_pass(first: float, second: float, correlation: float) -> float:
    """The bivariate normal probability, by Simpson's rule on Sheppard's integral."""
    if correlation == 0 or {first, second} & {0, 1}:
        return first * second
    if abs(correlation) == 1:
        return min(first, second) if correlation > 0 else max(0, first + second - 1)
    h, k = _NORMAL.inv_cdf(first), _NORMAL.inv_cdf(second)
    steps = 200
    width = math.asin(correlation) / steps
    heights = [
        math.exp(-(h * h + k * k - 2 * h * k * math.sin(angle)) / (2 * math.cos(angle) ** 2))
        for angle in (step * width for step in range(steps + 1))
    ]
    area = heights[0] + 4 * sum(heights[1::2]) + 2 * sum(heights[2:-1:2]) + heights[-1]
    return first * second + area * width / (6 * math.pi)


def _margin(power: float) -> float:
    """How many standard errors a difference must span to be found with this power."""
    return _Z + _NORMAL.inv_cdf(_number("power", power, 0.1, 0.9999))


def _number(name: str, value: Any, low: float = -1e50, high: float = 1e50) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        span = f" from {low:g} to {high:g}" if high < 1e50 else " of 0 or more" if low == 0 else ""
        raise InputError(f"`{name}` must be a finite number{span}, not {value!r}.")
    return float(value)


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"`{name}` must be a whole number of 1 or more, not {value!r}.")
    return int(value)
