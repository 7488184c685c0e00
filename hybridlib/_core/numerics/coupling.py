"""How rows of features read their scores from a table of weights, and write changes to it.

Under an L1 penalty a table holds v, and a weight is v shrunk towards 0 by l1 times its step.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import generic, step
from .simd import LANES, Table, load, splat, store
from .tables import Rows, clear, gather, scatter, shrunk

MISSING = -1


class Coupling(NamedTuple):
    """Scores are ``read @ table``, and an update adds ``write.T @ δ``.

    A linear model's table is its weights, which rows read through their features. A kernel model's
    table is the scores themselves: each reads its own row, and writes to every row in proportion to
    the kernel.
    """

    read: Rows
    write: Rows


class PairCoupling(NamedTuple):
    """The same for a table in which each feature has a run of cells, for some labels only."""

    read: Rows
    spans: np.ndarray  # each feature's first cell and the one after its last, counting flat
    labels: np.ndarray  # each cell's, ascending within a run
    steps: np.ndarray  # for each row of the table; one run never meets two different steps


@generic
def read_scores(coupling: Any, first: int, table: Table, l1: float, out: Table) -> None:
    """Fill the scores of the rows from ``first`` on."""


@generic
def write_change(coupling: Any, first: int, change: Table, table: Table) -> None:
    """Move the table by a change of those rows' residuals."""


@generic
def locate(coupling: Any, feature: int, label: int) -> Any:
    """Return the row and column of a linear model's weight. The row may be MISSING."""


@read_scores.register(Coupling)
def _read_rows(coupling: Coupling, first: int, table: Table, l1: float, out: Table) -> None:
    read, write = coupling
    if not l1:
        return gather(read, first, table, out)
    for t in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            sums = splat(0.0)
            for j in range(np.uintp(read.starts[first + t]), np.uintp(read.starts[first + t + 1])):
                term = read.values[j] * load(table, read.columns[j], k)
                sums += shrunk(term, l1 * abs(write.values[j]))  # What it writes is x·step.
            store(out, t, k, sums)


@write_change.register(Coupling)
def _write_rows(coupling: Coupling, first: int, change: Table, table: Table) -> None:
    scatter(coupling.write, first, change, table)


@locate.register(Coupling)
def _locate_in_row(coupling: Coupling, feature: int, label: int) -> tuple[int, int]:
    return feature, label


@step
def _run(coupling: PairCoupling, entry: int) -> tuple[Any, float, float]:
    """Return the cells of an entry's feature, its value and its step."""
    feature = coupling.read.columns[entry]
    start, stop = np.uintp(coupling.spans[feature, 0]), np.uintp(coupling.spans[feature, 1])
    return range(start, stop), coupling.read.values[entry], coupling.steps[start // np.uintp(LANES)]


@read_scores.register(PairCoupling)
def _read_pairs(coupling: PairCoupling, first: int, table: Table, l1: float, out: Table) -> None:
    starts, flat = coupling.read.starts, table.reshape(table.size)
    clear(out)
    for t in range(len(out)):
        row = out[t]
        for j in range(np.uintp(starts[first + t]), np.uintp(starts[first + t + 1])):
            cells, x, size = _run(coupling, j)
            for n in cells:
                row[coupling.labels[n]] += x * (flat[n] - max(min(flat[n], l1 * size), -l1 * size))


@write_change.register(PairCoupling)
def _write_pairs(coupling: PairCoupling, first: int, change: Table, table: Table) -> None:
    starts, flat = coupling.read.starts, table.reshape(table.size)
    for t in range(len(change)):
        row = change[t]
        for j in range(np.uintp(starts[first + t]), np.uintp(starts[first + t + 1])):
            cells, x, size = _run(coupling, j)
            for n in cells:
                flat[n] += x * size * row[coupling.labels[n]]


@locate.register(PairCoupling)
def _locate_in_run(coupling: PairCoupling, feature: int, label: int) -> tuple[Any, Any]:
    low, stop = np.intp(coupling.spans[feature, 0]), np.intp(coupling.spans[feature, 1])
    high = stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if coupling.labels[middle] < label else (low, middle)
    return divmod(low, LANES) if low < stop and coupling.labels[low] == label else (MISSING, 0)
