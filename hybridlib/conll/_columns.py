"""From lines to a table, in which every row has the same number of columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from hybridlib.conll._lines import Lines

_Cells = dict[int, list[str]]

_SPACE = re.compile(r"[ \t]")
_QUOTED_CELL = re.compile(r'(?:^|[ \t])"(?:[^"\s]|"")[^\t]*"(?:[ \t]|$)|^""(?:\t"")+$')
_ESCAPED_QUOTE = re.compile(r'(?:^|[ \t])"[^"\t]*(?:""[^"\t]*)+"(?:[ \t]|$)')


def split_columns(lines: Lines, delimiter: str | None) -> dict[int, tuple[str, ...]]:
    """Return each line's values. A line of empty cells, a spreadsheet's blank row, has none."""
    separator = delimiter or _find_delimiter(lines.values())
    quoted = separator not in " \t" or _is_quoted(lines.values())
    cells = {n: _split(line, separator, quoted) for n, line in lines.items()}
    rows = {n: tuple(filter(None, [cell.strip(" ") for cell in row])) for n, row in cells.items()}
    width = _commonest(len(row) for row in rows.values() if len(row) > 1 or separator == " ")
    if separator != " ":
        labels = {row[-1] for row in rows.values() if len(row) == width > 0}
        for n, row in rows.items():
            if row and len(row) == width - 1 and set(cells[n][0]) == {" "}:
                rows[n] = (cells[n][0], *row)  # The token is itself a space.
            elif len(row) == 1 and separator == "\t" and not delimiter:
                # A row typed with spaces is accepted, unless it may be a token without its label
                # ("New York") or a remark.
                typed = tuple(_split(lines[n], " ", quoted))
                if len(typed) == width and (typed[-1] in labels or (width > 2 and typed[0] != "#")):
                    rows[n] = typed
        _refuse_gaps({n: row for n, row in cells.items() if rows[n]}, separator)
    for n, row in rows.items():
        if row and len(row) != (width or 1):
            cause = f"expected {width} columns as on other lines, but found {len(row)}"
            remedy = _remedy(cells[n], separator, lines)
            raise _fault(n, lines, f"{cause} in {lines[n]!r:.80}. {remedy}")
    return rows


def _find_delimiter(lines: Collection[str]) -> str:
    for mark in ",;":
        # Most lines of a CSV file hold its mark, and in some nothing else could part the columns.
        marked = [line for line in lines if mark in line and line.strip(mark + " \t")]
        trimmed = (line.lstrip(" ").rstrip(" \t") for line in marked)  # A token may be a space.
        unpadded = (re.sub(rf"(?<=[^ {mark}]){mark} +", mark, line) for line in trimmed)
        if 2 * len(marked) > len(lines) and not all(map(_SPACE.search, unpadded)):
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


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=counts.__getitem__, default=0)


def _refuse_gaps(cells: _Cells, delimiter: str) -> None:
    """Refuse gaps in a regular grid, since to close them would move values to other columns.

    Where rows differ in their number of cells, a run of tabs is only alignment.
    """
    filled = {
        n: [bool(token), *(bool(cell.strip(" ")) for cell in rest)]  # A space can be a token.
        for n, (token, *rest) in cells.items()
    }
    # A stray delimiter at the end of a line must not hide a grid.
    trimmed = {n: row[: len(row) - row[::-1].index(True)] for n, row in filled.items()}
    for grid in (filled, trimmed):
        if len(set(map(len, grid.values()))) == 1:
            for k, column in enumerate(zip(*grid.values())):
                if any(column) and not all(column):
                    number = list(grid)[column.index(False)]
                    raise _fault(number, cells, _empty(k, delimiter))


def _fault(number: int, numbers: Iterable[int], message: str) -> ValueError:
    if number == min(numbers):
        message += " If the line is a title, pass header=True, or its first words as comment=."
    return ValueError(f"line {number}: {message}")


def _empty(column: int, delimiter: str) -> str:
    cause = f"Column {column + 1} is empty here, but not on other lines."
    if column:
        return f"{cause} Write _ for a missing value."
    if delimiter == "\t":
        return "Its token is empty. Write _ for a missing value, or delete the row."
    return (
        f"{cause} If this CSV file numbers its sentences there, group its rows with pandas, as "
        "docs/entities.md shows. Otherwise write _ for a missing value."
    )


def _remedy(cells: list[str], delimiter: str, lines: Lines) -> str:
    """Name the likeliest reason why a row has the wrong number of columns."""
    if cells[0].startswith("#"):
        return "If it is a comment, pass its prefix, as in comment='# '."
    if delimiter == "\t" and all(re.search(r"\t\S+=|\t__[BE]OS__", row) for row in lines.values()):
        return (
            "This looks like CRFsuite's data format: a label, then any number of features. Split "
            "its lines at tabs, and give the features to HybridTagger as lists of strings."
        )
    if "" in cells:
        return _empty(cells.index(""), delimiter)
    remedy = {
        " ": "If tokens hold spaces, separate the columns with tabs, or pass their delimiter=",
        "\t": "Put a tab between every two columns",
    }.get(delimiter, f"The file is read as CSV, so put quotes round a value with {delimiter!r}")
    return f"{remedy}; write _ for a missing value."
