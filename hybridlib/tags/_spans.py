"""Spans as callers give them: ours, plain triples, or the records of an annotation tool."""

from collections.abc import Mapping
from numbers import Integral, Real
from operator import index
from typing import Any, NamedTuple

from hybridlib.tags._texts import check_words, trim

# Label Studio lists these among a text's entities.
_OTHER_RESULTS = ("relation", "choices", "textarea", "rating", "number", "datetime")
# A tag with any other prefix comes after one of these, so E-MAIL can be a type.
_OPENING_PREFIXES = ("B-", "I-", "S-", "U-")


class Extent(NamedTuple):
    """A span's type and place, in tokens or in characters."""

    type: str
    start: int
    stop: int


class _Record(NamedTuple):
    type: Any
    start: int
    stop: int
    words: Any = None
    exact: bool = True  # whether the words are those of the text, and no synonym


def holds_spans(items: list[Any]) -> bool:
    """Tell a sequence's spans from its tags."""
    return all(isinstance(item, tuple | list | Mapping) for item in items)


def as_extent(span: object, place: str, text: str) -> Extent | None:
    """Return a checked span, or None for a record that marks none.

    Unless the text is unknown, and so empty, the span must fit it and loses its white space.
    """
    if isinstance(span, Mapping) and _marks_no_span(span):
        return None
    try:
        kind, start, stop, words, exact = _read(span)
    except (KeyError, TypeError, ValueError):
        raise _no_span(span, place) from None
    if isinstance(kind, Integral):
        raise ValueError(
            f"{place} has the number {kind} for its type, as some of doccano's exports do. "
            "Replace each number by its label's name."
        )
    if text and isinstance(words, str):
        check_words(place, words, text, start, stop, exact)
    if not (isinstance(kind, str) and 0 <= start < stop):
        raise _no_span(span, place)
    return Extent(kind, *trim(text, start, stop))


def refuse_tag_as_type(kind: str, place: str) -> None:
    """Refuse a span's type if it is a token's tag."""
    if kind == "O":
        raise ValueError(
            f"{place} has the type 'O', which is the tag of tokens outside every span. Leave it "
            "out or, if it is a real type, rename it."
        )
    if kind.startswith(_OPENING_PREFIXES):
        raise ValueError(
            f"{place} has the type {kind!r}, which is a token's tag. Give each whole span once, "
            f"with a type such as {kind[2:]!r}. Rename a real type to {kind.replace('-', '_')!r}."
        )


def _no_span(span: object, place: str) -> ValueError:
    return ValueError(
        f"{place} is {span!r:.200}, which is not a span. Give (start, stop, type), such as "
        "(0, 3, 'PER'), with 0 <= start < stop and one string for the type."
    )


def _marks_no_span(record: Mapping[str, Any]) -> bool:
    if "start" in record:
        return record.get("answer") in ("reject", "ignore")  # Prodigy
    if record.get("type") == "taxonomy":  # One with offsets may be an entity's only label.
        return "start" not in record.get("value", ())
    return record.get("type") in _OTHER_RESULTS


def _read(span: Any) -> _Record:
    if not isinstance(span, Mapping):
        first, second, third, *rest = span
        if not all(isinstance(probability, Real | None) for probability in rest):
            raise ValueError  # Of two strings, either could be the type.
        if isinstance(first, str):
            return _Record(first, index(second), index(third))
        return _Record(third, index(first), index(second))
    if "start" not in span and isinstance(span.get("value"), Mapping):  # Label Studio
        span = span["value"]
    ends = ("start_offset", "end_offset") if "start_offset" in span else ("start", "end")  # doccano
    start, stop = (index(span[end]) for end in ends)
    if "labels" in span:
        (kind,) = span["labels"]
    else:
        kind = span["label"] if "label" in span else span["entity"]  # Rasa
    # Rasa's value is the entity's words, or a synonym.
    return _Record(kind, start, stop, span.get("text", span.get("value")), exact="text" in span)
