"""Checking labels, and turning them into the integers that the core works on."""

import math
import reprlib
import warnings
from collections.abc import Collection, Set
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from ..tags._labels import parse
from .arrays import Place

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
# Half or more of a corpus's distinct words occur once, but a quarter at most of a rich set of tags.
_WORDLIKE_SHARE, _WORDLIKE_COUNT = 0.4, 10
_IGNORE_INDEX = -100  # What PyTorch puts where there is no label.
_MISSING_TAG = "-"  # What spaCy puts there.


class Labelled(NamedTuple):
    """The labels that y names, row by row. A set gives its row one for each member."""

    rows: np.ndarray
    labels: list[Any]
    is_alone: np.ndarray  # whether each was given as a label, and not in a set
    place: Place  # of each label


def named_labels(given: list[Any], place: Place, name: str) -> Labelled:
    """List what is given for each row: a label, a set of labels, or None."""
    if not any(issubclass(kind, Set | None) for kind in set(map(type, given))):
        return Labelled(np.arange(len(given)), given, np.ones(len(given), bool), place)
    is_set = np.array([isinstance(label, Set) for label in given])
    groups = [() if v is None else v if many else (v,) for v, many in zip(given, is_set.tolist())]
    sizes = np.array(list(map(len, groups)))
    for row in np.flatnonzero(is_set & (sizes == 0)).tolist():
        raise ValueError(
            f"{name} has an empty set at {place(row)}, which allows no label. Write None to "
            "allow them all."
        )
    rows = np.arange(len(given)).repeat(sizes)
    return Labelled(rows, list(chain(*groups)), ~is_set[rows], lambda i: place(rows[i]))


def check_labels(labels: list[Any], place: Place) -> None:
    """Require labels to be all strings or all finite numbers."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, str) for kind in kinds) or kinds <= {int, bool, np.int64}:
        return
    for i, label in enumerate(labels):
        is_nan = isinstance(label, float | np.floating) and not math.isfinite(label)
        if is_nan or not isinstance(label, (str, *_NUMBERS)):
            raise ValueError(
                f"y has {reprlib.repr(label)} at {place(i)}. A label must be a string or a "
                "finite number. A tagger's own methods also take a set of labels, or None for no "
                "label. Where pandas has replaced None, get it back with "
                "[None if pandas.isna(label) else label for label in labels]."
            )
        if isinstance(label, str) != isinstance(labels[0], str):
            raise ValueError(
                f"y mixes strings and numbers: {labels[0]!r} at {place(0)} and {label!r} at "
                f"{place(i)}. Use one kind of label."
            )


def refuse_missing_marks(labels: list[Any], place: Place, learnt: Collection[Any] = ()) -> None:
    """Refuse a tagger's checked labels if one stands for no label, unless a model has learnt it."""
    used = set(labels)
    if _IGNORE_INDEX in used.difference(learnt):
        raise ValueError(
            f"y has {_IGNORE_INDEX} at {place(labels.index(_IGNORE_INDEX))}, which is PyTorch's "
            "mark for a position to ignore. Drop those tokens from X and y, or give each piece of "
            "a word that word's label. If it is a real label, rename it."
        )
    if _MISSING_TAG in used.difference(learnt) and _are_chunk_tags(
        used.union(learnt) - {_MISSING_TAG}
    ):
        raise ValueError(
            f"y has {_MISSING_TAG!r} at {place(labels.index(_MISSING_TAG))}, which among chunk "
            "tags is spaCy's mark for a token with no label. Write None there."
        )


def require_an_outside(classes: list[Any]) -> None:
    """Refuse the classes of a y that holds None, if they are chunk tags and lack O."""
    if "O" not in classes and _are_chunk_tags(classes):
        raise ValueError(
            "y has chunk tags and None, but no 'O', so the tagger would put every token in a span. "
            "Some tokens must be labelled 'O'. If every token really is in a span, write the set "
            "of all the tags in place of None."
        )


def _are_chunk_tags(labels: Collection[Any]) -> bool:
    """Tell whether labels are tags, and some have a type: B and I alone may only cut up a text."""
    tags = list(map(parse, labels))
    return all(tags) and any(tag.type for tag in tags if tag)


def label_array(labels: list[Any]) -> np.ndarray:
    """Put checked labels in an array that changes no value and no type."""
    plain = [plain_value(label) for label in labels]
    # NumPy's strings drop trailing NULs, and its numbers turn a mixture into floats.
    if set(map(type, plain)) in ({int}, {float}, {bool}):
        array = np.array(labels)
        if type(array.item(0)) is type(plain[0]):
            return array
    return np.array(plain, dtype=object)


def plain_value(value: Any) -> Any:
    """Return a NumPy scalar as the Python value that it stands for, and anything else as is."""
    if isinstance(value, np.str_):
        return str.__str__(value)
    return value.item() if isinstance(value, np.generic) else value


def label_indices(labels: list[Any], classes: np.ndarray) -> np.ndarray:
    """Return each label's position in `classes`, or -1 for one that is not there."""
    index = {label: k for k, label in enumerate(classes.tolist())}
    return np.fromiter(map(index.get, labels, repeat(-1)), np.int32, len(labels))


def checked_indices(labels: list[Any], classes: np.ndarray, place: Place) -> np.ndarray:
    """Return `label_indices` for a caller's y, which must be of the same kind as the classes."""
    check_labels(labels, place)
    if labels and isinstance(labels[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"y has labels such as {labels[0]!r}, but the model was trained on labels such as "
            f"{classes.item(0)!r}."
        )
    return label_indices(labels, classes)


def require_a_class(indices: np.ndarray) -> None:
    """Refuse held-out labels of which none is in `classes_`."""
    if not (indices >= 0).any():
        raise ValueError("y has no label that training saw, so there is nothing to calibrate on.")


def warn_if_wordlike(indices: np.ndarray, classes: np.ndarray) -> None:
    """Warn if so many labels occur once that they look like the words of a text."""
    once = classes[np.bincount(indices) == 1].tolist()
    if len(once) >= max(_WORDLIKE_COUNT, _WORDLIKE_SHARE * len(classes)):
        warnings.warn(
            f"{len(once)} of the {len(classes)} labels occur only once, such as {once[-1]!r}. "
            "Check that y holds the column of labels, and not the words.",
            stacklevel=2,
        )
