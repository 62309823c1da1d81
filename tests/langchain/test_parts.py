"""Retrievers, prompts, steps and graphs as levels."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.documents import Document
from langchain_core.language_models import SimpleChatModel
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import ConfigurableField, Runnable, RunnableLambda, chain
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import CachePolicy

import cafe_adapters as ca
from cafe_adapters.errors import CafeError, FactorError
from cafe_adapters.execution.cell import RetrievalFinished
from tests.langchain import programs
from tests.langchain.parts import ask, chat, join, one_cell, rag, sent, store, study

GOLD = [{"text": "GOLD", "id": "g"}]


def passages_sent(server):
    return [request.prompt.count("PASSAGE") for request in server.requests]


def test_k_and_none(server):
    system = ca.from_langchain(programs.basic_rag(server))
    assert system.knobs["retriever.k"] == ca.Knob("k", 4, [2, 4, 8])
    cells = [one_cell(system, c)[1] for c in ({}, {"retriever.k": 2}, {"retriever": None})]
    assert passages_sent(server) == [4, 2, 0]
    assert cells[1].passages()[0] == {"text": "PASSAGE 0", "id": "p0", "metadata": {"page": 0}}
    assert cells[2].passages() == []
    with pytest.raises(FactorError, match="whole number from 1"):
        system.variant({"retriever.k": 0})


def test_search_type(server):
    system = ca.from_langchain(programs.basic_rag(server))
    with pytest.raises(NotImplementedError):  # this store has no relevance scores
        one_cell(system, {"retriever.search_type": "similarity_score_threshold"})
    with pytest.raises(FactorError, match="mmr"):
        system.variant({"retriever.search_type": "best"})


def test_k_beats_the_calls_own_and_reaches_into_a_replacement(server):
    retriever, llm = store().as_retriever(), chat(server)
    called = chain(lambda text: llm.invoke(join(retriever.invoke(text, k=9))))
    one_cell(ca.from_langchain(called), {"retriever.k": 2})
    system = ca.from_langchain(rag(retriever, llm))
    reranker = programs.Reranker(base=store().as_retriever(), grader=llm)
    _, cell = one_cell(system, {"retriever": reranker, "retriever.k": 3})
    assert (passages_sent(server), cell.arrived) == ([2, 3, 3], {"retriever", "retriever.k"})
    with pytest.raises(FactorError, match="does not apply"):
        system.variant({"retriever": lambda query: [], "retriever.k": 3})


def test_a_k_that_is_ignored_stops_the_study(server):
    class Deaf(BaseRetriever):
        k: int = 4

        def _get_relevant_documents(self, query):
            return [Document("text")] * 4

    with pytest.raises(CafeError, match="is 2, but 4 passages came back"):
        study(rag(Deaf(), chat(server)), {"retriever.k": [2, 4]}).run(track=False)


def test_configurable_search_arguments(server):
    retriever = store().as_retriever().configurable_fields(search_kwargs=ConfigurableField("find"))
    system = ca.from_langchain(rag(retriever, chat(server)))
    one_cell(system, {"find": {"k": 1}})
    one_cell(system, {"retriever.k": 6})
    assert passages_sent(server) == [1, 6]


def function_rag(server):
    def search(query):
        return [Document("PASSAGE")]

    return rag(RunnableLambda(search), chat(server))


RAG = [programs.basic_rag, programs.reranked, programs.rag_graph, function_rag]


@pytest.mark.parametrize("program", RAG)
def test_gold_passages_take_the_place_of_retrieved_ones(program, server):
    _, cell = one_cell(ca.from_langchain(program(server)), gold=GOLD)
    assert (cell.gold_used, cell.passages()) == (True, GOLD)
    assert "GOLD" in server.requests[-1].prompt
    assert not any(passages_sent(server))


@pytest.mark.parametrize("program", RAG)
def test_a_retrieval_only_cell_stops_before_the_generator(program, server):
    with pytest.raises(RetrievalFinished):
        one_cell(ca.from_langchain(program(server)), retrieval_only=True)
    assert set(sent(server, "model")) <= {"ranker"}


def test_prompt_levels(server):
    prompt = PromptTemplate.from_template("Old {question} {tone}").partial(tone="kindly")
    system = ca.from_langchain(prompt | chat(server))
    for level in ("New {question}", ChatPromptTemplate.from_template("{tone}: {question}")):
        one_cell(system, {"prompt": level})
    assert [r.prompt for r in server.requests] == ["New Question 0?", "kindly: Question 0?"]
    for level, message in [
        ("{questoin}", "uses .'questoin'"),
        (PromptTemplate.from_template("{question} {context}"), "uses .'context'"),
        ("Be brief.", "would not see the question"),
        ("{", "not a valid template"),
        (None, "must be a prompt"),
    ]:
        with pytest.raises(FactorError, match=message):
            system.variant({"prompt": level})


def test_demos_and_the_system_message_can_be_left_out(server):
    server.script = programs.script
    system = ca.from_langchain(programs.structured(server))
    for config in ({"prompt.demos": True}, {"prompt.demos": False}, {"prompt.system": None}):
        one_cell(system, config)
    assert [("EXAMPLE" in r.prompt, "Extract" in r.prompt) for r in server.requests] == [
        (True, True),
        (False, True),
        (True, False),
    ]


def test_a_prompt_that_middleware_overrides_stops_the_study(server):
    own = dynamic_prompt(lambda request: "Mine.")
    agent = create_agent(chat(server), [], system_prompt="Old.", middleware=[own])
    with pytest.raises(CafeError, match="never reached"):
        study(agent, {"prompt": ["Be brief.", "Be thorough."]}).run(track=False)


def test_steps_are_replaced_or_skipped(server):
    def shout(text):
        return text.upper()

    polish = (
        RunnableLambda(lambda text: {"question": text}) | ask(chat(server, "big"))
    ).with_config(run_name="polish")
    system = ca.from_langchain(ask(chat(server)) | polish | shout)
    configs = [{}, {"shout": None}, {"shout": str.title}, {"polish": None, "polish.llm.model": "x"}]
    assert [one_cell(system, config)[0] for config in configs] == ["OK", "ok", "Ok", "OK"]
    assert sent(server, "model") == ["small", "big"] * 3 + ["small"]
    assert set(system.watched(configs[-1])) == {"polish"}


def test_graph_nodes_are_replaced_or_skipped(server):
    def generate(state, config):
        return {"answer": config["metadata"]["langgraph_node"]}

    system = ca.from_langchain(programs.rag_graph(server))
    assert one_cell(system, {"grade": None, "generate": generate})[0] == "generate"
    assert not server.requests


def talker(server, **options):
    llm = chat(server)

    def talk(state):
        return {"messages": [llm.invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(talk, cache_policy=CachePolicy())
    return builder.add_edge(START, "talk").compile(**options)


def test_no_cell_sees_anothers_conversation_or_cached_node(server):
    saver = InMemorySaver()
    graph = talker(server, checkpointer=saver, cache=InMemoryCache())

    @chain
    def two_turns(text):
        graph.invoke({"messages": [text]}, {"configurable": {"thread_id": "fixed"}})
        return graph.invoke({"messages": ["And?"]}, {"configurable": {"thread_id": "fixed"}})

    for runnable, lengths in [(graph, [1] * 3), (two_turns, [1, 3] * 3)]:
        server.requests.clear()
        study(runnable, {}, dataset=["Q"], judge=None, replications=3).run(
            track=False, concurrency=1
        )
        assert list(map(len, sent(server, "messages"))) == lengths
    assert not list(saver.list(None))


def test_a_subgraph_is_reached(server):
    builder = StateGraph(MessagesState).add_node("inner", talker(server))
    system = ca.from_langchain(builder.add_edge(START, "inner").compile(InMemorySaver()))
    assert one_cell(system, {"llm.model": "deep"})[0] == "ok"
    assert sent(server, "model") == ["deep"]


def test_a_blocking_generator_can_end_a_chain(server):
    def letters(chunks):
        for chunk in chunks:
            yield from chunk.upper()

    assert one_cell(ca.from_langchain(ask(chat(server)) | letters))[0] == "OK"


def blocking_parts(wait):
    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(wait(query))]

    class Model(SimpleChatModel):
        _llm_type = "blocking"

        def _call(self, messages, stop=None, run_manager=None):
            return wait("")

    class Custom(Runnable):
        def invoke(self, input, config=None):
            return wait(input)

    @tool
    def blocking_tool(text: str) -> str:
        """Waits."""
        return wait(text)

    builder = StateGraph(MessagesState).add_node(
        "n", lambda state: {"messages": [("ai", wait(""))]}
    )
    return {
        "lambda": RunnableLambda(wait),
        "retriever": Retriever() | join,
        "model": Model(),
        "runnable": Custom(),
        "tool": blocking_tool,
        "node": builder.add_edge(START, "n").compile(),
    }


@pytest.mark.parametrize("part", ["lambda", "retriever", "model", "runnable", "tool", "node"])
def test_blocking_code_does_not_queue_on_the_callers_loop(part):
    everyone = threading.Barrier(40, timeout=30)  # more than any default executor has threads

    def wait(text):
        everyone.wait()
        return "ok"

    system = ca.from_langchain(blocking_parts(wait)[part])

    async def run():
        return await asyncio.gather(*(system.arun({}, "Q") for _ in range(40)))

    assert asyncio.run(run()) == ["ok"] * 40
