"""A CPU-bound system on two Ray workers, against the same study in one process."""

import tempfile
import time

import cafe_adapters as ca
from benchmarks.common import command_line
from integrations.ray.cluster import local_cluster


def main():
    items = 40 if command_line(__doc__).parse_args().quick else 150

    def run(config, item):
        return sum(n * n for n in range(2_000_000))

    def seconds(executor):
        with tempfile.TemporaryDirectory() as folder:
            dataset = [f"question {n}" for n in range(items)]
            study = ca.Study(system=run, factors={"k": [1, 2]}, dataset=dataset, directory=folder)
            began = time.perf_counter()
            study.run(track=False, concurrency=2, executor=executor)
            return time.perf_counter() - began

    local = seconds(None)
    with local_cluster():
        spread = seconds(ca.Ray(workers=2))
    print(f"One process {local:.1f} s; two workers {spread:.1f} s, their start included")
    print(f"  {local / spread:.2f}x faster (target: at least 1.6x)")


if __name__ == "__main__":
    main()
