"""What running a study costs beyond the system's own time, beside three peers.

Each measurement runs in a fresh process, and includes saving every result to disk.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOAD = Path(__file__).with_name("execution_workload.py")


def measure(python, tool, mode, cells, concurrency):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, str(WORKLOAD), tool, mode, str(cells), str(concurrency)]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def overhead(peer_python, quick):
    def cpu(python, tool, cells):
        runs = [measure(python, tool, "noop", cells, 8) for _ in range(1 if quick else 3)]
        return 1000 * min(run["cpu"] for run in runs) / cells

    ours = cpu(sys.executable, "ours", 20_000)
    print(f"CPU per saved no-op cell: {ours:.3f} ms (target: half of cafe-core's)")
    peers = [(sys.executable, "dspy", 4_000)]
    if peer_python:
        peers += [(peer_python, "cafe-core", 20_000), (peer_python, "inspect", 400)]
    for python, tool, cells in peers:
        theirs = cpu(python, tool, cells)
        print(f"  {tool}: {theirs:.3f} ms, {theirs / ours:.1f}x ours")


def throughput(peer_python, quick):
    cells, concurrency = 2_000, 64
    ideal = cells * 0.05 / concurrency
    print(f"{cells:,} cells of 50 ms at concurrency 64 (target: within 10% of {ideal:.2f} s)")
    for mode in ("async", "sync"):
        ours = measure(sys.executable, "ours", mode, cells, concurrency)["wall"]
        line = f"  {mode}: {ours:.2f} s, {ours / ideal - 1:+.1%}"
        if peer_python and not (quick and mode == "sync"):
            theirs = measure(peer_python, "cafe-core", mode, cells, concurrency)["wall"]
            line += f"; cafe-core {theirs:.2f} s, {theirs / ours:.1f}x ours"
        print(line)


def scale(quick):
    print("Growth (target: linear time, and under 500 MB for a million cells)")
    for cells in (10_000, 100_000) if quick else (100_000, 1_000_000):
        run = measure(sys.executable, "ours", "noop", cells, 8)
        each = 1000 * run["cpu"] / cells
        print(
            f"  {cells:,} cells: {run['wall']:.1f} s, {each:.3f} ms each, {run['peak_mb']:.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    overhead(options.peer_python, options.quick)
    throughput(options.peer_python, options.quick)
    scale(options.quick)


if __name__ == "__main__":
    main()
