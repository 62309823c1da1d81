"""Regular fractions of two-level factorials.

In a fraction of 2^m runs each factor is an m-bit number, and its level in run r is the parity of
`r & number`. Effects are aliased when the XORs of their factors' numbers are equal.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np


@dataclass(frozen=True)
class Fraction:
    """A regular fraction. `words[n]` counts the sets of n factors aliased with the mean."""

    runs: int
    columns: tuple[int, ...]
    words: tuple[int, ...]

    @property
    def resolution(self) -> int:
        """The length of the shortest word; for a full factorial, more than any length."""
        return next((n for n, count in enumerate(self.words) if n and count), len(self.words) + 4)

    def rows(self) -> list[tuple[int, ...]]:
        """Each run's levels, the first being all zeros."""
        return sorted(
            tuple((run & column).bit_count() % 2 for column in self.columns)
            for run in range(self.runs)
        )

    def aliases(self, names: Sequence[str]) -> list[list[str]]:
        """Groups of main effects and two-factor interactions that cannot be told apart."""
        groups = defaultdict(list)
        factors = list(zip(names, self.columns, strict=True))
        for name, column in factors:
            groups[column].append(name)
        for (first, one), (second, other) in combinations(factors, 2):
            groups[one ^ other].append(f"{first} × {second}")
        return [group for group in groups.values() if len(group) > 1]


@cache
def least_aberration(factors: int, runs: int) -> Fraction:
    """The fraction with the fewest short words, by a beam search that adds a factor at a time."""
    every = np.arange(runs)
    bits = runs.bit_length() - 1
    # subsets[n, v] counts the sets of n factors whose XOR is v, so subsets[:, 0] counts words.
    subsets = np.zeros((factors + 1, runs), dtype=np.int64)
    subsets[np.bitwise_count(every), every] = 1
    beam = [(tuple(1 << bit for bit in range(bits)), subsets)]
    width = max(8, 8192 // max(runs, 64))
    for _ in range(factors - bits):
        children: dict[tuple[int, ...], tuple[int, int]] = {}
        for parent, (columns, subsets) in enumerate(beam):
            words = subsets[1:, :1] + subsets[:-1]
            free = np.setdiff1d(every[1:], columns)
            for column in free[np.lexsort(words[::-1, free])][: max(width, 128)].tolist():
                children.setdefault(tuple(words[:, column].tolist()), (parent, column))
        grown = []
        for pattern in sorted(children)[:width]:
            parent, column = children[pattern]
            columns, subsets = beam[parent]
            subsets = subsets.copy()
            subsets[1:] += subsets[:-1, every ^ column]
            grown.append(((*columns, column), subsets))
        beam = grown
    columns, subsets = beam[0]
    return Fraction(runs, columns, tuple(subsets[:, 0].tolist()))
