# mypy: disable-error-code="empty-body"
"""The log loss's dual variables p (the slides' α), as far as D needs them."""

from typing import NamedTuple

import numpy as np

from ...labelled import Targets, truth_of
from ...numerics.jit import accessor, generic, inlined, jit
from ...numerics.simd import Table, padded_zeros
from ...numerics.tables import dot
from ...structures.protocol import Inference, Scores, Structure, count
from ...structures.shared import Shared, dot_counts, take_counts
from ...visit import Visit
from ..protocol import Method


class Marginals(NamedTuple):
    """The slides' marginal variables μ, and the entropy."""

    own: Table  # how often each cell of S is used on average
    shared: np.ndarray  # the same for A: each example's `Counts`
    entropy: np.ndarray  # at most H(p), so that D stays a lower bound


def true_marginals(structure: Structure, targets: Targets) -> Marginals:
    """Return the p that sits on the truth."""
    K, n = targets.n_labels, len(targets.lengths)
    height, width = targets.free.counts_shape(structure.shared_rows, K)
    shared = padded_zeros(n * height, width).reshape(n, height, width)
    p = Marginals(padded_zeros(len(targets.y), K), shared, np.zeros(n))
    _place_on_truth(targets, structure.inference(), p, padded_zeros(structure.shared_rows, K))
    return p


@jit
def _place_on_truth(targets: Targets, inference: Inference, p: Marginals, shared: Shared) -> None:
    for i in range(len(p.entropy)):
        count(inference, i, truth_of(targets, i), 1.0, own_of(p, targets, i), shared)
        take_counts(targets.free, shared, p.shared[i])


@accessor
def own_of(p: Marginals, targets: Targets, i: int) -> Scores:
    """Return an example's rows of ``p.own``."""
    return p.own[targets.starts[i] : targets.starts[i + 1]]


@inlined
def free_energy(p: Marginals, targets: Targets, i: int, S: Scores, A: Shared) -> float:
    """Return E_p f + H(p), which is at most log Z."""
    expected = dot(S, own_of(p, targets, i)) + dot_counts(targets.free, A, p.shared[i])
    return expected + p.entropy[i]


@generic
def improve_p(method: Method, p: Marginals, weight: float, visit: Visit) -> float:
    """Raise D by changing the p of an example of this weight. Return its log Z - E_p f - H(p)."""
