"""Warnings about a design, before anything is spent on it."""

from collections.abc import Sequence

from cafe_adapters.design.factors import Factor
from cafe_adapters.design.layout import Layout
from cafe_adapters.design.model_size import MAX_COEFFICIENTS, highest_order, level_counts

FEW_ITEMS = 30
MANY_CONFIGURATIONS = 64


def design_warnings(factors: Sequence[Factor], layout: Layout, items: int) -> list[str]:
    warnings = list(layout.warnings)
    if items < FEW_ITEMS:
        warnings.append(
            f"{items} items are few: only large differences can show. Aim for {FEW_ITEMS} or more. "
            "Replicates do not make up for items."
        )
    for factor in factors:
        if len(factor.labels) == 1:
            warnings.append(f"{factor.name} has one level, so it is a setting and is not tested.")
        elif len(factor.labels) > items:
            warnings.append(f"{factor.name} has more levels than there are items to test it on.")
    if (count := len(layout.configurations)) > MANY_CONFIGURATIONS and not layout.blocks:
        warnings.append(
            f"{count:,} configurations are many. `max_configurations` or design='rotated' "
            "finds the main effects with a fraction of them."
        )
    if highest_order(level_counts(layout.configurations), 2) < 2:
        warnings.append(
            f"Only main effects will be tested: with interactions, the model would have more than "
            f"{MAX_COEFFICIENTS:,} coefficients."
        )
    return warnings
