"""The HotpotQA example on invented questions, with a scripted server for its models."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import cafe_adapters as ca
from examples.hotpotqa import checks, local_models
from examples.hotpotqa.__main__ import main
from examples.hotpotqa.questions import read_questions

TOWNS = ["Alder", "Birch", "Cedar", "Damson", "Elm", "Fir", "Gorse", "Hazel", "Ivy", "Juniper"]


def question(town):
    return {
        "id": town,
        "question": f"Who founded {town}?",
        "answer": f"Captain {town[::-1]}",
        "supporting_facts": {"title": [town, town], "sent_id": [0, 1]},
        "context": {
            "title": ["Weather", town],
            "sentences": [["It rains."], ["A town.", f" Its founder is Captain {town[::-1]}."]],
        },
    }


def reader(request):
    """Answers only from the passages. As a judge, it gives full marks to any captain."""
    if request.json["model"] == "judge":
        answer = re.search(r"<answer-\w+>\s*(\w+)[^<]*</answer", request.prompt)[1]
        return json.dumps({"reasoning": "Read.", "score": 2 if answer == "Captain" else 0})
    town = re.search(r"Who founded (\w+)", request.prompt)[1]
    found = re.search(rf"{town}: A town. Its founder is (Captain \w+)", request.prompt)
    return found[1] if found else "Nobody"


class Misleading:
    """Embeds so that every question is nearest to the first two towns, and reranks correctly."""

    def encode(self, texts, **options):
        return np.array([[1.0 if re.search(r"\?|Alder|Birch", text) else 0.5] for text in texts])

    def predict(self, pairs):
        return np.array([float(text.split(":")[0] in query) for query, text in pairs])


@pytest.fixture
def options(server, monkeypatch):
    server.script = reader
    monkeypatch.setattr(checks, "DRAWS", 5)
    Path("questions.json").write_text(json.dumps([question(town) for town in TOWNS]))
    return ["--questions", "questions.json", "--base-url", server.base_url, "--no-track"]


def means(result, factor):
    return result.scores().groupby(factor, observed=True)["score"].mean().to_dict()


def test_paragraphs_are_pooled_and_gold_ones_named(data):
    items, corpus = read_questions(data / "hotpotqa" / "questions.json")
    texts = {each.id: each.page_content for each in corpus}
    assert (len(items), len(texts)) == (50, 500)
    for item in items:
        assert len(item["gold_passages"]) == 2
        assert all(texts[gold["id"]] == gold["text"] for gold in item["gold_passages"])


def test_simple_study_finds_retrieval_and_can_be_printed_again(options, server, capsys):
    main(["simple", *options, "--models", "tiny"])
    printed = capsys.readouterr().out
    result = ca.load_result("hotpotqa-simple")
    assert means(result, "retriever") == {"none": 0, "BM25": 1}
    assert means(result, "placebo") == {"off": 0.5, "on": 0.5}
    sent = {(r.json["model"], r.json["temperature"]) for r in server.requests}
    assert sent == {("tiny", 0)}

    main(["report", "hotpotqa-simple"])
    assert capsys.readouterr().out == printed
    assert "Spearman correlation 1.00" in printed
    assert len(server.requests) == 2 * len(TOWNS)  # the placebo and the reprint cost no call


def test_paper_study_with_hosted_models_and_a_judge(options, server, monkeypatch):
    monkeypatch.setattr(local_models, "load_embedder", Misleading)
    monkeypatch.setattr(local_models, "load_reranker", Misleading)
    main(["paper", *options, "--models", "small", "large", "--judge", "judge", "--limit", "4"])
    result = ca.load_result("hotpotqa-paper")
    assert list(result.rubrics) == ["correctness", "token_f1"]
    assert means(result, "retriever") == {"none": 0, "dense": 1, "reranked": 2}
    assert set(result.gold.scores()["score"]) == {2}
    assert {r.json["model"] for r in server.requests} == {"small", "large", "judge"}
