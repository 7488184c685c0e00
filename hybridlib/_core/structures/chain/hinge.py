"""SMO steps on q, the hinge's dual variables. Both dual solvers take them."""

import numpy as np

from hybridlib._core.numerics.jit import ZERO, step
from hybridlib._core.objective import worst_rival
from hybridlib._core.problem import Loss
from hybridlib._core.structures.chain.flow import (
    END,
    NEXT,
    QUANTUM,
    SOURCE,
    TARGET,
    Flow,
    add_mass,
    cost_of,
    edge_value,
    label_of,
)
from hybridlib._core.visit import (
    DOWN,
    UP,
    Batch,
    Visit,
    Workspace,
    next_run,
    probe_run,
    refresh,
    shift_run,
)

_UP_STATES, _DOWN_STATES = 2, 3


@step
def _weakest_path(
    loss: Loss, flow: Flow, S: np.ndarray, A: np.ndarray, first: int, work: Workspace
) -> float:
    """Viterbi over the edges that carry mass: find the path of least f + Δ, and return that."""
    arrival, taken, values = work.pointers[0], work.pointers[1, :, 0], work.lowest
    state, least = 0, np.inf
    for t in range(len(S)):
        edge = flow.heads[first + t]
        while edge != END:
            arrival[t, flow.links[edge, TARGET]] = END
            edge = flow.links[edge, NEXT]
        edge, least = flow.heads[first + t], np.inf
        while edge != END:
            value = edge_value(loss, flow, S, A, first, t, edge)
            value += values[(t - 1) % 2, flow.links[edge, SOURCE]] if t else 0.0
            target = flow.links[edge, TARGET]
            if arrival[t, target] == END or value < values[t % 2, target]:
                arrival[t, target], values[t % 2, target] = edge, value
            if not value >= least:  # True of NaN too, so that an overflow still leaves a path.
                state, least = target, value
            edge = flow.links[edge, NEXT]
    for t in range(len(S) - 1, -1, -1):
        taken[t] = arrival[t, state]
        work.paths[_DOWN_STATES, t] = state
        work.paths[DOWN, t] = label_of(loss, first + t, state)
        state = flow.links[taken[t], SOURCE]
    return least


@step
def _shift_runs(loss: Loss, flow: Flow, batch: Batch, visit: Visit, work: Workspace) -> None:
    """Move the best amount of mass from down to up, in each run where they differ."""
    first, T = visit.first, visit.length
    up, down, taken = work.paths[_UP_STATES], work.paths[_DOWN_STATES], work.pointers[1, :, 0]
    weight = loss.weights[visit.example] * (1 - loss.alpha)
    start, stop = next_run(up, down, ZERO, T)
    while start < stop:
        gain, rate = probe_run(batch, visit, work, start, stop)
        mass = 1.0
        for t in range(start, min(stop + 1, T)):
            gain += cost_of(loss, first + t, t == T - 1, up[t])
            gain -= cost_of(loss, first + t, t == T - 1, down[t])
            mass = min(mass, flow.mass[taken[t]])
        mass = np.rint(min(mass, gain / (weight * rate)) / QUANTUM) * QUANTUM
        if gain > 0 and mass > 0:
            shift_run(batch, visit, work, start, stop, weight * mass)
            for t in range(start, min(stop + 1, T)):
                for path, amount in ((down, -mass), (up, mass)):
                    add_mass(flow, first + t, path[t - 1] if t else 0, path[t], amount)
        start, stop = next_run(up, down, stop, T)


@step
def improve_q(
    loss: Loss, flow: Flow, batch: Batch, visit: Visit, work: Workspace, rounds: int
) -> None:
    """Shift mass from the weakest labelling in use to the strongest, a few times over."""
    A, y = batch.transitions, loss.y[visit.first : visit.first + visit.length]
    S, enough = work.scores[: visit.length], 1e-12
    for _ in range(rounds):
        refresh(batch, visit, work)
        violation = worst_rival(loss.hamming, S, A, y, work.trellis, work.paths[UP])
        violation -= _weakest_path(loss, flow, S, A, visit.first, work)
        if not violation > enough:
            return
        enough = max(enough, 0.1 * violation)
        on_truth = not loss.hamming
        for t in range(len(y)):
            on_truth = on_truth and work.paths[UP, t] == y[t]
            work.paths[_UP_STATES, t] = loss.n_labels if on_truth else work.paths[UP, t]
        _shift_runs(loss, flow, batch, visit, work)
