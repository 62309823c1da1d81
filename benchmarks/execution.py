"""What running a study costs beyond the system's own time, beside three peers.

Each measurement runs in a fresh process, and includes saving every result to disk.
"""

import sys
from pathlib import Path

from benchmarks.common import command_line, run_apart

WORKLOAD = Path(__file__).with_name("execution_workload.py")
CELLS = {"ours": 20_000, "cafe-core": 20_000, "dspy": 4_000, "inspect": 400}


def measure(python, tool, mode, cells, concurrency):
    return run_apart(python, WORKLOAD, tool, mode, cells, concurrency).json


def cpu_per_cell(python, tool, quick):
    """In milliseconds, for a system that does nothing."""
    runs = [measure(python, tool, "noop", CELLS[tool], 8) for _ in range(1 if quick else 3)]
    return 1000 * min(run["cpu"] for run in runs) / CELLS[tool]


def overhead(peer_python, quick):
    ours = cpu_per_cell(sys.executable, "ours", quick)
    print(f"CPU per saved no-op cell: {ours:.3f} ms (target: half of cafe-core's)")
    peers = [(sys.executable, "dspy")]
    if peer_python:
        peers += [(peer_python, "cafe-core"), (peer_python, "inspect")]
    for python, tool in peers:
        theirs = cpu_per_cell(python, tool, quick)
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
    options = command_line(__doc__, peer=True).parse_args()
    overhead(options.peer_python, options.quick)
    throughput(options.peer_python, options.quick)
    scale(options.quick)


if __name__ == "__main__":
    main()
