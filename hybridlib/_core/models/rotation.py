"""Prepare a linear model's features for the solvers, without changing the problem."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..numerics.jit import jit
from ..numerics.tables import Rows, make_rows

_FULL = 1 / 3  # A column this full takes at most twice the memory when it is stored dense.


class Features:
    """The features and the intercept's constant, with the full columns made orthogonal.

    A rotation leaves ‖w‖ alone, and lets one step size per column undo both their scales and their
    correlations. The other columns stay sparse, and empty ones are left out.
    """

    def __init__(self, X: Any, token_weight: np.ndarray, fit_intercept: bool) -> None:
        self._full, self._rest = _sort_columns(X)
        self._fit_intercept = fit_intercept
        block = X[:, self._full]
        block = block.toarray() if sparse.issparse(block) else block
        block = np.column_stack([block, np.ones((X.shape[0], int(fit_intercept)))])
        self._rotation = _principal_axes(block * np.sqrt(token_weight)[:, None])
        rest = sparse.csr_array(X if self._rest.all() else X[:, self._rest])
        self.rows = _side_by_side(block @ self._rotation, rest)
        self.width = self._rotation.shape[1] + rest.shape[1]
        # Σ cᵢ |x| over all the terms that went into each rotated column, cancelled or not.
        self.rotated_sizes = token_weight @ np.abs(block) @ np.abs(self._rotation)

    def rotate(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Return the weights of the rotated features."""
        block = np.vstack([coef[self._full], intercept[None][: int(self._fit_intercept)]])
        return np.vstack([self._rotation.T @ block, coef[self._rest]])

    def restore(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the original features, and the intercept."""
        width, K = self._rotation.shape[1], weights.shape[1]
        block, coef = self._rotation @ weights[:width], np.zeros((len(self._full), K))
        coef[self._full], coef[self._rest] = block[: self._full.sum()], weights[width:]
        return coef, block[-1].copy() if self._fit_intercept else np.zeros(K)


def _sort_columns(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns to rotate, and the others in use.

    The first are the full ones and a few large-valued ones, unless rotating would take long.
    """
    n, d = X.shape
    if sparse.issparse(X):
        counts = np.bincount(X.indices, minlength=d)
        large = np.bincount(X.indices[np.abs(X.data) > 100], minlength=d)
    else:
        counts, large = (X != 0).sum(axis=0), (np.abs(X) > 100).sum(axis=0)
    chosen = counts >= _FULL * n
    extra = np.flatnonzero(~chosen & (large >= n / 100))
    chosen[extra] = len(extra) <= 16
    width = int(chosen.sum())
    chosen &= width <= 1536 if width < n else n * n * width <= 1e9
    return chosen, ~chosen & (counts > 0)


def _principal_axes(block: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the rows and make the features orthogonal."""
    block /= np.abs(block).max(initial=1e-300)
    if block.shape[1] > len(block):
        return linalg.svd(block, full_matrices=False)[2].T
    return np.linalg.eigh(block.T @ block)[1]


def _side_by_side(block: np.ndarray, rest: Any) -> Rows:
    right = make_rows(rest.indptr, rest.indices, rest.data)
    if not block.shape[1]:
        return right
    size = block.size + rest.nnz
    starts = right.starts + np.arange(len(block) + 1) * block.shape[1]
    rows = make_rows(starts, np.empty(size, np.int32), np.empty(size))
    _fill_side_by_side(block, right, rows)
    return rows


@jit
def _fill_side_by_side(block: np.ndarray, right: Rows, out: Rows) -> None:
    width = block.shape[1]
    for t in range(len(block)):
        at = out.starts[t]
        for j in range(width):
            out.columns[at + j], out.values[at + j] = j, block[t, j]
        for j in range(right.starts[t], right.starts[t + 1]):
            to = j + (t + 1) * width
            out.columns[to], out.values[to] = right.columns[j] + width, right.values[j]
