"""From raw text and entities by character offset to tokens and tags, and back."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from hybridlib._input.lists import as_list
from hybridlib.tags import Span, convert
from hybridlib.tags._labels import spell
from hybridlib.tags._schemes import find_chunks, hide_unlabelled
from hybridlib.tags._spans import holds_spans
from hybridlib.text._tokens import Tokens
from hybridlib.text._words import CHARACTER, WORD

__all__ = ["to_entities", "to_tags", "tokenize"]


class _Offsets(list[tuple[int, int]]):
    """Offsets that know their text, and so where it ends and where its white space is."""

    text: str


class _Entity(Span):
    """A span that knows the whole text in which it lies, however its list is sorted or filtered."""

    source = ""

    def __repr__(self) -> str:
        return repr(Span(*self))


def tokenize(text: str, *, characters: bool = False) -> tuple[list[str], list[tuple[int, int]]]:
    """Cut text into words, and say where each one is.

    A word is a run of letters, digits and underscores, with their combining marks. Any other
    visible character is a word by itself, be it a whole emoji. So is each character of the scripts
    that put no spaces between words, such as Chinese, Japanese and Thai.

    Parameters
    ----------
    text : str
        A sentence, or any text that is to be one sequence.
    characters : bool, default=False
        Whether each visible character, as a reader sees it, is a token. Use it where entities lie
        inside words, as in Korean.

    Returns
    -------
    words : list of str
    offsets : list of (int, int)
        Each word is ``text[start:stop]``.

    Examples
    --------
    >>> tokenize("Zoë's café")
    (['Zoë', "'", 's', 'café'], [(0, 3), (3, 4), (4, 5), (6, 10)])
    """
    if not isinstance(text, str):
        raise ValueError(f"tokenize takes one string; got {text!r:.60}.")
    pattern = CHARACTER if characters else WORD
    offsets = _Offsets(match.span() for match in pattern.finditer(text))
    offsets.text = text
    return [text[start:stop] for start, stop in offsets], offsets


def to_tags(
    offsets: Iterable[Sequence[int]],
    entities: Iterable[Any],
    scheme: str = "IOB2",
    *,
    misaligned: Literal["error", "unlabelled"] = "error",
    text: str | None = None,
) -> list[str | None]:
    """Give each token of a text the tag that its entities call for.

    Parameters
    ----------
    offsets : list of (int, int)
        Each token's start and stop in characters, from any tokeniser.
    entities : list
        In characters and in any order: ``(start, stop, type)`` triples, the dicts of Prodigy,
        Label Studio, doccano or Rasa, or `Span`s. White space at their edges is ignored, and so are
        repeats and records that mark no entity.
    scheme : str, default="IOB2"
        The tagging scheme, as for `hybridlib.tags.convert`.
    misaligned : {"error", "unlabelled"}, default="error"
        Whether an entity that cuts a token is an error, or leaves the tokens that it touches None.
    text : str, optional
        The text, if the offsets are not `tokenize`'s. They may then be a window of it: an entity
        that crosses the window's edge leaves its tokens None. Without it, the text ends with its
        last token, a space inside a token is part of the word, and no record's words are checked.

    Returns
    -------
    list of str or None

    Raises
    ------
    ValueError
        If an entity cuts a token, overlaps another, lies outside the text, or carries other words
        than those at its offsets. It is named.

    Examples
    --------
    >>> words, offsets = tokenize("Ada left New York.")
    >>> to_tags(offsets, [(0, 3, "PER"), (9, 17, "LOC")])
    ['B-PER', 'O', 'B-LOC', 'I-LOC', 'O']
    """
    if misaligned not in ("error", "unlabelled"):
        raise ValueError(f"misaligned must be 'error' or 'unlabelled'; got {misaligned!r}.")
    tokens = Tokens(offsets, text)
    tags, unlabelled = ["O"] * tokens.count, set[int]()
    for entity, touched in tokens.locate(entities):
        first, last = touched[0], touched[-1]
        cut = [token for token in (first, last) if tokens.cuts(entity, token)]
        if cut and misaligned == "error":
            raise tokens.misalignment(entity, cut[0])
        positions = range(first.position, last.position + 1)
        tags[positions.start : positions.stop] = [spell("I", entity.type)] * len(positions)
        tags[positions.start] = spell("B", entity.type)
        if cut or tokens.overflows(entity):
            unlabelled.update(positions)
    return [None if t in unlabelled else tag for t, tag in enumerate(convert([tags], scheme)[0])]


def to_entities(
    offsets: Iterable[Sequence[int]], found: Iterable[Any], *, text: str | None = None
) -> list[Span]:
    """Say where in a text the spans of its tokens are.

    Parameters
    ----------
    offsets : list of (int, int)
        Each token's start and stop in characters, from any tokeniser.
    found : list of Span, or list of str
        One sequence's result from `HybridTagger.predict_spans`, or its tags in any scheme. A span
        that an unlabelled token could extend is left out.
    text : str, optional
        The text, as for `to_tags`.

    Returns
    -------
    list of Span
        Each entity is ``text[start:stop]``. One that comes from tags has the probability NaN.
        Each remembers the text, so that `hybridlib.metrics.span_f1` can check the other side.

    Examples
    --------
    >>> words, offsets = tokenize("Ada left New York.")
    >>> to_entities(offsets, [Span("LOC", 2, 4, 0.9)])
    [Span(type='LOC', start=9, stop=17, probability=0.9)]
    """
    tokens = Tokens(offsets, text)
    entities: list[Span] = []
    for span in _as_spans(as_list(found, "found", "one sequence's spans or tags"), tokens.count):
        if inside := tokens.between(span.start, span.stop):
            entity = _Entity(span.type, inside[0].start, inside[-1].stop, span.probability)
            entity.source = tokens.text
            entities.append(entity)
    return entities


def _as_spans(found: list[Any], n_tokens: int) -> list[Span]:
    """Return one sequence's checked spans of tokens, given those or its tags."""
    if not holds_spans(found):
        if len(found) != n_tokens:
            raise ValueError(f"Got {len(found)} tags for {n_tokens} tokens. Give one text's tags.")
        tags, unlabelled = hide_unlabelled(found)
        chunks = find_chunks([tags], "[found]", None)
        return [Span(c.type, c.start, c.stop) for c in chunks if not c.may_reach(unlabelled)]
    for i, span in enumerate(found):
        if not (isinstance(span, Span) and 0 <= span.start < span.stop <= n_tokens):
            raise ValueError(
                f"found[{i}] is {span!r:.80}, which is no Span of these {n_tokens} tokens. Give "
                "one text's result, such as tagger.predict_spans([features])[0]."
            )
    return found
