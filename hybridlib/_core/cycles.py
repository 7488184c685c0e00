"""Cheap steps for the hinge, which move mass only among the labellings that q already uses.

Most of the hinge's passes would go into balancing labellings that were found early, which needs no
inference. Where two paths of a flow part and meet again they form a *cycle*, with one *rung* for
each token. A shift of mass round it reads and writes just two labels at each rung.
"""

from typing import NamedTuple

import numpy as np

from .flow import END, NEXT, QUANTUM, SOURCE, TARGET, Flow, cost_of, label_of, prune
from .jit import jit, step
from .model import Model
from .problem import Loss, short_calls
from .tables import read_difference, write_difference
from .visit import DOWN, UP, Batch, Visit, Workspace, probe_run

# The columns of a rung. The first three come in pairs, for the UP and the DOWN path.
_EDGE, _LABEL, _BEFORE, _ROW = 0, 2, 4, 6
_MEAN_RUNGS = 16  # Cycles beyond this budget wait for another pass.
_HINGE_LAPS, _HYBRID_LAPS = 10, 3  # the times to go through all the cycles
_BUSY_SHARE, _BUSY_LAPS = 0.25, 3  # After each lap, the cycles that moved most get a few more.


class _Cycles(NamedTuple):
    found: np.ndarray  # how many there are so far
    starts: np.ndarray  # each one's first rung
    rungs: np.ndarray
    costs: np.ndarray  # Δ(up) - Δ(down)
    rates: np.ndarray  # the fall in gain per unit of mass
    weights: np.ndarray  # cᵢ (1-α)
    moves: np.ndarray  # how far each one's last shift moved its gain, per rung


def rebalance(
    loss: Loss,
    flow: Flow,
    model: Model,
    table: np.ndarray,
    rng: np.random.Generator,
    work: Workspace,
) -> None:
    """Raise D over the cycles of a model that has all its examples in one batch."""
    # In the order of the data, where neighbours are alike, the hinge needs twice the passes.
    (batch,) = model.batches(rng.permutation(len(loss.weights)), table, 1)
    calls = list(short_calls(model.effort[batch.examples], loss.n_labels))
    # Each token needs one edge, and every further edge closes one cycle at most.
    n = len(flow.mass) - flow.spare[1] - len(flow.heads)
    rungs = np.empty((_MEAN_RUNGS * n, _ROW + 1), np.int32)
    starts = np.zeros(n + 1, np.int64)
    cycles = _Cycles(np.zeros(1, np.int64), starts, rungs, *np.zeros((4, n)))
    for span in calls:
        _find(loss, flow, batch, span.start, span.stop, work, cycles)
    everything = np.arange(cycles.found[0])
    laps = _HYBRID_LAPS if loss.alpha else _HINGE_LAPS
    for _ in range(laps if len(everything) else 0):
        for part in np.array_split(everything, len(calls)):
            _circulate(flow, batch, cycles, part)
        moves = cycles.moves[: len(everything)]
        busy = np.flatnonzero(moves > np.quantile(moves, 1 - _BUSY_SHARE))
        for _ in range(_BUSY_LAPS):
            _circulate(flow, batch, cycles, busy)
    prune(flow)


@jit
def _find(
    loss: Loss, flow: Flow, batch: Batch, start: int, stop: int, work: Workspace, cycles: _Cycles
) -> None:
    """List a basis of cycles: the heaviest edges into each state form a tree, which others close.

    The paths through the last token's states meet beyond its end.
    """
    heaviest = work.pointers[0]
    for index in range(start, stop):
        i = batch.examples[index]
        T = loss.starts[i + 1] - loss.starts[i]
        visit = Visit(i, loss.starts[i], T, batch.rows[index], batch.n_slots[index])
        for t in range(T):
            top = _mark_heaviest(flow, visit.first + t, heaviest[t])
            edge = flow.heads[visit.first + t]
            while edge != END:
                other = heaviest[t, flow.links[edge, TARGET]]
                if other == edge and t == T - 1:
                    other = top
                if other != edge and not _add(
                    loss, flow, batch, visit, work, cycles, t, edge, other
                ):
                    return
                edge = flow.links[edge, NEXT]


@step
def _mark_heaviest(flow: Flow, token: int, heaviest: np.ndarray) -> int:
    """Note the heaviest edge into each of a token's states, and return the heaviest of all."""
    edge = flow.heads[token]
    while edge != END:
        heaviest[flow.links[edge, TARGET]] = edge
        edge = flow.links[edge, NEXT]
    edge = top = flow.heads[token]
    while edge != END:
        if flow.mass[edge] > flow.mass[heaviest[flow.links[edge, TARGET]]]:
            heaviest[flow.links[edge, TARGET]] = edge
        if flow.mass[edge] > flow.mass[top]:
            top = edge
        edge = flow.links[edge, NEXT]
    return heaviest[flow.links[top, TARGET]]


@step
def _add(
    loss: Loss,
    flow: Flow,
    batch: Batch,
    visit: Visit,
    work: Workspace,
    cycles: _Cycles,
    last: int,
    up: int,
    down: int,
) -> bool:
    """Follow two edges back until their paths meet. Return whether the cycle found room."""
    heaviest, n, cost = work.pointers[0], cycles.found[0], 0.0
    for size in range(cycles.starts[n], len(cycles.rungs)):
        t = last - (size - cycles.starts[n])
        token, rung = visit.first + t, cycles.rungs[size]
        for side, edge, sign in ((UP, up, 1.0), (DOWN, down, -1.0)):
            cost += sign * cost_of(loss, token, t == visit.length - 1, flow.links[edge, TARGET])
            rung[_EDGE + side], rung[_BEFORE + side], rung[_ROW] = edge, END, visit.row + t
            rung[_LABEL + side] = label_of(loss, token, flow.links[edge, TARGET])
            work.paths[side, t] = rung[_LABEL + side]
            if t:
                rung[_BEFORE + side] = label_of(loss, token - 1, flow.links[edge, SOURCE])
                work.paths[side, t - 1] = rung[_BEFORE + side]
        if flow.links[up, SOURCE] == flow.links[down, SOURCE]:
            stop = last + (work.paths[UP, last] != work.paths[DOWN, last])
            weight = loss.weights[visit.example] * (1 - loss.alpha)
            rate = weight * probe_run(batch, visit, work, t, stop)[1]
            cycles.costs[n], cycles.rates[n], cycles.weights[n] = cost, rate, weight
            cycles.starts[n + 1], cycles.found[0] = size + 1, n + 1
            return True
        up, down = (
            heaviest[t - 1, flow.links[up, SOURCE]],
            heaviest[t - 1, flow.links[down, SOURCE]],
        )
    return False


@jit
def _circulate(flow: Flow, batch: Batch, cycles: _Cycles, order: np.ndarray) -> None:
    """Shift mass round each cycle in turn, in whichever direction raises D."""
    (read, write), A, rungs = batch.to_table, batch.transitions, cycles.rungs
    for n in order:
        gain, rate, weight = cycles.costs[n], cycles.rates[n], cycles.weights[n]
        least, most = -1.0, 1.0
        for r in range(cycles.starts[n], cycles.starts[n + 1]):
            up, down = rungs[r, _LABEL + UP], rungs[r, _LABEL + DOWN]
            if up != down:
                gain += read_difference(read, rungs[r, _ROW], batch.table, up, down)
            if rungs[r, _BEFORE] != END:
                gain += A[rungs[r, _BEFORE + UP], up] - A[rungs[r, _BEFORE + DOWN], down]
            least = max(least, -flow.mass[rungs[r, _EDGE + UP]])
            most = min(most, flow.mass[rungs[r, _EDGE + DOWN]])
        mass = np.rint(max(least, min(most, gain / rate)) / QUANTUM) * QUANTUM
        cycles.moves[n] = abs(mass * rate) / (cycles.starts[n + 1] - cycles.starts[n])
        if not mass * gain > 0:
            continue
        amount = weight * mass
        for r in range(cycles.starts[n], cycles.starts[n + 1]):
            up, down = rungs[r, _LABEL + UP], rungs[r, _LABEL + DOWN]
            if up != down:
                write_difference(write, rungs[r, _ROW], batch.table, down, up, amount)
            if rungs[r, _BEFORE] != END:
                A[rungs[r, _BEFORE + UP], up] -= batch.edge_step * amount
                A[rungs[r, _BEFORE + DOWN], down] += batch.edge_step * amount
            flow.mass[rungs[r, _EDGE + UP]] += mass
            flow.mass[rungs[r, _EDGE + DOWN]] -= mass
