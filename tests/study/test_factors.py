import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cafe_adapters as ca
from cafe_adapters.design.labels import NOT_APPLICABLE
from cafe_adapters.errors import FactorError
from cafe_adapters.execution.cell import current_cell
from tests.studies import study


class Toy(ca.System):
    """Answers with its settings, and says that all but `unused.k` arrived."""

    def __init__(self, **knobs):
        self.knobs = knobs or {
            "draft.model": ca.Knob("model", "small"),
            "check.model": ca.Knob("model", "small"),
            "draft.temperature": ca.Knob("temperature", 0, [0, 0.7]),
            "retriever.k": ca.Knob("k", 4, [2, 4, 8]),
            "unused.k": ca.Knob("k", 4, [1, 2], derived=False),
        }
        self.unreachable = {"hidden": "it is built inside a function"}

    def variant(self, config):
        async def answer(item):
            current_cell().arrived.update(config.keys() - {"unused.k"})
            return dict(config)

        return answer

    def fingerprint(self, config):
        return "toy"

    def watched(self, config):
        return config


def test_look_alike_levels_stay_apart_all_the_way():
    levels = [None, "None", 1, "1", True, 1.5, "NA", "n/a", "llama3:8b", {"a": 1}, "", "x" * 7000]
    levels.append("x" * 7001)
    result = study(lambda config, item: repr(config["C"]), factors={"C": levels}).run(track=False)
    outputs = result.answers.groupby("C", sort=False, dropna=False)["output"].unique()
    assert [list(each) for each in outputs] == [[repr(level)] for level in levels]
    assert len(result.analysis.configurations) == len(levels)


def test_plain_levels_keep_their_values():
    def run(config, item):
        return item["reference"] if (config["k"], config["rerank"]) == (8, None) else "wrong"

    factors = {"k": np.array([2, 8]), "rerank": ["llm", None]}
    result = study(run, factors=factors).run(track=False)
    assert list(result.answers["rerank"][:2]) == ["llm", None]
    assert result.analysis.best == {"k": 8, "rerank": None}


scalars = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.0, 1.0, 0.5])
words = st.sampled_from(["1", "'1'", "None", "True", "n/a", "", " ", "a b", "a  b"]) | st.text()


@given(st.lists(scalars | words | st.lists(scalars), min_size=1, max_size=8, unique_by=repr))
def test_distinct_levels_get_distinct_labels(levels):
    factor = ca.Factor("f", levels)
    assert len(set(factor.labels)) == len(set(map(str, factor.labels))) == len(levels)
    assert NOT_APPLICABLE not in factor.labels
    assert [repr(factor.value_of(label)) for label in factor.labels] == list(map(repr, levels))


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({"retriver.k": [1, 2]}, "Did you mean 'retriever.k'"),
        ({"hidden.model": ["a", "b"]}, "built inside a function"),
        ({"retriever.k": "248"}, "must be a list"),
        ({"retriever.k": []}, "no levels"),
        ({"retriever.k": [2, 2]}, "level 2 twice"),
        ({"retriever.k": [2, float("nan")]}, "NaN"),
        ({"item": [1, 2]}, "name of a column"),
        (
            [ca.Factor("m", ["ab"], knobs="*.model"), ca.Factor("check.model", [1])],
            "override",
        ),
    ],
)
def test_bad_factors_are_refused(factors, message):
    with pytest.raises(FactorError, match=message):
        study(Toy(), factors=factors)


def test_one_factor_sets_several_knobs():
    factors = [ca.Factor("model", ["a", "b"], knobs="*.model")]
    answers = study(Toy(), factors=factors, items=1).run(track=False).answers
    assert list(answers["output"]) == [{"check.model": m, "draft.model": m} for m in "ab"]


def test_derived_factors_are_bounded_and_explained():
    found = study(Toy(), factors=None).preflight(trial=False)
    assert found.factors == {"retriever.k": [2, 4, 8], "draft.temperature": [0, 0.7]}
    assert "draft.model, check.model, unused.k" in str(found)

    many = Toy(**{f"s{n}.k": ca.Knob("k", 1, [1, 2]) for n in range(9)})
    found = study(many, factors=None).preflight(trial=False)
    assert found.configurations == 16
    assert "to stay within 24 configurations: s4.k" in str(found)


def test_a_level_that_never_arrives_is_never_reported_as_no_effect():
    dropped = study(Toy(), factors={"unused.k": [1, 2], "retriever.k": [2, 4]})
    assert "unused.k=1, unused.k=2 never reached" in str(dropped.preflight())
    for _ in range(2):
        with pytest.raises(FactorError, match=r"^unused\.k=1, unused\.k=2 never reached"):
            dropped.run(track=False)


def test_whole_systems_are_levels():
    systems = {"toy": Toy(), "plain": lambda config, item: "plain"}
    for options in (
        {"system": systems, "factors": None},
        {"system": None, "factors": {"system": systems}},
    ):
        answers = study(items=1, **options).run(track=False).answers
        assert dict(zip(answers["system"], answers["output"], strict=True)) == {
            "toy": {},
            "plain": "plain",
        }


def test_a_factor_that_one_system_lacks_must_say_where_it_applies():
    systems = {"rag": Toy(), "bare": Toy(prompt=ca.Knob("prompt"))}
    with pytest.raises(FactorError, match="when="):
        study(systems, factors={"retriever.k": [2, 8]})
    factors = [ca.Factor("retriever.k", [2, 8], when={"system": "rag"})]
    answers = study(systems, factors=factors, items=1).run(track=False).answers
    assert list(answers["output"]) == [{"retriever.k": 2}, {"retriever.k": 8}, {}]


def test_a_system_is_a_plain_callable_too():
    assert Toy()({"retriever.k": 2}, "a question") == {"retriever.k": 2}
    with pytest.raises(FactorError, match="Did you mean"):
        Toy()({"retriever.kk": 2}, "a question")
    with pytest.raises(ca.errors.InputError, match=r"run\(config, item\)"):
        study(lambda question: question)


def test_a_knob_that_only_a_replacement_has_can_be_a_factor(server):
    import dspy

    from tests.dspy_adapter.model import lm, reply

    class Twice(dspy.Module):
        def __init__(self):
            self.draft = dspy.Predict("question -> answer")

        def forward(self, question):
            return self.draft(question=question)

    class Program(dspy.Module):
        def __init__(self):
            self.write = dspy.Predict("question -> answer")

        def forward(self, question):
            return self.write(question=question)

    def varying(**when):
        return study(
            ca.from_dspy(Program()),
            factors=[
                ca.Factor("write", {"plain": dspy.Predict("question -> answer"), "twice": Twice()}),
                ca.Factor("write.draft.temperature", [0.25, 0.75], when=when),
            ],
        )

    server.script = reply
    with dspy.context(lm=lm(server, cache=False)):
        assert varying(write="twice").run(track=False).complete
        with pytest.raises(FactorError, match="Say where it applies"):
            varying()
    assert {0.25, 0.75} < {request.json.get("temperature") for request in server.requests}
