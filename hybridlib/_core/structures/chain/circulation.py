"""Cheap steps for a linear model's hinge, which shift mass round the cycles of its flow.

Most of the hinge's passes would go into balancing labellings that were found early, which needs no
inference. The cycles touch few of the weights, so those are copied to a short array of *cells*,
which stays in the cache. A cycle's gain is then its cost plus a sum of *terms*,

    value · (cells[up] - cells[down])

Dividing a weight by the root of its step, and multiplying the feature by it, lets one value serve
both to read the cells and to update them.
"""

from typing import NamedTuple

import numpy as np

from hybridlib._core.models.linear import LinearModel
from hybridlib._core.numerics.jit import jit, step
from hybridlib._core.numerics.tables import Rows
from hybridlib._core.problem import Loss, spans
from hybridlib._core.structures.chain.cycles import BEFORE, EDGE, LABEL, TOKEN, Cycles, find_cycles
from hybridlib._core.structures.chain.flow import END, QUANTUM, Flow, prune
from hybridlib._core.visit import DOWN, UP

_CALM = 0.05  # Laps end when they move this share of what the first did, or at a limit.
_DEAR_LAPS, _CHEAP_LAPS = 10, 30  # The limit falls as the terms outnumber the values of X.
_BUSY, _BUSY_LAPS = 2, 3  # After each lap, those that moved this many times the mean get some more.
_TERMS_PER_CALL = 2**21  # Ctrl-C must wait for a call.
# Terms beyond the larger of two memory budgets take turns, which costs passes.
_TERMS_AT_ONCE, _TERMS_PER_VALUE = 2**24, 2


class _Terms(NamedTuple):
    starts: np.ndarray  # each cycle's first term
    pairs: np.ndarray  # each term's UP and DOWN cell
    values: np.ndarray
    rates: np.ndarray  # the fall in each cycle's gain per unit of mass
    moves: np.ndarray  # how far its last shift moved that gain, per rung


class _Index(NamedTuple):
    cells: np.ndarray  # for each entry of the table, its cell counted from 1, or 0
    places: np.ndarray  # each cell's entry in the flattened table
    probe: np.ndarray  # zero between uses: cells for trying a direction
    first_transition: int  # a row of the table


def rebalance(
    loss: Loss, flow: Flow, model: LinearModel, table: np.ndarray, rng: np.random.Generator
) -> None:
    """Raise D over the cycles of the flow, and move the weights in ``table`` to match."""
    # In the order of the data, where neighbours are alike, the hinge needs twice the passes.
    cycles = find_cycles(loss, flow, rng.permutation(len(loss.weights)))
    sizes = _count_terms(cycles, model.read)
    for span in spans(sizes, max(_TERMS_AT_ONCE, _TERMS_PER_VALUE * len(model.read.values))):
        _balance(flow, cycles.select(span), sizes[span], model, table)
    prune(flow)


def _count_terms(cycles: Cycles, read: Rows) -> np.ndarray:
    """A cycle has a term for each transition, and for each feature where its labels differ."""
    rungs = cycles.rungs.T
    features = read.starts[rungs[TOKEN] + 1] - read.starts[rungs[TOKEN]]
    sizes = features * (rungs[LABEL + UP] != rungs[LABEL + DOWN]) + (rungs[BEFORE] != END)
    return np.diff(np.append(0, np.cumsum(sizes))[cycles.starts])


def _balance(
    flow: Flow, cycles: Cycles, sizes: np.ndarray, model: LinearModel, table: np.ndarray
) -> None:
    """Copy some cycles' weights to cells, run laps on those, and copy them back."""
    starts, size = np.append(0, np.cumsum(sizes)).astype(np.uintp), sizes.sum()
    pairs, roots = np.empty((size, 2), np.uint32), np.sqrt(model.steps)
    terms = _Terms(starts, pairs, np.empty(size), *np.zeros((2, len(sizes))))
    parts = np.array_split(np.arange(len(sizes)), 1 + size // _TERMS_PER_CALL)
    n_cells, room = 0, min(pairs.size, table.size) + 1  # _cell writes one place ahead.
    cell_of = np.zeros(table.shape, np.uint32)
    index = _Index(cell_of, np.empty(room, np.int64), np.zeros(room), model.width)
    for part in parts:
        n_cells = _fill(cycles, model.read, roots, terms, index, n_cells, part)
    places = index.places[:n_cells]
    scales = roots[places // table.shape[1]]
    cells = table.take(places) / scales
    laps = np.clip(_CHEAP_LAPS * len(model.read.values) // max(size, 1), _DEAR_LAPS, _CHEAP_LAPS)
    _run_laps(flow, cycles, terms, cells, parts, laps)
    table.put(places, cells * scales)


def _run_laps(
    flow: Flow, cycles: Cycles, terms: _Terms, cells: np.ndarray, parts: list[np.ndarray], n: int
) -> None:
    moved = []
    for _ in range(n):
        for part in parts:
            _circulate(flow, cycles, terms, cells, part)
        moved.append(np.sum(terms.moves * cycles.weights))
        if not moved[-1] > _CALM * moved[0]:
            return
        busy = np.flatnonzero(terms.moves > _BUSY * terms.moves.mean())
        for part in np.array_split(busy, len(parts)) * _BUSY_LAPS:
            _circulate(flow, cycles, terms, cells, part)


@step
def _cell(index: _Index, n_cells: int, row: int, label: int) -> tuple[int, int]:
    """Return a weight's cell, which is the next if it had none, and how many are now in use."""
    known = index.cells[row, label]  # No branch depends on it, so loads can overlap.
    cell = index.cells[row, label] = known + (known == 0) * (n_cells + 1)
    index.places[n_cells] = row * index.cells.shape[1] + label
    return cell - 1, n_cells + (known == 0)


@jit
def _fill(
    cycles: Cycles,
    read: Rows,
    roots: np.ndarray,
    terms: _Terms,
    index: _Index,
    n_cells: int,
    order: np.ndarray,
) -> int:
    """Fill the terms and rates of some cycles. Return how many cells are then in use."""
    for n in order:
        at, pairs = np.intp(terms.starts[n]), terms.pairs
        for r in range(cycles.starts[n], cycles.starts[n + 1]):
            rung = cycles.rungs[r]
            up, down = rung[LABEL + UP], rung[LABEL + DOWN]
            if up != down:
                for j in range(read.starts[rung[TOKEN]], read.starts[rung[TOKEN] + 1]):
                    row = read.columns[j]
                    pairs[at, UP], n_cells = _cell(index, n_cells, row, up)
                    pairs[at, DOWN], n_cells = _cell(index, n_cells, row, down)
                    terms.values[at] = read.values[j] * roots[row]
                    at += 1
            if rung[BEFORE] != END:
                for side in (UP, DOWN):
                    before = index.first_transition + rung[BEFORE + side]
                    pairs[at, side], n_cells = _cell(index, n_cells, before, rung[LABEL + side])
                terms.values[at] = roots[index.first_transition]
                at += 1
        _write(terms, n, index.probe, 1.0)
        terms.rates[n] = cycles.weights[n] * max(_read(terms, n, index.probe), 0.0)
        for j in range(terms.starts[n], terms.starts[n + 1]):
            index.probe[pairs[j, UP]] = index.probe[pairs[j, DOWN]] = 0.0
    return n_cells


@step
def _read(terms: _Terms, n: int, cells: np.ndarray) -> float:
    """Return f(up) - f(down) for a cycle."""
    result = 0.0
    for j in range(terms.starts[n], terms.starts[n + 1]):
        result += terms.values[j] * (cells[terms.pairs[j, UP]] - cells[terms.pairs[j, DOWN]])
    return result


@step
def _write(terms: _Terms, n: int, cells: np.ndarray, amount: float) -> None:
    """Add a multiple of φ(up) - φ(down)."""
    for j in range(terms.starts[n], terms.starts[n + 1]):
        up, down, change = terms.pairs[j, UP], terms.pairs[j, DOWN], amount * terms.values[j]
        cells[up] += change
        cells[down] -= change


@jit
def _circulate(
    flow: Flow, cycles: Cycles, terms: _Terms, cells: np.ndarray, order: np.ndarray
) -> None:
    """Shift mass round each cycle in turn, in whichever direction raises D."""
    for n in order:
        rungs, least, most = cycles.rungs[cycles.starts[n] : cycles.starts[n + 1]], -1.0, 1.0
        for r in range(len(rungs)):
            least = max(least, -flow.mass[rungs[r, EDGE + UP]])
            most = min(most, flow.mass[rungs[r, EDGE + DOWN]])
        gain, rate = cycles.costs[n] + _read(terms, n, cells), terms.rates[n]
        mass = np.rint(max(least, min(most, gain / rate)) / QUANTUM) * QUANTUM
        terms.moves[n] = abs(mass * rate) / len(rungs)
        if mass * gain > 0:
            _write(terms, n, cells, -cycles.weights[n] * mass)
            for r in range(len(rungs)):
                flow.mass[rungs[r, EDGE + UP]] += mass
                flow.mass[rungs[r, EDGE + DOWN]] -= mass
