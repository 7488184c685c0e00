"""Spans that count characters, and what their text says about them."""

from collections.abc import Iterator

import regex

INVISIBLE = r"\s\p{Control}\p{Format}\p{Variation_Selector}"
_VISIBLE_PART = regex.compile(rf"[^{INVISIBLE}](?:.*[^{INVISIBLE}])?", regex.DOTALL)
# Label Studio writes each line break in an entity's words as a backslash and an n.
_SPACING = regex.compile(rf"[{INVISIBLE}]|\\n")


def trim(text: str, start: int, stop: int) -> tuple[int, int]:
    """Leave out what is invisible at both ends of a stretch of the text, unless all of it is."""
    found = _VISIBLE_PART.search(text, start, stop) if stop <= len(text) else None
    return found.span() if found else (start, stop)


def is_blank(text: str) -> bool:
    """Tell whether a text has no visible character."""
    return not _VISIBLE_PART.search(text)


def check_words(place: str, words: str, text: str, start: int, stop: int, exact: bool) -> None:
    """Refuse a record whose own words are not those at its offsets.

    Unless `exact`, they may be a synonym, and are refused only if another way to count finds them.
    """
    # A synonym is often a stem, such as "café" for "cafés", which a recount would find by chance.
    if _read_alike(words, text[start:stop]) or (not exact and words in text[start:stop]):
        return
    causes = (cause for found, cause in _recounts(text, start, stop) if _read_alike(words, found))
    cause = next(causes, None)
    if cause or exact:
        raise ValueError(
            f"{place} says that it holds {words!r:.60}, but text[{start}:{stop}] is "
            f"{text[start:stop]!r:.60}. "
            + (cause or "Give the very text that was annotated, unedited, or mend the offsets.")
        )


def _read_alike(one: str, other: str) -> bool:
    return _SPACING.sub("", one) == _SPACING.sub("", other)


def _recounts(text: str, start: int, stop: int) -> Iterator[tuple[str, str]]:
    """Yield what the offsets hold under each other way to count, with the remedy."""
    for units, codec, size in (("UTF-16 units", "utf-16-le", 2), ("UTF-8 bytes", "utf-8", 1)):
        piece = text.encode(codec, "surrogatepass")[size * start : size * stop]
        yield (
            piece.decode(codec, "replace"),
            f"Its offsets count {units}. Replace each offset n by "
            f"len(text.encode({codec!r})[: {size} * n].decode({codec!r})).",
        )
    unix = text.replace("\r\n", "\n")
    yield (
        unix.replace("\n", "\r\n")[start:stop],
        "Its offsets count each line end as CRLF. Read the file with newline='', or use "
        r"text.replace('\n', '\r\n').",
    )
    yield unix[start:stop], r"Its offsets count CRLF as one. Use text.replace('\r\n', '\n')."
    yield text[start : stop + 1], "Its end is inclusive. Add 1 to each end."
