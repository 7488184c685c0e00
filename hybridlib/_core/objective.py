"""Each example's loss, its share of the duality gap, and the log loss's gradient."""

import numpy as np

from hybridlib._core.numerics.jit import jit, step
from hybridlib._core.numerics.tables import Rows, add, clear, dot, gather
from hybridlib._core.problem import Loss
from hybridlib._core.solvers.dual import Dual
from hybridlib._core.structures.chain.flow import END, NEXT, edge_value
from hybridlib._core.structures.chain.inference import (
    Trellis,
    best_other_path,
    best_path,
    forward_backward,
    forward_pass,
    path_score,
)


@step
def worst_rival(
    hamming: bool, S: np.ndarray, A: np.ndarray, y: np.ndarray, work: Trellis, path: np.ndarray
) -> float:
    """Fill the labelling that maximises f + Δ, and return that maximum."""
    if hamming:
        return best_path(S, A, y, work, path)
    rival, truth = best_other_path(S, A, y, work, path) + 1.0, path_score(S, A, y)
    if truth >= rival:
        for t in range(len(y)):
            path[t] = y[t]
    return max(rival, truth)


@jit
def measure(
    loss: Loss,
    dual: Dual,
    read: Rows,
    table: np.ndarray,
    A: np.ndarray,
    examples: np.ndarray,
    scratch: tuple[Trellis, np.ndarray, np.ndarray],
    losses: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Fill the examples' terms of P, and their terms of P - D when w = w(p, q).

    gapᵢ = cᵢ [α (log Z - E_p f - H(p)) + (1-α) (max (f + Δ) - E_q (f + Δ))]
    """
    work, scores, path = scratch
    alpha, flow = loss.alpha, dual.flow
    for i in examples:
        first, stop = loss.starts[i], loss.starts[i + 1]
        S, y = scores[: stop - first], loss.y[first:stop]
        gather(read, first, table, S)
        primal, bound = 0.0, 0.0
        if alpha > 0:
            primal += alpha * forward_pass(S, A, work)[0]
            expected = dot(S, dual.nodes[first:stop]) + dot(A, dual.edges[i])
            bound += alpha * (expected + dual.entropy[i])
        if alpha < 1:
            primal += (1 - alpha) * worst_rival(loss.hamming, S, A, y, work, path)
            for t in range(len(S)):
                edge = flow.heads[first + t]
                while edge != END:
                    value = edge_value(loss, flow, S, A, first, t, edge)
                    bound += (1 - alpha) * flow.mass[edge] * value
                    edge = flow.links[edge, NEXT]
        losses[i] = loss.weights[i] * (primal - path_score(S, A, y))
        gaps[i] = loss.weights[i] * (primal - bound)


@jit
def log_loss(
    loss: Loss,
    A: np.ndarray,
    examples: np.ndarray,
    scratch: tuple[Trellis, np.ndarray, np.ndarray],
    scores: np.ndarray,
    edge_residual: np.ndarray,
) -> float:
    """Return the examples' log loss, and replace their scores by cᵢ [truth - marginals]."""
    work, marginals, edges = scratch
    result = 0.0
    for i in examples:
        first, stop, c = loss.starts[i], loss.starts[i + 1], loss.weights[i]
        S, y, nodes = scores[first:stop], loss.y[first:stop], marginals[: stop - first]
        result += c * (forward_backward(S, A, work, nodes, edges)[0] - path_score(S, A, y))
        clear(S)
        add(S, -c, nodes)
        add(edge_residual, -c, edges)
        for t in range(len(S)):
            S[t, y[t]] += c
            if t:
                edge_residual[y[t - 1], y[t]] += c
    return result
