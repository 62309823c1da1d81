"""Compose a pipeline from techniques, and learn which stage matters.

Set OPENAI_BASE_URL and OPENAI_API_KEY for a server that has the two models, or change their names.
"""

import cafe_adapters as ca

HANDBOOK = {
    "refund": "Refunds are paid within 14 days.",
    "warranty": "The warranty lasts 3 years.",
    "delivery": "Delivery costs 5 euros.",
    "support": "Support opens at 8 am.",
}

pipe = ca.Pipeline()


@pipe.technique(stage="retrieve", name="keyword", share=True)
def search(ctx, query):
    return [text for word, text in HANDBOOK.items() if word in query.lower()]


@pipe.technique(stage="generate", name="llm")
async def generate(ctx, query, docs, model="gpt-4o-mini"):
    return await ca.complete(model, "\n".join([*docs, f"Answer briefly: {query}"]))


@pipe.compose
async def rag(config, item, ctx):
    docs = await ctx.run("retrieve", query=item["text"])
    return await ctx.run("generate", query=item["text"], docs=docs)


study = ca.Study(
    name="composed-pipeline",
    system=pipe,
    factors=[
        pipe.factor("retrieve", skip=True),
        ca.Factor("generate.model", ["gpt-4o-mini", "gpt-4o"]),
    ],
    dataset=[
        {"text": "How long does a refund take?", "reference": "14 days"},
        {"text": "How long is the warranty?", "reference": "3 years"},
        {"text": "What does delivery cost?", "reference": "5 euros"},
        {"text": "When does support open?", "reference": "8 am"},
    ],
    judge=ca.metrics.contains,
)

if __name__ == "__main__":
    print(study.run().report())
