"""Why a linear tagger prefers one labelling: the terms of its lead over a rival."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._core.structures import decoding
from .._input.arrays import Matrix
from .._input.parameters import check_values, is_integer
from .._input.spelling import vector_names
from .lattice import Lattice
from .structured import StructuredEstimator
from .weights import weights_of


def explain_lead(
    tagger: StructuredEstimator, features: Matrix, lattice: Lattice, position: int, against: Any
) -> list[tuple[int, str, float]]:
    """Return the rows of `HybridTagger.explain`, for the features and lattice of one sequence."""
    n = len(lattice.scores)
    inside = f"an integer, 0 or more and below the sequence's length, {n}"
    check_values((lambda v: is_integer(v) and 0 <= v < n, inside), position=position)
    best = lattice.best()
    rival = _rival(lattice, tagger.classes_.tolist(), position, best[position], against)
    amounts: dict[tuple[int, str], float] = defaultdict(float)
    for t, name, amount in _terms(tagger, sparse.csr_array(features), best, rival):
        amounts[t, name] += float(amount)
    rows = [(t, name, amount) for (t, name), amount in amounts.items() if amount]
    return sorted(rows, key=lambda row: -abs(row[2]))


def _rival(
    lattice: Lattice, labels: list[Any], position: int, chosen: int, against: Any
) -> np.ndarray:
    """Return the best labelling with `against` at the position, or else without the chosen."""
    if against is not None and against not in labels:
        raise ValueError(f"against={against!r} is not one of classes_.")
    scores, indices = lattice.scores.copy(), np.arange(len(labels))
    ruled_out = indices == chosen if against is None else indices != labels.index(against)
    scores[position, ruled_out] = -np.inf
    rival, (total,) = decoding.best(lattice.structure, scores, lattice.transitions)
    if total == -np.inf:
        wanted = f"a label other than {labels[chosen]!r}" if against is None else repr(against)
        raise ValueError(f"No allowed labelling has {wanted} at position {position}.")
    return rival


def _terms(
    tagger: StructuredEstimator, features: sparse.csr_array, best: np.ndarray, rival: np.ndarray
) -> Iterator[tuple[int, str, float]]:
    """Yield the terms of f(best) - f(rival). A vector's entries all go by its key."""
    names, weights, labels = tagger._feature_names(), weights_of(tagger), tagger.classes_
    vectors = tagger._encoder.vectors if tagger._encoder else {}
    keys = {name: key for key, length in vectors.items() for name in vector_names(key, length)}
    for t, (ours, theirs) in enumerate(zip(best, rival, strict=True)):
        if ours != theirs:
            token = features[[t]]
            for j, value in zip(token.indices, token.data, strict=True):
                lead = value * (weights[j, ours] - weights[j, theirs])
                yield t, keys.get(names[j], names[j]), lead
            lead = tagger.intercept_[ours] - tagger.intercept_[theirs]
            yield t, f"intercept of {labels[ours]}, not {labels[theirs]}", lead
        if t > 0:
            our_move, their_move = (best[t - 1], ours), (rival[t - 1], theirs)
            name = ", not ".join(f"{labels[a]} -> {labels[b]}" for a, b in (our_move, their_move))
            lead = tagger.transitions_[our_move] - tagger.transitions_[their_move]
            yield t, f"transition {name}", lead
