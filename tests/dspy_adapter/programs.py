"""Programs in the shapes that DSPy's tutorials teach."""

import zlib
from typing import Literal

import dspy
import numpy as np
from dspy.dsp.utils import dotdict

import cafe_adapters as ca

CORPUS = [f"passage-{n:02d}" for n in range(20)]
DEMOS = [dspy.Example(question=f"demo {n}", answer=f"shown {n}") for n in range(3)]


def keyword_index(query, k):
    return [dotdict(long_text=text) for text in CORPUS[:k]]


def embed(texts):
    return np.array([np.random.default_rng(zlib.crc32(t.encode())).random(8) for t in texts])


search = dspy.Embeddings(CORPUS, dspy.Embedder(embed), k=3)


class Classify(dspy.Signature):
    """Classify the sentiment of a sentence."""

    sentence: str = dspy.InputField()
    sentiment: Literal["positive", "negative"] = dspy.OutputField()


class RAG(dspy.Module):
    def __init__(self):
        self.retrieve = dspy.Retrieve(k=2)
        self.answer = dspy.ChainOfThought("context, question -> answer")

    def forward(self, question):
        context = self.retrieve(question).passages
        found = self.answer(context=context, question=question)
        return dspy.Prediction(context=context, answer=found.answer, reasoning=found.reasoning)


class GlobalRAG(dspy.Module):
    def __init__(self):
        self.respond = dspy.ChainOfThought("context, question -> response")

    def forward(self, question):
        return self.respond(context=search(question).passages, question=question)


def lookup(query: str, k: int = 2) -> list[str]:
    """Look up passages."""
    return CORPUS[:k]


class MultiHop(dspy.Module):
    def __init__(self):
        self.num_hops = 2
        self.write_query = dspy.ChainOfThought("notes, claim -> query")
        self.take_notes = dspy.Predict("claim, context -> notes")

    def forward(self, claim):
        notes = ""
        for _ in range(self.num_hops):
            query = self.write_query(notes=notes, claim=claim).query
            notes = self.take_notes(claim=claim, context=lookup(query, k=2)).notes
        return dspy.Prediction(notes=notes)


class Draft(dspy.Module):
    def __init__(self):
        self.draft = dspy.Predict("question -> answer")
        self.polish = dspy.Predict("question, draft -> answer")

    def forward(self, question):
        return self.polish(question=question, draft=self.draft(question=question).answer)


class AsyncDraft(dspy.Module):
    def __init__(self):
        self.draft = dspy.ChainOfThought("question -> answer")
        self.polish = dspy.Predict("draft -> answer")

    async def aforward(self, question):
        draft = await self.draft.acall(question=question)
        return await self.polish.acall(draft=draft.answer)


class Compare(dspy.Module):
    def __init__(self):
        self.sample = dspy.ChainOfThought("question -> answer", n=2)
        self.compare = dspy.MultiChainComparison("question -> answer", M=2)

    def forward(self, question):
        return self.compare(self.sample(question=question).completions, question=question)


class Toolbox:
    def __init__(self):
        self.check = dspy.Predict("checked -> answer")


class Nested(dspy.Module):
    """Predictors where `named_predictors` does not look."""

    def __init__(self):
        self.routes = {"easy": [dspy.Predict("routed -> answer")]}
        self.tuned = compiled()
        self.box = Toolbox()

    def forward(self, question):
        routed = self.routes["easy"][0](routed=question).answer
        return self.box.check(checked=self.tuned(question=routed).answer)


class Rerank(dspy.Module):
    """Retrieval with a model that reranks."""

    def __init__(self):
        self.dense = dspy.Retrieve(k=4)
        self.rank = dspy.Predict("query, passages -> ranking")

    def forward(self, query):
        passages = self.dense(query).passages
        self.rank(query=query, passages=passages)
        return dspy.Prediction(passages=passages[::-1][:2])


class Paper(RAG):
    """With a last stage that changes nothing, like the placebo in the CAFE paper's study."""

    def __init__(self):
        super().__init__()
        self.last = dspy.Module()

    def forward(self, question):
        return self.last(super().forward(question))


def paper_factors():
    return [
        ca.Factor("retrieve", {"none": None, "dense": dspy.Retrieve(), "reranked": Rerank()}),
        ca.Factor("answer.model", ["a", "b", "c"]),
        ca.Factor("last", {"one": lambda found: found, "other": lambda found: found.copy()}),
    ]


def compiled():
    program = dspy.LabeledFewShot(k=3).compile(Draft(), trainset=DEMOS, sample=False)
    program._compiled = True  # as BootstrapFewShot leaves it
    return program


def agent():
    return dspy.ReAct("question -> answer", tools=[lookup], max_iters=3)


def never_good(arguments, prediction):
    return 0.0


def best_of_n(module=None, n=2):
    return dspy.BestOfN(module or dspy.ChainOfThought("question -> answer"), n, never_good, 1.0)


def refine(module=None):
    return dspy.Refine(module or dspy.Predict("question -> answer"), 2, never_good, 1.0)


def predict(**config):
    return dspy.Predict("question -> answer", **config)


def module(forward, **attributes):
    made = type("Program", (dspy.Module,), {"forward": forward, "__module__": __name__})()
    vars(made).update(attributes)
    return made
