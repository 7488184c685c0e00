"""The hinge's dual variables q, held as a sparse flow through each example's trellis.

Each token has a linked list of the edges that arrive at it with mass; at the first token they come
from state 0. The states are the labels. The 0/1 cost adds a state, numbered ``n_labels``, for
"equal to the truth so far", which makes E_q Δ linear in the flow for every cost.
"""

from typing import Any

import numpy as np

from ...numerics.jit import step
from ...numerics.simd import Table
from ..pool import END, NEXT, SOURCE, TARGET, Pool, add_mass
from ..protocol import (
    DOWN,
    UP,
    Pair,
    Problem,
    Region,
    count_expected,
    expected_value,
    label_cost,
    list_cell,
    move_mass,
    next_region,
    weakest,
)

_TAKEN = 2  # The row of a pair's states that lists the edges of DOWN.


class Flow(Pool):
    """A token's entries are its edges, each from a SOURCE state to a TARGET state."""


def true_flow(problem: Problem) -> Flow:
    """Return the flow that follows the true labellings, or an empty one if there is no hinge."""
    n = len(problem.y) if problem.alpha < 1 else 0
    links = np.full((n, 3), END, np.int32)
    if n:
        links[:, TARGET] = problem.y if problem.decomposes else problem.n_labels
        links[:, SOURCE] = np.roll(links[:, TARGET], 1)
        links[problem.starts[:-1], SOURCE] = 0
    return Flow(np.arange(n, dtype=np.int32), links, np.ones(n), np.array([END, 0]))


@step
def label_of(problem: Problem, token: int, state: int) -> int:
    """Return the label that a state stands for."""
    return problem.y[token] if state == problem.n_labels else state


@step
def cost_of(problem: Problem, token: int, is_last: bool, state: int) -> float:
    """Return the part of Δ that a labelling pays for being in a state."""
    if problem.decomposes:
        return label_cost(problem, token, state)
    return 1.0 if is_last and state != problem.n_labels else 0.0


@step
def _edge_value(
    problem: Problem, flow: Flow, S: Table, A: Table, first: int, t: int, edge: int
) -> float:
    """Return an edge's part of f + Δ, at position t of the example whose tokens begin at first."""
    state = flow.links[edge, TARGET]
    label = label_of(problem, first + t, state)
    value = S[t, label] + cost_of(problem, first + t, t == len(S) - 1, state)
    if t:
        value += A[label_of(problem, first + t - 1, flow.links[edge, SOURCE]), label]
    return value


@expected_value.register(Flow)
def _expected_value(flow: Flow, problem: Problem, _: Any, i: int, S: Table, A: Table) -> float:
    first, result = problem.starts[i], 0.0
    for t in range(len(S)):
        edge = flow.heads[first + t]
        while edge != END:
            result += flow.mass[edge] * _edge_value(problem, flow, S, A, first, t, edge)
            edge = flow.links[edge, NEXT]
    return result


@count_expected.register(Flow)
def _count_expected(
    flow: Flow, problem: Problem, _: Any, i: int, amount: float, nodes: Table, A: Table
) -> None:
    for t, token in enumerate(range(problem.starts[i], problem.starts[i + 1])):
        edge = flow.heads[token]
        while edge != END:
            label, mass = label_of(problem, token, flow.links[edge, TARGET]), flow.mass[edge]
            nodes[t, label] += amount * mass
            if t:
                A[label_of(problem, token - 1, flow.links[edge, SOURCE]), label] += amount * mass
            edge = flow.links[edge, NEXT]


@weakest.register(Flow)
def _weakest(flow: Flow, problem: Problem, _: Any, i: int, S: Table, A: Table, pair: Pair) -> float:
    """Viterbi over the edges that carry mass."""
    first, arrival, values = problem.starts[i], pair.pointers, pair.values
    state, least, on_truth = 0, np.inf, not problem.decomposes
    for t in range(len(S)):
        on_truth = on_truth and pair.labels[UP, t] == problem.y[first + t]
        pair.states[UP, t] = problem.n_labels if on_truth else pair.labels[UP, t]
        edge = flow.heads[first + t]
        while edge != END:
            arrival[t, flow.links[edge, TARGET]] = END
            edge = flow.links[edge, NEXT]
        edge, least = flow.heads[first + t], np.inf
        while edge != END:
            value = _edge_value(problem, flow, S, A, first, t, edge)
            value += values[(t - 1) % 2, flow.links[edge, SOURCE]] if t else 0.0
            target = flow.links[edge, TARGET]
            if arrival[t, target] == END or value < values[t % 2, target]:
                arrival[t, target], values[t % 2, target] = edge, value
            if not value >= least:  # True of NaN too, so that an overflow still leaves a path.
                state, least = target, value
            edge = flow.links[edge, NEXT]
    for t in range(len(S) - 1, -1, -1):
        pair.states[DOWN, t], pair.states[_TAKEN, t] = state, arrival[t, state]
        pair.labels[DOWN, t] = label_of(problem, first + t, state)
        state = flow.links[arrival[t, state], SOURCE]
    return least


@step
def _next_run(pair: Pair, start: int, length: int) -> Region:
    """Return the edges of the next run of tokens whose states differ, and list its cells."""
    states = pair.states
    while start < length and states[UP, start] == states[DOWN, start]:
        start += 1
    stop, n_own, n_shared, labels = start, 0, 0, pair.labels
    while stop < length and (stop == start or states[UP, stop - 1] != states[DOWN, stop - 1]):
        for side in range(2):
            k, sign = labels[side, stop], 1 if side == UP else -1
            if labels[UP, stop] != labels[DOWN, stop]:
                n_own = list_cell(pair.own, n_own, stop, k, sign)
            if stop:
                n_shared = list_cell(pair.shared, n_shared, labels[side, stop - 1], k, sign)
        stop += 1
    return Region(stop, stop - start, n_own, n_shared)


@next_region.register(Flow)
def _next_region(
    flow: Flow, problem: Problem, _: Any, i: int, pair: Pair, start: int
) -> tuple[Region, float, float]:
    first, T = problem.starts[i], problem.starts[i + 1] - problem.starts[i]
    run, cost, room = _next_run(pair, start, T), 0.0, 1.0
    for t in range(run.stop - run.size, run.stop):
        cost += cost_of(problem, first + t, t == T - 1, pair.states[UP, t])
        cost -= cost_of(problem, first + t, t == T - 1, pair.states[DOWN, t])
        room = min(room, flow.mass[pair.states[_TAKEN, t]])
    return run, cost, room


@move_mass.register(Flow)
def _move_mass(
    flow: Flow, problem: Problem, _: Any, i: int, pair: Pair, run: Region, mass: float
) -> None:
    for t in range(run.stop - run.size, run.stop):
        for side, amount in ((DOWN, -mass), (UP, mass)):
            source = pair.states[side, t - 1] if t else 0
            add_mass(flow, problem.starts[i] + t, source, pair.states[side, t], amount)
