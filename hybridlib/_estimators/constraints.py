"""Which labels may open and close a sequence, and which may follow each other."""

import reprlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from .._core.numerics.memory import require_memory
from .._input.arrays import Place
from .._input.labels import label_indices
from .._input.parameters import CONSTRAINTS, check_parameters
from ..tags._schemes import SCHEMES, parse, tabulate


class Forbidden(NamedTuple):
    """Masks of the labels that cannot come first or last, and of forbidden (from, to) pairs."""

    first: np.ndarray
    last: np.ndarray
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
        return _forbidden_by_scheme(constraints, classes.tolist())
    none = np.zeros(len(classes), bool)
    forbidden = Forbidden(none, none, np.zeros((len(classes),) * 2, bool))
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


def warn_if_broken(
    name: str, forbidden: Forbidden, y: np.ndarray, starts: np.ndarray, place: Place
) -> None:
    """Warn of training labels that the tagger could never predict, as IOB1 files have."""
    firsts, lasts = starts[:-1], starts[1:] - 1
    broken = forbidden.pairs[np.roll(y, 1), y]
    broken[firsts] = forbidden.first[y[firsts]]
    broken[lasts] |= forbidden.last[y[lasts]]
    if broken.any():
        warnings.warn(
            f"y has a tag at {place(int(broken.argmax()))} that constraints={name!r} forbids there "
            f"in predictions. {_how_to_convert(name)}",
            stacklevel=2,
        )


def warn_if_unreachable(name: str, forbidden: Forbidden, classes: np.ndarray) -> None:
    """Warn of labels that no allowed labelling holds, as I-X without a B-X to open its span."""
    first, last, pairs = forbidden
    # In each scheme, a label that needs a span's opening or closing tag may stand right beside it.
    unreachable = (first & pairs[~first].all(axis=0)) | (last & pairs[:, ~last].all(axis=1))
    if unreachable.any():
        warnings.warn(
            f"constraints={name!r} rules out {reprlib.repr(classes[unreachable].tolist())} "
            f"everywhere, since no label can open or close their spans. {_how_to_convert(name)}",
            stacklevel=2,
        )


def _forbidden_by_scheme(name: str, labels: list[Any]) -> Forbidden:
    prefixes = dict.fromkeys(SCHEMES[CONSTRAINTS[name]])
    for label in labels:
        if not (label == "O" or (parse(label) and label[0] in prefixes)):
            raise ValueError(
                f"constraints={name!r} needs labels such as 'O', "
                f"{', '.join(repr(prefix + '-NP') for prefix in prefixes)}; got {label!r}. "
                f"{_how_to_convert(name)} For other labels, list the forbidden (from, to) pairs."
            )
    table = tabulate(labels)
    must_go_on = table.opens & (name != "bio")  # IOB2 alone has no tag that closes a span.
    pairs = (must_go_on[:, None] | table.continues) & ~table.joins
    return Forbidden(table.continues, must_go_on, pairs)


def _how_to_convert(name: str) -> str:
    return f"Train on hybridlib.tags.convert(y, {CONSTRAINTS[name]!r})."
