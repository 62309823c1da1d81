"""One timed run by one tool: `execution_workload.py TOOL MODE CELLS CONCURRENCY`.

It runs in the peers' environment too, so it imports nothing of ours unless TOOL is `ours`.
Each function prepares a run and returns it; imports are not timed.
"""

import asyncio
import json
import resource
import sys
import time

FACTORS = {"a": [0, 1], "b": [0, 1, 2, 3, 4]}
CONFIGURATIONS = 10


async def noop(config, item):
    return "answer"


async def waits(config, item):
    await asyncio.sleep(0.05)
    return "answer"


def blocks(config, item):
    time.sleep(0.05)
    return "answer"


def items(count):
    return [{"id": str(n), "text": f"question {n}"} for n in range(count)]


def ours(system, cells, concurrency):
    import cafe_adapters as ca

    study = ca.Study(system=system, factors=FACTORS, dataset=items(cells // CONFIGURATIONS))
    return lambda: study.run(concurrency=concurrency, track=False)


def cafe_core(system, cells, concurrency):
    import cafe

    factors = [cafe.Factor(name, levels) for name, levels in FACTORS.items()]
    study = cafe.Study("study", system, factors, items(cells // CONFIGURATIONS))
    return lambda: asyncio.run(
        cafe.run_study(study, concurrency=concurrency, checkpoint_path="checkpoint.jsonl")
    )


def dspy_evaluate(system, cells, concurrency):
    import dspy

    class Program(dspy.Module):
        def forward(self, text):
            return dspy.Prediction(answer="answer")

    examples = [dspy.Example(**item).with_inputs("text") for item in items(cells)]
    evaluate = dspy.Evaluate(
        devset=examples,
        metric=lambda example, prediction: 1,
        num_threads=concurrency,
        save_as_json="results.json",
    )
    return lambda: evaluate(Program())


def inspect_ai(system, cells, concurrency):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.solver import solver

    @solver
    def answer():
        async def solve(state, generate):
            state.output.completion = "answer"
            return state

        return solve

    task = Task(dataset=[Sample(input=item["text"]) for item in items(cells)], solver=answer())
    return lambda: eval(task, model="mockllm/model", max_samples=concurrency, display="none")


if __name__ == "__main__":
    tool, mode, cells, concurrency = sys.argv[1:]
    tools = {"ours": ours, "cafe-core": cafe_core, "dspy": dspy_evaluate, "inspect": inspect_ai}
    system = {"noop": noop, "async": waits, "sync": blocks}[mode]
    run = tools[tool](system, int(cells), int(concurrency))
    wall, cpu = time.perf_counter(), time.process_time()
    run()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mb = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"wall": wall, "cpu": cpu, "peak_mb": peak_mb}))
