"""The study that `benchmarks.calls` times. It is also a study file for the command line.

Four factors, two replicates, a 1-5 scale, long answers with passages, and some failed answers and
missing verdicts. The system and the judge do next to nothing, so what is timed is ours.
"""

import os
import random

import cafe_adapters as ca

FACTORS = {"model": ["s", "m", "l"], "k": [2, 6], "prompt": ["plain", "steps"], "check": [0, 1]}
CELLS_PER_ITEM = 48
QUALITY = ca.Rubric.ordinal("quality", ["Wrong", "Poor", "Fair", "Good", "Flawless"], low=1)
PADDING = "The policy, as the handbook sets it out, covers this case too. " * 25


def passage(item, number):
    return f"Passage {number} on question {item}. {PADDING[:500]}"


def items(count):
    return [
        {
            "id": f"q{n}",
            "text": f"What does the handbook say of case {n}?",
            "reference": f"Rule {n} covers it.",
            "topic": f"topic {n % 7}",
            "gold_passages": [passage(f"q{n}", n % 8)],
        }
        for n in range(count)
    ]


def system(config, item):
    passages = [passage(item["id"], n) for n in range(config["k"])]
    ca.record(passages=passages, cost_usd=0.0001 * config["k"])
    if random.random() < 0.02:
        raise ValueError("The model refused.")
    ease = random.Random(item["id"]).gauss(2.2, 0.8)
    skill = 0.4 * FACTORS["model"].index(config["model"]) + 0.08 * config["k"]
    grade = min(max(round(random.gauss(ease + skill, 0.9)), 1), 5)
    return f"{grade} {random.random()} {PADDING}"


@ca.metrics.metric(rubric=QUALITY)
def grader(answer):
    if answer.split()[1].endswith("33"):
        raise ValueError("The judge's reply was cut off.")
    return ca.Verdict(int(answer[0]), PADDING[:300])


def make(count=None, **options):
    """The study of `count` items, by default as many as the environment's `ITEMS` says."""
    settings = {"system": system, "factors": FACTORS, "judge": grader, "replications": 2}
    dataset = items(count or int(os.environ["ITEMS"]))
    return ca.Study(dataset=dataset, **settings | options)
