"""Which labels may open and close a sequence, and which may follow each other."""

import reprlib
import warnings
from functools import lru_cache
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._core.training import TrainingSet
from .._input.costs import known_pairs
from .._input.parameters import CONSTRAINTS, check_parameters
from .._input.sequences import Layout
from ..tags._schemes import SCHEMES, tabulate


class Forbidden(NamedTuple):
    """Masks of the labels that cannot come first or last, and of forbidden (from, to) pairs."""

    first: np.ndarray
    last: np.ndarray
    pairs: np.ndarray
    unreachable: list[Any]  # The labels that no allowed labelling holds.

    def rule_out(self, scores: np.ndarray, starts: np.ndarray, transitions: np.ndarray) -> None:
        """Give -inf to whatever is forbidden in a batch."""
        np.putmask(transitions, self.pairs, -np.inf)
        for start, stop in pairwise(starts.tolist()):
            if start < stop:
                np.putmask(scores[start], self.first, -np.inf)
                np.putmask(scores[stop - 1], self.last, -np.inf)


def forbidden_by(constraints: Any, classes: np.ndarray) -> Forbidden | None:
    """Translate the tagger's `constraints` parameter. The masks must not be changed."""
    if constraints is None:
        return None
    check_parameters(constraints=constraints)  # They may have been set since the fit.
    if isinstance(constraints, str):
        return _forbidden_by_scheme(constraints, tuple(classes.tolist()))
    none, pairs = np.zeros(len(classes), bool), np.zeros((len(classes),) * 2, bool)
    pairs[*known_pairs("constraints", constraints, classes)[0].T] = True
    return Forbidden(none, none, pairs, [])


def warn_if_broken(name: str, forbidden: Forbidden, data: TrainingSet, layout: Layout) -> None:
    """Warn of training labels that the tagger could never predict, as IOB1 files have."""
    y, starts = data.y, data.structure.starts
    is_known = np.ones(len(y), bool) if data.allowed is None else data.allowed.sum(axis=1) == 1
    firsts, lasts = starts[:-1], starts[1:] - 1
    broken = forbidden.pairs[np.roll(y, 1), y] & np.roll(is_known, 1)
    broken[firsts] = forbidden.first[y[firsts]]
    broken[lasts] |= forbidden.last[y[lasts]]
    for token in np.flatnonzero(broken & is_known)[:1]:
        warnings.warn(
            f"y has a tag at {layout.place(token)} that constraints={name!r} forbids there "
            f"in predictions. {_how_to_convert(name)}",
            stacklevel=2,
        )


def warn_if_unreachable(name: Any, forbidden: Forbidden) -> None:
    """Warn of labels that no allowed labelling holds, as I-X without a B-X to open its span."""
    if forbidden.unreachable:
        warnings.warn(
            f"constraints={name!r} rules out {reprlib.repr(forbidden.unreachable)} "
            f"everywhere, since no label can open or close their spans. {_how_to_convert(name)} "
            "If y is in that scheme already, label a whole span of each of these types.",
            stacklevel=2,
        )


@lru_cache(maxsize=16)  # Every prediction asks.
def _forbidden_by_scheme(name: str, labels: tuple[Any, ...]) -> Forbidden:
    otherwise = "For other labels, list the forbidden (from, to) pairs."
    try:
        table = tabulate(list(labels))
    except ValueError as error:
        raise ValueError(f"constraints={name!r} needs tags. {error} {otherwise}") from None
    prefixes = dict.fromkeys(SCHEMES[CONSTRAINTS[name]])
    for label in labels:
        if not (label == "O" or label[0] in prefixes):
            raise ValueError(
                f"constraints={name!r} needs labels such as 'O', "
                f"{', '.join(repr(prefix + '-NP') for prefix in prefixes)}; got {label!r}. "
                f"{_how_to_convert(name)} {otherwise}"
            )
    must_go_on = table.opens & (name != "bio")  # IOB2 alone has no tag that closes a span.
    pairs = (must_go_on[:, None] | table.continues) & ~table.joins
    first, last = table.continues, must_go_on
    # In each scheme, a label that needs a span's opening or closing tag may stand right beside it.
    unreachable = (first & pairs[~first].all(axis=0)) | (last & pairs[:, ~last].all(axis=1))
    return Forbidden(first, last, pairs, list(compress(labels, unreachable)))


def _how_to_convert(name: str) -> str:
    scheme = CONSTRAINTS[name]
    return (
        f"Train on hybridlib.tags.convert(y, {scheme!r}). If y holds None, convert the tags before "
        f"any is hidden, or pass scheme={scheme!r} to hybridlib.text.to_tags."
    )
