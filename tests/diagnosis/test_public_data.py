"""HotpotQA (Yang et al. 2018) and SQuAD 2.0 (Rajpurkar et al. 2018), with keyword search."""

import json

import ir_measures
import pytest
from ir_measures import RR, R, nDCG

import cafe_adapters as ca
from cafe_adapters.demo.search import stems


def overlap(question, text):
    wanted = set(stems(question))
    return len(wanted.intersection(stems(text))) / max(len(wanted), 1)


def searching(corpus, read):
    """A pipeline over `{title: text}`. It reports texts alone, so they must be matched as text."""
    pipe = ca.Pipeline()

    @pipe.technique("retrieve")
    def keyword(ctx, query, k=2):
        return [corpus[title] for title in ranked(corpus, query)[:k]]

    @pipe.compose
    async def run(config, item, ctx):
        return read(config, item, await ctx.run("retrieve", query=item["text"]))

    return pipe


def ranked(corpus, query):
    return sorted(corpus, key=lambda title: -overlap(query, corpus[title]))


def test_hotpotqa(data):
    rows = json.loads((data / "hotpotqa" / "questions.json").read_text("utf-8"))
    corpus = {
        title: "".join(sentences)
        for row in rows
        for title, sentences in zip(*row["context"].values(), strict=True)
    }
    gold = {row["id"]: dict.fromkeys(row["supporting_facts"]["title"], 1) for row in rows}
    dataset = [
        {key: row[key] for key in ("id", "question", "answer")}
        | {"gold_passages": [corpus[title] for title in gold[row["id"]]]}
        for row in rows
    ]

    def quote(config, item, texts):
        sentences = [sentence for text in texts for sentence in text.split(". ")]
        return max(sentences, key=lambda sentence: overlap(item["text"], sentence))

    result = ca.Study(
        system=searching(corpus, quote),
        factors={"retrieve.k": [2, 10]},
        dataset=dataset,
        judge=ca.metrics.contains,
    ).run(gold_context=True, track=False)
    diagnosis = result.diagnose()

    rankings = {row["id"]: ranked(corpus, row["question"]) for row in rows}
    for row in diagnosis.retrieval.to_dict("records"):
        k = row["levels"]["retrieve.k"]
        run = {id: {t: -float(n) for n, t in enumerate(own[:k])} for id, own in rankings.items()}
        theirs = ir_measures.calc_aggregate([R @ k, RR, nDCG], gold, run)
        ours = [row["recall"], row["mrr"], row["ndcg"]]
        assert ours == pytest.approx([theirs[R @ k], theirs[RR], theirs[nDCG]])
    by_depth = diagnosis.failures.sort_values("configuration")
    assert by_depth["retrieval_fault"].iloc[0] > by_depth["retrieval_fault"].iloc[1] + 0.1
    # Quoting one sentence cannot answer a question with two hops, whatever is retrieved.
    assert diagnosis.headroom.set_index("label").loc["retrieve.k=10", "fix_first"] == "generation"


def test_refusals_on_squad2(data):
    articles = json.loads((data / "squad2" / "small.json").read_text("utf-8"))["data"]
    dataset = [
        {key: question[key] for key in ("id", "question", "is_impossible")}
        | {"answers": [each["text"] for each in question["answers"]], "page": paragraph["context"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]

    def closest(question, page):
        return max((overlap(question, sentence), sentence) for sentence in page.split(". "))

    def read(config, item):
        match, sentence = closest(item["text"], item["page"])
        return sentence if match >= config["caution"] else "The passage does not say."

    study = ca.Study(
        system=read, factors={"caution": [0, 0.7]}, dataset=dataset, judge=ca.metrics.contains
    )
    bold, careful = (
        study.run(track=False).diagnose().refusals.sort_values("configuration").to_dict("records")
    )
    assert (bold["items"], bold["unanswerable"]) == (626, 333)
    # No sentence of Wikipedia is taken for a refusal.
    assert (bold["fabrications"], bold["false_refusals"]) == (1, 0)
    declined = [row for row in dataset if closest(row["question"], row["page"])[0] < 0.7]
    rightly = sum(row["is_impossible"] for row in declined)
    assert careful["correct_refusals"] == pytest.approx(rightly / 333)
    assert careful["false_refusals"] == pytest.approx((len(declined) - rightly) / 293)
