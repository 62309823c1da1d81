"""The seeded order of work: item by item, so that an outage hits all configurations alike."""

import random

from cafe_adapters.store.rows import ConfigurationSpec, ItemSpec, Spec, configurations_for
from cafe_adapters.values import Item


def item_order(spec: Spec) -> list[int]:
    """The positions of the items, in the order that they run."""
    order = list(range(len(spec["items"])))
    random.Random(spec["seed"]).shuffle(order)
    return order


def cell_order(spec: Spec, keys: ItemSpec, item: Item) -> list[tuple[ConfigurationSpec, int]]:
    """One item's configurations and replicates, in the order that they run."""
    cells = [
        (configuration, replicate)
        for configuration in configurations_for(spec, keys, item)
        for replicate in range(spec["replications"])
    ]
    if len(cells) > 1:
        random.Random(f"{spec['seed']} {keys.key}").shuffle(cells)
    return cells
