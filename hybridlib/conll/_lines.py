"""Which lines of a column file are tokens, and where its sentences end."""

import re

# Lines, each under its number in the file.
Lines = dict[int, str]

# str.splitlines would also break at characters, such as U+2028, that occur as tokens.
LINE_END = re.compile(r"\r*\n|\r")
# Joining files leaves byte-order marks in the middle. One that is a whole token stays.
_LEADING_MARK = re.compile(r"\A\ufeff|(?<=[\r\n])\ufeff(?![ \t]+\S)")
_DOCUMENT_START = re.compile(r'[ \t]*"?-DOCSTART-(?:[ \t,;"]|$)')
_METADATA = re.compile(
    r"""\#\ ?( \w[\w.:\[\]\ -]*\ =(\ [^\t]*)?  # key = value
             | new(doc|par)
             | (?<=\ )\w+\ [^\t]+\t\w+=\S*     # id 7, a tab, domain=de
             )\s*""",
    re.VERBOSE,
)
_NUMBERED_ROW = re.compile(r"[ \t]*\d+(?:[-.]\d+)*(?:[ \t]+[^ \t]+){3}")
_CONLLU_COLUMNS = 10


def token_lines(text: str, header: bool, comment: str | None) -> list[Lines]:
    """Return the lines of each sentence's tokens."""
    lines = LINE_END.split(_LEADING_MARK.sub("", text))
    # Alone on its line, a Unicode space can be a token only if the file has one column.
    one_column = not any(" " in line.strip() or "\t" in line.strip() for line in lines)
    blocks: list[Lines] = [{}]
    for number, line in enumerate(lines, start=1):
        if not line.strip(" \t" if one_column else None) or _DOCUMENT_START.match(line):
            blocks.append({})
        elif _METADATA.fullmatch(line) if comment is None else comment and line.startswith(comment):
            continue
        elif header:
            header = False
        else:
            blocks[-1][number] = line
    if not _is_numbered(blocks):
        return blocks
    if comment is None:
        blocks = [{n: line for n, line in block.items() if line[0] != "#"} for block in blocks]
    return _words_only(blocks)


def _is_numbered(blocks: list[Lines]) -> bool:
    """Tell whether the first column holds IDs. Only then is it certain that # is no word."""
    rows = [line for block in blocks for line in block.values() if line[0] != "#"]
    return all(map(_NUMBERED_ROW.match, rows)) and any(
        cells[0] in ("1", "1-1") or len(cells) >= _CONLLU_COLUMNS for cells in map(str.split, rows)
    )


def _words_only(blocks: list[Lines]) -> list[Lines]:
    """Drop CoNLL-U's ranges and empty nodes, unless most such IDs are something else."""
    fits: dict[int, bool] = {}
    for block in blocks:
        ids = {n: line.split()[0] for n, line in block.items()}
        names = {"0", *ids.values()}
        fits |= {n: _fits(name, names) for n, name in ids.items() if re.match(r"\d+[-.]", name)}
    if 2 * sum(fits.values()) <= len(fits):
        return blocks
    return [{n: line for n, line in block.items() if n not in fits} for block in blocks]


def _fits(name: str, ids: set[str]) -> bool:
    """Tell whether a range (1-2) covers words of its sentence, or a node (1.1) follows one."""
    first, second = map(int, re.split("[-.]", name)[:2])
    if "-" in name:
        return first < second and {str(first), str(second)} <= ids
    return (str(first) if second == 1 else f"{first}.{second - 1}") in ids
