"""Which lines of a column file are tokens, and where its sentences end."""

import re
from itertools import pairwise

# Lines, each under its number in the file.
Lines = dict[int, str]

PLACEHOLDERS = ("_", "#")  # As a last field, these are labels in any file.
# str.splitlines would also break at characters, such as U+2028, that occur as tokens.
LINE_END = re.compile(r"\r*\n|\r")
# Joining files leaves byte-order marks in the middle. One that is a whole token stays.
_LEADING_MARK = re.compile(r"\A\ufeff|(?<=[\r\n])\ufeff(?![ \t]+\S)")
_DOCUMENT_EDGE = re.compile(r'[ \t]*"?-DOCSTART-(?:[ \t,;"]|$)|#(?:begin|end) document\b')
_DECLARED_COLUMNS = re.compile(r"# ?global\.columns ?=(.*)")
_METADATA = re.compile(
    r"""\#\ ?( \w[\w.:\[\]\ -]*\ =(\ [^\t]*)?  # key = value
             | new(doc|par)
             | (?<=\ )\w+\ [^\t]+\t\w+=\S*     # id 7, a tab, domain=de
             )\s*""",
    re.VERBOSE,
)
# A line that starts with #, or is markup such as <BODY> or <DOCNO> 7 </DOCNO>.
MARKED = re.compile(r"#|<[^<>\s][^<>\t]*>(.*</\w+>)?[\s,;]*$")
_ID = re.compile(r"\d+(?:[-.]\d+)*")
_RANGE_OR_NODE = re.compile(r"\d+[-.]\d")
_CONLLU_COLUMNS = 10
_FEWEST_WITH_ID = 4  # In a narrower file, a first column of numbers may well be the words.


def fault(number: int, message: str) -> ValueError:
    """Return the error for a line. `read_conll` puts the file's name before it."""
    return ValueError(f"line {number}: {message}")


def paragraphs_of(text: str) -> list[Lines]:
    """Return the runs of lines between blank ones."""
    lines = LINE_END.split(_LEADING_MARK.sub("", text))
    # Alone on its line, a Unicode space can be a token only if the file has one column.
    one_column = not any(" " in line.strip() or "\t" in line.strip() for line in lines)
    paragraphs: list[Lines] = [{}]
    for number, line in enumerate(lines, start=1):
        if not line.strip(" \t" if one_column else None) or _DOCUMENT_EDGE.match(line):
            paragraphs.append({})
        else:
            paragraphs[-1][number] = line
    return paragraphs


def joined(paragraphs: list[Lines]) -> Lines:
    """Return the lines of all the paragraphs."""
    return {n: line for paragraph in paragraphs for n, line in paragraph.items()}


def without(paragraphs: list[Lines], numbers: set[int]) -> list[Lines]:
    """Return the paragraphs without these lines."""
    return [
        {n: line for n, line in paragraph.items() if n not in numbers} for paragraph in paragraphs
    ]


def sure_comments(lines: Lines, comment: str | None) -> Lines:
    """Return the lines that start with `comment` or, without one, are CoNLL-U's metadata."""
    if comment is None:
        return {n: line for n, line in lines.items() if _METADATA.fullmatch(line)}
    return {n: line for n, line in lines.items() if comment and line.startswith(comment)}


def non_words(text: str, paragraphs: list[Lines], comment: str | None) -> set[int]:
    """Return the comments, ranges and empty nodes of a file that numbers its words, as CoNLL-U."""
    lines = joined(paragraphs)
    marked = {n for n, line in lines.items() if line.startswith("#")}
    declared = _DECLARED_COLUMNS.match(text.lstrip("\ufeff \r\n"))
    columns = declared[1].split() if declared else []
    if "ID" in columns:
        k = columns.index("ID")
        rows = {n: line.split("\t" if "\t" in line else None) for n, line in lines.items()}
        found = {n for n, row in rows.items() if len(row) > k and _RANGE_OR_NODE.match(row[k])}
        return found | marked if k == 0 and comment is None else found
    if not _is_numbered([line for n, line in lines.items() if n not in marked]):
        return set()
    found = _ranges_and_nodes(without(paragraphs, marked))
    return found | marked if comment is None else found


def _is_numbered(lines: list[str]) -> bool:
    """Tell whether the first column holds IDs. Only then is it certain that # is no word."""
    if not all(_ID.fullmatch("".join(line.split()[:1])) for line in lines):
        return False
    rows = [line.split() for line in lines]
    width = min(map(len, rows), default=0)
    if width > 1 and any(row[0].startswith(f"{below[0]}-") for row, below in pairwise(rows)):
        return True  # A range stands right above its first word.
    return width >= _FEWEST_WITH_ID and any(
        row[0] in ("1", "1-1") or len(row) >= _CONLLU_COLUMNS for row in rows
    )


def _ranges_and_nodes(paragraphs: list[Lines]) -> set[int]:
    """Return CoNLL-U's ranges and empty nodes, unless most such IDs are something else."""
    fits: dict[int, bool] = {}
    for paragraph in paragraphs:
        ids = {n: line.split()[0] for n, line in paragraph.items()}
        names = {"0", *ids.values()}
        fits |= {n: _fits(name, names) for n, name in ids.items() if _RANGE_OR_NODE.match(name)}
    return set(fits) if 2 * sum(fits.values()) > len(fits) else set()


def _fits(name: str, ids: set[str]) -> bool:
    """Tell whether a range (1-2) covers words of its sentence, or a node (1.1) follows one."""
    first, second = map(int, re.split("[-.]", name)[:2])
    if "-" in name:
        return first < second and {str(first), str(second)} <= ids
    return (str(first) if second == 1 else f"{first}.{second - 1}") in ids
