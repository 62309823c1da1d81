"""Writing a rating sheet as CSV or xlsx, in which every text stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

from cafe_adapters.errors import InputError
from cafe_adapters.files.cells import reads_as_formula
from cafe_adapters.files.table import fold
from cafe_adapters.rating.prompts import evidence_text, rubric_text
from cafe_adapters.rating.rater import Case
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.values import as_text, valid_text

_OWN_COLUMNS = ("key", "question", "answer", "score", "comment", "rater", "rubric")
_WIDTHS = {"key": 21, "question": 40, "answer": 60, "score": 9, "comment": 30}
_EVIDENCE_WIDTH = 45
_LONGEST_CELL = 32_000  # Excel's limit is 32,767 UTF-16 units
_CUT = " [The rest does not fit in a cell. A CSV sheet has the whole text.]"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+"
# What a spreadsheet would show otherwise than it was written: 007, 3/4, 1e5, May 5, true.
_CONVERTED = re.compile(
    rf"(?![1-9]\d{{0,10}}$|0$)(?=.*\d)(?:[\d\s.,:/%$€£()+\-et]|[ap]m|{_MONTH})++|\s*(?:true|false)\s*",
    re.IGNORECASE,
)


def check_destination(path: Path) -> None:
    """Refuse a path that a sheet cannot or must not be written to."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"A sheet's name must end in .xlsx or .csv, not {path.name!r}.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold ratings. Choose another name, or delete it.")


def write_sheet(path: Path, cases: dict[str, Case], rubric: Rubric, needs: Sequence[str]) -> None:
    """Write a row for each key, which shows what `needs` names beside the question and answer."""
    titles = [f"item {name}" if fold(name) in _OWN_COLUMNS else name for name in needs]
    rows = [["key", "question", *titles, "answer", "score", "comment"]]
    for key, case in cases.items():
        evidence = [evidence_text(case, name) for name in needs]
        texts = [as_text(case.item["text"]), *evidence, case.answer]
        rows.append([key, *map(valid_text, texts), "", ""])
    content = _csv(rows, rubric) if path.suffix.lower() == ".csv" else _workbook(rows, rubric)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _csv(rows: list[list[str]], rubric: Rubric) -> bytes:
    text = io.StringIO()
    # All quoted, since spreadsheets also split at a bare semicolon or tab.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    # The rubric is on every row, where sorting cannot move it out of sight.
    guide = " | ".join(rubric_text(rubric).splitlines())
    for number, row in enumerate(rows):
        writer.writerow([*map(_as_csv_text, row), guide if number else "rubric"])
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes a legacy encoding


def _as_csv_text(text: str) -> str:
    text = _NOT_XML.sub("\ufffd", text)
    return f"'{text}" if reads_as_formula(text) or _CONVERTED.fullmatch(text) else text


def _workbook(rows: list[list[str]], rubric: Rubric) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import Cell, WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook(write_only=True)
    sheet, guide = book.create_sheet("Ratings"), book.create_sheet("Rubric")
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)

    def text_cell(text: str, *, title: bool = False) -> Cell:
        cell = WriteOnlyCell(sheet, _as_cell_text(text) or None)
        cell.alignment = wrapped
        if text:
            # The prefix keeps it text even after someone edits the cell.
            cell.data_type, cell.quotePrefix = "s", True
        if title:
            cell.font = bold
        return cell

    guide.column_dimensions["B"].width = 100
    # The scores stand in cells, since a list in the rule itself is limited to 255 characters.
    for score, description in rubric.levels.items():
        guide.append([score, text_cell(description)])
    guide.append([None, text_cell(rubric_text(rubric), title=True)])

    if rubric.scale == "numeric":
        rule = DataValidation("decimal", formula1=str(rubric.low), formula2=str(rubric.high))
    else:
        rule = DataValidation("list", formula1=f"Rubric!$A$1:$A${len(rubric.levels)}")
    rule.allow_blank = rule.showErrorMessage = rule.showInputMessage = True
    rule.error = f"The score is {rubric.allowed}."[:255]
    rule.prompt = _NOT_XML.sub("", f"See the Rubric tab. {rubric.instruction} {rule.error}")[:255]
    column = get_column_letter(rows[0].index("score") + 1)
    rule.add(f"{column}2:{column}{len(rows)}")
    sheet.data_validations.append(rule)

    widths = [_WIDTHS.get(title, _EVIDENCE_WIDTH) for title in rows[0]]
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(widths))}{len(rows)}"
    for number, row in enumerate(rows, 1):
        sheet.row_dimensions[number].height = min(409, 15 * max(map(_lines, row, widths)) + 3)
        sheet.append([text_cell(text, title=number == 1) for text in row])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _as_cell_text(text: str) -> str:
    # In a workbook, _x0041_ spells "A" unless its underscore is spelled that way too.
    text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", _NOT_XML.sub("\ufffd", text))
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _LONGEST_CELL:
        return text
    return units[: 2 * _LONGEST_CELL].decode("utf-16-le", errors="ignore") + _CUT


def _lines(text: str, width: int) -> int:
    return sum(math.ceil(1.1 * len(line) / width) or 1 for line in text.split("\n"))
