"""Arithmetic on padded tables, and the sparse rows that connect tokens to them."""

from typing import Any, NamedTuple

import numpy as np

from .jit import ZERO, jit, step
from .simd import LANES, Table, keep, largest, load, maximum, splat, store, total


class Rows(NamedTuple):
    """A sparse matrix in CSR form, with one row per token."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def make_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Rows:
    """Return rows of the one array type that the core is compiled for."""
    return Rows(
        np.require(starts, np.int64, ["C", "W"]),
        np.require(columns, np.int32, ["C", "W"]).view(np.uint32),
        np.require(values, np.float64, ["C", "W"]),
    )


@step
def gather(rows: Rows, first: int, table: Table, out: np.ndarray) -> None:
    """Set out = rows[first : first + len(out)] @ table."""
    for t in range(len(out)):
        start, stop = rows.starts[first + t], rows.starts[first + t + 1]
        for k in range(0, out.shape[1], LANES):
            # Two sums, so that each product need not wait for the one before.
            even, odd = splat(0.0), splat(0.0)
            for j in range(np.uintp(start), np.uintp(max(stop - 1, 0)), np.uintp(2)):
                even += rows.values[j] * load(table, rows.columns[j], k)
                odd += rows.values[j + np.uintp(1)] * load(table, rows.columns[j + np.uintp(1)], k)
            if (stop - start) % 2:
                even += rows.values[stop - 1] * load(table, rows.columns[stop - 1], k)
            store(out, t, k, even + odd)


@step
def scatter(rows: Rows, first: int, change: Table, table: Table) -> None:
    """Add rows[first : first + len(change)].T @ change to the table."""
    for t in range(len(change)):
        start, stop = np.uintp(rows.starts[first + t]), np.uintp(rows.starts[first + t + 1])
        for k in range(0, change.shape[1], LANES):
            vector = load(change, t, k)
            if total(vector * vector) != 0.0:
                for j in range(start, stop):
                    row = rows.columns[j]
                    store(table, row, k, load(table, row, k) + rows.values[j] * vector)


@step
def gather_cell(rows: Rows, row: int, label: int, table: Table) -> float:
    """As ``gather``, for one row and one label."""
    result = 0.0
    for j in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + 1])):
        result += rows.values[j] * table[rows.columns[j], np.uintp(label)]
    return result


@step
def scatter_cell(rows: Rows, row: int, label: int, change: float, table: Table) -> None:
    """As ``scatter``, for one row and one label."""
    for j in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + 1])):
        table[rows.columns[j], np.uintp(label)] += change * rows.values[j]


@step
def clear(table: Table) -> None:
    """Set a table to zero."""
    for t in range(len(table)):
        for k in range(0, table.shape[1], LANES):
            store(table, t, k, splat(0.0))


@step
def add(table: Table, factor: float, other: Table) -> None:
    """Add factor·other to the first ``len(other)`` rows of a table."""
    for t in range(len(other)):
        for k in range(0, other.shape[1], LANES):
            store(table, t, k, load(table, t, k) + factor * load(other, t, k))


@step
def dot(table: Table, other: Table) -> float:
    """Return the inner product of two tables, over the rows of the second."""
    result = splat(0.0)
    for t in range(len(other)):
        for k in range(0, other.shape[1], LANES):
            result += load(table, t, k) * load(other, t, k)
    return total(result)


@step
def row_maximum(table: Table, t: int, n_labels: int) -> float:
    """Return the largest entry of a row, padding aside."""
    peak = splat(-np.inf)
    for k in range(0, n_labels, LANES):
        peak = maximum(peak, keep(load(table, t, k), n_labels - k, -np.inf))
    return largest(peak)


@step
def shrunk(vector: Any, cut: float) -> Any:
    """Return sign(v)·max(|v| - cut, 0), the soft threshold."""
    return maximum(vector - cut, 0.0) - maximum(-cut - vector, 0.0)


@jit
def shrink_rows(table: Table, cuts: np.ndarray, out: Table) -> None:
    """Fill another table with the soft threshold of this one, with a cut for each row."""
    for t in range(len(table)):
        for k in range(0, table.shape[1], LANES):
            store(out, t, k, shrunk(load(table, t, k), cuts[t]))


@jit
def scaled_dot(left: Table, right: Table, scale: np.ndarray | None) -> float:
    """Return the inner product of two tables, with a factor for each row if there is one."""
    result = 0.0
    for t in range(len(left)):
        result += (1.0 if scale is None else scale[t]) * dot(left[t : t + 1], right[t : t + 1])
    return result


@jit
def sum_of_lengths(table: Table, scale: np.ndarray) -> float:
    """Return the sum of the rows' Euclidean lengths, with a factor for each."""
    result = 0.0
    for t in range(len(table)):
        result += scale[t] * np.sqrt(dot(table[t : t + 1], table[t : t + 1]))
    return result


@jit
def multiply(rows: Rows, table: Table, out: np.ndarray, transpose: bool) -> None:
    """Set out = rows @ table, or add rows.T @ table to it."""
    if transpose:
        scatter(rows, ZERO, table, out)
    else:
        gather(rows, ZERO, table, out)


@jit
def move_rows(table: Table, scale: np.ndarray, other: Table) -> None:
    """Add another table to this one, with a factor for each row."""
    for t in range(len(table)):
        add(table[t : t + 1], scale[t], other[t : t + 1])
