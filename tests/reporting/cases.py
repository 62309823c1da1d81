"""Score tables and runs with known answers."""

import csv
import itertools

import numpy as np
import pandas as pd

import cafe_adapters as ca
from cafe_adapters import reporting


def table(factors, score, items=30, **columns):
    """`score` and each further column are functions of a configuration and an item's number."""
    configs = [dict(zip(factors, c, strict=True)) for c in itertools.product(*factors.values())]
    values = {"score": score, **columns}
    rows = [
        {**config, "item": item, **{name: value(config, item) for name, value in values.items()}}
        for config in configs
        for item in range(items)
    ]
    return pd.DataFrame(rows, dtype=object)


def analyze(rows, scale="binary", **options):
    expenses = {name: name for name in ("cost", "latency") if name in rows}
    factors = [name for name in rows if name not in ("item", "score", *expenses)]
    return ca.analyze(
        rows, score="score", item="item", factors=factors, scale=scale, **expenses, **options
    )


def passes(rate):
    """A score that passes exactly `rate(config)` of every ten items."""
    return lambda config, item: int(item % 10 < round(10 * rate(config)))


def noisy(mean, sd=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return lambda config, item: mean(config) + sd * rng.standard_normal()


def said(source, *args, **options):
    return " ".join(reporting.conclusion(source, *args, **options))


def run(system, factors=None, items=20, **options):
    dataset = [{"id": str(n), "text": f"Question {n}", "reference": "right"} for n in range(items)]
    options = {"judge": ca.metrics.exact_match, "dataset": dataset, **options}
    factors = {"k": [2, 8]} if factors is None else factors
    return ca.Study("test", system=system, factors=factors, **options).run(track=False)


def deep_is_better(config, item):
    return "right" if int(item["id"]) % 10 < (9 if config["k"] == 8 else 3) else "wrong"


def rated_by_hand(result, score, **options):
    """Have a sheet filled in with `score(row)`."""
    with ca.answer_sheet(result, "sheet.csv", **options).open(encoding="utf-8-sig") as file:
        rows = [{**row, "score": score(row)} for row in csv.DictReader(file)]
    pd.DataFrame(rows).to_csv("ann.csv", index=False)
    return ca.human_ratings(result, "ann.csv")
