"""A study shaped like the paper's: `paper_workload.py PACKAGE BASE_URL ITEMS`.

Three retrievals, one with a model as its reranker, × three generators × a placebo, and a judge.
PACKAGE is `cafe` or `cafe_adapters`, which take the same pipeline. It prints the sorted answers and
the number of scores as JSON.
"""

import importlib
import json
import os
import sys


def pipeline(cafe):
    pipe = cafe.Pipeline()

    def ask(model, text):
        return cafe.complete(model, [{"role": "user", "content": text}])

    @pipe.technique("retrieve", "none")
    async def nothing(ctx, query):
        return []

    @pipe.technique("retrieve", "dense")
    async def dense(ctx, query):
        return [f"Passage {n} on {query}" for n in range(4)]

    @pipe.technique("retrieve", "reranked")
    async def reranked(ctx, query):
        return [await ask("openai/reranker", "\n".join(await dense(ctx, query)))]

    @pipe.technique("generate", "llm")
    async def generate(ctx, query, passages, model="openai/small"):
        return await ask(model, "\n".join([*passages, query]))

    @pipe.compose
    async def answer(config, item, ctx):
        passages = await ctx.run("retrieve", query=item["text"])
        text = await ctx.run("generate", query=item["text"], passages=passages)
        return text.strip() if config["placebo"] == "on" else text

    return pipe


def main(package, base_url, items):
    os.environ.update(OPENAI_BASE_URL=base_url, OPENAI_API_BASE=base_url, OPENAI_API_KEY="none")
    cafe = importlib.import_module(package)
    pipe = pipeline(cafe)
    settings = {
        "name": "paper",
        "system": pipe,
        "factors": [
            pipe.factor("retrieve"),
            cafe.Factor("generate.model", ["openai/small", "openai/medium", "openai/large"]),
            cafe.Factor("placebo", ["off", "on"]),
        ],
        "dataset": [
            {"id": str(n), "text": f"Question {n}?", "reference": "Yes."} for n in range(int(items))
        ],
    }
    if package == "cafe":
        judge = cafe.LLMJudge("openai/judge", structured=False)  # or it spends a call on a probe
        study = cafe.Study(rubric=cafe.rubrics.CORRECTNESS_0_3, judge=judge, **settings)
        done = study.evaluate(progress=False)
        answers = [each.output for each in done.answers.observations]
        scores = sum(each.value_numeric is not None for each in done.ratings.items)
    else:
        judge = cafe.LLMJudge("judge", base_url=base_url)
        done = cafe.Study(rubric=cafe.rubrics.CORRECTNESS, judge=judge, **settings).run(track=False)
        answers, scores = list(done.answers["output"]), int(done.verdicts["score"].count())
    print(json.dumps([sorted(answers), scores]))


if __name__ == "__main__":
    main(*sys.argv[1:])
