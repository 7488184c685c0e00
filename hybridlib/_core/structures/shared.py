"""Arithmetic between A and one example's *counts* of its cells.

The counts are a table like A. But if only the cells that training saw are free, and the rest stay
at 0, they are a single row with a column for each free cell.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from ..numerics.jit import inlined
from ..numerics.simd import padded
from ..numerics.tables import add, assign, clear, dot

Shared: TypeAlias = Annotated[np.ndarray, "a table like A: Kʳ⁻¹ rows × labels, padded"]
Counts: TypeAlias = Annotated[np.ndarray, "a table of the shape that `counts_shape` gives"]


class FreeCells(NamedTuple):
    """The cells of A that have a weight. If the arrays are empty, all do."""

    cells: np.ndarray  # a row and a column for each
    mask: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "FreeCells":
        """List a mask's cells by diagonals, so that a loop's sums need not wait for each other."""
        cells = np.argwhere(mask)
        order = np.argsort(cells[:, 1] - cells[:, 0], kind="stable")
        return cls(cells[order].astype(np.uint32, order="C"), np.array(mask, bool, order="C"))

    def counts_shape(self, height: int, n_labels: int) -> tuple[int, int]:
        """Return the shape of an example's counts, given that of A."""
        return (1, padded(len(self.cells))) if len(self.mask) else (height, padded(n_labels))


ALL_FREE = FreeCells.of(np.zeros((0, 0)))


@inlined
def is_free(free: FreeCells, row: int, column: int) -> bool:
    """Tell whether a cell has a weight."""
    return not len(free.mask) or free.mask[row, column]


@inlined
def dot_counts(free: FreeCells, A: Shared, counts: Counts) -> float:
    """Return ⟨A, counts⟩."""
    result = 0.0 if len(free.mask) else dot(A, counts)
    for n in range(len(free.cells)):
        result += A[free.cells[n, 0], free.cells[n, 1]] * counts[0, n]
    return result


@inlined
def add_counts(free: FreeCells, A: Shared, factor: float, counts: Counts) -> None:
    """Add factor·counts to A."""
    if not len(free.mask):
        add(A, factor, counts)
    for n in range(len(free.cells)):
        A[free.cells[n, 0], free.cells[n, 1]] += factor * counts[0, n]


@inlined
def take_counts(free: FreeCells, table: Shared, counts: Counts) -> None:
    """Fill the counts from a table like A, and set the cells that were read to 0."""
    if not len(free.mask):
        assign(counts, 1.0, table)
        clear(table)
    for n in range(len(free.cells)):
        cell = free.cells[n, 0], free.cells[n, 1]
        counts[0, n], table[cell] = table[cell], 0.0
