import csv
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import cafe_adapters as ca
from cafe_adapters.cli import main
from tests.studies import study

PAPER = ["--score", "verdict", "--item", "input_id", "--scale", "ordinal"]


def test_help_and_import_load_nothing_heavy():
    script = """
import sys, cafe_adapters as ca
from cafe_adapters.cli import main
try:
    main(["--help"])
except SystemExit:
    pass
ca.Study(system=lambda *_: "a", dataset=["q"], judge=ca.metrics.regex("a")).run(track=False)
print(sorted({"pandas", "numpy", "mlflow", "dspy", "langchain_core"} & sys.modules.keys()))
"""
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    commands = "demo inspect preflight run rerate report analyze compare sheet log doctor"
    assert all(f"\n  {command} " in out for command in commands.split())
    assert out.endswith("[]\n")


def test_analyze_reproduces_the_papers_fit(cli, data):
    file, factors = data / "hotpotqa/verdicts.csv", "retrieve,generate.model,finalize"
    found = cli("analyze", file, *PAPER, "--factors", factors, "--json").json
    assert found["log_likelihood"] == pytest.approx(-557.18, abs=0.005)
    assert found["item_sd"] == pytest.approx(2.328, abs=0.0005)


@pytest.fixture
def scores():
    rows = [
        {"item": f"{n:03}", "k": k, "heat": heat, "score": (n % 3 + (k == 10)) / 4}
        for n in range(12)
        for k in (2, 10)
        for heat in (0, 0.7)
    ]
    return pd.DataFrame(rows)


def test_a_score_table_reads_alike_in_every_format(scores):
    options = {"score": "score", "item": "item", "factors": ["k", "heat"], "scale": "numeric"}
    scores.to_excel("scores.xlsx", index=False)
    scores.to_json("scores.jsonl", orient="records", lines=True)
    table = scores.rename(columns=str.title).to_csv(index=False, sep=";", decimal=",")
    Path("scores.csv").write_text(f"Scores of March\n\n{table}", encoding="utf-8-sig")
    expected = ca.analyze(scores, **options)
    for file in ("scores.xlsx", "scores.jsonl", "scores.csv"):
        found = ca.analyze(file, **options)
        assert found.factors == {"k": [2, 10], "heat": [0, 0.7]}
        pd.testing.assert_frame_equal(found.terms, expected.terms)


def test_analyze_names_a_wrong_column(cli, scores):
    scores.to_csv("scores.csv", index=False)
    ran = cli("analyze", "scores.csv", "--factors", "k,haet", "--scale", "numeric")
    assert ran.code == 2
    assert "Did you mean 'heat'?" in ran.err


def test_report_prints_and_exports_a_stored_study(cli):
    result = study().run(track=False)
    ran = cli("report", "--html", "report.html", "--export", "tables", "--format", "csv")
    assert ran.out == result.report() + "\n"
    assert "<html" in Path("report.html").read_text()
    assert list(Path("tables").glob("*.csv"))
    assert "Did you mean 'test'?" in cli("report", "tets").err


def test_a_sheet_goes_out_and_comes_back(cli):
    study(items=8, judge=None, rubric=ca.rubrics.CORRECTNESS).run(track=False)
    assert cli("sheet", "--write", "sheet.csv").code == 0
    with open("sheet.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    pd.DataFrame(rows).assign(score=2).to_csv("ana.csv", index=False)
    assert cli("sheet", "--read", "ana.csv", "--rater", "Ana").code == 0
    assert set(ca.load_result().verdicts["rater"]) == {"Ana"}
    assert cli("sheet").code == 2


def test_inspect_shows_a_tree_of_knobs(cli):
    ran = cli("inspect", "cafe_adapters.demo:demo_study")
    assert "── retriever.k = " in ran.out
    found = cli("inspect", "cafe_adapters.demo:demo_study", "--json").json
    assert found["knobs"]["retriever.k"]["kind"] == "k"
    assert found["derived"]["retriever.k"] == found["knobs"]["retriever.k"]["levels"]


def test_doctor_fails_only_for_what_is_broken(cli, server):
    assert cli("doctor").code == 0
    assert not list(Path().iterdir())
    server.shutdown()
    server.server_close()
    ran = cli("doctor", "--tracking-uri", server.url, "--json")
    assert ran.code == 3
    assert [check["name"] for check in ran.json if check["status"] == "failed"] == ["MLflow"]


def test_a_fault_in_a_score_file_is_named_by_the_row_that_a_spreadsheet_shows(cli, tmp_path):
    rows = "My scores\n\nitem,model,score\nq1,small,1\n\nq1,large,0\nq2,small,1\n"
    for last, fault in [
        ("q2,large,7", "column 'score': 7.0 is neither 0 nor 1"),
        ("q2,small.,0", "column 'model': 'small.' differs from 'small'"),
        ("q2,SMALL,0", "column 'model': 'SMALL' differs from 'small' only in letter case"),
    ]:
        (tmp_path / "scores.csv").write_text(rows + last)
        ran = cli("analyze", "scores.csv", "--factors", "model", "--scale", "binary")
        assert ran.code == 2
        assert f"In row 8 of scores.csv, {fault}" in ran.err


def test_look_alike_levels_in_a_frame_are_refused_unless_declared():
    table = pd.DataFrame({"item": [1, 1, 2, 2], "end": ["so", "so "] * 2, "score": [1, 0, 3, 1]})
    options = {"score": "score", "item": "item", "factors": ["end"], "scale": "numeric"}
    with pytest.raises(ca.errors.DataError, match="'so ' differs from 'so'"):
        ca.analyze(table, **options)
    assert ca.analyze(table, levels={"end": ["so", "so "]}, **options).best == {"end": "so"}


def test_a_report_that_cannot_be_written_is_refused_before_the_study_runs(cli, tmp_path):
    (tmp_path / "bot.py").write_text(
        "import cafe_adapters as ca\nstudy = ca.Study(system=lambda c, i: 'a', dataset=['q'])"
    )
    for target, fault in [("missing/x.html", "there is no folder missing"), (".", "is a folder")]:
        ran = cli("run", "bot.py", "--no-track", "--html", target)
        assert (ran.code, fault in ran.err) == (2, True)
    assert not (tmp_path / ".cafe").exists()


def test_an_accent_is_one_level_however_the_file_stores_it(tmp_path):
    rows = "item,model,score\n1,caf\u00e9,3\n1,tea,0\n2,cafe\u0301,4\n2,tea,2\n"
    (tmp_path / "scores.csv").write_text(rows, encoding="utf-8")
    found = ca.analyze("scores.csv", score="score", item="item", factors="model", scale="numeric")
    assert (len(found.configurations), found.best) == (2, {"model": "café"})


def test_a_report_never_replaces_a_file_of_another_kind(cli):
    path = study().run(track=False).path
    before = path.read_bytes()
    for option in ("--html", "--export"):
        assert cli("report", option, path).code == 2
    assert path.read_bytes() == before


def test_a_closed_pipe_costs_neither_the_files_nor_the_exit_code(monkeypatch):
    study().run(track=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        with pytest.raises(SystemExit) as ended:
            main(["report", "--html", "report.html"])
    assert ended.value.code == 0
    assert "<html" in Path("report.html").read_text()


@pytest.mark.parametrize(("error", "code"), [(ZeroDivisionError, 3), (KeyboardInterrupt, 130)])
def test_a_crash_does_not_exit_as_worse_does(cli, monkeypatch, error, code):
    def crash(*_, **__):
        raise error

    monkeypatch.setattr("cafe_adapters.cli.stored.load_result", crash)
    assert cli("compare", "a", "b").code == code


def test_several_files_are_analysed_together(cli, scores):
    for k, rows in scores.groupby("k"):
        rows.to_csv(f"k{k}.csv", index=False)
    ran = cli("analyze", "k2.csv", "--scale", "numeric", "k10.csv", "--factors", "file", "--json")
    assert ran.json["best"] == {"file": "k10"}


def test_levels_are_listed_with_commas_though_one_may_hold_a_comma(cli):
    def system(config, item):
        return item["reference"] if config == {"k": 2, "end": "a, b=c"} else "no"

    study(system, items=12, factors={"k": [1, 2], "end": ["a", "a, b=c"]}).run(track=False)
    found = cli("compare", "--baseline", "k=1,end=a", "--candidate", "end=a, b=c, k=2", "--json")
    assert (found.code, found.json["difference"]) == (0, 1)


def test_a_second_copy_of_a_sheet_is_not_a_second_person(cli):
    study(items=8, judge=None, rubric=ca.rubrics.CORRECTNESS).run(track=False)
    cli("sheet", "--write", "sheet.csv")
    filled = pd.read_csv("sheet.csv").assign(score=2)
    copies = ["ana (1).csv", "Ana - Copy.csv", "Copy of ana.csv", "ana_v2.csv"]
    for name in ["ana.csv", "anabel.csv", *copies]:
        filled.to_csv(name, index=False)
    assert cli("sheet", "--read", "ana.csv").err == "Ratings now stored: 8 by ana.\n"
    for name in copies:
        assert "may be a copy of the sheet of 'ana'" in cli("sheet", "--read", name).err
    assert cli("sheet", "--read", copies[0], "--rater", "ana").code == 0
    assert cli("sheet", "--read", "anabel.csv").err.endswith("8 by ana, 8 by anabel.\n")
