"""Prepare a linear model's features for the solvers, without changing the problem."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..numerics.jit import jit
from ..numerics.tables import Rows, make_rows

_FULL = 1 / 3  # A column this full takes at most twice the memory when it is stored dense.
_LARGE = 100


class Features:
    """The features and the intercept's constant, with the full columns made orthogonal.

    A rotation leaves ‖w‖ alone, and lets one step size per column undo both their scales and their
    correlations. The other columns stay sparse, and empty ones are left out.
    """

    def __init__(
        self, X: Any, token_weight: np.ndarray, fit_intercept: bool, rotate: Any, last: Any
    ) -> None:
        """``rotate`` marks the columns that may be rotated, and ``last`` those to put last.

        Each is a flag for every column, or one for all.
        """
        (full, rest), d = _sort_columns(X, rotate), X.shape[1]
        groups = np.flatnonzero(rest > last), np.flatnonzero(rest & last)
        self.rest = np.concatenate(groups)
        block = X[:, full]
        block = block.toarray() if sparse.issparse(block) else block
        block = np.column_stack([block, np.ones((X.shape[0], int(fit_intercept)))])
        rotation = _principal_axes(block * np.sqrt(token_weight)[:, None])
        self.rows = _side_by_side(block @ rotation, X, groups)
        # Σ cᵢ |x| over all the terms that went into each rotated column, cancelled or not.
        self.rotated_sizes = token_weight @ np.abs(block) @ np.abs(rotation)

        choose = sparse.eye_array(d + 1, format="csc")  # The last row is the intercept's.
        mixed = choose[:, np.append(full, fit_intercept)] @ sparse.csc_array(rotation)
        self._basis = sparse.hstack([mixed, choose[:, self.rest]], "csc")
        self.width = self._basis.shape[1]

    def rotate(self, coef: Any, intercept: np.ndarray) -> Any:
        """Return the weights of the rotated features, sparse if ``coef`` is."""
        stack = sparse.vstack if sparse.issparse(coef) else np.vstack
        return self._basis.T @ stack([coef, intercept[None]])

    def restore(self, weights: Any) -> tuple[Any, np.ndarray]:
        """Return the weights of the original features, and the intercept."""
        if sparse.issparse(weights):
            coef = self._basis.tocsr() @ weights
        else:  # The same product, without the copy of a large table that SciPy would make.
            n = len(self.rotated_sizes)
            coef = self._basis[:, :n] @ weights[:n]
            coef[self.rest] = weights[n:]
        return coef[:-1], np.ones(1) @ coef[-1:]


def _sort_columns(X: Any, rotate: Any) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns to rotate, and the others in use.

    The first are the full ones and a few large-valued ones, unless rotating would take long.
    """
    n, d = X.shape
    if sparse.issparse(X):
        counts, large = np.zeros((2, d), np.int64)
        np.add.at(counts, X.indices, 1)
        np.add.at(large, X.indices[(X.data > _LARGE) | (X.data < -_LARGE)], 1)
    else:
        counts, large = (X != 0).sum(axis=0), (np.abs(X) > _LARGE).sum(axis=0)
    chosen = counts >= _FULL * n
    extra = np.flatnonzero(~chosen & (large >= n / 100))
    chosen[extra] = len(extra) <= 16
    chosen &= rotate
    width = int(chosen.sum())
    chosen &= width <= 1536 if width < n else n * n * width <= 1e9
    return chosen, ~chosen & (counts > 0)


def _principal_axes(block: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the rows and make the features orthogonal."""
    block /= np.abs(block).max(initial=1e-300)
    if block.shape[1] > len(block):
        return linalg.svd(block, full_matrices=False)[2].T
    return np.linalg.eigh(block.T @ block)[1]


def _side_by_side(block: np.ndarray, X: Any, groups: tuple[np.ndarray, np.ndarray]) -> Rows:
    """Return the rows of a dense block, followed by two groups of the columns of X."""
    width, rest = block.shape[1], np.concatenate(groups)
    if not sparse.issparse(X):
        X, rest = sparse.csr_array(X[:, rest]), np.arange(len(rest))
    right, places = make_rows(X.indptr, X.indices, X.data), np.full(X.shape[1], -1)
    if not width and len(groups[0]) == X.shape[1]:
        return right
    size, places[rest] = block.size + X.nnz, width + np.arange(len(rest))
    rows = make_rows(np.zeros(len(block) + 1), np.empty(size, np.int32), np.empty(size))
    ends = width + np.cumsum([0, *(len(group) for group in groups if len(group))])
    _fill_side_by_side(block, right, places, ends, rows)
    return Rows(rows.starts, rows.columns[: rows.starts[-1]], rows.values[: rows.starts[-1]])


@jit
def _fill_side_by_side(
    block: np.ndarray, right: Rows, places: np.ndarray, ends: np.ndarray, out: Rows
) -> None:
    at = 0
    for t in range(len(block)):
        for j in range(block.shape[1]):
            out.columns[at], out.values[at], at = j, block[t, j], at + 1
        for group in range(len(ends) - 1):
            for j in range(right.starts[t], right.starts[t + 1]):
                if ends[group] <= places[right.columns[j]] < ends[group + 1]:
                    out.columns[at], out.values[at] = places[right.columns[j]], right.values[j]
                    at += 1
        out.starts[t + 1] = at
