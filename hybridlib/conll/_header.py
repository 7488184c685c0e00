"""The lines above a column file's first token: a title, and the names of the columns."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

from hybridlib.conll._lines import MARKED, PLACEHOLDERS, Lines, fault
from hybridlib.tags._labels import parse

_COLUMN_NAME = re.compile(
    r"""(\w{2,}[_-])?  # as in ner_tags, but not B-ENTITY
        ( id | index | sentence | word | token | form | text | lemma | [ux]?pos | feats | head
        | deprel | deps | misc | chunk | ner? | entity | iob2? | bio | tag | label | class | gold
        | pred(icted|iction)? )s?""",
    re.IGNORECASE | re.VERBOSE,
)
_TOP = 8  # How many lines may be a title and a header.
_FIRST_IDS = ("0", "1", "1-1", "1-2")  # A row that is numbered so is a token.
_MANY = 50  # Among so many rows, it is hardly by chance that only the first has a label of its own.


class _Fields:
    """The lines that are left, cut at anything that may part columns: a title has no delimiter."""

    def __init__(self, lines: Lines, delimiter: str | None) -> None:
        self.lines = dict(lines)
        self._field = re.compile(rf'[^\s,;"|{re.escape(delimiter or "")}]+')

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        for n, line in self.lines.items():
            if row := self._field.findall(line):
                yield n, row

    def drop(self, numbers: list[int]) -> Lines:
        """Remove these lines, and return them."""
        return {n: self.lines.pop(n) for n in numbers}

    def has_own_label(self, row: list[str]) -> bool:
        """Tell whether there are other rows, and none of them ends as this one does."""
        ends_alike = (other[-1] == row[-1] for _, other in self if other != row)
        return any(other != row for _, other in self) and not any(ends_alike)


def find_header(lines: Lines, header: bool | None, delimiter: str | None) -> Lines:
    """Return the lines to leave out. One that may or may not be data is an error."""
    if header is False:
        return {}
    rows = _Fields(lines, delimiter)
    dropped: Lines = {}
    for n, row in list(islice(rows, 2 if header else 1)):
        if _is_header(row, rows):
            # Files that were joined repeat their header.
            dropped |= rows.drop([m for m, other in rows if other == row])
            break
        if header and not dropped:
            dropped = rows.drop([n])

    if number := _with_names(rows) or _without_label(rows):
        position = [n for n, _ in rows].index(number)
        remedy = "delete the lines above it" if position else "delete it"
        if not dropped and position <= 1:
            remedy = "pass header=True"  # It skips one title, and a header below that.
        raise fault(
            number,
            f"{rows.lines[number]!r:.80} looks like a title or the names of the columns. If it is, "
            f"{remedy}. If the file has neither, pass header=False.",
        )
    return dropped


def _is_header(row: list[str], rows: _Fields) -> bool:
    """Tell whether a row is surely a header: it holds only names, and the last is no label."""
    names = [field for field in row if field != "#"]
    return len(names) > 1 and all(map(_COLUMN_NAME.fullmatch, names)) and rows.has_own_label(row)


def _unmarked(rows: _Fields) -> Iterator[tuple[int, list[str]]]:
    """Skip the lines of markup or that start with #, which are judged later as comments."""
    return ((n, row) for n, row in rows if not MARKED.match(rows.lines[n]))


def _with_names(rows: _Fields) -> int | None:
    """Find a first row that is half made of names of columns, or a header below a title."""
    for position, (n, row) in enumerate(islice(_unmarked(rows), _TOP)):
        if row[0] in _FIRST_IDS:
            break
        names = [field for field in row if _COLUMN_NAME.fullmatch(field)]
        has_names = position == 0 and len(names) > 1 and 2 * len(names) >= len(row)
        if (has_names and (row[-1] in names or rows.has_own_label(row))) or _is_header(row, rows):
            return n
    return None


def _without_label(rows: _Fields) -> int | None:
    """Find a first row whose last field is not of a kind with the labels below it."""
    unmarked = _unmarked(rows)
    number, first = next(unmarked, (0, []))
    if not first or first[0] in _FIRST_IDS or first[-1] in PLACEHOLDERS or parse(first[-1]):
        return None
    if rows.lines[number].count('"') % 2 or not rows.has_own_label(first):
        return None  # A lone quote may open a value that ends below, which has its own error.
    labels = [row[-1] for _, row in unmarked if row != first]
    if len(labels) >= _MANY and min(Counter(labels).values()) > 1:
        return number
    n_untagged = len(list(takewhile(lambda label: not parse(label), labels[:_TOP])))
    tags = list(map(parse, set(labels[n_untagged:])))
    return number if all(tags) and any(tag and tag.type for tag in tags) else None
