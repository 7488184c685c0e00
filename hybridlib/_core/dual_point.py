"""The dual variables, and the residual through which they determine the weights.

Each example has two distributions over labellings: p for the log loss (the slides' α) and q for
the hinge. With a kernel, the sum below is the slides' representation of w.

    w(p, q) = 1/λ Σᵢ cᵢ [φ(xᵢ, yᵢ) - α E_p φ - (1-α) E_q φ]
"""

from typing import Any, NamedTuple

import numpy as np

from .numerics.jit import jit
from .numerics.simd import Table, padded_zeros
from .numerics.tables import add
from .structures.protocol import Problem, Structure, count, count_expected
from .structures.shared import add_counts, take_counts


class Marginals(NamedTuple):
    """All that D needs of p: the slides' marginal variables μ, and the entropy."""

    own: Table  # how often each cell of S is used on average
    shared: np.ndarray  # the same for A: each example's counts
    entropy: np.ndarray  # at most H(p), so that D stays a lower bound


class Dual(NamedTuple):
    """A feasible dual point. The part that the loss does not use is empty."""

    p: Marginals
    q: Any  # in the structure's own form


def true_dual(structure: Structure, problem: Problem) -> Dual:
    """Return the point where p and q sit on the truth, so that w and D are 0."""
    K, height = problem.n_labels, structure.shared_rows
    n, rows = (len(problem.sample_weight), len(problem.y)) if problem.alpha > 0 else (0, 0)
    shape = problem.free.counts_shape(height, K)
    shared = padded_zeros(n * shape[0], shape[1]).reshape(n, *shape)
    p = Marginals(padded_zeros(rows, K), shared, np.zeros(n))
    _place_on_truth(problem, structure.inference(), p, padded_zeros(height, K))
    return Dual(p, structure.true_q(problem))


@jit
def _place_on_truth(problem: Problem, inference: Any, p: Marginals, shared: Table) -> None:
    for i in range(len(p.entropy)):
        rows = slice(problem.starts[i], problem.starts[i + 1])
        count(inference, i, problem.y[rows], 1.0, p.own[rows], shared)
        take_counts(problem.free, shared, p.shared[i])


def residual(structure: Structure, problem: Problem, dual: Dual) -> tuple[np.ndarray, np.ndarray]:
    """Return cᵢ [truth - α p - (1-α) q] for each cell of S, and its sum for each cell of A."""
    own, shared = (
        padded_zeros(n, problem.n_labels) for n in (len(problem.y), structure.shared_rows)
    )
    _add_residual(problem, structure.inference(), dual, own, shared)
    return own, shared


@jit
def _add_residual(problem: Problem, inference: Any, dual: Dual, own: Table, shared: Table) -> None:
    alpha = problem.alpha
    for i in range(len(problem.sample_weight)):
        rows, c = slice(problem.starts[i], problem.starts[i + 1]), problem.sample_weight[i]
        count(inference, i, problem.y[rows], c, own[rows], shared)
        if alpha > 0:
            add(own[rows], -c * alpha, dual.p.own[rows])
            add_counts(problem.free, shared, -c * alpha, dual.p.shared[i])
        if alpha < 1:
            count_expected(dual.q, problem, inference, i, -c * (1 - alpha), own[rows], shared)
