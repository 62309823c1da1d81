"""Retrievers: their k, their passages, gold passages and retrieval-only runs."""

import types

import dspy
import pytest

import cafe_adapters as ca
from cafe_adapters.errors import FactorError, InputError
from cafe_adapters.execution.cell import RetrievalFinished
from tests.dspy_adapter import programs
from tests.dspy_adapter.model import answer, reply, run, study
from tests.dspy_adapter.programs import module
from tests.server import Response

GOLD = [{"text": "golden words", "id": "g"}]


def rag(retriever, read=lambda found: found, name="retrieve"):
    def forward(self, question):
        return self.respond(context=read(getattr(self, name)(question)), question=question)

    return module(forward, respond=dspy.Predict("context, question -> answer"), **{name: retriever})


def hits(query):
    return [{"id": 7, "title": "A title", "text": "passage-07"}]


SHAPES = {
    "Retrieve": programs.RAG,
    "Embeddings": programs.GlobalRAG,
    "function": programs.MultiHop,
    "dicts": lambda: rag(hits, lambda found: [each["title"] + each["text"] for each in found]),
    "reranker": lambda: rag(programs.Rerank(), lambda found: found.passages),
}


@pytest.mark.parametrize("kind", SHAPES)
def test_passages_are_recorded_and_gold_ones_take_their_place(server, kind):
    _, cell = answer(SHAPES[kind]())
    texts = [passage["text"] for passage in cell.passages()]
    assert sorted(texts) == [text for text in programs.CORPUS if text in server.requests[-1].prompt]
    assert texts
    assert not cell.gold_used
    _, cell = answer(SHAPES[kind](), gold=GOLD)
    assert "golden words" in server.requests[-1].prompt
    assert "passage-" not in server.requests[-1].prompt
    assert cell.gold_used
    assert cell.passages() == GOLD


@pytest.mark.parametrize("read", [lambda r: r.passages, lambda r: [p["text"] for p in r]])
def test_a_skipped_retriever_finds_nothing_but_gold(server, read):
    assert answer(rag(hits, read), {"retrieve": None})[1].passages() == []
    assert answer(rag(hits, read), {"retrieve": None}, gold=GOLD)[1].gold_used
    assert ["golden words" in request.prompt for request in server.requests] == [False, True]


def test_a_retrieval_only_run_reranks_but_never_generates(server):
    with pytest.raises(RetrievalFinished):
        answer(programs.best_of_n(SHAPES["reranker"]()), retrieval_only=True)
    assert ["ranking" in request.prompt for request in server.requests] == [True]


def test_k_reaches_a_copy_of_embeddings_and_not_the_original(server):
    _, cell = answer(programs.GlobalRAG(), {"search.k": 7})
    assert server.requests[0].prompt.count("passage-") == 7
    assert all(programs.CORPUS[int(each["id"])] == each["text"] for each in cell.passages())
    assert programs.search("cats").passages == [each["text"] for each in cell.passages()[:3]]


def test_k_wins_over_the_k_of_the_call(server):
    def forward(self, question):
        found = self.retrieve(question, 9).passages
        return self.respond(question=" ".join(found))

    answer(module(forward, retrieve=dspy.Retrieve(), respond=programs.predict()), {"retrieve.k": 2})
    assert server.requests[0].prompt.count("passage-") == 2


def test_a_k_that_is_handed_on_is_not_derived_twice():
    program = module(lambda self, q: self.retrieve(q, k=self.k), retrieve=dspy.Retrieve(), k=5)
    knobs = ca.from_dspy(program).knobs
    assert (knobs["k"].derived, knobs["retrieve.k"].derived) == (False, True)


def test_gold_context_in_a_study(server):
    rows = [{"question": "cats", "answer": "a", "gold_passages": ["golden words"]}]
    study(programs.RAG(), {"model": ["a", "b"]}, dataset=rows).run(gold_context=True, track=False)
    assert sorted("golden words" in request.prompt for request in server.requests) == [0, 0, 1, 1]


def test_a_k_that_the_index_ignores_is_refused():
    with (
        dspy.context(rm=lambda query, k: programs.keyword_index(query, 5)),
        pytest.raises(FactorError, match="it returned 5 passages"),
    ):
        answer(programs.RAG(), {"retrieve.k": 2})


def test_colbert_is_asked_in_every_replicate_and_once_for_all_models(server):
    found = Response({"topk": [{"text": text, "pid": 1} for text in programs.CORPUS]})
    server.script = lambda request: found if request.method == "GET" else reply(request)
    program = rag(dspy.ColBERTv2(server.url), lambda found: [each.long_text for each in found])
    run(program, {"retrieve.k": [3], "model": ["a", "b"]}, items=1, replications=2)
    searches = [request.path for request in server.requests if request.method == "GET"]
    assert searches == ["/?query=question+0&k=3"] * 2


def test_a_hosted_embedder_is_asked_in_every_replicate(server):
    def script(request):
        if not request.path.endswith("/embeddings"):
            return reply(request)
        vectors = enumerate(programs.embed(request.json["input"]).tolist())
        return Response({"data": [{"index": n, "embedding": each} for n, each in vectors]})

    server.script = script
    embedder = dspy.Embedder("openai/e", api_base=server.base_url)
    program = rag(dspy.Embeddings(programs.CORPUS, embedder), lambda found: found.passages)
    server.requests.clear()
    run(program, {"model": ["a", "b"]}, items=1, replications=2)
    assert sum(request.path.endswith("/embeddings") for request in server.requests) == 2
    assert embedder.caching


def test_a_retriever_under_any_name_can_be_pointed_out(server):
    program = rag(hits, name="fetch")
    assert answer(program)[1].passages() is None
    _, cell = answer(ca.from_dspy(program, retrievers=["fetch"]))
    assert cell.passages() == [{"text": "passage-07", "id": "7"}]
    with pytest.raises(InputError, match="Did you mean 'fetch'"):
        ca.from_dspy(program, retrievers=["fetc"])


def test_a_method_can_be_pointed_out_varied_and_replaced(server):
    class Store:
        def nearest(self, text, top_k=2):
            return programs.CORPUS[:top_k]

    def forward(self, question):
        return self.ask(question=" ".join(self.store.nearest(question, 3)))

    program = module(forward, ask=programs.predict(), store=Store())
    system = ca.from_dspy(program, retrievers=["store.nearest"])
    system({"store.nearest.k": 5}, "cats")
    system({"store.nearest": lambda text, top_k: ["passage-own"]}, "cats")
    assert [request.prompt.count("passage-") for request in server.requests] == [5, 1]


def test_a_retriever_in_another_module_is_reached_and_its_index_loads_lazily(server):
    tools = types.ModuleType("tools")
    source = """
index = None
def load():
    global index
    index = ["first", "second", "third"]
def search(query, k=1):
    return nearest(query, k)
def nearest(query, k):
    load()
    return index[:k]
"""
    exec(source, vars(tools))

    def forward(self, question):
        return self.answer(question=" ".join(tools.search(question)))

    program = module(forward, answer=dspy.Predict("question -> answer"))
    _, cell = answer(program, {"tools.search.k": 2})
    assert [passage["text"] for passage in cell.passages()] == ["first", "second"]
    assert "first second" in server.requests[0].prompt
    assert tools.search("again") == ["first"]


@pytest.mark.parametrize("read", [lambda hit: hit["text"], lambda hit: hit.get("text"), str])
def test_gold_passages_fit_a_retriever_that_found_nothing(read, server):
    def search(query):
        return []

    def forward(self, question):
        return self.answer(context=[read(hit) for hit in search(question)], question=question)

    program = module(forward, answer=dspy.Predict("context, question -> answer"))
    answer(program, gold=[{"text": "GOLD"}])
    assert "GOLD" in server.requests[0].prompt


def test_a_stage_that_a_static_method_uses_has_knobs(server):
    polish = dspy.Predict("draft -> answer")

    class Program(dspy.Module):
        @staticmethod
        def finish(text):
            return polish(draft=text)

        def forward(self, question):
            return self.finish(question)

    answer(Program(), {"polish.model": "large"})
    assert server.requests[0].json["model"] == "large"
