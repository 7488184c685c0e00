"""The dual variables, and the residual through which they determine the weights.

Each example has two distributions over labellings: p for the log loss and q for the hinge.

    w(p, q) = 1/λ Σᵢ cᵢ [φ(xᵢ, yᵢ) - α E_p φ - (1-α) E_q φ]
    D(p, q) = -λ/2 ‖w(p, q)‖² + Σᵢ cᵢ [α H(p) + (1-α) E_q Δ]
"""

from typing import NamedTuple

import numpy as np

from hybridlib._core.numerics.jit import jit
from hybridlib._core.numerics.memory import require_memory
from hybridlib._core.numerics.simd import padded, padded_zeros
from hybridlib._core.numerics.tables import add
from hybridlib._core.problem import Loss, transition_rows
from hybridlib._core.structures.chain.flow import (
    END,
    NEXT,
    SOURCE,
    TARGET,
    Flow,
    label_of,
    mix_flows,
    true_flow,
)

# SMO needs p > 0 everywhere. It starts from the truth with this log mass on each other label,
# which is too little to show in the weights.
_LOG_TRACE = -80.0


class Dual(NamedTuple):
    """A feasible dual point. The parts that the loss or the solver does not use are empty."""

    nodes: np.ndarray  # p's marginal at each token
    edges: np.ndarray  # p's edge marginals, summed over each example's positions
    entropy: np.ndarray  # at most H(p), so that D stays a lower bound
    log_pairs: np.ndarray  # SMO only: the log of p's marginal on the edge into each token
    flow: Flow  # q


def start_dual(loss: Loss, pairwise: bool, previous: Dual | None) -> Dual:
    """Return the point where p and q sit on the truth, with what ``previous`` has to offer."""
    K, height = loss.n_labels, transition_rows(loss.starts, loss.n_labels)
    n, tokens = (len(loss.weights), len(loss.y)) if loss.alpha > 0 else (0, 0)
    pair_tokens = tokens if pairwise else 0
    require_memory(
        8 * padded(K) * (tokens + n * height + pair_tokens * max(height, 1)),
        f"The dual variables of {n} examples with {K} labels",
        "Use fewer labels or examples, "
        + ('or solver="block".' if pairwise else 'alpha=0, or alpha=1 with solver="lbfgs".'),
    )
    dual = Dual(
        padded_zeros(tokens, K),
        padded_zeros(n * height, K).reshape(n, height, padded(K)),
        np.zeros(n),
        np.zeros((pair_tokens, max(height, 1), padded(K))),
        true_flow(loss),
    )
    if tokens and previous and len(previous.nodes) and len(previous.log_pairs) >= pair_tokens:
        for part, old in zip(dual[:4], previous[:4], strict=True):
            part[:] = old[: len(part)]  # type: ignore[index]
    elif tokens:
        _place_on_truth(loss, dual)
    if loss.alpha < 1 and previous and len(previous.flow.heads):
        return dual._replace(flow=Flow(*(part.copy() for part in previous.flow)))
    return dual


def mix_duals(loss: Loss, pairwise: bool, duals: list[Dual], p: np.ndarray, q: np.ndarray) -> Dual:
    """Return a mixture, given each dual's share of p and of q. The truth has the rest."""
    mixed = start_dual(loss, pairwise, None)
    for part, *others in zip(mixed[:3], *(dual[:3] for dual in duals), strict=True):
        part *= max(1 - p.sum(), 0.0)
        for k in np.flatnonzero(p):
            part += p[k] * others[k]
    if p.any():
        parts = sum(p[k] * _token_entropies(duals[k].nodes) for k in np.flatnonzero(p))
        mixed.entropy[:] += _entropy_of_mixing(loss.starts, _token_entropies(mixed.nodes) - parts)
    mixed.log_pairs[:] += np.log(max(1 - p.sum(), 1e-300))  # SMO needs finite logarithms.
    for k in np.flatnonzero(p):
        np.logaddexp(mixed.log_pairs, np.log(p[k]) + duals[k].log_pairs, out=mixed.log_pairs)
    used = np.flatnonzero(q)
    return mixed._replace(flow=mix_flows(loss, [duals[k].flow for k in used], list(q[used])))


def _token_entropies(nodes: np.ndarray) -> np.ndarray:
    logs = np.maximum(nodes, 1e-300)
    return -np.einsum("tk,tk->t", nodes, np.log(logs, out=logs))


def _entropy_of_mixing(starts: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return a lower bound on what each example's H(p) gains over the mean of its parts'.

    With Z for the choice of a part, ``information`` is I(Yₜ; Z). The Markov chain with the mixed
    marginals gains Σₜ I(Yₜ; Z | Yₜ₋₁), and each term is at least 0 and I(Yₜ; Z) - I(Yₜ₋₁; Z).
    """
    rises = np.diff(information, prepend=0.0)
    rises[starts[:-1]] = information[starts[:-1]]
    return np.add.reduceat(np.maximum(rises, 0.0), starts[:-1])


def _place_on_truth(loss: Loss, dual: Dual) -> None:
    tokens = np.arange(len(loss.y))
    example = np.repeat(np.arange(len(loss.weights)), np.diff(loss.starts))
    later = np.delete(tokens, loss.starts[:-1])
    dual.nodes[tokens, loss.y] = 1.0
    np.add.at(dual.edges, (example[later], loss.y[later - 1], loss.y[later]), 1.0)
    if len(dual.log_pairs):
        # An edge has a trace for each wrong end. A sequence starts from row 0.
        dual.log_pairs[:] = 2 * _LOG_TRACE
        dual.log_pairs[tokens, :, loss.y] -= _LOG_TRACE
        dual.log_pairs[later, loss.y[later - 1]] -= _LOG_TRACE
        dual.log_pairs[loss.starts[:-1], 0] -= _LOG_TRACE


def residual(loss: Loss, dual: Dual) -> tuple[np.ndarray, np.ndarray]:
    """Return cᵢ [truth - α p - (1-α) q] at each token, and summed over all edges."""
    nodes = padded_zeros(len(loss.y), loss.n_labels)
    edges = padded_zeros(dual.edges.shape[1], loss.n_labels)
    _add_residual(loss, dual, nodes, edges)
    return nodes, edges


@jit
def _add_residual(loss: Loss, dual: Dual, nodes: np.ndarray, edges: np.ndarray) -> None:
    flow = dual.flow
    for i in range(len(loss.weights)):
        first, stop, c = loss.starts[i], loss.starts[i + 1], loss.weights[i]
        if loss.alpha > 0:
            add(nodes[first:stop], -c * loss.alpha, dual.nodes[first:stop])
            add(edges, -c * loss.alpha, dual.edges[i])
        for token in range(first, stop):
            nodes[token, loss.y[token]] += c
            if token > first:
                edges[loss.y[token - 1], loss.y[token]] += c
            edge = flow.heads[token] if loss.alpha < 1 else END
            while edge != END:
                amount = c * (1 - loss.alpha) * flow.mass[edge]
                label = label_of(loss, token, flow.links[edge, TARGET])
                nodes[token, label] -= amount
                if token > first:
                    edges[label_of(loss, token - 1, flow.links[edge, SOURCE]), label] -= amount
                edge = flow.links[edge, NEXT]
