"""The tokens of one text, and which of them each entity touches."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter, index
from typing import Any, NamedTuple

from hybridlib._input.lists import iterate
from hybridlib.tags._labels import parse, spell
from hybridlib.tags._spans import Extent, as_extent, refuse_tag_as_type
from hybridlib.tags._texts import is_blank, trim
from hybridlib.text._words import CHARACTER


class Token(NamedTuple):
    """A token's place among the others, and in the text."""

    position: int
    start: int
    stop: int


class Tokens:
    """The tokens that hold some of a text. Others, such as a transformer's [CLS], only count."""

    def __init__(self, offsets: Iterable[Sequence[int]], text: str | None) -> None:
        self.text = getattr(offsets, "text", "") if text is None else text
        if not isinstance(self.text, str):
            raise ValueError(f"text must be the string that was tokenised; got {text!r:.60}.")
        try:
            pairs = [(index(start), index(stop)) for start, stop in offsets]
        except (TypeError, ValueError):
            raise ValueError(
                f"offsets must hold a (start, stop) for each token of one text, as in "
                f"words, offsets = tokenize(text); got {offsets!r:.60}."
            ) from None
        self.count = len(pairs)
        self.end = len(self.text) or max((stop for _, stop in pairs), default=0)
        self._filled: list[Token] = []
        for t, (start, stop) in enumerate(pairs):
            last = self._filled[-1] if self._filled else Token(-1, 0, 0)
            token = Token(t, *self._strip(start, stop))
            in_order = start == stop or (last.start <= token.start and last.stop <= token.stop)
            if not (0 <= start <= stop <= self.end and in_order):
                raise ValueError(
                    f"offsets[{t}] is {(start, stop)}, which is out of order or outside the text. "
                    "Give the offsets of one text, from left to right."
                )
            if token.start < token.stop:
                self._filled.append(token)
        self._window = (self._filled[0].start, self._filled[-1].stop) if self._filled else (0, 0)

    def between(self, start: int, stop: int) -> list[Token]:
        """Return the tokens in this range of positions."""
        first, last = (bisect_left(self._filled, (t,)) for t in (start, stop))
        return self._filled[first:last]

    def locate(self, entities: Iterable[Any]) -> list[tuple[Extent, list[Token]]]:
        """Return each checked entity with the tokens that it touches, from left to right."""
        located = []
        for entity in dict.fromkeys(self._read(entities)):
            if touched := self._touching(entity):
                located.append((entity, touched))
            elif not self.overflows(entity):
                raise ValueError(
                    f"The entity {self._name(entity)} holds no token. Mend its offsets, or leave "
                    "it out."
                )
        located.sort(key=lambda pair: (pair[1][0], pair[0].start))
        for (a, a_tokens), (b, b_tokens) in pairwise(located):
            if min(a.stop, a_tokens[-1].stop) > max(b.start, b_tokens[0].start):
                raise ValueError(
                    f"The entity {self._name(b)} overlaps {self._name(a)}. A token has one tag, so "
                    "keep one of them, or train a tagger for each layer."
                )
        return located

    def overflows(self, entity: Extent) -> bool:
        """Tell whether some of an entity's words lie before the first token, or after the last."""
        first, last = self._window
        before = self.text[entity.start : min(entity.stop, first)]
        return not is_blank(before + self.text[max(entity.start, last) : entity.stop])

    def cuts(self, entity: Extent, token: Token) -> bool:
        """Tell whether an entity that touches a token leaves out a visible part of it."""
        start, stop = trim(self.text, token.start, token.stop)
        return start < entity.start or entity.stop < stop

    def misalignment(self, entity: Extent, token: Token) -> ValueError:
        """Return the error for an entity that cuts a token."""
        advice = "Mend its offsets"
        characters = (Token(0, *found.span()) for found in CHARACTER.finditer(self.text))
        touched = (c for c in characters if c.start < entity.stop and entity.start < c.stop)
        if not any(self.cuts(entity, character) for character in touched):
            advice = (
                "If entities lie inside words, as in Korean or in 50mg, use "
                "tokenize(text, characters=True). Otherwise mend its offsets"
            )
        return ValueError(
            f"The entity {self._name(entity)} cuts the token {self._name(token)}. {advice} or, if "
            "such slips are rare, pass misaligned='unlabelled' to leave its tokens without a label."
            + ("" if self.text else " If tokens start with their space, pass text=.")
        )

    def _read(self, entities: Iterable[Any]) -> Iterator[Extent]:
        for i, given in enumerate(iterate(entities, "entities", "the list of one text's entities")):
            if not (entity := as_extent(given, f"entities[{i}]", self.text)):
                continue
            if not hasattr(given, "source"):  # to_entities read its type from a tag.
                refuse_tag_as_type(entity.type, f"entities[{i}]")
            if not parse(spell("B", entity.type)):
                raise ValueError(
                    f"The entity {self._name(entity)} has a type that no tag can hold. Rename it."
                )
            if entity.stop > self.end:
                raise ValueError(
                    f"The entity {self._name(entity)} lies outside the text, which ends at "
                    f"{self.end}. Count offsets as Python's strings do, and not in bytes or UTF-16."
                    + ("" if self.text else " If the text goes on past its last token, pass text=.")
                )
            yield entity

    def _strip(self, start: int, stop: int) -> tuple[int, int]:
        """Leave out the white space at both ends of a token, if the text is known."""
        piece = self.text[start:stop]
        start += len(piece) - len(piece.lstrip())
        return start, (start + len(piece.strip()) if piece else stop)

    def _touching(self, entity: Extent) -> list[Token]:
        first = bisect_right(self._filled, entity.start, key=attrgetter("stop"))
        return self._filled[first : bisect_left(self._filled, entity.stop, key=attrgetter("start"))]

    def _name(self, item: Extent | Token) -> str:
        kind = f", {item.type!r}" if isinstance(item, Extent) else ""
        words = self.text[item.start : item.stop]
        place = f"({item.start}, {item.stop}{kind})"
        return f"{words!r:.60} {place}" if words else place
