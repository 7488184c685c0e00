"""From lines to a table, in which every row has the same number of columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from hybridlib.conll import _faults
from hybridlib.conll._faults import Cells, Fields
from hybridlib.conll._lines import MARKED, Lines, fault
from hybridlib.tags._labels import parse

_SPACE = re.compile(r"[ \t]")
_QUOTED_CELL = re.compile(r'(?:^|[ \t])"(?:[^"\s]|"")[^\t]*"(?:[ \t]|$)|^""(?:\t"")+$')
_ESCAPED_QUOTE = re.compile(r'(?:^|[ \t])"[^"\t]*(?:""[^"\t]*)+"(?:[ \t]|$)')


def split_columns(
    lines: Lines, header: Lines, comments: Lines, delimiter: str | None, comment: str | None
) -> Fields:
    """Return each line's values. A line of empty cells, a spreadsheet's blank row, has none."""
    if not delimiter:
        _faults.refuse_inline_tags(lines)
    separator = delimiter or _find_delimiter(lines.values())
    quoted = separator not in " \t" or _is_quoted(lines.values())
    cells = {n: _split(line, separator, quoted) for n, line in lines.items()}
    rows = {n: tuple(filter(None, [cell.strip(" ") for cell in row])) for n, row in cells.items()}
    width = _width(lines, rows, separator)
    if separator != " ":
        rows |= _with_space_tokens(cells, rows, width)
    if separator == "\t" and not delimiter:
        rows |= _typed_with_spaces(lines, rows, width, quoted)

    ragged = [n for n, row in rows.items() if row and len(row) != width]
    _faults.refuse_line_breaks(lines, separator, ragged)
    _faults.refuse_comments(lines, rows, ragged, comments, comment)
    if separator != " ":
        _faults.refuse_gaps({n: row for n, row in cells.items() if rows[n]}, separator)
    if ragged:
        cause = f"expected {width} columns as on other lines, but found {len(rows[ragged[0]])}"
        _faults.refuse_width(ragged[0], lines, cells, separator, cause)
    _refuse_empty_column(header, lines, separator, width)
    return rows


def _find_delimiter(lines: Collection[str]) -> str:
    rows = [line for line in lines if not MARKED.match(line)] or lines
    for mark in ",;":
        # Most lines of a CSV file hold its mark, and in some nothing else could part the columns.
        marked = [line for line in rows if mark in line and line.strip(mark + " \t")]
        trimmed = (line.lstrip(" ").rstrip(" \t") for line in marked)  # A token may be a space.
        unpadded = (re.sub(rf"(?<=[^ {mark}]){mark} +", mark, line) for line in trimmed)
        if 2 * len(marked) > len(rows) and not all(map(_SPACE.search, unpadded)):
            return mark
    return "\t" if any("\t" in line.strip(" \t") for line in lines) else " "


def _is_quoted(lines: Collection[str]) -> bool:
    """Tell whether quotes wrap a cell of every row, as R writes, or only escape other quotes."""
    with_quotes = [line for line in lines if '"' in line]
    return all(map(_QUOTED_CELL.search, lines)) or all(map(_ESCAPED_QUOTE.search, with_quotes))


def _split(line: str, delimiter: str, quoted: bool) -> list[str]:
    spaced = delimiter == " "
    line = line.strip(" \t") if spaced else line
    if quoted and '"' in line:
        with suppress(csv.Error):  # A quote that opens no cell is text.
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return list(filter(None, line.split(" "))) if spaced else line.split(delimiter)


def _width(lines: Lines, rows: Fields, separator: str) -> int:
    """Return the commonest number of values. Comments and remarks have a say only if all are."""
    widths = {n: len(row) for n, row in rows.items() if len(row) > 1 or separator == " "}
    unmarked = [width for n, width in widths.items() if not MARKED.match(lines[n])]
    counts = Counter(unmarked or widths.values())
    return max(counts, key=counts.__getitem__, default=1)


def _with_space_tokens(cells: Cells, rows: Fields, width: int) -> Fields:
    """Return the rows whose token is itself a space."""
    return {
        n: (cells[n][0], *row)
        for n, row in rows.items()
        if row and len(row) == width - 1 and set(cells[n][0]) == {" "}
    }


def _typed_with_spaces(lines: Lines, rows: Fields, width: int, quoted: bool) -> Fields:
    """Return the rows that have spaces for tabs, if a label shows that they are tokens."""
    labels = {row[-1] for row in rows.values() if len(row) == width}
    typed = {n: tuple(_split(lines[n], " ", quoted)) for n, row in rows.items() if len(row) == 1}
    return {
        n: row
        for n, row in typed.items()
        if len(row) == width
        and (row[-1] in labels or (width > 2 and row[0] != "#" and parse(row[-1])))
    }


def _refuse_empty_column(header: Lines, lines: Lines, separator: str, width: int) -> None:
    """Refuse a column that has a name and no values, since those after it would take its place."""
    for number, line in header.items():
        mark = "\t" if "\t" in line else separator
        names = _split(line, mark, quoted=True)
        if mark == " " or not lines or len(list(filter(None, names))) <= width:
            continue
        for k, name in enumerate(names[:-1]):
            column = (_split(row, mark, quoted=True)[k : k + 1] for row in lines.values())
            if name and all(cell == [""] for cell in column):
                message = f"Column {k + 1}, {name!r}, is empty in every row. Fill it, or delete it."
                raise fault(number, message)
