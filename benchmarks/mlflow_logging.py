"""The CPU that logging takes, against `mlflow.genai.evaluate` on the same answers and verdicts.

python -m benchmarks.mlflow_logging [--quick] [--server]

Each side gets a process and an empty SQLite store of its own, and is timed once MLflow is imported
and the store is created. Our figure includes the analysis, the report, the plots and their imports.
`evaluate` is handed finished answers and verdicts. It runs on two workers with no rate limit, since
its defaults can exhaust SQLite's connections. `--quick` gives it a ninth of the rows, on which its
fixed costs weigh more. With `--server` each side logs through an `mlflow server` of its own, whose
CPU counts too; that needs the `integrations` extra, and leaves out the run at ten times the size.
"""

import contextlib
import multiprocessing
import os
import random
import resource
import sqlite3
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cafe_adapters as ca
from benchmarks.common import OFFLINE, command_line, cpu_seconds

FACTORS = {"retrieve": ["none", "dense", "rerank"], "model": ["s", "m", "l"], "check": [0, 1]}
TABLES = ("runs", "metrics", "params", "tags", "trace_info", "spans", "assessments")
SETTINGS = {
    **OFFLINE,
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_GENAI_EVAL_MAX_WORKERS": "2",
    "MLFLOW_GENAI_EVAL_PREDICT_RATE_LIMIT": "0",
    "MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT": "0",
    "TQDM_DISABLE": "1",
}


class Spent(NamedTuple):
    """Seconds of CPU in all, of the server's CPU and on the clock; then the store's row counts."""

    cpu: float
    server: float
    wall: float
    counts: dict[str, int]


def system(config, item):
    ca.record(passages=[f"Passage {n} on {item['text']} " * 10 for n in range(3)])
    ca.record(model=config["model"], input_tokens=300, output_tokens=8, cost_usd=0.0002)
    chance = 0.3 + 0.2 * FACTORS["retrieve"].index(config["retrieve"])
    right = random.Random(f"{[config[name] for name in FACTORS]} {item['id']}").random() < chance
    return item["reference"] if right else "I do not know."


def run_study(folder, items):
    dataset = [{"text": f"What is fact {n}?", "reference": f"Fact {n}."} for n in range(items)]
    study = ca.Study(
        f"{items} items",
        system=system,
        factors=FACTORS,
        dataset=dataset,
        judge=ca.metrics.exact_match,
        directory=folder,
    )
    return study.run(track=False, progress=False)


def counts():
    with contextlib.closing(sqlite3.connect("mlflow.db")) as database:
        found = {t: database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in TABLES}
        verdicts = "SELECT count(*) FROM assessments WHERE name = 'exact_match'"
        return {**found, "verdicts": database.execute(verdicts).fetchone()[0]}


@contextlib.contextmanager
def tracking(served):
    """Create `mlflow.db`. Yields what times a piece of work: its CPU, and that of any server."""
    import mlflow

    with contextlib.ExitStack() as stack:
        servers = []
        if served:
            import psutil

            from integrations.mlflow import services

            command = "server", "--backend-store-uri", "sqlite:///mlflow.db"
            mlflow.set_tracking_uri(stack.enter_context(services.mlflow(".", *command)))
            servers = psutil.Process().children(recursive=True)
        mlflow.search_experiments()

        def server_cpu():
            return sum(sum(each.cpu_times()[:2]) for each in servers)

        def measure(work):
            before, began = server_cpu(), time.perf_counter()
            own = cpu_seconds(work)
            server = server_cpu() - before
            return Spent(own + server, server, time.perf_counter() - began, counts())

        yield measure


def ours(path, served=False):
    """The first logging, the second, and the peak memory in MB."""
    with tracking(served) as measure:
        first, again = (measure(lambda: ca.load_result(path).log()) for _ in range(2))
    return first, again, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def theirs(rows, served=False):
    import mlflow
    from mlflow.genai.scorers import scorer

    verdicts = {row["inputs"]["row"]: row.pop("verdict") for row in rows}

    @scorer
    def exact_match(inputs):
        return verdicts[inputs["row"]]

    with tracking(served) as measure, contextlib.redirect_stdout(None):
        return measure(lambda: mlflow.genai.evaluate(data=rows, scorers=[exact_match]))


def as_rows(result):
    items = {item["id"]: item for item in result.record.items}
    return [
        {
            "inputs": {"question": items[row.item]["text"], "row": row.Index},
            "outputs": row.output,
            "expectations": {"expected_response": items[row.item]["reference"]},
            "verdict": bool(row.score),
        }
        for row in result.scores().itertuples()
    ]


def apart(work, *arguments):
    """Run in a new process, in an empty folder."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, os.chdir, (folder,)) as pool,
    ):
        return pool.submit(work, *arguments).result()


def show(name, spent, answers):
    """Print a side's figures, and return its CPU per answer."""
    server = f" ({1000 * spent.server / answers:.1f} in the server)" if spent.server else ""
    print(
        f"{name}: {1000 * spent.cpu / answers:.1f} CPU ms an answer{server}, {spent.wall:.1f} s; "
        f"kept {spent.counts['trace_info']:,} traces and {spent.counts['verdicts']:,} verdicts "
        f"(target: {answers:,} each)"
    )
    return spent.cpu / answers


def main():
    parser = command_line(__doc__)
    parser.add_argument("--server", action="store_true", help="log through `mlflow server`")
    options = parser.parse_args()
    os.environ.update(SETTINGS)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder:
        result = run_study(Path(folder), 50)
        rows = as_rows(result)
        first, again, peak = apart(ours, result.path, options.server)
        mine = show("result.log", first, len(rows))
        given = rows[::9] if options.quick else rows
        other = show("genai.evaluate", apart(theirs, given, options.server), len(given))
        print(f"Ratio: {other / mine:.1f}× less CPU (target: at least 5×); peak {peak:.0f} MB")
        changed = sum(first.counts[name] != again.counts[name] for name in first.counts)
        print(f"Logging again: {again.cpu:.1f} CPU s, counts changed: {changed} (target: 0)")
        if not (options.quick or options.server):
            first, again, peak = apart(ours, run_study(Path(folder), 500).path)
            show("Ten times the answers", first, 10 * len(rows))
            print(f"Logging those again: {again.cpu:.1f} CPU s; peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
