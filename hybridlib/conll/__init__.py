"""Read column files, and turn words and part-of-speech tags into chunking features."""

import gzip
import json
import os
import re
import zlib
from collections import Counter
from pathlib import Path

from hybridlib.conll._chunking import chunk_features

__all__ = ["chunk_features", "read_conll"]

# str.splitlines would also break at characters, such as U+2028, that occur as tokens.
_LINE_END = re.compile(r"\r*\n|\r")
# Joining files leaves byte-order marks in the middle. One that is a whole token stays.
_LEADING_MARK = re.compile(r"\A\ufeff|(?<=[\r\n])\ufeff(?![ \t]+\S)")
_DOCUMENT_START = re.compile(r"[ \t]*-DOCSTART-(?:[ \t]|$)")
_METADATA = re.compile(r"# ?(?:\w[\w.:\[\] -]* =(?: |$)|new(?:doc|par) *$)")
_NUMBERED_ROW = re.compile(r"[ \t]*\d+(?:[-.]\d+)?(?:[ \t]+[^ \t]+){3}")
_CONLLU_COLUMNS = 10
_FIRST_NUMBER = re.compile(r"[ \t]*(?:1|1-\d+|0\.1)[ \t]")
_RANGE_OR_EMPTY_NODE = re.compile(r"[ \t]*\d+[-.]\d+[ \t]")

# The lines of one sentence, each under its number in the file.
_Block = dict[int, str]


def read_conll(
    path: str | os.PathLike[str], encoding: str | None = None
) -> list[list[tuple[str, ...]]]:
    """Read a file that has one token on each line and a blank line between sentences.

    Columns are split at tabs if the file has any between its values, and otherwise at spaces.
    ``-DOCSTART-`` rows are left out, as are CoNLL-U's comments, multiword ranges and empty nodes.
    A ``#`` token is kept.

    Parameters
    ----------
    path : str or path-like
        The file, plain or gzipped.
    encoding : str, optional
        The text's encoding. By default UTF-8, UTF-16 or UTF-32, as its first bytes say.

    Returns
    -------
    list of list of tuple of str
        For each sentence, for each token, its columns.

    Raises
    ------
    ValueError
        If the file cannot be decoded, or its rows differ in their number of columns. The message
        names the file and the line.
    """
    blocks = _token_lines(_blocks(_read_text(path, encoding)))
    lines = {number: line for block in blocks for number, line in block.items()}
    rows = _split_columns(lines, path)
    return [[rows[number] for number in block] for block in blocks]


def _read_text(path: str | os.PathLike[str], encoding: str | None) -> str:
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}). Get it again.") from None
    encoding = encoding or json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        readable = error.object[: error.start].decode(encoding, "replace")
        cause, guess = f"byte {error.object[error.start]:#04x}", "cp1252"
    else:
        # UTF-16 without its mark often passes for UTF-8, but leaves NULs behind.
        if "\0" not in text:
            return text.rstrip("\x1a")
        readable = text[: text.index("\0")]
        cause, guess = "a NUL character", "utf-16-le" if readable else "utf-16-be"
    raise ValueError(
        f"{path}, line {len(_LINE_END.split(readable))}: {cause} does not belong in "
        f"{encoding.upper()} text. Pass the file's encoding, such as encoding={guess!r}, or save "
        "it as UTF-8."
    )


def _blocks(text: str) -> list[_Block]:
    """Group the lines into sentences."""
    lines = _LINE_END.split(_LEADING_MARK.sub("", text))
    # Alone on its line, a Unicode space can be a token only if the file has one column.
    one_column = not any(" " in line.strip() or "\t" in line.strip() for line in lines)
    spaces = " \t" if one_column else None
    blocks: list[_Block] = [{}]
    for number, line in enumerate(lines, start=1):
        if line.strip(spaces) and not _DOCUMENT_START.match(line):
            blocks[-1][number] = line
        elif blocks[-1]:
            blocks.append({})
    return blocks


def _token_lines(blocks: list[_Block]) -> list[_Block]:
    """Drop the lines that are not tokens.

    Only where rows are numbered, as in CoNLL-U, is it certain that ``#``, ``1-2`` and ``1.1`` are
    not words. Elsewhere a comment must have the form ``# key = value``.
    """
    sentences = [[line for line in block.values() if line[0] != "#"] for block in blocks]
    numbered = any(sentences) and all(_is_numbered(rows) for rows in sentences if rows)

    def is_token(line: str) -> bool:
        if numbered:
            return not (line.startswith("#") or _RANGE_OR_EMPTY_NODE.match(line))
        return "\t" in line.rstrip() or not _METADATA.match(line)

    kept = ({n: line for n, line in block.items() if is_token(line)} for block in blocks)
    return [block for block in kept if block]


def _is_numbered(rows: list[str]) -> bool:
    """Tell whether a sentence's first column holds IDs, rather than words that are numbers."""
    if not all(map(_NUMBERED_ROW.match, rows)):
        return False
    if all(len(row.split()) >= _CONLLU_COLUMNS for row in rows):
        return True
    ids = {row.split()[0] for row in rows}

    def fits(name: str) -> bool:
        if "-" in name:
            first, last = name.split("-")
            return {first, last} <= ids and int(first) < int(last)
        word, _, node = name.partition(".")
        if node in ("", "1"):
            return word == "0" or word in ids
        return f"{word}.{int(node) - 1}" in ids

    return bool(_FIRST_NUMBER.match(rows[0])) and all(map(fits, ids))


def _split_columns(lines: _Block, path: str | os.PathLike[str]) -> dict[int, tuple[str, ...]]:
    """Split every line, and insist that all have the same number of columns."""
    tabbed = any("\t" in line.strip(" \t") for line in lines.values())
    rows = _split_at_tabs(lines, path) if tabbed else _split_at_spaces(lines)
    widths = Counter(map(len, rows.values()))
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        number = next(n for n, row in rows.items() if len(row) != usual)
        remedy = (
            "Put a tab between every two columns"
            if tabbed
            else "If tokens hold spaces, separate the columns with tabs"
        )
        raise ValueError(
            f"{path}, line {number}: expected {usual} columns as on other lines, but found "
            f"{len(rows[number])} in {lines[number]!r:.80}. {remedy}; write _ for a missing value."
        )
    return rows


def _split_at_spaces(lines: _Block) -> dict[int, tuple[str, ...]]:
    return {n: tuple(filter(None, line.strip("\t ").split(" "))) for n, line in lines.items()}


def _split_at_tabs(lines: _Block, path: str | os.PathLike[str]) -> dict[int, tuple[str, ...]]:
    cells = {n: [cell.strip(" ") for cell in line.split("\t")] for n, line in lines.items()}
    rows = {n: tuple(filter(None, row)) for n, row in cells.items()}
    width = Counter(len(row) for row in rows.values() if len(row) > 1).most_common(1)[0][0]
    labels = {row[-1] for row in rows.values() if len(row) == width}
    for n, row in rows.items():
        if len(row) == width - 1 and re.match(" +\t", lines[n]):
            rows[n] = (lines[n].partition("\t")[0], *row)  # The token is itself a space.
        elif len(row) == 1:
            # A row typed with spaces is accepted, unless it may be a token without its label
            # ("New York") or a remark.
            typed = _split_at_spaces({n: lines[n]})[n]
            if len(typed) == width and (typed[-1] in labels or (width > 2 and typed[0] != "#")):
                rows[n] = typed
    _refuse_empty_cells(cells, path)
    # A stray tab at the end of a line must not hide a grid.
    _refuse_empty_cells(
        {n: "\t".join(row).rstrip("\t").split("\t") for n, row in cells.items()}, path
    )
    return rows


def _refuse_empty_cells(cells: dict[int, list[str]], path: str | os.PathLike[str]) -> None:
    """Refuse gaps in a regular grid, since to close them would move values to other columns.

    Where rows differ in their number of tabs, a run of tabs is only alignment.
    """
    if len({len(row) for row in cells.values()}) == 1:
        for column in list(zip(*cells.values(), strict=True))[1:]:
            if any(column) and not all(column):
                raise ValueError(
                    f"{path}, line {list(cells)[column.index('')]}: a column is empty here, but "
                    "not on other lines. Write _ for a missing value."
                )
