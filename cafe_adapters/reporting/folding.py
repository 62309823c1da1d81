"""Leaving out of a table the factors that would only repeat its rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from cafe_adapters.analysis.columns import key

Row = dict[Any, Any]

# A saving is worth a mention if it is this large a share, and for latency this many seconds.
_LEAST_SHARE = 0.1
_LEAST = {"cost": 0.0, "latency": 0.05}


class Folded(NamedTuple):
    """Groups of rows that differ only in the factors `left_out`. The first stands for each."""

    groups: list[list[Row]]
    left_out: list[str]

    @property
    def rows(self) -> list[Row]:
        return [group[0] for group in self.groups]


def fold(
    found: Sequence[Row],
    factors: Mapping[str, Sequence[Any]],
    alike: Callable[[Row, Row], bool],
) -> Folded:
    """Merge rows, keeping their order, over each of `factors` whose levels are always `alike`."""
    folded = Folded([[row] for row in found], [])
    for name, levels in factors.items():
        left_out = [*folded.left_out, name]
        groups = defaultdict(list)
        for row in found:
            rest = (key(level) for each, level in row["levels"].items() if each not in left_out)
            groups[tuple(rest)].append(row)
        # A fraction lacks some combinations, and a row must not speak for those.
        size = math.prod(len(factors[each]) for each in left_out)
        if len(levels) > 1 and groups and all(
            len(group) == size and all(alike(group[0], row) for row in group[1:])
            for group in groups.values()
        ):  # fmt: skip
            folded = Folded(list(groups.values()), left_out)
    return folded


def same(one: Row, other: Row, names: Iterable[str]) -> bool:
    """Whether two rows agree in these columns, but for rounding."""

    def equal(a: Any, b: Any) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, abs_tol=1e-12) or (math.isnan(a) and math.isnan(b))
        return bool(a == b)

    return all(equal(one[name], other[name]) for name in names)


def worth_saving(name: str, dear: float, cheap: float) -> bool:
    """Whether a gap in `"cost"` or `"latency"` is large enough to act on."""
    return dear - cheap > max(_LEAST_SHARE * dear, _LEAST[name])
