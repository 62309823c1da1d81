"""An optimiser's result as a level."""

import dspy
import pytest

import cafe_adapters as ca
from cafe_adapters.errors import FactorError
from tests.dspy_adapter import programs
from tests.dspy_adapter.model import answer, demos_in, lm, reply, run, system_text
from tests.dspy_adapter.programs import module, predict


def test_did_the_optimiser_help(server, tmp_path):
    server.script = lambda request: reply(request, answer="yes")
    train = [dspy.Example(question=f"t{n}", answer="yes").with_inputs("question") for n in range(2)]
    metric = dspy.evaluate.answer_exact_match
    tuned = dspy.BootstrapFewShot(metric).compile(programs.Draft(), trainset=train)
    tuned.save(tmp_path / "tuned.json")
    server.requests.clear()
    server.script = lambda request: reply(request, answer="yes" if demos_in(request) == 2 else "no")
    levels = {"none": None, "file": "tuned.json", "dict": tuned.dump_state(), "program": tuned}
    dev = [dspy.Example(question=f"d{n}", answer="yes").with_inputs("question") for n in range(2)]
    result = run(programs.Draft(), [ca.Factor("state", levels)], dataset=dev, judge=metric)
    scores = result.verdicts.groupby("state", observed=True).score.mean()
    assert scores.to_dict() == {"none": 0, "file": 1, "dict": 1, "program": 1}
    assert (
        len(server.requests) == 2 * 2 * 2
    )  # items, stages, states: the three forms send the same request


def test_a_state_keeps_the_key_and_address_and_yields_to_other_knobs(server):
    tuned = programs.compiled()
    tuned.draft.lm = lm(server, "fine-tuned", api_key="not saved")
    program = programs.Draft()
    program.polish.lm = lm(server, "pinned")
    answer(program, {"state": tuned.dump_state()})
    answer(program, {"draft.demos": 1, "state": tuned.dump_state(), "model": "large"})
    assert [(r.json["model"], demos_in(r)) for r in server.requests] == [
        ("fine-tuned", 3),
        ("pinned", 3),
        ("large", 1),
        ("large", 3),
    ]
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer k"}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kinds", [(dspy.Predict, dspy.ChainOfThought)[::n] for n in (1, -1)])
def test_a_state_moves_between_predict_and_chain_of_thought(server, kinds, nested):
    signature = dspy.Signature("question -> answer", "Tuned.")
    saved = kinds[0](signature.with_updated_fields("answer", desc="one word"))
    program = kinds[1]("question -> answer")
    if nested:
        saved = module(None, ask=saved)
        program = module(lambda self, question: self.ask(question=question), ask=program)
    answer(program, {"state": saved.dump_state()})
    assert "`answer` (str): one word" in system_text(server.requests[0])
    assert "Tuned." in system_text(server.requests[0])


def test_a_compiled_program_brings_the_state_of_its_compiled_children(server):
    program = programs.Nested()
    program.tuned = programs.Draft()
    answer(program, {"state": programs.Nested()})
    assert [demos_in(request) for request in server.requests] == [0, 3, 3, 0]


def test_a_file_is_identified_by_its_content(tmp_path):
    system = ca.from_dspy(programs.Draft())
    for name in ("a.json", "b.json"):
        programs.compiled().save(name)
    for identity in (system.describe_level, lambda level: system.fingerprint({"state": level})):
        programs.compiled().save("b.json")
        assert identity("a.json") == identity(tmp_path / "b.json")
        programs.Draft().save("b.json")
        assert identity("a.json") != identity("b.json")


def test_what_is_no_state_of_this_program_is_refused(tmp_path):
    programs.Draft().save("state.pkl")
    (tmp_path / "broken.json").write_text("{")
    wider = module(None, draft=dspy.Predict("a, b, c -> d"))
    for level, message in [
        ("state.pkl", "never loaded"),
        ("absent.json", "cannot be read"),
        ("broken.json", "cannot be read"),
        ({}, "A level of 'state' is"),
        ({"draft": 3}, "does not fit"),
        (wider, "it has 4 fields"),
        (module(None, drafts=predict()), "no predictor 'drafts'. Did you mean 'draft'"),
    ]:
        with pytest.raises(FactorError, match=message):
            ca.from_dspy(programs.Draft()).variant({"state": level})
