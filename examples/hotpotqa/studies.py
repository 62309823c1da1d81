"""The two studies: a simple one against a server, and the CAFE paper's."""

from argparse import Namespace
from typing import Any

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI

import cafe_adapters as ca
from cafe_adapters.demo.search import BM25

from . import local_models
from .chain import placebo, rag_chain
from .questions import read_questions


def simple_study(options: Namespace) -> ca.Study:
    """Keyword retrieval or none, and a placebo."""
    items, corpus = read_questions(options.questions)
    retrievers = {"BM25": BM25(articles=corpus, k=2)}
    return _study(options, items, retrievers, _served(options))


def paper_study(options: Namespace) -> ca.Study:
    """No, dense or reranked retrieval, several generators, and a placebo."""
    items, corpus = read_questions(options.questions)
    llm = _served(options) if options.base_url else _local(options)
    return _study(options, items, _dense_retrievers(corpus), llm)


def _study(
    options: Namespace,
    items: list[dict[str, Any]],
    retrievers: dict[str, BaseRetriever],
    llm: BaseChatModel,
) -> ca.Study:
    factors: dict[str, Any] = {"retriever": {"none": None, **retrievers}}
    if len(options.models) > 1:
        factors["llm.model"] = options.models
    factors["placebo"] = {"off": None, "on": placebo}
    # Exact match would fail every model that answers in a sentence.
    raters: list[Any] = [ca.metrics.token_f1]
    if options.judge:
        judge = ChatOpenAI(model=options.judge, base_url=options.base_url, temperature=0)
        raters.insert(0, ca.LLMJudge(judge, rubric=ca.rubrics.CORRECTNESS))
    return ca.Study(
        name=f"hotpotqa-{options.command}",
        system=ca.from_langchain(rag_chain(next(iter(retrievers.values())), llm)),
        factors=factors,
        dataset=items[: options.limit],
        judge=raters,
        directory=options.directory,
    )


def _served(options: Namespace) -> BaseChatModel:
    return ChatOpenAI(
        model=options.models[0],
        base_url=options.base_url,
        temperature=0,
        max_tokens=options.max_tokens,
    )


def _local(options: Namespace) -> BaseChatModel:
    for name in options.models:  # now, so that no answer is charged for the loading
        local_models.load_generator(name)
    return local_models.LocalChat(model=options.models[0], max_tokens=options.max_tokens)


def _dense_retrievers(corpus: list[Document]) -> dict[str, BaseRetriever]:
    local_models.load_reranker()
    dense = local_models.Dense.index(corpus)
    return {"dense": dense, "reranked": local_models.Reranked(corpus=corpus, vectors=dense.vectors)}
