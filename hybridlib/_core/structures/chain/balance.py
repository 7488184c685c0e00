"""Cheap steps for a linear model's hinge, which shift mass round the cycles of its flow.

Most of the hinge's passes would go into balancing labellings that were found early, which needs no
inference. The cycles touch few of the weights, so those are copied to a short array,
which stays in the cache. A cycle's gain is then its cost plus a sum of *terms*,

    value · (copies[up] - copies[down])

Dividing a weight by the root of its step, and multiplying the feature by it, lets one value serve
both to read the copies and to update them.
"""

from typing import Any, NamedTuple

import numpy as np

from ...numerics.jit import jit, step
from ...numerics.tables import Rows
from ...numerics.threads import spans
from ..pool import END, prune
from ..protocol import DOWN, QUANTUM, UP, Problem
from .cycles import BEFORE, EDGE, LABEL, TOKEN, Cycles, find_cycles
from .flow import Flow

_CALM = 0.05  # Rounds end when they move this share of what the first did, or at a limit.
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 30  # The limit falls as the terms outnumber the values of X.
# After each round, the cycles that moved this many times the mean get some more.
_BUSY, _BUSY_ROUNDS = 2, 3
_TERMS_PER_CALL = 2**21  # Ctrl-C must wait for a call.
# Terms beyond the larger of two memory budgets take turns, which costs passes.
_TERMS_AT_ONCE, _TERMS_PER_VALUE = 2**24, 2


class _Terms(NamedTuple):
    starts: np.ndarray  # each cycle's first term
    pairs: np.ndarray  # the places of each term's UP and DOWN copies
    values: np.ndarray
    rates: np.ndarray  # the fall in each cycle's gain per unit of mass
    moves: np.ndarray  # how far its last shift moved that gain, per token


class _Index(NamedTuple):
    copies: np.ndarray  # for each entry of the table, the place of its copy, counted from 1, or 0
    places: np.ndarray  # each copy's entry in the flattened table
    probe: np.ndarray  # zero between uses: copies for trying a direction
    first_transition: int  # a row of the table


def balance_cycles(
    problem: Problem, flow: Flow, X: Rows, steps: np.ndarray, table: np.ndarray, rng: Any
) -> None:
    """Raise D over the cycles of the flow, and move the weights in ``table`` to match."""
    # In the order of the data, where neighbours are alike, the hinge needs twice the passes.
    cycles = find_cycles(problem, flow, rng.permutation(len(problem.sample_weight)))
    sizes = _count_terms(cycles, X)
    for span in spans(sizes, max(_TERMS_AT_ONCE, _TERMS_PER_VALUE * len(X.values))):
        _balance_some(problem, flow, cycles.select(span), sizes[span], X, steps, table)
    prune(flow)


def _count_terms(cycles: Cycles, read: Rows) -> np.ndarray:
    """A cycle has a term for each transition, and for each feature where its labels differ."""
    rows = cycles.rows.T
    features = read.starts[rows[TOKEN] + 1] - read.starts[rows[TOKEN]]
    sizes = features * (rows[LABEL + UP] != rows[LABEL + DOWN]) + (rows[BEFORE] != END)
    return np.diff(np.append(0, np.cumsum(sizes))[cycles.starts])


def _balance_some(
    problem: Problem,
    flow: Flow,
    cycles: Cycles,
    sizes: np.ndarray,
    X: Rows,
    steps: np.ndarray,
    table: np.ndarray,
) -> None:
    """Copy some cycles' weights, run rounds on the copies, and copy them back."""
    starts, size = np.append(0, np.cumsum(sizes)).astype(np.uintp), sizes.sum()
    pairs, roots = np.empty((size, 2), np.uint32), np.sqrt(steps)
    terms = _Terms(starts, pairs, np.empty(size), *np.zeros((2, len(sizes))))
    parts = np.array_split(np.arange(len(sizes)), 1 + size // _TERMS_PER_CALL)
    n_copies, room = 0, min(pairs.size, table.size) + 1  # _place writes one place ahead.
    copy_of = np.zeros(table.shape, np.uint32)
    index = _Index(copy_of, np.empty(room, np.int64), np.zeros(room), len(table) - problem.n_labels)
    for part in parts:
        n_copies = _fill(cycles, X, roots, terms, index, n_copies, part)
    places = index.places[:n_copies]
    scales = roots[places // table.shape[1]]
    copies = table.take(places) / scales
    rounds = np.clip(_MOST_ROUNDS * len(X.values) // max(size, 1), _FEWEST_ROUNDS, _MOST_ROUNDS)
    _run_rounds(flow, cycles, terms, copies, parts, rounds)
    table.put(places, copies * scales)


def _run_rounds(
    flow: Flow, cycles: Cycles, terms: _Terms, copies: np.ndarray, parts: list[np.ndarray], n: int
) -> None:
    moved = []
    for _ in range(n):
        for part in parts:
            _shift_round(flow, cycles, terms, copies, part)
        moved.append(np.sum(terms.moves * cycles.weights))
        if not moved[-1] > _CALM * moved[0]:
            return
        busy = np.flatnonzero(terms.moves > _BUSY * terms.moves.mean())
        for part in np.array_split(busy, len(parts)) * _BUSY_ROUNDS:
            _shift_round(flow, cycles, terms, copies, part)


@step
def _place(index: _Index, n_copies: int, row: int, label: int) -> tuple[int, int]:
    """Return the place of a weight's copy, the next if it had none, and how many are in use."""
    known = index.copies[row, label]  # No branch depends on it, so loads can overlap.
    place = index.copies[row, label] = known + (known == 0) * (n_copies + 1)
    index.places[n_copies] = row * index.copies.shape[1] + label
    return place - 1, n_copies + (known == 0)


@jit
def _fill(
    cycles: Cycles,
    read: Rows,
    roots: np.ndarray,
    terms: _Terms,
    index: _Index,
    n_copies: int,
    order: np.ndarray,
) -> int:
    """Fill the terms and rates of some cycles. Return how many copies are then in use."""
    for n in order:
        at, pairs = np.intp(terms.starts[n]), terms.pairs
        for r in range(cycles.starts[n], cycles.starts[n + 1]):
            token_row = cycles.rows[r]
            up, down = token_row[LABEL + UP], token_row[LABEL + DOWN]
            if up != down:
                for j in range(read.starts[token_row[TOKEN]], read.starts[token_row[TOKEN] + 1]):
                    row = read.columns[j]
                    pairs[at, UP], n_copies = _place(index, n_copies, row, up)
                    pairs[at, DOWN], n_copies = _place(index, n_copies, row, down)
                    terms.values[at] = read.values[j] * roots[row]
                    at += 1
            if token_row[BEFORE] != END:
                for side in (UP, DOWN):
                    before = index.first_transition + token_row[BEFORE + side]
                    pairs[at, side], n_copies = _place(
                        index, n_copies, before, token_row[LABEL + side]
                    )
                terms.values[at] = roots[index.first_transition]
                at += 1
        _write(terms, n, index.probe, 1.0)
        terms.rates[n] = cycles.weights[n] * max(_read(terms, n, index.probe), 0.0)
        for j in range(terms.starts[n], terms.starts[n + 1]):
            index.probe[pairs[j, UP]] = index.probe[pairs[j, DOWN]] = 0.0
    return n_copies


@step
def _read(terms: _Terms, n: int, copies: np.ndarray) -> float:
    """Return f(up) - f(down) for a cycle."""
    result = 0.0
    for j in range(terms.starts[n], terms.starts[n + 1]):
        result += terms.values[j] * (copies[terms.pairs[j, UP]] - copies[terms.pairs[j, DOWN]])
    return result


@step
def _write(terms: _Terms, n: int, copies: np.ndarray, amount: float) -> None:
    """Add a multiple of φ(up) - φ(down)."""
    for j in range(terms.starts[n], terms.starts[n + 1]):
        up, down, change = terms.pairs[j, UP], terms.pairs[j, DOWN], amount * terms.values[j]
        copies[up] += change
        copies[down] -= change


@jit
def _shift_round(
    flow: Flow, cycles: Cycles, terms: _Terms, copies: np.ndarray, order: np.ndarray
) -> None:
    """Shift mass round each cycle in turn, in whichever direction raises D."""
    for n in order:
        rows, least, most = cycles.rows[cycles.starts[n] : cycles.starts[n + 1]], -1.0, 1.0
        for r in range(len(rows)):
            least = max(least, -flow.mass[rows[r, EDGE + UP]])
            most = min(most, flow.mass[rows[r, EDGE + DOWN]])
        gain, rate = cycles.costs[n] + _read(terms, n, copies), terms.rates[n]
        mass = np.rint(max(least, min(most, gain / rate)) / QUANTUM) * QUANTUM
        terms.moves[n] = abs(mass * rate) / len(rows)
        if mass * gain > 0:
            _write(terms, n, copies, -cycles.weights[n] * mass)
            for r in range(len(rows)):
                flow.mass[rows[r, EDGE + UP]] += mass
                flow.mass[rows[r, EDGE + DOWN]] -= mass
