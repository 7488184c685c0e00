# mypy: disable-error-code="empty-body"
"""How rows of features read their scores from a table, and write changes to it.

``steps`` and ``cuts`` (see ``penalty``) have a `value_at` each column of the rows. With cuts, the
table holds v, and a weight is v shrunk by its cut.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from ..numerics.jit import ZERO, generic, inlined, jit, signed, unsigned
from ..numerics.rows import Rows, entries_of, gather_row, scatter, value_at
from ..numerics.simd import LANES, Table, Vector, choose, load_like, store, view
from ..numerics.tables import along_row
from ..penalty import shrunk, shrunk_cell

MISSING = -1
UNIT_STEPS = np.ones(1)


class RowCoupling(NamedTuple):
    """Scores are ``read @ table``, and an update adds ``steps · write.T @ δ``.

    A linear model's table is its weights, which rows read and write through their features. A
    kernel model's table is the scores themselves: each reads its own row, and writes to every row
    in proportion to the kernel.
    """

    read: Rows
    write: Rows
    steps: np.ndarray
    cuts: np.ndarray


class SeenCoupling(NamedTuple):
    """The same for a table one vector wide, in which features have weights for some labels only.

    Each feature has a run of cells. The first few, which are *common* and come first in each row of
    ``read`` too, have a cell for every label, padded as usual. The rest have one for each weight.
    """

    read: Rows
    middles: np.ndarray  # where each row's common features end
    n_common: int
    runs: np.ndarray  # each feature's first cell and the one after its last, counting flat
    labels: np.ndarray  # each cell's, ascending within a run
    masks: np.ndarray  # for each row of the table, a bit for each cell that is a weight
    steps: np.ndarray
    cuts: np.ndarray


Coupling: TypeAlias = RowCoupling | SeenCoupling


@generic
def read_scores(coupling: Coupling, first: int, table: Table, out: Table) -> None:
    """Fill the scores of the rows from ``first`` on."""


@generic
def write_change(coupling: Coupling, first: int, change: Table, table: Table) -> None:
    """Move the table by a change of those rows' residuals."""


@generic
def locate(coupling: Coupling, feature: int, label: int) -> tuple[int, int]:
    """Return the row and column of a linear model's weight. The row may be MISSING."""


@jit
def read_all(coupling: Coupling, table: Table, out: Table) -> None:
    """As `read_scores`, for all the rows."""
    read_scores(coupling, ZERO, table, out)


@jit
def write_all(coupling: Coupling, change: Table, table: Table) -> None:
    """As `write_change`, for all the rows."""
    write_change(coupling, ZERO, change, table)


@along_row
def _gather_shrunk(
    sums: Vector, k: int, coupling: Coupling, start: int, stop: int, v: Table, out: Table, t: int
) -> None:
    for j in range(start, stop):
        feature = coupling.read.columns[j]
        weights = shrunk(load_like(v, feature, k, sums), value_at(coupling.cuts, feature))
        sums += value_at(coupling.read.values, j) * weights
    store(out, t, k, sums)


@inlined
def _read_row(coupling: Coupling, start: int, stop: int, table: Table, out: Table, t: int) -> None:
    if len(coupling.cuts):
        _gather_shrunk(out.shape[1], coupling, start, stop, table, out, t)
    else:
        gather_row(out.shape[1], coupling.read, start, stop, table, out, t)


@read_scores.register(RowCoupling)
def _read_rows(coupling: RowCoupling, first: int, table: Table, out: Table) -> None:
    for t in range(len(out)):
        start, stop = entries_of(coupling.read, first + t)
        _read_row(coupling, start, stop, table, out, t)


@write_change.register(RowCoupling)
def _write_rows(coupling: RowCoupling, first: int, change: Table, table: Table) -> None:
    scatter(coupling.write, first, coupling.steps, change, table)


@locate.register(RowCoupling)
def _locate_in_row(coupling: RowCoupling, feature: int, label: int) -> tuple[int, int]:
    return feature, label


@read_scores.register(SeenCoupling)
def _read_seen(coupling: SeenCoupling, first: int, table: Table, out: Table) -> None:
    read, runs, cuts = coupling.read, coupling.runs, coupling.cuts
    common, cells = view(table, coupling.n_common, out.shape[1]), view(table, 1, table.size)[0]
    for t in range(len(out)):
        (start, stop), middle = entries_of(read, first + t), coupling.middles[first + t]
        _read_row(coupling, start, middle, common, out, t)
        for j in range(middle, stop):
            feature, x = read.columns[j], value_at(read.values, j)
            cut = value_at(cuts, feature) if len(cuts) else 0.0
            for n in range(unsigned(runs[feature, 0]), unsigned(runs[feature, 1])):
                out[t, coupling.labels[n]] += x * shrunk_cell(cells[n], cut)


@along_row
def _scatter_common(
    zero: Vector, k: int, coupling: SeenCoupling, row: int, change: Table, t: int, common: Table
) -> None:
    read, vector, parts = coupling.read, load_like(change, t, k, zero), change.shape[1] // LANES
    for j in range(unsigned(read.starts[row]), coupling.middles[row]):
        feature = read.columns[j]
        size = value_at(read.values, j) * value_at(coupling.steps, feature)
        move = choose(size * vector, coupling.masks, feature * parts + k // LANES)
        store(common, feature, k, load_like(common, feature, k, zero) + move)


@write_change.register(SeenCoupling)
def _write_seen(coupling: SeenCoupling, first: int, change: Table, table: Table) -> None:
    read, runs = coupling.read, coupling.runs
    common, cells = view(table, coupling.n_common, change.shape[1]), view(table, 1, table.size)[0]
    for t in range(len(change)):
        _scatter_common(change.shape[1], coupling, first + t, change, t, common)
        for j in range(coupling.middles[first + t], unsigned(read.starts[first + t + 1])):
            feature = read.columns[j]
            size = value_at(read.values, j) * value_at(coupling.steps, feature)
            for n in range(unsigned(runs[feature, 0]), unsigned(runs[feature, 1])):
                cells[n] += size * change[t, coupling.labels[n]]


@locate.register(SeenCoupling)
def _locate_in_run(coupling: SeenCoupling, feature: int, label: int) -> tuple[int, int]:
    cell, stop = signed(coupling.runs[feature, 0]), coupling.runs[feature, 1]
    if feature < coupling.n_common:
        cell += label
    while cell < stop and coupling.labels[cell] < label:
        cell += signed(1)
    row, lane = divmod(int(cell), LANES)
    found = cell < stop and coupling.labels[cell] == label and coupling.masks[row] >> lane & 1
    return (row, lane) if found else (MISSING, 0)
