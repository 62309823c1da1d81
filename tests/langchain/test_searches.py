"""Retrievers that are written as plain functions, lambdas and graph nodes."""

from operator import itemgetter
from typing import TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langgraph.graph import START, StateGraph

import cafe_adapters as ca
from tests.langchain.parts import chat, join, one_cell, rag, store, study

HIT, MISS = ({"id": text, "text": text} for text in ("cats", "dogs"))
GOLD = [{"id": "gold", "text": "GOLD"}]
PROMPT = ChatPromptTemplate.from_template("From {context} answer {question}")
INDEX = {"cats": [Document("PASSAGE", id="gold")]}


def find(question):
    return [Document("PASSAGE", id="gold")] if question == "cats" else []


def annotated(question) -> list[Document]:
    return INDEX.get(question, [])


class State(TypedDict):
    question: str
    documents: list
    answer: str


def graph_of(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()


def as_node(llm):
    def look(state):
        return {"documents": find(state["question"]), "question": state["question"]}

    def write(state):
        return {"answer": llm.invoke(join(state["documents"]) + state["question"]).text}

    return graph_of(look, write)


SHAPES = {
    "function": lambda llm: rag(RunnableLambda(find), llm),
    "annotated": lambda llm: rag(RunnableLambda(annotated), llm),
    "lambda": lambda llm: rag(RunnableLambda(lambda text: find(text)), llm),
    "opaque": lambda llm: rag(RunnableLambda(lambda text: INDEX.get(text, [])), llm),
    "keyed": lambda llm: (
        {
            "context": itemgetter("question") | RunnableLambda(find),
            "question": itemgetter("question"),
        }
        | PROMPT
        | llm
    ),
    "assigned": lambda llm: (
        RunnablePassthrough.assign(context=lambda x: find(x["question"])) | PROMPT | llm
    ),
    "node": as_node,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_miss_is_a_retrieval_that_found_nothing(server, shape):
    system = ca.from_langchain(SHAPES[shape](chat(server)))
    assert one_cell(system, item=MISS)[1].passages() == []
    assert one_cell(system, item=HIT)[1].passages() == [{"text": "PASSAGE", "id": "gold"}]
    assert one_cell(system, item=MISS, gold=GOLD)[1].passages() == GOLD
    assert ["GOLD" in request.prompt for request in server.requests] == [False, False, True]


@pytest.mark.parametrize(
    ("shape", "knob"), [("function", "find"), ("annotated", "annotated"), ("assigned", "context")]
)
def test_a_skipped_search_finds_nothing(server, shape, knob):
    system = ca.from_langchain(SHAPES[shape](chat(server)))
    assert one_cell(system, {knob: None}, HIT)[1].passages() == []
    assert server.requests[0].prompt.count("cats") == 1


def test_misses_score_zero_and_are_screened_without_a_call(server):
    items = [{"text": f"dogs {n}", "gold_passages": GOLD} for n in range(11)]
    trial = study(SHAPES["lambda"](chat(server)), {}, dataset=items, judge=None)
    assert trial.screen_retrieval(track=False).scores("recall").score.tolist() == [0] * 11
    assert server.requests == []


def test_other_steps_that_return_lists_are_no_retrievers(server):
    def keywords(question):
        return []

    def rerank(documents) -> list[Document]:
        return documents[:1]

    def search_terms(question) -> list[str]:
        return []

    retriever = store().as_retriever(search_kwargs={"k": 2})
    steps = {"context": retriever | rerank, "question": keywords, "terms": search_terms}
    system = ca.from_langchain(steps | PROMPT | chat(server))
    for config in ({}, {"rerank": None}, {"retriever": None}):
        stages = one_cell(system, config)[1].stages
        assert [stage.name for stage in stages if stage.kind == "retriever"] == ["retriever"]
    assert [request.prompt.count("PASSAGE") for request in server.requests] == [1, 2, 0]


def test_a_node_that_has_already_answered_does_not_claim_the_gold_passages(server):
    llm = chat(server)

    def both(state):
        documents = find(state["question"])
        return {"documents": documents, "answer": llm.invoke(join(documents)).text}

    _, cell = one_cell(ca.from_langchain(graph_of(both)), item=HIT, gold=GOLD)
    assert (cell.passages()[0]["text"], cell.gold_used) == ("PASSAGE", False)
