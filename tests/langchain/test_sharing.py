import itertools
import time

import pytest
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnableParallel, chain
from langchain_openai import ChatOpenAI

import cafe_adapters as ca
from tests.langchain import programs
from tests.langchain.parts import ask, chat, rag, sent, store, study, together
from tests.server import Server


def placebo(text):
    return text


def test_a_study_shaped_like_the_papers_makes_at_most_half_the_calls(server):
    server.script = lambda request: f"{request.json['model']} read {len(request.prompt)}"
    dense = store().as_retriever()
    reranked = programs.Reranker(base=dense, grader=chat(server, "ranker"))
    factors = {
        "retriever": {"none": None, "dense": dense, "reranked": reranked},
        "llm.model": ["a", "b", "c"],
        "placebo": {"off": None, "on": placebo},
    }
    prices = {"a": (1, 2), "b": (3, 4), "c": (5, 6), "ranker": (7, 8)}
    tables, calls = [], []
    for share in (True, False):
        server.requests.clear()
        trial = study(rag(dense, chat(server)) | placebo, factors, share_calls=share, prices=prices)
        answers = trial.run(track=False, concurrency=32).answers
        tables.append(answers.set_index(["item", *factors]).sort_index()[["output", "cost_usd"]])
        calls.append(len(server.requests))
    assert calls == [3 * (9 + 1), 3 * (18 + 6)]
    assert tables[0].equals(tables[1])
    assert (tables[0].cost_usd > 0).all()


def test_a_shared_call_takes_as_long_as_it_did(server):
    server.script = lambda request: time.sleep(0.1) or "ok"
    system = ca.from_langchain(ask(chat(server)))
    cells = [cell for _, cell in together(system, [{}, {}])]
    assert sorted(cell.stages[0].shared for cell in cells) == [False, True]
    assert all(cell.stages[0].ended - cell.stages[0].started >= 0.1 for cell in cells)


def test_the_key_covers_endpoint_headers_parameters_and_tools(server):
    def add(a: int):
        """Add."""

    with Server() as other:
        levels = [
            chat(server),
            chat(server),  # the only one that repeats another
            chat(other),
            chat(server, seed=1),
            chat(server, default_headers={"X-Adapter": "b"}),
            chat(server).bind(stop=["."]),
            chat(server).bind_tools([add]),
        ]
        together(ca.from_langchain(chat(server)), [{"llm": level} for level in levels])
        assert (len(server.requests), len(other.requests)) == (5, 1)


def test_an_endpoint_from_the_environment_is_kept_and_told_apart(server, monkeypatch):
    with Server() as other:
        levels = []
        for each in (server, other):
            monkeypatch.setenv("OPENAI_BASE_URL", each.base_url)
            levels.append(ChatOpenAI(model="same"))
        together(ca.from_langchain(levels[0]), [{"llm": level} for level in levels])
        assert (len(server.requests), len(other.requests)) == (1, 1)


def test_message_ids_do_not_prevent_sharing(server):
    llm, ids = chat(server), itertools.count()
    runnable = RunnableLambda(lambda text: [HumanMessage(text, id=str(next(ids)))]) | llm
    together(ca.from_langchain(runnable), [{}, {}])
    assert len(server.requests) == 1


def test_self_consistency_gets_distinct_draws(server):
    draws = itertools.count()
    server.script = lambda request: str(next(draws))
    llm = chat(server)
    vote = chain(lambda text: sorted(reply.content for reply in llm.batch([text] * 3)))
    answers = [answer for answer, _ in together(ca.from_langchain(vote), [{}, {}])]
    assert answers == [["0", "1", "2"]] * 2


def test_parallel_branches_and_streams_share(server):
    llm = chat(server)

    async def streamed(text):
        chunks = [chunk async for chunk in llm.astream(f"Stream {text}")]
        return sum(chunks[1:], chunks[0]).content

    runnable = RunnableParallel(answer=streamed, other=lambda text: llm.invoke(text))
    results = together(ca.from_langchain(runnable), [{}, {}, {}])
    assert ([answer for answer, _ in results], len(server.requests)) == (["ok"] * 3, 2)


def test_code_that_listens_for_stream_events_gets_them(server):
    writer = ask(chat(server))

    @chain
    async def listen(text):
        events = writer.astream_events({"question": text})
        kind = "on_chat_model_stream"
        return "".join([e["data"]["chunk"].content async for e in events if e["event"] == kind])

    assert [answer for answer, _ in together(ca.from_langchain(listen), [{}, {}])] == ["ok"] * 2


@pytest.mark.parametrize("program", [programs.agent, programs.tool_graph])
def test_tools_always_run_while_an_agents_calls_are_shared(program, server):
    server.script = programs.script
    cells = [cell for _, cell in together(ca.from_langchain(program(server)), [{}, {}])]
    assert len(server.requests) == 2
    for cell in cells:
        (tool,) = (stage for stage in cell.stages if stage.kind == "tool")
        assert (tool.input, tool.shared) == ({"query": "1"}, False)


def test_what_one_cell_does_to_shared_documents_stays_in_that_cell():
    searches = []

    class Counting(BaseRetriever):
        def _get_relevant_documents(self, query):
            searches.append(query)
            return [Document("text", metadata={"marks": []})]

    def mark(documents):
        documents[0].metadata["marks"].append("x")
        return documents[0].metadata["marks"]

    results = together(ca.from_langchain(Counting() | mark), [{}] * 3)
    assert ([answer for answer, _ in results], len(searches)) == ([["x"]] * 3, 1)


def test_a_retriever_with_a_hidden_model_charges_every_cell(server):
    url = server.base_url

    class Rewriting(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(ChatOpenAI(model="hidden", base_url=url).invoke(query).content)]

    for _, cell in together(ca.from_langchain(rag(Rewriting(), chat(server))), [{}, {}]):
        assert [stage.model for stage in cell.stages if stage.model] == ["hidden", "small"]
    assert sorted(sent(server, "model")) == ["hidden", "hidden", "small"]
