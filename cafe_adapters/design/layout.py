"""Which configurations a study runs, and which items get which."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cafe_adapters.design.factors import Factor
from cafe_adapters.design.labels import Label
from cafe_adapters.errors import InputError

Levels = dict[str, Label]
Exclusion = Sequence[Mapping[str, Any]] | Callable[[Mapping[str, Any]], bool] | None

MAX_CONFIGURATIONS = 10_000


@dataclass(frozen=True)
class Layout:
    """A design, worked out.

    Attributes:
        name: Such as "full factorial".
        configurations: Those that are run, as a label per factor.
        candidates: Those that could be shipped but are not run. The analysis predicts them.
        blocks: Positions in `configurations`. Each item gets one block; without any, it gets all.
        notes: Sentences for the preflight and the report, such as resolution and aliases.
        warnings: What this design cannot tell apart.
    """

    name: str
    configurations: list[Levels]
    candidates: list[Levels] = field(default_factory=list)
    blocks: list[list[int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def lay_out(
    factors: Sequence[Factor],
    *,
    design: str | None = None,
    exclude: Exclusion = None,
    max_configurations: int | None = None,
    max_cells: int | None = None,
    items: int,
    replications: int = 1,
    seed: int = 0,
) -> Layout:
    """Work out a design."""
    if (size := math.prod(len(factor.labels) for factor in factors)) > MAX_CONFIGURATIONS:
        raise InputError(f"These factors make {size:,} configurations.")
    names = [factor.name for factor in factors]
    rows = itertools.product(*(factor.labels for factor in factors))
    return Layout("full factorial", [dict(zip(names, row, strict=True)) for row in rows])
