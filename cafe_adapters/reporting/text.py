"""The report for a terminal."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from cafe_adapters.analysis.wording import shorten
from cafe_adapters.reporting.blocks import Table
from cafe_adapters.reporting.facts import Facts
from cafe_adapters.reporting.outline import outline, subtitle
from cafe_adapters.reporting.summary import summarise

WIDTH = 100
_TOP, _BOTTOM = 12, 3
_NARROWEST = 6
_LONGEST_CELL = 400
_GAP = "  "


def as_text(facts: Facts) -> str:
    summary = summarise(facts)
    blocks = [
        _wrap(f"{facts.title}: {subtitle(facts)}", WIDTH),
        _wrap(" ".join(summary.advice), WIDTH),
        _bullets(summary.findings, "- "),
        _bullets(summary.caveats, "! "),
    ]
    for section in outline(facts, brief=True):
        parts = [_bullets(section.sentences, "- ")] if section.sentences else []
        for table in section.tables:
            if table.in_text:
                parts.append([*[table.title] * (table.title != section.title), *_table(table)])
        if parts:
            blocks += [[f"── {section.title} ".ljust(WIDTH, "─"), *parts[0]], *parts[1:]]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _bullets(sentences: Sequence[str], mark: str) -> list[str]:
    return [
        (" " * len(mark) if at else mark) + line
        for sentence in sentences
        for at, line in enumerate(_wrap(sentence, WIDTH - len(mark)))
    ]


def _table(table: Table) -> Iterator[str]:
    rows = table.rows
    hidden = len(rows) - _TOP - _BOTTOM
    if hidden > 3:
        rows = rows[:_TOP] + rows[-_BOTTOM:]
    is_cut = any(len(cell) > _LONGEST_CELL for row in rows for cell in row)
    titles = tuple(column.title for column in table.columns)
    rows = [tuple(shorten(cell, _LONGEST_CELL) for cell in row) for row in (titles, *rows)]
    numeric = [column.numeric for column in table.columns]
    widths = _widths(rows, numeric)
    for at, row in enumerate(rows):
        if hidden > 3 and at == _TOP + 1:
            yield f"… {hidden:,} more rows, which the HTML report and the export have"
        for line in zip_longest(*map(_wrap, row, widths), fillvalue=""):
            yield _GAP.join(map(_pad, line, widths, numeric)).rstrip()
    if is_cut:
        yield "Long text is cut here. The HTML report and the export have all of it."
    if table.caption:
        yield from _wrap(table.caption, WIDTH)


def _widths(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[int]:
    """Narrow the widest columns until the table fits. Words wrap, and numbers never do."""
    columns = list(zip(*rows, strict=True))
    widths = [min(WIDTH, max(map(cell_len, column))) for column in columns]
    room = WIDTH - len(_GAP) * (len(widths) - 1)
    for break_words in (False, True):
        floors = [
            _floor(column, is_number, break_words)
            for column, is_number in zip(columns, numeric, strict=True)
        ]
        while sum(widths) > room:
            loose = [at for at, width in enumerate(widths) if width > floors[at]]
            if not loose:
                break
            widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _floor(column: Sequence[str], numeric: bool, break_words: bool) -> int:
    if numeric:
        return max(map(cell_len, [*column[0].split(), *column[1:]]))
    words = [word for cell in column for word in cell.split()]
    return _NARROWEST if break_words else max(map(cell_len, words), default=0)


def _pad(text: str, width: int, right: bool) -> str:
    space = " " * (width - cell_len(text))
    return space + text if right else text + space


def _wrap(text: str, width: int) -> list[str]:
    """As `textwrap`, but by the columns that characters fill: a Chinese one takes two."""
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in text.split():
        if lines[-1] and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, width)
    return lines[1:]
