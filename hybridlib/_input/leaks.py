"""A warning for training tokens that have their own labels among their features."""

import warnings
from itertools import compress

from .spelling import Spelling, VectorLengths

_ENOUGH_TOKENS = 50  # To rule out chance.


def warn_if_labels_leak(tokens: list[object], labels: list[object]) -> None:
    """Warn if each of the first tokens, which have been checked, has its label as a feature."""
    is_telling = len(tokens) >= _ENOUGH_TOKENS and len(set(labels)) > 1
    if is_telling and all(map(_label_feature, tokens, labels)):
        warnings.warn(
            f"Each of the first {len(tokens)} tokens has its own label among its features, as in "
            f"{_label_feature(tokens[0], labels[0])!r}, so the tagger will learn to copy it. "
            "Leave the column of labels out of X.",
            stacklevel=2,
        )


def _label_feature(token: object, label: object) -> str | None:
    """Return a feature of the token that spells out this label, if there is one."""
    vectors: VectorLengths = {}
    spelling = Spelling(vectors)
    spelling.add(token)
    for name in compress(spelling.names, spelling.values):
        spells_it = name == str(label) or name.endswith((f"={label}", f":{label}"))
        # The entries of a vector end in their positions, which integer labels resemble.
        if spells_it and name.rpartition(":")[0] not in vectors:
            return name
    return None
