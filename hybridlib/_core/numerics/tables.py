"""Arithmetic on padded tables."""

from collections.abc import Callable

import numpy as np

from .jit import ZERO, inlined, jit
from .simd import (
    LANES,
    Table,
    Vector,
    keep,
    largest,
    load,
    load_like,
    maximum,
    splat,
    store,
    total,
    view,
    zeros,
)

_one_part, _two_parts, _three_parts = zeros(1), zeros(2), zeros(3)


def along_row(body: Callable[..., None]) -> Callable[..., None]:
    """Turn ``body(zero, k, ...)``, which serves the columns from k on, into ``f(width, ...)``.

    ``zero`` is a vector of up to three parts, and the body serves as many columns. Three sums need
    not wait for each other, and they share the reading of indices and coefficients.
    """
    serve = inlined(body)

    def whole_row(width: int, *arguments: object) -> None:
        k = ZERO
        while width - k >= 3 * LANES:
            serve(_three_parts(), k, *arguments)
            k += 3 * LANES
        if width - k == 2 * LANES:
            serve(_two_parts(), k, *arguments)
        elif width - k == LANES:
            serve(_one_part(), k, *arguments)

    whole_row.__qualname__ = f"{body.__qualname__}_along_row"
    return inlined(whole_row)


@along_row
def combine(sums: Vector, k: int, factors: np.ndarray, table: Table, out: Table, t: int) -> None:
    """Set out[t] = Σⱼ factors[j]·table[j]."""
    for j in range(len(factors)):
        sums += factors[j] * load_like(table, j, k, sums)
    store(out, t, k, sums)


@inlined
def clear(table: Table) -> None:
    """Set a table to zero."""
    cells = view(table, 1, table.size)
    for k in range(0, table.size, LANES):
        store(cells, 0, k, splat(0.0))


@inlined
def assign(table: Table, factor: float, other: Table) -> None:
    """Set the first ``len(other)`` rows of a table to factor·other."""
    cells, others = view(table, 1, table.size), view(other, 1, other.size)
    for k in range(0, other.size, LANES):
        store(cells, 0, k, factor * load(others, 0, k))


@inlined
def add(table: Table, factor: float, other: Table) -> None:
    """Add factor·other to the first ``len(other)`` rows of a table."""
    cells, others = view(table, 1, table.size), view(other, 1, other.size)
    for k in range(0, other.size, LANES):
        store(cells, 0, k, load(cells, 0, k) + factor * load(others, 0, k))


@inlined
def dot(table: Table, other: Table) -> float:
    """Return the inner product of two tables, over the rows of the second."""
    left, right = view(table, 1, table.size), view(other, 1, other.size)
    wide, rest = _three_parts(), splat(0.0)
    stop = other.size - other.size % (3 * LANES)
    for k in range(0, stop, 3 * LANES):
        wide += load_like(left, 0, k, wide) * load_like(right, 0, k, wide)
    for k in range(stop, other.size, LANES):
        rest += load(left, 0, k) * load(right, 0, k)
    return total(wide) + total(rest)


@inlined
def row_maximum(table: Table, t: int, n_labels: int) -> float:
    """Return the largest entry of a row, padding aside."""
    peak = splat(-np.inf)
    for k in range(0, n_labels, LANES):
        peak = maximum(peak, keep(load(table, t, k), n_labels - k, -np.inf))
    return largest(peak)


@inlined
def _row_products(left: Table, right: Table, t: int) -> Vector:
    sums = splat(0.0)
    for k in range(0, left.shape[1], LANES):
        sums += load(left, t, k) * load(right, t, k)
    return sums


@jit
def scaled_dot(left: Table, right: Table, scale: np.ndarray | None) -> float:
    """Return the inner product of two tables, with a factor for each row if there is one."""
    sums = splat(0.0)
    for t in range(len(left)):
        sums += (1.0 if scale is None else scale[t]) * _row_products(left, right, t)
    return total(sums)


@jit
def sum_of_lengths(table: Table, scale: np.ndarray) -> float:
    """Return the sum of the rows' Euclidean lengths, with a factor for each."""
    result = 0.0
    for t in range(len(table)):
        result += scale[t] * np.sqrt(total(_row_products(table, table, t)))
    return result


@jit
def move_rows(table: Table, scale: np.ndarray, other: Table) -> None:
    """Add another table to this one, with a factor for each row."""
    for t in range(len(table)):
        for k in range(0, table.shape[1], LANES):
            store(table, t, k, load(table, t, k) + scale[t] * load(other, t, k))
