"""Which labels may open a sequence, and which may follow each other."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np

from .._core.numerics.memory import require_memory
from .._input.arrays import Place
from .._input.labels import label_indices
from .._input.parameters import check_parameters

_BIO_TAG = re.compile(r"O|[BI](-.+)?", re.DOTALL)


class Forbidden(NamedTuple):
    """Masks of the labels that cannot come first, and of the (from, to) pairs that cannot occur."""

    first: np.ndarray
    pairs: np.ndarray


def forbidden_by(constraints: Any, classes: np.ndarray) -> Forbidden:
    """Translate the tagger's `constraints` parameter."""
    check_parameters(constraints=constraints)
    require_memory(
        10 * len(classes) ** 2,  # Each pair has a weight, and two bytes of masks.
        f"The transitions between {len(classes)} labels",
        "Use fewer labels, and check that y holds the labels and not the words.",
    )
    if isinstance(constraints, str):
        return _forbidden_by_bio(classes.tolist())
    forbidden = Forbidden(np.zeros(len(classes), bool), np.zeros((len(classes),) * 2, bool))
    if constraints is not None:
        labels = [label for pair in constraints for label in pair]
        indices = label_indices(labels, classes).reshape(-1, 2)
        if (indices < 0).any():
            # Not an error, since a fold of a cross-validation may lack a rare label.
            warnings.warn(
                f"constraints names the label {labels[indices.argmin()]!r}, which training never "
                "saw. Pairs with such a label have no effect.",
                stacklevel=2,
            )
        source, target = indices[(indices >= 0).all(axis=1)].T
        forbidden.pairs[source, target] = True
    return forbidden


def warn_if_not_bio(forbidden: Forbidden, y: np.ndarray, starts: np.ndarray, place: Place) -> None:
    """Warn of training labels that the tagger could never predict, as IOB1 files have."""
    broken = forbidden.pairs[np.roll(y, 1), y]
    broken[starts[:-1]] = forbidden.first[y[starts[:-1]]]
    if broken.any():
        warnings.warn(
            f"y opens a chunk with an I tag at {place(int(broken.argmax()))}, which "
            "constraints='bio' forbids in predictions. Convert the labels to IOB2, where every "
            "chunk opens with a B tag.",
            stacklevel=2,
        )


def _forbidden_by_bio(labels: list[Any]) -> Forbidden:
    for label in labels:
        if not (isinstance(label, str) and _BIO_TAG.fullmatch(label)):
            raise ValueError(
                f"constraints='bio' needs labels such as 'O', 'B-NP' and 'I-NP'; got {label!r}. "
                "For another scheme, list the forbidden (from, to) pairs."
            )
    inside = np.array([label[0] == "I" for label in labels])
    chunk = np.array([None if label == "O" else label[2:] for label in labels], dtype=object)
    return Forbidden(inside, inside & (chunk[:, None] != chunk))
