"""CPU time and memory from verdicts to the full text report.

python -m benchmarks.analysis_speed [--quick] [--peer-python PATH]

With a peer, cafe-core 0.1.0 reports on the same verdicts (it needs R with `ordinal`), and its R
subprocess counts towards its time. Imports are left out on both sides.
"""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Finished, command_line, cpu_seconds, run_apart
from benchmarks.simulate import Population
from cafe_adapters.reporting import text_report

STUDY = Population("ordinal", {"a": 3, "b": 3, "c": 2}, {"a": 1.5, "b": 0.6}, item_sd=2.3)
WIDE = Population("ordinal", dict.fromkeys("abcdefgh", 2), {"a": 1, "b": 0.5}, slope_sd=0.5)
MANY = {200: (5, 5, 4, 2), 2_000: (10, 10, 5, 4)}  # Configurations, and the factors' levels.
TARGETS = {900: 30, 9_000: 100}
PEER = Path(__file__).with_name("peer_statistics.py")


def report_seconds(population: Population, table: pd.DataFrame) -> float:
    return cpu_seconds(lambda: text_report(population.analyze(table)))


def peak_megabytes(population: Population, table: pd.DataFrame) -> float:
    tracemalloc.start()
    report_seconds(population, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def ask_peer(python: str, what: str, table: pd.DataFrame) -> Finished:
    return run_apart(python, PEER, what, given=table.to_csv())


def main() -> None:
    options, rng = command_line(__doc__, peer=True).parse_args(), np.random.default_rng(0)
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
    for size, levels in MANY.items():
        many = Population("binary", dict(zip("abcd", levels, strict=True)), {"a": 0.3})
        spent = report_seconds(many, many.table(rng, 30))
        print(f"{size:,} configurations, 30 items: {spent:.1f} s  [target: at most tenfold]")
    spent = cpu_seconds(STUDY.analyze(tables[900]).permutation_null)
    print(f"permutation_null, 900 verdicts, 200 draws: {spent:.1f} s")

    for size in list(TARGETS)[: 1 if options.quick else 2] if options.peer_python else ():
        theirs, finished = ask_peer(options.peer_python, "report", tables[size]).json
        print(
            f"{size:>7,} verdicts: cafe-core {theirs:.1f} s, {theirs / seconds[size]:.0f}× ours"
            f"  [target {TARGETS[size]}×]{'' if finished else '  (a lower bound: it gave up)'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
