"""Balancing: cheap steps for a linear model, which shift mass round a loss's cycles.

Most of the hinge's passes would go into balancing labellings that were found early, which needs no
inference. The cycles touch few of the weights, so those are copied to a short array,
which stays in the cache. A cycle's gain is then its cost plus a sum of *terms*,

    value · (copies[up] - copies[down])

Dividing a weight by the root of its step, and multiplying the feature by it, lets one value serve
both to read the copies and to update them. Copy 0 stands for every weight that the model lacks, and
stays 0. Under an L1 penalty the copies move as if there were none, which can only understate D.
"""

from typing import NamedTuple

import numpy as np

from ..labelled import Targets
from ..losses.cycles import QUANTUM, Cycles
from ..models.coupling import MISSING, Coupling, locate
from ..models.protocol import shared_of
from ..numerics.jit import inlined, jit, signed
from ..numerics.rows import Rows, value_at
from ..numerics.threads import runs
from ..structures.regions import DOWN, UP
from ..structures.shared import FreeCells, is_free
from .iterate import Iterate

_CALM = 0.05  # Rounds end when they move this share of what the first did, or at a limit.
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 30  # The limit falls as the terms outnumber the values of X.
# After each round, the cycles that moved this many times the mean get some more.
_BUSY, _BUSY_ROUNDS = 2, 3
_TERMS_PER_CALL = 2**21  # Ctrl-C must wait for a call.
# Memory allows this many terms at once, or this many for each value of X if that is more. Further
# cycles are balanced afterwards, on their own, which costs passes.
_TERMS_AT_ONCE, _TERMS_PER_VALUE = 2**24, 2


class _Terms(NamedTuple):
    starts: np.ndarray  # each cycle's first term
    sides: np.ndarray  # the places of each term's UP and DOWN copies
    values: np.ndarray
    rates: np.ndarray  # the fall in each cycle's gain per unit of mass
    moves: np.ndarray  # how far its last shift moved that gain, per bag


class _Index(NamedTuple):
    # For each cell of the table, the place of its copy, counted from 1, or 0. The last row is the
    # MISSING one.
    copies: np.ndarray
    places: np.ndarray  # each copy's cell in the flattened table
    probe: np.ndarray  # zero between uses: copies for trying a direction
    roots: np.ndarray  # of each row's step
    first_shared: int  # A's first cell in the flattened table
    shared_width: int
    free: FreeCells


class Balancer(NamedTuple):
    """Raises D over some cycles, and moves an iterate's table to match."""

    iterate: Iterate
    targets: Targets

    def balance(self, cycles: Cycles) -> None:
        read, sizes = self.iterate.model.coupling.read, np.zeros(len(cycles.costs), np.int64)
        _count_terms(cycles, read, sizes)
        for run in runs(sizes, max(_TERMS_AT_ONCE, _TERMS_PER_VALUE * len(read.columns))):
            self._balance_some(cycles.select(run), sizes[run])

    def _balance_some(self, cycles: Cycles, sizes: np.ndarray) -> None:
        """Copy some cycles' weights, run rounds on the copies, and copy them back."""
        coupling, table, size = self.iterate.model.coupling, self.iterate.table, sizes.sum()
        starts, sides = (
            np.append(0, np.cumsum(sizes)).astype(np.uintp),
            np.empty((size, 2), np.uint32),
        )
        terms = _Terms(starts, sides, np.empty(size), *np.zeros((2, len(sizes))))
        calls = np.array_split(np.arange(len(sizes)), 1 + size // _TERMS_PER_CALL)
        index, n_copies = self._make_index(sides.size), 1
        for order in calls:
            n_copies = _fill(cycles, coupling, terms, index, n_copies, order)
        places = index.places[1:n_copies]
        scales, weights = index.roots[places // table.shape[1]], self.iterate.update_weights()
        shrinkage = table.take(places) - weights.take(places)
        copies = np.append(0.0, weights.take(places) / scales)
        rounds = _MOST_ROUNDS * len(coupling.read.columns) // max(size, 1)
        _run_rounds(cycles, terms, copies, calls, np.clip(rounds, _FEWEST_ROUNDS, _MOST_ROUNDS))
        table.put(places, copies[1:] * scales + shrinkage)

    def _make_index(self, most_copies: int) -> _Index:
        table, A = self.iterate.table, shared_of(self.iterate.model, self.iterate.table)
        copies = np.zeros((len(table) + 1, table.shape[1]), np.uint32)
        copies[MISSING] = 1
        room = min(most_copies, table.size) + 2  # There is copy 0, and `_place` writes one ahead.
        scratch = np.empty(room, np.int64), np.zeros(room), np.sqrt(self.iterate.steps)
        return _Index(copies, *scratch, table.size - A.size, A.shape[1], self.targets.free)


def _run_rounds(
    cycles: Cycles, terms: _Terms, copies: np.ndarray, calls: list[np.ndarray], n: int
) -> None:
    moved = []
    for _ in range(n):
        for order in calls:
            _shift_round(cycles, terms, copies, order)
        moved.append(np.sum(terms.moves * cycles.weights))
        if not moved[-1] > _CALM * moved[0]:
            return
        busy = np.flatnonzero(terms.moves > _BUSY * terms.moves.mean())
        for order in np.array_split(busy, len(calls)) * _BUSY_ROUNDS:
            _shift_round(cycles, terms, copies, order)


@jit
def _count_terms(cycles: Cycles, read: Rows, sizes: np.ndarray) -> None:
    """Two cells of A make a term, and two of S make one for each feature."""
    for n in range(len(sizes)):
        for at in range(cycles.cell_starts[n], cycles.cell_starts[n + 1], 2):
            cell = cycles.cells[at]
            sizes[n] += 1 if cell.is_shared else read.starts[cell.row + 1] - read.starts[cell.row]


@inlined
def _place(index: _Index, n_copies: int, row: int, column: int) -> tuple[int, int]:
    """Return the place of a weight's copy, the next if it had none, and how many are in use."""
    known = index.copies[row, column]
    # These choices compile to no branch, so that the slow load above can overlap with the next.
    place = index.copies[row, column] = known if known else n_copies + 1
    index.places[n_copies] = row * index.copies.shape[1] + column
    return place - 1, n_copies if known else n_copies + 1


@inlined
def _locate_shared(index: _Index, row: int, column: int) -> tuple[int, int]:
    """Return where a cell of A is in the table."""
    if not is_free(index.free, row, column):
        return MISSING, 0
    return divmod(index.first_shared + row * index.shared_width + column, index.copies.shape[1])


@jit
def _fill(
    cycles: Cycles,
    coupling: Coupling,
    terms: _Terms,
    index: _Index,
    n_copies: int,
    order: np.ndarray,
) -> int:
    """Fill the terms and rates of some cycles. Return how many copies are then in use."""
    read, sides = coupling.read, terms.sides
    for n in order:
        at = signed(terms.starts[n])
        for first in range(cycles.cell_starts[n], cycles.cell_starts[n + 1], 2):
            up, down = cycles.cells[first + UP], cycles.cells[first + DOWN]
            if up.is_shared:
                for side in range(2):
                    cell = cycles.cells[first + side]
                    row, column = _locate_shared(index, cell.row, cell.column)
                    sides[at, side], n_copies = _place(index, n_copies, row, column)
                terms.values[at] = up.times * index.roots[-1]
                at += 1
                continue
            # Two rows of one clique list the same values, in columns that have the same steps.
            offset = read.starts[down.row] - read.starts[up.row]
            for j in range(read.starts[up.row], read.starts[up.row + 1]):
                upper = locate(coupling, signed(read.columns[j]), signed(up.column))
                lower = locate(coupling, signed(read.columns[j + offset]), signed(down.column))
                sides[at, UP], n_copies = _place(index, n_copies, *upper)
                sides[at, DOWN], n_copies = _place(index, n_copies, *lower)
                root = index.roots[max(upper[0], lower[0])]
                terms.values[at] = up.times * value_at(read.values, j) * root
                at += 1
        _write(terms, n, index.probe, 1.0)
        terms.rates[n] = cycles.weights[n] * max(_read(terms, n, index.probe), 0.0)
        for j in range(terms.starts[n], terms.starts[n + 1]):
            index.probe[sides[j, UP]] = index.probe[sides[j, DOWN]] = 0.0
    return n_copies


@inlined
def _read(terms: _Terms, n: int, copies: np.ndarray) -> float:
    """Return f(up) - f(down) for a cycle."""
    result = 0.0
    for j in range(terms.starts[n], terms.starts[n + 1]):
        result += terms.values[j] * (copies[terms.sides[j, UP]] - copies[terms.sides[j, DOWN]])
    return result


@inlined
def _write(terms: _Terms, n: int, copies: np.ndarray, amount: float) -> None:
    """Add a multiple of φ(up) - φ(down)."""
    for j in range(terms.starts[n], terms.starts[n + 1]):
        up, down, change = terms.sides[j, UP], terms.sides[j, DOWN], amount * terms.values[j]
        copies[up] += change
        copies[down] -= change
    copies[0] = 0.0


@jit
def _shift_round(cycles: Cycles, terms: _Terms, copies: np.ndarray, order: np.ndarray) -> None:
    """Shift mass round each cycle in turn, in whichever direction raises D."""
    for n in order:
        slots = cycles.slots[cycles.slot_starts[n] : cycles.slot_starts[n + 1]]
        least, most = -1.0, 1.0
        for b in range(len(slots)):
            least = max(least, -cycles.mass[slots[b, UP]])
            most = min(most, cycles.mass[slots[b, DOWN]])
        gain, rate = cycles.costs[n] + _read(terms, n, copies), terms.rates[n]
        mass = np.rint(max(least, min(most, gain / rate)) / QUANTUM) * QUANTUM
        terms.moves[n] = abs(mass * rate) / len(slots)
        if mass * gain > 0:
            _write(terms, n, copies, -cycles.weights[n] * mass)
            for b in range(len(slots)):
                cycles.mass[slots[b, UP]] += mass
                cycles.mass[slots[b, DOWN]] -= mass
