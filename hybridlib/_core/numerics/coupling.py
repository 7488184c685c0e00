"""How rows of features read their scores from a table of weights, and write changes to it.

Under an L1 penalty a table holds v, and a weight is v shrunk towards 0 by l1 times its step.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import generic, step
from .simd import LANES, Table, choose, load, splat, store
from .tables import Rows, gather, scatter, shrunk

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
    """The same for a table one vector wide, in which features have weights for some labels only.

    Each feature has a run of cells. The first few, which are *common* and come first in each row of
    ``read`` too, have a cell for every label, padded as usual. The rest have one for each weight.
    """

    read: Rows
    n_common: int
    spans: np.ndarray  # each feature's first cell and the one after its last, counting flat
    labels: np.ndarray  # each cell's, ascending within a run
    masks: np.ndarray  # for each row of the table, a bit for each cell that is a weight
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
def _middle(coupling: PairCoupling, start: Any, stop: Any) -> Any:
    """Return where the common features end among a row's entries."""
    for j in range(start, stop):
        start += np.uintp(coupling.read.columns[j] < coupling.n_common)
    return start


@read_scores.register(PairCoupling)
def _read_pairs(coupling: PairCoupling, first: int, table: Table, l1: float, out: Table) -> None:
    (starts, features, values), n_common, spans, labels, _, steps = coupling
    flat, W = table.reshape(table.size), out.shape[1]
    common = flat[: n_common * W].reshape(n_common, W)
    for t in range(len(out)):
        start, stop = np.uintp(starts[first + t]), np.uintp(starts[first + t + 1])
        middle = _middle(coupling, start, stop)
        for k in range(0, W, LANES):
            sums = splat(0.0)
            for j in range(start, middle):
                weights = load(common, features[j], k)
                if l1:
                    weights = shrunk(weights, l1 * steps[features[j] * np.uintp(W // LANES)])
                sums += values[j] * weights
            store(out, t, k, sums)
        for j in range(middle, stop):
            cut = l1 * steps[spans[features[j], 0] // LANES] if l1 else 0.0
            for n in range(np.uintp(spans[features[j], 0]), np.uintp(spans[features[j], 1])):
                out[t, labels[n]] += values[j] * (flat[n] - max(min(flat[n], cut), -cut))


@write_change.register(PairCoupling)
def _write_pairs(coupling: PairCoupling, first: int, change: Table, table: Table) -> None:
    (starts, features, values), _, spans, labels, masks, steps = coupling
    flat, height = table.reshape(table.size), np.uintp(change.shape[1] // LANES)
    for t in range(len(change)):
        start, stop = np.uintp(starts[first + t]), np.uintp(starts[first + t + 1])
        middle = _middle(coupling, start, stop)
        for j in range(start, middle):
            top = features[j] * height
            size = values[j] * steps[top]
            for part in range(height):
                move = choose(size * load(change, t, np.intp(part) * LANES), masks[top + part])
                store(table, top + part, 0, load(table, top + part, 0) + move)
        for j in range(middle, stop):
            size = values[j] * steps[spans[features[j], 0] // LANES]
            for n in range(np.uintp(spans[features[j], 0]), np.uintp(spans[features[j], 1])):
                flat[n] += size * change[t, labels[n]]


@locate.register(PairCoupling)
def _locate_in_run(coupling: PairCoupling, feature: int, label: int) -> tuple[int, int]:
    cell, stop = np.intp(coupling.spans[feature, 0]), coupling.spans[feature, 1]
    if feature < coupling.n_common:
        cell += label
    while cell < stop and coupling.labels[cell] < label:
        cell += np.intp(1)
    row, lane = divmod(int(cell), LANES)
    found = cell < stop and coupling.labels[cell] == label and coupling.masks[row] >> lane & 1
    return (row, lane) if found else (MISSING, 0)
