"""Files whose rows make no table, or a misleading one. Each error names the likeliest cause."""

import os
import re
from itertools import pairwise

from hybridlib.conll._lines import MARKED, PLACEHOLDERS, Lines, fault
from hybridlib.tags._labels import parse

Cells = dict[int, list[str]]  # What lies between each line's delimiters, empty or not.
Fields = dict[int, tuple[str, ...]]  # Each line's values.


def refuse_inline_tags(lines: Lines) -> None:
    """Refuse lines such as Ada|N|I-PER left|V|O, whose spaces part tokens and not columns."""
    for mark in "|/_":
        tagged = re.compile(rf"\S+[{mark}]\S+")
        if lines and all(all(map(tagged.fullmatch, line.split())) for line in lines.values()):
            tokens = [token for line in lines.values() for token in line.split()]
            if len(tokens) > len(lines):
                n_marks = min(token.count(mark) for token in tokens)
                raise fault(
                    min(lines),
                    f"Each line is a sentence of tokens such as {tokens[0]!r:.40}, so this is no "
                    f"column file. Read it with [[tuple(token.rsplit({mark!r}, {n_marks})) for "
                    "token in line.split()] for line in file if line.strip()]",
                )
            if mark == "|":
                raise fault(
                    min(lines),
                    "Every line holds a |. If it parts the columns, pass delimiter='|'. If the "
                    "file has one column, pass delimiter=' '.",
                )


def refuse_line_breaks(lines: Lines, separator: str, ragged: list[int]) -> None:
    """Refuse a quoted value that goes on in the next line, as a CSV writer allows."""
    mark = re.escape(separator)
    opens = re.compile(rf'(?:^|{mark})"(?!{mark})(?:[^"]|"")*$')
    closes = re.compile(rf'(?:[^"]|"")*"(?:{mark}|$)')
    for first, last in pairwise(n for n, line in lines.items() if line.count('"') % 2):
        if not (opens.search(lines[first]) and closes.match(lines[last])):
            continue
        message = (
            f"A quoted value holds a line break, and ends on line {last}. A token must fit on "
            "one line, so replace the break, as by a space or \\n."
        )
        if odd := [n for n in (first, last) if n in ragged]:
            # Whole rows between the two quotes show that both are text.
            if all(n in ragged or n not in lines for n in range(first + 1, last)):
                raise fault(
                    first,
                    f"{message} If the quotes are text, line {odd[0]} has the wrong number of "
                    "columns: write _ for a missing value.",
                )
        # Among tabs and spaces, quotes are text if the rows are whole. So is a quote by itself.
        elif separator not in " \t" and not lines[first].endswith('"'):
            raise fault(first, f'{message} If the quotes are text, write "a as """a", as CSV does.')


def refuse_comments(
    lines: Lines, rows: Fields, ragged: list[int], dropped: Lines, comment: str | None
) -> None:
    """Refuse marked lines that have the wrong width or a strange label.

    Any comment= that is offered must also cover the comments that were `dropped` without it.
    """
    marked = {n for n, line in lines.items() if MARKED.match(line) and rows[n]}
    remarks = marked.intersection(ragged)
    if marked and comment != "":
        strange = _strangely_labelled(lines, rows, marked)
        # A caller who says what starts a comment has said that any other # is a token.
        remarks |= {n for n in strange if comment is None or not lines[n].startswith("#")}
    if remarks:
        first = min(remarks)
        tokens = [line for n, line in lines.items() if n not in remarks]
        prefix = _prefix([*dropped.values(), *(lines[n] for n in remarks)], tokens)
        remedy = "delete the comments: no comment= would tell them from the tokens"
        token = "give it every column" if first in ragged else "pass comment=''"
        raise fault(
            first,
            f"{lines[first]!r:.80} looks like a comment. If it is, "
            f"{f'pass comment={prefix!r}' if prefix else remedy}. If it is a token, {token}.",
        )


def _prefix(comments: list[str], tokens: list[str]) -> str | None:
    """Return an opening that every comment has and no token has, if there is one."""
    openings = [" ".join(line.split(" ")[:2]) for line in comments]
    shared = os.path.commonprefix(openings)  # noqa: RUF071  These are no paths.
    # A lone # is a token in many corpora, so it is left its next word for the sake of other files.
    offers = [mark for mark in ("<", "##", "## ") if shared.startswith(mark)] + [shared]
    return next((p for p in offers if p and not any(t.startswith(p) for t in tokens)), None)


def _strangely_labelled(lines: Lines, rows: Fields, marked: set[int]) -> set[int]:
    """Return the lines, among the marked ones, whose last word is no label of the file."""
    labels = {row[-1] for n, row in rows.items() if row and n not in marked}
    if not all(map(parse, labels)):
        # Hashtags may have a label of their own, and then some lie inside a sentence.
        labels |= {rows[n][-1] for n in marked if n - 1 in lines and n - 1 not in marked}
    return {
        n
        for n in marked
        if len(rows[n]) > 1
        and (lines[n].startswith("# ") or "\t" not in lines[n])
        and not (rows[n][-1] in labels or rows[n][-1] in PLACEHOLDERS or parse(rows[n][-1]))
    }


def refuse_gaps(cells: Cells, separator: str) -> None:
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
                    raise fault(number, _empty(k, separator) + _if_title(number, min(cells)))


def refuse_sentence_column(header: Lines) -> None:
    """Refuse a file without blank lines if its header shows that a column parts the sentences."""
    for number, line in header.items():
        if re.search(r"\bsent(ence|_)", line, re.IGNORECASE):
            raise fault(
                number,
                "This file numbers its sentences in a column. Group its rows with pandas, as "
                "docs/columns.md shows, or pass header=True to read them as one sentence.",
            )


def refuse_width(number: int, lines: Lines, cells: Cells, separator: str, cause: str) -> None:
    """Refuse a row that has the wrong number of columns."""
    remedy = {
        " ": "If tokens hold spaces, separate the columns with tabs, or pass their delimiter=",
        "\t": "Put a tab between every two columns",
    }.get(separator, f"The file is read as CSV, so put quotes round a value with {separator!r}")
    remedy += "; write _ for a missing value."
    if separator == "\t" and all(re.search(r"\t\S+=|\t__[BE]OS__", row) for row in lines.values()):
        remedy = (
            "This looks like CRFsuite's data format: a label, then any number of features. Split "
            "its lines at tabs, and give the features to HybridTagger as lists of strings."
        )
    elif separator == "\t" and re.search(r'(?:^|\t)"[^"\t]+\t[^"]*"(?:\t|$)', lines[number]):
        remedy = "A quoted value holds a tab. Replace the tab, or save the file as CSV."
    elif "" in cells[number]:
        remedy = _empty(cells[number].index(""), separator)
    elif number - 1 not in lines and len(cells.get(number + 1, ())) == len(cells[number]):
        remedy = (
            "If each sentence has its own number of columns, as in CoNLL-2005 and CoNLL-2009, "
            f"keep only those that all have. Otherwise: {remedy}"
        )
    message = f"{cause} in {lines[number]!r:.80}. {remedy}"
    raise fault(number, message + _if_title(number, min(lines)))


def _if_title(number: int, first: int) -> str:
    return " If the line is a title, delete it, or pass header=True." if number == first else ""


def _empty(column: int, separator: str) -> str:
    cause = f"Column {column + 1} is empty here, but not on other lines."
    if column:
        return f"{cause} Write _ for a missing value."
    if separator == "\t":
        return "Its token is empty. Write _ for a missing value, or delete the row."
    return (
        f"{cause} If this CSV file numbers its sentences there, group its rows with pandas, as "
        "docs/columns.md shows. Otherwise write _ for a missing value."
    )
