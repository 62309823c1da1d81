"""The CPU that logging takes, against `mlflow.genai.evaluate` on the same answers and verdicts.

python -m benchmarks.mlflow_logging [--quick]

Each side gets a process and an empty SQLite store of its own, and is timed once MLflow is imported
and the store is created. Our figure includes the analysis, the report, the plots and their imports.
`evaluate` is handed finished answers and verdicts. It runs on two workers with no rate limit, since
its defaults can exhaust SQLite's connections. `--quick` gives it a ninth of the rows, on which its
fixed costs weigh more.
"""

import contextlib
import multiprocessing
import os
import random
import resource
import sqlite3
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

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


def create_store():
    import mlflow

    mlflow.search_experiments()


def ours(path):
    setup = cpu_seconds(create_store)
    seconds = cpu_seconds(lambda: ca.load_result(path).log())
    first = counts()
    again = cpu_seconds(lambda: ca.load_result(path).log())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return seconds, first, again, counts(), setup, peak


def theirs(rows):
    import mlflow
    from mlflow.genai.scorers import scorer

    create_store()
    verdicts = {row["inputs"]["row"]: row.pop("verdict") for row in rows}

    @scorer
    def exact_match(inputs):
        return verdicts[inputs["row"]]

    with contextlib.redirect_stdout(None):
        seconds = cpu_seconds(lambda: mlflow.genai.evaluate(data=rows, scorers=[exact_match]))
    return seconds, counts()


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


def apart(work, argument):
    """Run in a new process, in an empty folder."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, os.chdir, (folder,)) as pool,
    ):
        return pool.submit(work, argument).result()


def main():
    quick = command_line(__doc__).parse_args().quick
    os.environ.update(SETTINGS)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder:
        result = run_study(Path(folder), 50)
        rows = as_rows(result)
        seconds, first, again, second, setup, peak = apart(ours, result.path)
        mine = 1000 * seconds / len(rows)
        given = rows[::9] if quick else rows
        peer_seconds, peer = apart(theirs, given)
        other = 1000 * peer_seconds / len(given)
        print(f"result.log: {seconds:.1f} CPU s, {mine:.1f} ms an answer, peak {peak:.0f} MB")
        print(f"genai.evaluate: {other:.1f} ms an answer, {peer['verdicts']} of {len(given)} kept")
        print(f"Ratio: {other / mine:.1f}× less CPU (target: at least 5×)")
        print(
            f"Kept: {first['trace_info']} traces, {first['verdicts']} verdicts (target: 900 each)"
        )
        changed = [name for name in first if first[name] != second[name]]
        print(f"Logging again: {again:.1f} CPU s, counts changed: {len(changed)} (target: 0)")
        print(f"Not counted on either side, importing MLflow and creating its store: {setup:.1f} s")
        if not quick:
            seconds, first, again, _, _, peak = apart(ours, run_study(Path(folder), 500).path)
            print(
                f"Ten times the answers: {seconds:.1f} CPU s for {first['trace_info']:,} traces, "
                f"{again:.1f} s again, peak {peak:.0f} MB"
            )


if __name__ == "__main__":
    main()
