"""How large a model the analysis fits. A study is held to it before any call."""

from collections.abc import Sequence

from cafe_adapters.design.labels import NOT_APPLICABLE
from cafe_adapters.design.space import Levels

MAX_COEFFICIENTS = 2_000
MAX_GRID = 50_000_000  # Items × configurations, whether or not each item gets each.


def highest_order(levels: Sequence[int], wanted: int) -> int:
    """The highest order of term, up to `wanted`, that keeps the model within the limit.

    It is 0 if the main effects alone are too many.

    Args:
        levels: How many levels each factor has.
    """
    by_order = [1] + [0] * min(wanted, len(levels))
    for count in levels:
        for order in range(len(by_order) - 1, 0, -1):
            by_order[order] += by_order[order - 1] * max(count - 1, 0)
    for order in range(1, len(by_order)):
        if sum(by_order[1 : order + 1]) > MAX_COEFFICIENTS:
            return order - 1
    return wanted


def level_counts(configurations: Sequence[Levels]) -> list[int]:
    """How many of each factor's levels these configurations use."""
    return [
        len({each[name] for each in configurations} - {NOT_APPLICABLE})
        for name in configurations[0]
    ]
