"""Cheap steps for a linear model's hinge, which shift mass round the cycles of its flow.

Most of the hinge's passes would go into balancing labellings that were found early, which needs no
inference. The cycles touch few of the weights, so those are copied to a short array,
which stays in the cache. A cycle's gain is then its cost plus a sum of *terms*,

    value · (copies[up] - copies[down])

Dividing a weight by the root of its step, and multiplying the feature by it, lets one value serve
both to read the copies and to update them. Copy 0 stands for every weight that the model lacks, and
stays 0. Under an L1 penalty the copies move as if there were none, which can only understate D.
"""

from typing import Any, NamedTuple

import numpy as np

from ...numerics.coupling import MISSING, locate
from ...numerics.jit import jit, step
from ...numerics.simd import Table, padded
from ...numerics.tables import Rows
from ...numerics.threads import spans
from ..pool import END, prune
from ..protocol import DOWN, QUANTUM, UP, Problem
from ..shared import is_free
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
    # For each entry of the table, the place of its copy, counted from 1, or 0. The last row is the
    # MISSING one.
    copies: np.ndarray
    places: np.ndarray  # each copy's entry in the flattened table
    probe: np.ndarray  # zero between uses: copies for trying a direction
    first_transition: int  # in the flattened table
    width: int  # of A


def balance_cycles(
    problem: Problem, flow: Flow, X: Any, steps: np.ndarray, l1: float, table: Table, rng: Any
) -> None:
    """Raise D over the cycles of the flow, and move the weights in ``table`` to match."""
    # In the order of the data, where neighbours are alike, the hinge needs twice the passes.
    cycles = find_cycles(problem, flow, rng.permutation(len(problem.sample_weight)))
    sizes = _count_terms(cycles, X.read)
    for span in spans(sizes, max(_TERMS_AT_ONCE, _TERMS_PER_VALUE * len(X.read.values))):
        _balance_some(problem, flow, cycles.select(span), sizes[span], X, steps, l1, table)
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
    X: Any,
    steps: np.ndarray,
    l1: float,
    table: Table,
) -> None:
    """Copy some cycles' weights, run rounds on the copies, and copy them back."""
    starts, size = np.append(0, np.cumsum(sizes)).astype(np.uintp), sizes.sum()
    pairs, roots = np.empty((size, 2), np.uint32), np.sqrt(steps)
    terms = _Terms(starts, pairs, np.empty(size), *np.zeros((2, len(sizes))))
    parts = np.array_split(np.arange(len(sizes)), 1 + size // _TERMS_PER_CALL)
    n_copies, room = 1, min(pairs.size, table.size) + 2  # _place writes one place ahead.
    copy_of, K = np.zeros((len(table) + 1, table.shape[1]), np.uint32), problem.n_labels
    copy_of[MISSING] = 1
    first_transition = table.size - K * padded(K)
    index = _Index(copy_of, np.empty(room, np.int64), np.zeros(room), first_transition, padded(K))
    for part in parts:
        n_copies = _fill(problem, cycles, X, roots, terms, index, n_copies, part)
    places = index.places[1:n_copies]
    scales, v = roots[places // table.shape[1]], table.take(places)
    shrinkage = np.clip(v, -l1 * scales**2, l1 * scales**2) if l1 else 0.0
    copies = np.append(0.0, (v - shrinkage) / scales)
    rounds = np.clip(
        _MOST_ROUNDS * len(X.read.values) // max(size, 1), _FEWEST_ROUNDS, _MOST_ROUNDS
    )
    _run_rounds(flow, cycles, terms, copies, parts, rounds)
    table.put(places, copies[1:] * scales + shrinkage)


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
    problem: Problem,
    cycles: Cycles,
    X: Any,
    roots: np.ndarray,
    terms: _Terms,
    index: _Index,
    n_copies: int,
    order: np.ndarray,
) -> int:
    """Fill the terms and rates of some cycles. Return how many copies are then in use."""
    read, pairs = X.read, terms.pairs
    for n in order:
        at = np.intp(terms.starts[n])
        for r in range(cycles.starts[n], cycles.starts[n + 1]):
            token_row = cycles.rows[r]
            up, down = np.intp(token_row[LABEL + UP]), np.intp(token_row[LABEL + DOWN])
            if up != down:
                for j in range(read.starts[token_row[TOKEN]], read.starts[token_row[TOKEN] + 1]):
                    feature = np.intp(read.columns[j])
                    upper, lower = locate(X, feature, up), locate(X, feature, down)
                    pairs[at, UP], n_copies = _place(index, n_copies, *upper)
                    pairs[at, DOWN], n_copies = _place(index, n_copies, *lower)
                    terms.values[at] = read.values[j] * roots[max(upper[0], lower[0])]
                    at += 1
            if token_row[BEFORE] != END:
                for side in (UP, DOWN):
                    before, label = token_row[BEFORE + side], token_row[LABEL + side]
                    flat = index.first_transition + before * index.width + label
                    row, column = divmod(flat, index.copies.shape[1])
                    row = row if is_free(problem.free, before, label) else MISSING
                    pairs[at, side], n_copies = _place(index, n_copies, row, column)
                terms.values[at] = roots[-1]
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
    copies[0] = 0.0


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
