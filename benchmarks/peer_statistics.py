"""cafe-core's statistics on verdicts from standard input: `peer_statistics.py report|p-values`.

It runs in the peers' environment. The CSV has `item`, `score`, factors `a`, `b` and `c`, and for
several studies `study`. The last line printed is JSON.
"""

import csv
import json
import os
import sys
from itertools import groupby

import cafe
import statsmodels.formula.api  # noqa: F401  cafe-core would import it while it is being timed
from cafe.evaluation import Evaluation
from cafe.execution.results import Observation, Results
from cafe.judging.ratings import Rating, Ratings
from cafe.stats import attribute
from cafe.stats.inferential import fit_effects

FACTORS = ["a", "b", "c"]


def read(rows):
    answers, verdicts = [], []
    for row in rows:
        config, score = {name: f"level{row[name]}" for name in FACTORS}, int(float(row["score"]))
        answers.append(Observation(config, row["item"], 0, output="text"))
        verdicts.append(Rating(answers[-1].key(), config, row["item"], 0, 0, score, score))
    ratings = Ratings(cafe.rubrics.CORRECTNESS_0_3, "judge", FACTORS, verdicts)
    return Results("study", FACTORS, answers), ratings


def report(rows):
    """Its CPU time with R's, and whether it finished: it stops R after two minutes by the clock."""
    answers, ratings = read(rows)
    began = sum(os.times()[:4])
    text = Evaluation("study", answers, ratings, attribute(ratings)).report()
    if "logLik" not in text and "timed out" not in text:
        sys.exit(f"cafe-core fitted no ordinal model. It needs R with `ordinal`.\n{text[-400:]}")
    return sum(os.times()[:4]) - began, "logLik" in text


def p_values(rows):
    """For each study, the p of each term's F test."""
    fits = (fit_effects(read(study)[1]) for _, study in groupby(rows, lambda row: row["study"]))
    return [{term["factor"].replace(" × ", ":"): term["p"] for term in fit.terms} for fit in fits]


if __name__ == "__main__":
    work = {"report": report, "p-values": p_values}[sys.argv[1]]
    print(json.dumps(work(csv.DictReader(sys.stdin))))
