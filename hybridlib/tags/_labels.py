"""What a label says about its span, and why some labels are no tags."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

IF_NUMBERS = "Use the tags' names in place of their numbers, and fit any tagger on those."
AS_IOBES = str.maketrans("ULM", "SEI")
_TAG = re.compile(r"([BIESULM])(?:-(\S(?:.*\S)?))?")
_ALPHABETS = ("BIES", "BILU", "BMES")
# Layers are joined by some mark, as in B-ORG|B-LOC, B-ORG#O or B+I.
_NESTED = re.compile(r".*[^\w-][BIESULM]-\w.*|O[|#+].+|.+[|#+]O|[BIESULM](?:[|#+][BIESULM])+")
_JOINED_TYPES = re.compile(r"[\w\]][|#+]\w")
_NOT_QUITE_OUTSIDE = re.compile(r"[0oοо]|o[-_].+|[\W_]*|out(side)?|none|nan|null", re.IGNORECASE)
_MISSPELT = (
    re.compile(r"(?P<prefix>[BI])(?:[\W_]+(?P<type>.*))?", re.IGNORECASE),
    re.compile(r"(?P<type>.+)(?:[^\w\s]|_)(?P<prefix>[BI])", re.IGNORECASE),
)


class Tag(NamedTuple):
    """A label's type, and its prefix as IOBES spells it."""

    prefix: str
    type: str


OUTSIDE = Tag("O", "")


def parse(label: object) -> Tag | None:
    """Read a label, or give None if it is no tag."""
    if not isinstance(label, str) or _NESTED.fullmatch(label):
        return None
    if match := _TAG.fullmatch(label):
        return Tag(match[1].translate(AS_IOBES), match[2] or "")
    return OUTSIDE if label == "O" else None


def spell(prefix: str, kind: str | None) -> str:
    """Write the tag that has this prefix and this type, if any."""
    return f"{prefix}-{kind}" if kind else prefix


def read_labels(places: Mapping[str, str], if_bare: str | None) -> dict[str, Tag]:
    """Read labels that are used together, given where each occurs.

    Bare types, as in PLACE PLACE O, are refused with the advice `if_bare`. If that is None, they
    are read, so that PLACE stands for I-PLACE.
    """
    tags = {label: tag for label in places if (tag := parse(label))}
    bare = [label for label in places if label not in tags]
    numbered = all(map(str.isdigit, places))
    for label in bare:
        if advice := _mistake(label):
            raise no_tag(places[label], label, IF_NUMBERS if numbered else advice)
    marked = [label for label in places if label != "O"]
    letters = [label for label in marked if label in tags and not tags[label].type]
    if letters and not _spell_one_scheme(marked):
        raise ValueError(
            f"{places[letters[0]]} is {letters[0]!r}, which could be a prefix or a type, and the "
            "tags fit no one scheme. Give every tag but O both, as in 'I-L' for the type L."
        )
    if bare and len(bare) < len(marked):
        advice = "Give every tag but O a prefix such as I-, or give none of them one."
        raise no_tag(places[bare[0]], bare[0], advice)
    if bare and if_bare is not None:
        advice = f"If it is the type of a span, {if_bare}."
        raise no_tag(places[bare[0]], bare[0], advice)
    return tags | {label: Tag("I", str(label)) for label in bare}


def no_tag(place: str, label: object, advice: str) -> ValueError:
    """Return the error for a label that is no tag."""
    return ValueError(
        f"{place} is {label!r:.80}, which is not a chunk tag such as 'B-NP', 'I-NP' or 'O'. "
        f"{advice}"
    )


def _mistake(label: str) -> str | None:
    """Say how to mend a label that is no tag, unless it may be a bare type."""
    if label.strip() not in ("", label):
        return "Strip the white space from the tags."
    if _NESTED.fullmatch(label) or _JOINED_TYPES.search(label):
        return "These tags are nested, so pick one layer."
    if label == "-":
        return (
            "If it marks a token with no label, as in spaCy, write None. If it marks one outside "
            "every span, write the capital letter O."
        )
    if _NOT_QUITE_OUTSIDE.fullmatch(label):
        return "If it marks a token outside every span, write the capital letter O."
    for pattern in _MISSPELT:
        if match := pattern.fullmatch(label):
            tag = spell(match["prefix"].upper(), match["type"])
            return f"Write {tag!r}, and the other tags likewise."
    return None


def _spell_one_scheme(labels: Collection[str]) -> bool:
    """Tell whether labels are the prefixes of a scheme. L and M never mark a span by themselves."""
    letters = set(labels)
    return letters not in ({"L"}, {"M"}) and any(letters <= set(each) for each in _ALPHABETS)
