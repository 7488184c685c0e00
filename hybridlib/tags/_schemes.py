"""How each tagging scheme marks spans, and how spans are read back from tags of any scheme."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from hybridlib._input.lists import iterate
from hybridlib.tags._labels import AS_IOBES, IF_NUMBERS, OUTSIDE, Tag, no_tag, read_labels
from hybridlib.tags._labels import parse as parse

if TYPE_CHECKING:
    from numpy import ndarray

# The prefix of a span of one token, and those of a longer span's first, inner and last tokens.
SCHEMES = {
    "IOB2": "BBII",
    "IOB1": "BBII",  # Only straight after a span of the same type. Elsewhere it is IO.
    "IOBES": "SBIE",
    "IOE2": "EIIE",
    "IOE1": "EIIE",  # Only straight before a span of the same type.
    "IO": "IIII",
    "BILOU": "UBIL",
    "BMES": "SBME",
}
# conlleval's rule: two tags of one type share a span if the first opens and the second continues.
_OPENS, _CONTINUES = "BI", "IE"
_UNLABELLED = (type(None), set, frozenset)  # A set says only that the tag is one of several.
_IF_UNLABELLED = (
    "No span beside an unlabelled token is sure to be whole. Convert tags before any is hidden, "
    "or ask hybridlib.text.to_tags for the scheme."
)
_IF_NAN = "Where pandas made NaN of None, use [None if pd.isna(tag) else tag for tag in tags]."
_IF_OTHER = "Give the tags as strings: replace any number by its tag's name."


class Chunk(NamedTuple):
    """A span as it was found: where it lies, how it was marked, and what it touches."""

    type: str
    sequence: int
    start: int
    stop: int
    prefixes: str
    follows_own_type: bool
    precedes_own_type: bool

    def prefixes_in(self, scheme: str) -> str:
        """Return the prefixes that the scheme gives this span."""
        marked = {"IOB1": self.follows_own_type, "IOE1": self.precedes_own_type}.get(scheme, True)
        single, first, inner, last = tuple(SCHEMES[scheme if marked else "IO"])
        length = self.stop - self.start
        return single if length == 1 else first + inner * (length - 2) + last

    def obeys(self, scheme: str) -> bool:
        """Tell whether the scheme marks this span as it was marked."""
        return self.prefixes == self.prefixes_in(scheme).translate(AS_IOBES)

    def may_reach(self, positions: set[int]) -> bool:
        """Tell whether other tags at these positions could make this span longer."""
        leftwards = self.start - 1 in positions and self.prefixes[0] in _CONTINUES
        return leftwards or (self.stop in positions and self.prefixes[-1] in _OPENS)


class TagTable(NamedTuple):
    """A tagger's labels as arrays."""

    names: "ndarray"  # the types of span
    types: "ndarray"  # each label's position among them, or -1 for O
    opens: "ndarray"  # whether its span can go on after it
    continues: "ndarray"  # whether it can go on with a span
    joins: "ndarray"  # whether a (from, to) pair of labels lies in one span


def tabulate(labels: list[str]) -> TagTable:
    """Describe a tagger's labels, which must be tags."""
    import numpy as np  # Only a tagger needs it, and it would triple the time to import `text`.

    place = "One of the tagger's labels"
    if not isinstance(labels[0], str):
        raise no_tag(place, labels[0], IF_NUMBERS)
    places = dict.fromkeys(map(str, labels), place)
    tags = read_labels(places, "train on hybridlib.tags.convert(y, 'IOBES')")
    prefixes, kinds = np.array([tags[label] for label in labels], dtype=object).T
    names, types = np.unique(kinds, return_inverse=True)
    types[prefixes == "O"] = -1
    opens, continues = np.isin(prefixes, list(_OPENS)), np.isin(prefixes, list(_CONTINUES))
    joins = opens[:, None] & continues & (types[:, None] == types)
    return TagTable(names, types, opens, continues, joins)


def as_scheme(name: object) -> str:
    """Return the checked name of a scheme, in capitals."""
    if not (isinstance(name, str) and name.upper() in SCHEMES):
        raise ValueError(f"scheme must be one of {', '.join(SCHEMES)}; got {name!r}.")
    return name.upper()


def as_sequences(y: Iterable[Iterable[Any]], name: str, optional: bool = False) -> list[Any]:
    """Return new lists, since a generator may refill its own. If `optional`, one may be None."""
    advice = f"Give {name} as a list of sequences of tags, such as [['B-NP', 'I-NP'], ['O']]."
    return [
        None if optional and row is None else list(iterate(row, f"{name}[{i}]", "a list", advice))
        for i, row in enumerate(iterate(y, name, "a list of sequences", advice))
    ]


def hide_unlabelled(labels: list[Any]) -> tuple[list[Any], set[int]]:
    """Return a sequence's tags with O for each unlabelled token, and those tokens' positions."""
    unlabelled = {t for t, label in enumerate(labels) if isinstance(label, _UNLABELLED)}
    return ["O" if t in unlabelled else label for t, label in enumerate(labels)], unlabelled


def find_chunks(y: list[list[str]], name: str, if_bare: str | None) -> list[Chunk]:
    """Return the spans of every sequence. Each tag but O lies in one. See `read_labels`."""
    places: dict[str, str] = {}
    for i, labels in enumerate(y):
        for t, label in enumerate(labels):
            if not isinstance(label, str):
                raise no_tag(f"{name}[{i}][{t}]", label, _if_no_string(label))
            if label not in places:
                places[label] = f"{name}[{i}][{t}]"
    tags = read_labels(places, if_bare)
    return [chunk for i, row in enumerate(y) for chunk in _cut([tags[label] for label in row], i)]


def _if_no_string(label: object) -> str:
    if isinstance(label, _UNLABELLED):
        return _IF_UNLABELLED
    return _IF_NAN if str(label) in ("nan", "<NA>") else _IF_OTHER


def _cut(tags: list[Tag], sequence: int) -> Iterator[Chunk]:
    start, prefixes, follows = 0, "", False
    for stop, (tag, following) in enumerate(pairwise([*tags, OUTSIDE]), start=1):
        prefixes += tag.prefix
        touching = OUTSIDE not in (tag, following) and tag.type == following.type
        if not (touching and tag.prefix in _OPENS and following.prefix in _CONTINUES):
            if tag != OUTSIDE:
                yield Chunk(tag.type, sequence, start, stop, prefixes, follows, touching)
            start, prefixes, follows = stop, "", touching
