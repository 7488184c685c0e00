"""From a column file to its sentences."""

import gzip
import json
import os
import re
import zlib
from itertools import groupby
from pathlib import Path
from typing import IO

from hybridlib.conll._columns import split_columns
from hybridlib.conll._faults import refuse_sentence_column
from hybridlib.conll._header import find_header
from hybridlib.conll._lines import (
    LINE_END,
    fault,
    joined,
    non_words,
    paragraphs_of,
    sure_comments,
    without,
)

_CONLL_2012 = re.compile(r"^\ufeff?#begin document\b", re.MULTILINE)


def read_conll(
    path: str | os.PathLike[str] | IO[str] | IO[bytes],
    encoding: str | None = None,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    comment: str | None = None,
) -> list[list[tuple[str, ...]]]:
    """Read a file that has one token on each line and a blank line between sentences.

    ``-DOCSTART-`` rows are left out, as are CoNLL-U's multiword ranges and empty nodes. In
    CoNLL-2012's files, which have a column for each predicate, each sentence has its own width.

    Parameters
    ----------
    path : str, path-like or open file
        The file, plain or gzipped.
    encoding : str, optional
        The text's encoding. By default UTF-8, UTF-16 or UTF-32, as its first bytes say.
    delimiter : str, optional
        The character between columns, where ``" "`` stands for any run of spaces. By default a
        comma or a semicolon if the file is plainly CSV, else a tab if it has any, else spaces.
    header : bool, optional
        Whether to skip the first row, and the names of the columns if they follow it. By default
        it is skipped if it holds only such names, and is an error if it may be a header or a title.
    comment : str, optional
        Lines that start with this are left out, and ``""`` leaves none out. By default comments
        in the style of CoNLL-U are left out, and a ``#`` token is kept.

    Returns
    -------
    list of list of tuple of str
        For each sentence, for each token, its columns.

    Raises
    ------
    ValueError
        If the file cannot be decoded, or its rows make no table. The message names the file and
        the line.
    """
    if not (delimiter is None or (isinstance(delimiter, str) and len(delimiter) == 1)):
        raise ValueError(f"delimiter must be one character, such as ','; got {delimiter!r}.")
    if not isinstance(header, bool | None):
        raise ValueError(f"header must be True, False or None; got {header!r}.")
    if not isinstance(comment, str | None):
        raise ValueError(f"comment must be a prefix, such as '#'; got {comment!r}.")
    if hasattr(path, "read"):
        content, name = path.read(), getattr(path, "name", "The file")
    else:
        content, name = Path(path).read_bytes(), path
    try:
        text = content if isinstance(content, str) else _decode(content, encoding)
        sentences = parse(text, delimiter, header, comment)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}). Get it again.") from None
    except ValueError as error:
        raise ValueError(f"{name}, {error}") from None
    return sentences


def parse(
    text: str, delimiter: str | None = None, header: bool | None = None, comment: str | None = None
) -> list[list[tuple[str, ...]]]:
    """Return the sentences of a text. An error's message starts with the line's number."""
    if "\0" in text:
        raise _undecodable(text[: text.index("\0")], "a NUL character does not belong in text")
    paragraphs = paragraphs_of(text.rstrip("\x1a"))
    comments = sure_comments(joined(paragraphs), comment)
    paragraphs = without(paragraphs, set(comments))
    top = find_header(joined(paragraphs), header, delimiter)
    paragraphs = without(paragraphs, set(top))
    paragraphs = without(paragraphs, non_words(text, paragraphs, comment))
    rows: dict[int, tuple[str, ...]] = {}
    for table in paragraphs if _CONLL_2012.search(text) else [joined(paragraphs)]:
        rows |= split_columns(table, top, comments, delimiter, comment)
    runs = (
        run for paragraph in paragraphs for run in groupby((rows[n] for n in paragraph), key=bool)
    )
    sentences = [list(sentence) for has_values, sentence in runs if has_values]
    if header is None and len(sentences) == 1:
        refuse_sentence_column(top)
    return sentences


def _decode(data: bytes, encoding: str | None) -> str:
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    encoding = encoding or json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        cause = f"byte {error.object[error.start]:#04x} is not {encoding.upper()}"
        raise _undecodable(before, cause) from None


def _undecodable(before: str, cause: str) -> ValueError:
    return fault(
        len(LINE_END.split(before)),
        f"{cause}. Pass the encoding that the file was saved in, as encoding=..., or save it again "
        "as UTF-8 text.",
    )
