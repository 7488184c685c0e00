"""Arithmetic on padded tables, and the sparse rows that connect tokens to them."""

from typing import NamedTuple

import numpy as np

from hybridlib._core.numerics.jit import ZERO, jit, step
from hybridlib._core.numerics.simd import LANES, load, splat, store, total


class Rows(NamedTuple):
    """A sparse matrix in CSR form, with one row per token."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Coupling(NamedTuple):
    """How tokens reach a table V: scores are ``read @ V``, and an update adds ``write.T @ δ``.

    This is all that a solver knows of a model. A linear model's table is its weights, which tokens
    read through their features. A kernel model's table is the scores themselves: a token reads its
    own row, and writes to every row in proportion to the kernel.
    """

    read: Rows
    write: Rows


def make_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Rows:
    """Return rows of the one array type that the core is compiled for."""
    return Rows(
        np.require(starts, np.int64, ["C", "W"]),
        np.require(columns, np.int32, ["C", "W"]).view(np.uint32),
        np.require(values, np.float64, ["C", "W"]),
    )


@step
def gather(rows: Rows, first: int, table: np.ndarray, out: np.ndarray) -> None:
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
def scatter(rows: Rows, first: int, change: np.ndarray, table: np.ndarray) -> None:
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
def read_difference(rows: Rows, row: int, table: np.ndarray, up: int, down: int) -> float:
    """Return one row's score for the label ``up``, less that for ``down``."""
    result, a, b = 0.0, np.uintp(up), np.uintp(down)
    for j in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + 1])):
        result += rows.values[j] * (table[rows.columns[j], a] - table[rows.columns[j], b])
    return result


@step
def write_difference(
    rows: Rows, row: int, table: np.ndarray, up: int, down: int, amount: float
) -> None:
    """Scatter one row's change of +amount for the label ``up``, and -amount for ``down``."""
    for j in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + 1])):
        column, change = rows.columns[j], amount * rows.values[j]
        table[column, np.uintp(up)] += change
        table[column, np.uintp(down)] -= change


@step
def clear(table: np.ndarray) -> None:
    """Set a table to zero."""
    for t in range(len(table)):
        for k in range(0, table.shape[1], LANES):
            store(table, t, k, splat(0.0))


@step
def add(table: np.ndarray, factor: float, other: np.ndarray) -> None:
    """Add factor·other to the first ``len(other)`` rows of a table."""
    for t in range(len(other)):
        for k in range(0, other.shape[1], LANES):
            store(table, t, k, load(table, t, k) + factor * load(other, t, k))


@step
def dot(table: np.ndarray, other: np.ndarray) -> float:
    """Return the inner product of two tables, over the rows of the second."""
    result = splat(0.0)
    for t in range(len(other)):
        for k in range(0, other.shape[1], LANES):
            result += load(table, t, k) * load(other, t, k)
    return total(result)


@jit
def scaled_dot(left: np.ndarray, right: np.ndarray, scale: np.ndarray) -> float:
    """Return the inner product of two tables, with a factor for each row."""
    result = splat(0.0)
    for t in range(len(left)):
        for k in range(0, left.shape[1], LANES):
            result += scale[t] * load(left, t, k) * load(right, t, k)
    return total(result)


@jit
def multiply(rows: Rows, table: np.ndarray, out: np.ndarray, transpose: bool) -> None:
    """Set out = rows @ table, or add rows.T @ table to it."""
    if transpose:
        scatter(rows, ZERO, table, out)
    else:
        gather(rows, ZERO, table, out)


@jit
def move_rows(table: np.ndarray, scale: np.ndarray, other: np.ndarray) -> None:
    """Add another table to this one, with a factor for each row."""
    for t in range(len(table)):
        add(table[t : t + 1], scale[t], other[t : t + 1])
