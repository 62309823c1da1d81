"""Small score tables for the tests of `analyze`."""

import numpy as np
import pandas as pd

from benchmarks.simulate import Population
from cafe_adapters.analysis import analyze

SCALES = ("ordinal", "binary", "numeric")
PAPER = {
    "score": "verdict",
    "item": "input_id",
    "factors": ["retrieve", "generate.model", "finalize"],
}


def simulated(scale="ordinal", *, items=30, replicates=1, seed=0, rotated=False, **population):
    rng = np.random.default_rng(seed)
    return Population(scale, **population).table(rng, items, replicates, rotated=rotated)


def by_level(**scores):
    """One factor, `a`, with a list of scores per level and the items numbered from 0."""
    rows = [(level, *each) for level, values in scores.items() for each in enumerate(values)]
    return pd.DataFrame(rows, columns=["a", "item", "score"])


def run(table, scale="ordinal", **options):
    options.setdefault("factors", [name for name in "abcdefgh" if name in table.columns])
    return analyze(table, **{"score": "score", "item": "item", "scale": scale, **options})


def terms(analysis):
    return analysis.terms.set_index("term")


def noted(analysis, words):
    return any(words in note for note in analysis.notes)
