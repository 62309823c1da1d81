"""Kill a running study with SIGKILL at random moments, and check what each kill cost."""

import contextlib
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cafe_adapters as ca
from benchmarks.common import command_line

CONCURRENCY = 8
STUDY = f"""
import sys, time, cafe_adapters as ca
def note(*words):
    with open("calls", "a") as log:
        print(*words, time.time(), file=log)
def run(config, item):
    cell = f"{{item['id']}}/{{config['k']}}"
    note("began", cell)
    time.sleep(0.02)
    note("ended", cell)
    return cell
items = [{{"id": str(n), "text": "q", "reference": f"{{n}}/1"}} for n in range(int(sys.argv[1]))]
study = ca.Study(system=run, factors={{"k": [1, 2]}}, dataset=items, judge=ca.metrics.exact_match)
study.run(track=False, concurrency={CONCURRENCY}, resume=True)
"""


def stored_cells(folder):
    with contextlib.suppress(ca.CafeError):  # killed before it stored anything
        return set(ca.load_result(folder / ".cafe").answers["output"])
    return set()


def kill_once(command, folder, chance):
    """The calls that began, when each one ended, and when the process was killed."""
    log = folder / "calls"
    log.write_text("")
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        # One kill in five lands in start-up, while the store is being opened.
        waiting = chance.random() > 0.2
        while waiting and not log.stat().st_size and process.poll() is None:
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.3))
        killed = time.time()
        process.kill()
    lines = [line.split() for line in log.read_text().splitlines()]
    began = {cell for what, cell, _ in lines if what == "began"}
    ended = {cell: float(when) for what, cell, when in lines if what == "ended"}
    return began, ended, killed


def main():
    kills = 10 if command_line(__doc__).parse_args().quick else 50
    items, chance = 40 * kills, random.Random(0)
    command = [sys.executable, "-c", STUDY, str(items)]
    oldest, in_flight, repeated, stored = 0.0, 0, 0, set()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for _ in range(kills):
            began, ended, killed = kill_once(command, folder, chance)
            repeated += len(began & stored)
            stored = stored_cells(folder)
            oldest = max([oldest, *(killed - ended[cell] for cell in ended.keys() - stored)])
            in_flight = max(in_flight, len(began - ended.keys()))
        subprocess.run(command, cwd=folder, stderr=subprocess.DEVNULL, check=True)
        result = ca.load_result(folder / ".cafe")
        with contextlib.closing(sqlite3.connect(result.path)) as connection:
            [(rows,)] = connection.execute("SELECT count(*) FROM answers")
        cells, verdicts = result.answers["output"].nunique(), len(result.verdicts)
    print(f"{kills} kills, with {len(stored):,} of {2 * items:,} cells stored by the last")
    print(
        f"  at the end: {cells:,} cells, {rows:,} rows, {verdicts:,} verdicts (target: all equal)"
    )
    print(f"  stored cells that were called again: {repeated} (target: 0)")
    print(f"  most calls cut short by one kill: {in_flight} (target: at most {CONCURRENCY})")
    print(f"  oldest answer lost: {1000 * oldest:.0f} ms before its kill (target: at most 100)")


if __name__ == "__main__":
    main()
