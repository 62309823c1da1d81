"""CPU time and memory from verdicts to the full text report.

python -m benchmarks.analysis_speed [--quick] [--peer-python PATH]

With a peer, cafe-core 0.1.0 reports on the same verdicts (it needs R with `ordinal`), and its R
subprocess counts towards its time. Imports are left out on both sides.
"""

import argparse
import subprocess
import time
import tracemalloc

import numpy as np
import pandas as pd

from benchmarks.simulate import Population
from cafe_adapters.reporting import text_report

STUDY = Population("ordinal", {"a": 3, "b": 3, "c": 2}, {"a": 1.5, "b": 0.6}, item_sd=2.3)
WIDE = Population("ordinal", dict.fromkeys("abcdefgh", 2), {"a": 1, "b": 0.5}, slope_sd=0.5)
TARGETS = {900: 30, 9_000: 100}

PEER = """
import csv, os, sys
import cafe, pandas, scipy.stats, statsmodels.formula.api
from cafe.evaluation import Evaluation
from cafe.execution.results import Observation, Results
from cafe.judging.ratings import Rating, Ratings
from cafe.stats import attribute

answers, verdicts = [], []
for row in csv.DictReader(sys.stdin):
    config, score = {name: "level" + row[name] for name in "abc"}, int(float(row["score"]))
    answers.append(Observation(config, row["item"], 0, output="text"))
    verdicts.append(Rating(answers[-1].key(), config, row["item"], 0, 0, score, score))
start = sum(os.times()[:4])
ratings = Ratings(cafe.rubrics.CORRECTNESS_0_3, "judge", list("abc"), verdicts)
report = Evaluation("s", Results("s", list("abc"), answers), ratings, attribute(ratings)).report()
assert "logLik" in report or "timed out" in report, report[-400:]
print(sum(os.times()[:4]) - start, "logLik" in report)
"""


def report_seconds(population: Population, table: pd.DataFrame) -> float:
    start = time.process_time()
    text_report(population.analyze(table))
    return time.process_time() - start


def peak_megabytes(population: Population, table: pd.DataFrame) -> float:
    tracemalloc.start()
    report_seconds(population, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def peer_seconds(python: str, table: pd.DataFrame) -> tuple[float, bool]:
    """Its CPU time, and whether it finished: it stops R after two minutes by the clock."""
    done = subprocess.run(
        [python, "-c", PEER], input=table.to_csv(), stdout=subprocess.PIPE, text=True, check=True
    )
    seconds, finished = done.stdout.split()[-2:]
    return float(seconds), finished == "True"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="stop at 90,000; the peer at 900")
    parser.add_argument("--peer-python", help="an interpreter that has cafe-core[stats] 0.1.0")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    report_seconds(STUDY, STUDY.table(rng, 20))  # Loads what is imported on first use.

    tables = {size: STUDY.table(rng, size // 18) for size in (900, 9_000, 90_000, 900_000)}
    seconds = {}
    print("Target: time and memory grow at most tenfold from line to line.")
    for size in list(tables)[: 3 if options.quick else 4]:
        runs = [report_seconds(STUDY, tables[size]) for _ in range(5 if size in TARGETS else 1)]
        seconds[size], memory = float(np.median(runs)), peak_megabytes(STUDY, tables[size])
        print(f"{size:>7,} verdicts: {seconds[size]:6.2f} s, {memory:4.0f} MB", flush=True)
    wide = report_seconds(WIDE, WIDE.table(rng, 50))
    print(f"8 factors, 256 configurations, 50 items: {wide:.1f} s  [target: interactive]")

    for size in list(TARGETS)[: 1 if options.quick else 2] if options.peer_python else ():
        theirs, finished = peer_seconds(options.peer_python, tables[size])
        print(
            f"{size:>7,} verdicts: cafe-core {theirs:.1f} s, {theirs / seconds[size]:.0f}× ours"
            f"  [target {TARGETS[size]}×]{'' if finished else '  (a lower bound: it gave up)'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
