"""The hinge's dual variables q, held as a sparse flow through each example's trellis.

Each token has a linked list of the edges that arrive at it with mass; at the first token they come
from state 0. The states are the labels. The 0/1 cost adds a state, numbered ``n_labels``, for
"equal to the truth so far", which makes E_q Δ linear in the flow for both costs.
"""

from typing import NamedTuple

import numpy as np

from hybridlib._core.numerics.jit import jit, step
from hybridlib._core.problem import Loss

SOURCE, TARGET, NEXT = 0, 1, 2
END = -1
# Masses are multiples of this, so their sums are exact and the flow is conserved exactly.
QUANTUM = 2.0**-52


class Flow(NamedTuple):
    """Lists of edges in a shared pool."""

    heads: np.ndarray  # each token's first edge
    links: np.ndarray  # each edge's SOURCE state, TARGET state and NEXT edge
    mass: np.ndarray
    spare: np.ndarray  # the first unused edge, and how many there are


def true_flow(loss: Loss) -> Flow:
    """Return the flow that follows the true labellings, or an empty one if there is no hinge."""
    n = len(loss.y) if loss.alpha < 1 else 0
    links = np.full((n, 3), END, np.int32)
    if n:
        links[:, TARGET] = loss.y if loss.hamming else loss.n_labels
        links[:, SOURCE] = np.roll(links[:, TARGET], 1)
        links[loss.starts[:-1], SOURCE] = 0
    return Flow(np.arange(n, dtype=np.int32), links, np.ones(n), np.array([END, 0]))


def reserve(flow: Flow, n_edges: int) -> Flow:
    """Return the same flow with room for at least ``n_edges`` more edges."""
    first, count = flow.spare
    if count >= n_edges:
        return flow
    size = len(flow.mass)
    extra = np.zeros((max(n_edges, size // 2), 3), np.int32)
    extra[:, NEXT] = np.append(np.arange(size + 1, size + len(extra)), first)
    mass = np.append(flow.mass, np.zeros(len(extra)))
    return Flow(
        flow.heads, np.vstack([flow.links, extra]), mass, np.array([size, count + len(extra)])
    )


@step
def add_mass(flow: Flow, token: int, source: int, target: int, amount: float) -> None:
    """Change an edge's mass, adding the edge to its list or removing it as needed."""
    heads, links, mass, spare = flow
    previous, edge = END, heads[token]
    while edge != END and (links[edge, SOURCE] != source or links[edge, TARGET] != target):
        previous, edge = edge, links[edge, NEXT]
    if edge == END:
        edge = spare[0]
        spare[0], spare[1] = links[edge, NEXT], spare[1] - 1
        links[edge, SOURCE], links[edge, TARGET], links[edge, NEXT] = source, target, heads[token]
        heads[token] = edge
    mass[edge] += amount
    if mass[edge] == 0.0:
        if previous == END:
            heads[token] = links[edge, NEXT]
        else:
            links[previous, NEXT] = links[edge, NEXT]
        links[edge, NEXT] = spare[0]
        spare[0], spare[1] = edge, spare[1] + 1


@jit
def prune(flow: Flow) -> None:
    """Remove the edges that have no mass."""
    for token in range(len(flow.heads)):
        edge = flow.heads[token]
        while edge != END:
            following = flow.links[edge, NEXT]
            if flow.mass[edge] == 0.0:
                add_mass(flow, token, flow.links[edge, SOURCE], flow.links[edge, TARGET], 0.0)
            edge = following


def mix_flows(loss: Loss, flows: list[Flow], shares: list[float]) -> Flow:
    """Return the mixture of some flows in which the truth has whatever share is left."""
    mixed = true_flow(loss)
    if not flows:
        return mixed
    mixed.mass[:] = np.rint(max(1 - sum(shares), 0.0) / QUANTUM) * QUANTUM
    for flow, share in zip(flows, shares, strict=True):
        mixed = reserve(mixed, len(flow.mass) - flow.spare[1])
        _pour(mixed, share, flow)
    _conserve(loss, mixed, np.zeros((3, loss.n_labels + 1)))
    prune(mixed)
    return mixed


@jit
def _pour(flow: Flow, share: float, other: Flow) -> None:
    """Add a share of another flow. Rounding up keeps all its edges, so no path is cut."""
    for token in range(len(other.heads)):
        edge = other.heads[token]
        while edge != END:
            amount = np.ceil(share * other.mass[edge] / QUANTUM) * QUANTUM
            add_mass(flow, token, other.links[edge, SOURCE], other.links[edge, TARGET], amount)
            edge = other.links[edge, NEXT]


@jit
def _conserve(loss: Loss, flow: Flow, totals: np.ndarray) -> None:
    """Undo rounding: deal what reaches each state among the edges that leave it, in proportion."""
    held, arriving, claimed = totals[0], totals[1], totals[2]
    for i in range(len(loss.weights)):
        for token in range(loss.starts[i], loss.starts[i + 1]):
            for state in range(len(held)):
                held[state] = arriving[state] if token > loss.starts[i] else state == 0
                arriving[state] = 0.0
            edge = flow.heads[token]
            while edge != END:
                claimed[flow.links[edge, SOURCE]] += flow.mass[edge]
                edge = flow.links[edge, NEXT]
            edge = flow.heads[token]
            while edge != END:
                source, claim = flow.links[edge, SOURCE], flow.mass[edge]
                if claim:
                    part = np.rint(claim / claimed[source] * held[source] / QUANTUM) * QUANTUM
                    claimed[source], held[source] = claimed[source] - claim, held[source] - part
                    flow.mass[edge] = part
                    arriving[flow.links[edge, TARGET]] += part
                edge = flow.links[edge, NEXT]


@step
def label_of(loss: Loss, token: int, state: int) -> int:
    """Return the label that a state stands for."""
    return loss.y[token] if state == loss.n_labels else state


@step
def cost_of(loss: Loss, token: int, is_last: bool, state: int) -> float:
    """Return the part of Δ that a labelling pays for being in a state."""
    pays = state != loss.y[token] if loss.hamming else is_last and state != loss.n_labels
    return 1.0 if pays else 0.0


@step
def edge_value(
    loss: Loss, flow: Flow, S: np.ndarray, A: np.ndarray, first: int, t: int, edge: int
) -> float:
    """Return an edge's part of f + Δ, at position t of the example whose tokens begin at first."""
    state = flow.links[edge, TARGET]
    label = label_of(loss, first + t, state)
    value = S[t, label] + cost_of(loss, first + t, t == len(S) - 1, state)
    if t:
        value += A[label_of(loss, first + t - 1, flow.links[edge, SOURCE]), label]
    return value
