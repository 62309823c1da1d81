import pytest

from cafe_adapters.demo import demo_study, help_centre_chain
from cafe_adapters.demo.reader import NO_ANSWER, read
from cafe_adapters.demo.study import articles


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return demo_study(directory=tmp_path_factory.mktemp("demo")).run(track=False)


def test_every_reference_is_in_its_gold_article():
    texts = {article.id: article.page_content for article in articles()}
    items = demo_study().dataset
    assert len(items) >= 40
    for item in items:
        (gold,) = item["gold_passages"]
        assert item["reference"] in texts[gold["id"]]


def test_the_chain_runs_without_a_study():
    assert help_centre_chain().invoke("How much does a replacement key fob cost?") == "$9"


def test_the_reader_knows_only_its_context():
    assert read("How much is a helmet?", "A fob costs $9. A helmet costs $99.") == "$99"
    assert read("How much is a helmet?", "") == NO_ANSWER


def test_scores_are_neither_at_floor_nor_at_ceiling(result):
    assert result.answers.error.isna().all()
    means = result.verdicts.groupby(["retriever", "retriever.k"]).score.mean()
    assert means.between(0.2, 0.9).all()


def test_the_study_finds_the_search_and_not_the_placebo(result):
    p = result.analysis.terms.set_index("term").p_adjusted
    assert p["retriever"] < 0.001
    assert p["placebo"] > 0.5
    assert result.analysis.best["retriever"] == "BM25"
