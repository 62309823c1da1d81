"""A rating sheet's round trip through LibreOffice Calc."""

import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

import cafe_adapters as ca
from tests.human.studies import AWKWARD, awkward_run, by_people, read_rows, write_rows

pytestmark = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")

# Separator, quote and character set, as LibreOffice numbers them.
SEMICOLON_UTF8 = "csv:Text - txt - csv (StarCalc):59,34,76"
SEMICOLON_WINDOWS = "csv:Text - txt - csv (StarCalc):59,34,1"
# As a careless user would: split at , ; and tab, detect dates and the like, and run formulas.
EAGER_IMPORT = "--infilter=CSV:44/59/9,34,76,1,,1033,false,true,false,false,false,0,true"


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile").as_uri()

    def convert(path, target, *options):
        folder = Path(path).parent / "saved"
        command = ["soffice", f"-env:UserInstallation={profile}", "--headless", *options]
        command += ["--convert-to", target, "--outdir", str(folder), str(path)]
        subprocess.run(command, check=True, capture_output=True, timeout=150)
        return folder / f"{Path(path).stem}.{target.partition(':')[0]}"

    return convert


def score(answer):
    return AWKWARD.index(answer) % 3


def assert_rated(result):
    rated = by_people(result)
    assert len(rated) == 2 * len(AWKWARD)
    assert rated["score"].tolist() == [int(item) % 3 for item in rated["item"]]
    assert set(rated["reasoning"]) == {"déjà vu; ok"}


def fill_and_sort(path):
    """Cell by cell, so that each keeps the type that it was written with."""
    book = openpyxl.load_workbook(path)
    sheet = book["Ratings"]
    answers = {row[0].value: row[3].value for row in sheet.iter_rows(min_row=2)}
    rows = [[(cell.value, cell.data_type) for cell in row] for row in sheet.iter_rows(min_row=2)]
    for cells, values in zip(
        sheet.iter_rows(min_row=2), sorted(rows, key=lambda row: row[3]), strict=True
    ):
        for cell, (value, kind) in zip(cells, values, strict=True):
            cell.value, cell.data_type = value, kind
        answer = answers[cells[0].value].replace("_x005F_", "_")
        cells[4].value, cells[5].value = score(answer), "déjà vu; ok"
    book.save(path)


@pytest.mark.parametrize("target", ["xlsx", "ods", "xls", SEMICOLON_UTF8, SEMICOLON_WINDOWS])
def test_a_workbook_comes_back(convert, target):
    result = awkward_run()
    fill_and_sort(ca.answer_sheet(result, "ann.xlsx"))
    assert_rated(ca.human_ratings(result, convert("ann.xlsx", target)))


def test_a_workbook_keeps_its_text_and_its_drop_down(convert):
    saved = convert(ca.answer_sheet(awkward_run(), "ann.xlsx"), "xlsx")
    sheet = openpyxl.load_workbook(saved)["Ratings"]
    assert {cell.data_type for column in sheet["A:D"] for cell in column} == {"s"}
    [rule] = sheet.data_validations.dataValidation
    assert (rule.type, rule.formula1) == ("list", "Rubric!$A$1:$A$3")
    shown = read_rows(convert(saved, SEMICOLON_UTF8), delimiter=";")
    assert sorted(row["answer"] for row in shown) == sorted(AWKWARD)


def test_a_csv_comes_back_with_nothing_run_or_converted(convert):
    result = awkward_run()
    rows = read_rows(ca.answer_sheet(result, "ann.csv"))
    opened = read_rows(convert("ann.csv", SEMICOLON_UTF8, EAGER_IMPORT), delimiter=";")
    assert [row["answer"] for row in opened] == [row["answer"] for row in rows]
    for row in opened:
        row.update(score=score(row["answer"].removeprefix("'")), comment="déjà vu; ok")
    opened.sort(key=lambda row: row["answer"])
    saved = convert(write_rows("ann.csv", opened), SEMICOLON_UTF8, "--infilter=CSV:44,34,76")
    assert_rated(ca.human_ratings(result, saved))


def test_unmarked_text_would_have_been_run(convert):
    """The control: the check above can fail."""
    write_rows("bare.csv", [{"answer": "=1+1"}, {"answer": "007"}])
    opened = read_rows(convert("bare.csv", SEMICOLON_UTF8, EAGER_IMPORT))
    assert [row["answer"] for row in opened] == ["2", "7"]
