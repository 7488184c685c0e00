"""Sparse rows, and their products with padded tables."""

from typing import NamedTuple

import numpy as np

from .jit import inlined, unsigned
from .simd import LANES, Table, Vector, load_like, prefetch, store, total
from .tables import along_row


class Rows(NamedTuple):
    """A sparse matrix in CSR form."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # to be read with `value_at`


def make_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Rows:
    """Return rows of the one array type that the core is compiled for."""
    return Rows(
        np.require(starts, np.int64, ["C", "W"]),
        np.require(columns, np.int32, ["C", "W"]).view(np.uint32),
        np.require(values, np.float64, ["C", "W"]),
    )


def collapsed(values: np.ndarray) -> np.ndarray:
    """Return an array for `value_at`: just one value if all are equal, as indicators' are."""
    return values[:1].copy() if len(values) and values.min() == values.max() else values


@inlined
def value_at(values: np.ndarray, j: int) -> float:
    """Return values[j], where an array that holds a single value repeats it."""
    return values[min(unsigned(j), unsigned(len(values) - 1))]


@inlined
def entries_of(rows: Rows, row: int) -> tuple[int, int]:
    """Return the range of a row's entries."""
    return unsigned(rows.starts[row]), unsigned(rows.starts[row + 1])


@along_row
def gather_row(
    sums: Vector, k: int, rows: Rows, start: int, stop: int, table: Table, out: Table, t: int
) -> None:
    """Set out[t] = Σⱼ values[j]·table[columns[j]], over a range of entries."""
    for j in range(start, stop):
        sums += value_at(rows.values, j) * load_like(table, rows.columns[j], k, sums)
    store(out, t, k, sums)


@along_row
def _scatter_row(
    zero: Vector, k: int, rows: Rows, row: int, steps: np.ndarray, change: Table, t: int, out: Table
) -> None:
    vector = load_like(change, t, k, zero)
    if total(vector * vector) == 0.0:
        return
    start, stop = entries_of(rows, row)
    for j in range(start, stop):
        column = rows.columns[j]
        size = value_at(rows.values, j) * value_at(steps, column)
        store(out, column, k, load_like(out, column, k, zero) + size * vector)


@inlined
def gather(rows: Rows, first: int, table: Table, out: Table) -> None:
    """Set out = rows[first : first + len(out)] @ table."""
    for t in range(len(out)):
        start, stop = entries_of(rows, first + t)
        gather_row(out.shape[1], rows, start, stop, table, out, t)


@inlined
def scatter(rows: Rows, first: int, steps: np.ndarray, change: Table, table: Table) -> None:
    """Add rows[first : first + len(change)].T @ change to a table, with a step for each row."""
    for t in range(len(change)):
        _scatter_row(change.shape[1], rows, first + t, steps, change, t, table)


@inlined
def gather_cell(rows: Rows, row: int, label: int, table: Table) -> float:
    """As ``gather``, for one row and one label."""
    result, (start, stop) = 0.0, entries_of(rows, row)
    for j in range(start, stop):
        result += value_at(rows.values, j) * table[rows.columns[j], unsigned(label)]
    return result


@inlined
def scatter_cell(rows: Rows, row: int, label: int, change: float, table: Table) -> None:
    """As ``scatter``, for one row and one label, with steps of 1."""
    start, stop = entries_of(rows, row)
    for j in range(start, stop):
        table[rows.columns[j], unsigned(label)] += change * value_at(rows.values, j)


@inlined
def prefetch_all(array: np.ndarray) -> None:
    """Start to bring an array into the cache, so that other work can hide the wait."""
    for position in range(0, array.size, LANES):
        prefetch(array, position)
