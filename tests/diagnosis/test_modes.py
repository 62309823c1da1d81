"""Gold-context and retrieval-only runs through each adapter, and what is refused."""

import json

import dspy
import pytest
from langchain_core.runnables import RunnableLambda

import cafe_adapters as ca
from cafe_adapters.cli import main
from cafe_adapters.errors import DataError, FactorError, InputError
from tests.diagnosis import systems
from tests.diagnosis.systems import endpoint, items, langchain, pipeline, program, search, study

IN_PROCESS = [langchain, program, pipeline]
QUIET = {"track": False}


def means(result, criterion=None):
    return list(result.scores(criterion).groupby("configuration")["score"].mean())


@pytest.mark.parametrize("build", [*IN_PROCESS, endpoint])
def test_a_gold_run_measures_the_generator_and_is_never_ranked(build, server):
    judge = [ca.metrics.exact_match, ca.metrics.recall()]
    result = study(build(server), judge=judge).run(gold_context=True, **QUIET)
    assert result.complete
    assert means(result) == means(result, "recall") == pytest.approx([1 / 3, 2 / 3])
    assert means(result.gold) == [1, 1]
    assert len(result.answers) == 24
    assert list(result.analysis.configurations["mean"]) == pytest.approx([2 / 3, 1 / 3])
    headroom = result.diagnose().headroom
    assert list(headroom["retrieval"]) == pytest.approx([1 / 3, 2 / 3])
    assert set(headroom["source"]) == {"gold run"}
    assert result.gold.diagnose() is None
    # In process, one gold call serves both levels, and four are the same as a call at k=1.
    assert len(server.requests) == (48 if build is endpoint else 24 + 12 - 4)


def test_a_gold_run_can_be_added_to_a_finished_one(server):
    rag = study(langchain(server))
    rag.run(**QUIET)
    result = rag.run(resume=True, gold_context=True, **QUIET)
    assert (len(server.requests), len(result.gold.answers)) == (24 + 12, 24)


def test_only_systems_that_take_gold_passages_get_a_gold_run(server):
    both = {"rag": langchain(server)[0], "closed": systems.closed_book(server)}
    result = study((both, None)).run(gold_context=True, **QUIET)
    assert set(result.gold.answers["system"]) == {"rag"}
    diagnosis = result.diagnose()
    assert list(diagnosis.retrieval["recall"]) == pytest.approx([1 / 3, 0])
    assert list(diagnosis.headroom["source"]) == ["gold run", "estimated"]


@pytest.mark.parametrize("build", IN_PROCESS)
def test_screening_calls_no_generator(build, server):
    result = study(build(server)).screen_retrieval(**QUIET)
    assert server.requests == []
    assert means(result, "recall") == pytest.approx([1 / 3, 2 / 3])
    assert means(result, "mrr") == pytest.approx([1 / 3, 1 / 2])
    assert list(result.analysis.best.values()) == [2]
    diagnosis = result.diagnose()
    assert diagnosis.failures.empty and diagnosis.advice is None
    assert list(diagnosis.retrieval["ndcg"]) == pytest.approx(means(result, "ndcg")[::-1])


def test_configurations_without_a_retriever_are_screened_for_free(server):
    every = {
        "rag": langchain(server)[0],
        "chain": systems.closed_book(server),
        "program": systems.with_lm(dspy.Predict("question -> answer"), server),
        "model": ca.from_openai("m", base_url=server.base_url),
    }
    assert means(study((every, None)).screen_retrieval(**QUIET)) == pytest.approx([1 / 3, 0, 0, 0])
    skipped = {
        langchain: {"retriever": {"none": None, "search": systems.Search()}},
        program: {"retrieve": {"none": None, "search": search}},
        pipeline: {"retrieve": [None, "keyword"]},
    }
    for build, factors in skipped.items():
        result = study((build(server)[0], factors)).screen_retrieval(**QUIET)
        assert means(result) == pytest.approx([0, 1 / 3])
    assert server.requests == []


def test_a_chain_that_turns_out_not_to_retrieve_stops_the_screening(server):
    chain = RunnableLambda(lambda question: question) | systems.chat(server)
    both = {"rag": langchain(server)[0], "other": chain}
    with pytest.raises(InputError, match=r"'other'.* calls its model without retrieving"):
        study((both, None), dataset=items(50)).screen_retrieval(concurrency=1, **QUIET)
    assert len(server.requests) == 5


@pytest.mark.parametrize(("stage", "calls"), [("generate", 0), ("write", 12)])
def test_a_generator_with_its_own_client_is_stopped_by_name_or_reported(stage, calls, capsys):
    pipe, made = ca.Pipeline(), []
    pipe.technique("retrieve", "keyword")(lambda ctx, query: search(query, 1))
    pipe.technique(stage, "own")(lambda ctx: made.append(1) or "an answer")

    @pipe.compose
    async def run(config, item, ctx):
        await ctx.run("retrieve", query=item["text"])
        return await ctx.run(stage)

    study((pipe, {})).screen_retrieval(**QUIET)
    assert len(made) == calls
    assert ("12 cells ran to their end" in capsys.readouterr().err) == bool(calls)


def test_a_screening_says_that_it_scores_only_the_first_hop(server):
    pipe = ca.Pipeline()
    pipe.technique("retrieve", "keyword")(lambda ctx, query, k: search(query, k))

    @pipe.compose
    async def two_hops(config, item, ctx):
        await ctx.run("retrieve", query=item["text"], k=1)
        await ca.complete("m", item["text"], base_url=server.base_url)
        await ctx.run("retrieve", query=item["text"], k=2)
        return "an answer"

    screened = study((pipe, {})).screen_retrieval(**QUIET)
    whole = study((pipe, {}), judge=ca.metrics.recall()).run(**QUIET)
    assert means(screened) + means(whole) == pytest.approx([1 / 3, 2 / 3])
    caveat = "passages retrieved before the first model call that follows a retrieval"
    for report in (screened.report(), screened.html(), screened.report("mrr")):
        assert caveat in " ".join(report.split())
    assert caveat not in " ".join(whole.report().split())


def test_a_search_endpoint_can_be_screened(server, capsys):
    result = study(endpoint(server, output=None)).screen_retrieval(**QUIET)
    assert means(result) == pytest.approx([1 / 3, 2 / 3])
    assert "ran to their end" not in capsys.readouterr().err


def test_a_depth_that_never_arrives_stops_a_screening(server):
    class Unused(systems.Program):
        def __init__(self):
            super().__init__()
            self.second = dspy.Retrieve()

    rag = study((systems.with_lm(Unused(), server), {"second.k": [1, 2]}))
    with pytest.raises(FactorError, match="never reached"):
        rag.screen_retrieval(**QUIET)


def test_what_cannot_work_is_refused_before_any_call(server):
    def function(config, item):
        raise AssertionError

    plain = [{"text": "What opens door 1?", "reference": "secret1"}]
    named = [{**plain[0], "gold_ids": ["d1"]}]
    gold = {"gold_context": True, **QUIET}
    with pytest.raises(DataError, match="needs a `gold_passages` column"):
        study(langchain(server), dataset=plain).run(**gold)
    with pytest.raises(DataError, match="'d1' only by its id"):
        study(langchain(server), dataset=named).run(**gold)
    with pytest.raises(DataError, match="no item has any"):
        study(langchain(server), dataset=plain).screen_retrieval(**QUIET)
    no_way_in = [
        endpoint(server, gold=False),
        (function, {}),
        (systems.closed_book(server), {}),
        (systems.with_lm(dspy.Predict("question -> answer"), server), {}),
    ]
    for built in no_way_in:
        with pytest.raises(InputError, match="no way into this system"):
            study(built).run(**gold)
    for built in (endpoint(server), (function, {})):
        with pytest.raises(InputError, match="cannot be stopped after its retriever"):
            study(built).screen_retrieval(**QUIET)
    with pytest.raises(InputError, match="exact_match rates answers"):
        study(langchain(server)).screen_retrieval(ca.metrics.exact_match, **QUIET)
    with pytest.raises(InputError, match="needs the endpoint's passages"):
        study(endpoint(server, passages=None), judge=ca.metrics.mrr()).run(**QUIET)
    assert server.requests == []


def test_a_retriever_out_of_reach_stops_a_gold_run_early_and_at_no_extra_cost(server):
    hidden = RunnableLambda(lambda q: f"{q}\n{systems.join(systems.Search().invoke(q))}")
    chain = hidden | systems.chat(server)
    with pytest.raises(InputError, match="no way into this system"):
        study((chain, {}), dataset=items(50)).run(gold_context=True, concurrency=1, **QUIET)
    assert len(server.requests) == 10


def recording(passages):
    def run(config, item):
        ca.record(passages=passages(item))
        return "an answer"

    return run, {}


@pytest.mark.parametrize("count", [3, 60])
@pytest.mark.parametrize(
    ("passages", "message"),
    [
        (lambda item: None, "reported no passages"),
        (lambda item: ["A text with no id at all."], "have no id, title or source"),
        (lambda item: [{"id": "chunk-7", "text": "Some other text here."}], "like 'chunk-7'"),
    ],
)
def test_passages_that_cannot_be_scored_give_an_error_and_no_zeros(passages, message, count):
    dataset = [{"text": f"Question {n}", "gold_ids": [f"d{n}"]} for n in range(count)]
    rag = study(recording(passages), dataset=dataset, judge=ca.metrics.recall())
    assert message in rag.preflight().warnings[-1]
    with pytest.raises(InputError, match=message):
        rag.run(concurrency=1, **QUIET)
    assert len(ca.load_result().answers) <= 15

    result = study(recording(passages), dataset=dataset, judge=lambda answer: 1).run(**QUIET)
    diagnosis = result.diagnose()
    assert diagnosis.retrieval.empty and diagnosis.failures.empty
    assert message in str(diagnosis)
    with pytest.raises(InputError, match=message):
        result.rerate(ca.metrics.recall())


def test_a_retriever_that_is_only_bad_scores_zero():
    dataset = [{"text": f"Question {n}", "gold_ids": [f"d{n}"]} for n in range(12)]
    built = recording(lambda item: [{"id": "d99", "text": "Always the same passage."}])
    result = study(built, dataset=dataset, judge=ca.metrics.recall()).run(**QUIET)
    assert means(result) == [0]
    assert "No gold passage was ever retrieved" in str(result.diagnose())


def test_an_item_without_gold_passages_is_neither_zero_nor_a_failure(server):
    dataset = [*items(3), {"id": "none", "text": "What opens door 9?", "reference": "secret9"}]
    result = study(pipeline(server), dataset=dataset).screen_retrieval(**QUIET)
    assert result.scores().query("item == 'none'")["score"].isna().all()
    assert result.verdicts["error"].isna().all()
    assert list(result.diagnose().retrieval["items"]) == [3, 3]


def test_a_study_file_and_the_command_line(server, tmp_path, capsys):
    (tmp_path / "items.json").write_text(json.dumps(items(6)))
    request = {"q": "{{ item.text }}", "k": "{{ config.k }}", "context": "{{ gold_passages }}"}
    http = {"url": f"{server.url}/ask", "json": request, "output": "answer", "passages": "hits"}
    declared = {
        "system": {"http": http},
        "factors": {"k": [1, 3]},
        "dataset": "items.json",
        "judge": ["exact_match", {"recall": 2}, "mrr"],
    }
    (tmp_path / "study.yaml").write_text(json.dumps(declared))
    with pytest.raises(SystemExit, match="0"):
        main(["run", "study.yaml", "--gold-context", "--no-track", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert list(report["other_criteria"]) == ["recall@2", "mrr"]
    assert [row["retrieval"] for row in report["diagnosis"]["headroom"]] == pytest.approx(
        [0, 2 / 3]
    )
