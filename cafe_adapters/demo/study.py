"""The demo's chain, and the study of it."""

import json
from pathlib import Path
from typing import Any

from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableParallel, RunnablePassthrough

from cafe_adapters.adapters.langchain import from_langchain
from cafe_adapters.demo.reader import ExtractiveReader
from cafe_adapters.demo.search import BM25, WordOverlap
from cafe_adapters.design.factors import Factor
from cafe_adapters.rating.metrics import exact_match
from cafe_adapters.study import Study

_FOLDER = Path(__file__).parent


def _rows(name: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (_FOLDER / name).read_text("utf-8").splitlines()))


def questions() -> list[dict[str, Any]]:
    """The questions, with the text of their gold articles, for gold-context runs."""
    texts = {article.id: article.page_content for article in articles()}
    return [
        {**row, "gold_passages": [{"id": id, "text": texts[id]} for id in row["gold_passages"]]}
        for row in _rows("questions.jsonl")
    ]


def articles() -> list[Document]:
    rows = _rows("articles.jsonl")
    return [Document(f"{row['title']}. {row['text']}", id=row["id"]) for row in rows]


def join(documents: list[Document]) -> str:
    return "\n".join(document.page_content for document in documents)


def placebo(answer: str) -> str:
    """Tidies white space, of which the reader leaves none. A sound study finds no effect."""
    return " ".join(answer.split())


def help_centre_chain() -> Runnable:
    """An ordinary RAG chain, which knows nothing of the study."""
    retriever = WordOverlap(articles=articles())
    prompt = ChatPromptTemplate([("system", "{context}"), ("human", "{question}")])
    inputs = RunnableParallel(context=retriever | join, question=RunnablePassthrough())
    return inputs | prompt | ExtractiveReader() | StrOutputParser() | placebo


def demo_study(directory: str | Path = ".cafe") -> Study:
    """Does a better search help the bot more than reading more articles does?"""
    corpus = articles()
    searches = {"word overlap": WordOverlap(articles=corpus), "BM25": BM25(articles=corpus)}
    return Study(
        name="demo",
        system=from_langchain(help_centre_chain()),
        factors=[
            Factor("retriever", searches),
            Factor("retriever.k", [1, 3]),
            Factor("placebo", {"off": None, "on": placebo}),
        ],
        dataset=questions(),
        judge=exact_match,
        prices={"extractive-reader": (0, 0)},
        directory=directory,
    )
