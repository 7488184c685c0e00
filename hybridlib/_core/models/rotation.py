"""Prepare a linear model's features for the solvers, without changing the problem."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from hybridlib._core.numerics.jit import jit
from hybridlib._core.numerics.tables import Rows, make_rows
from hybridlib._core.problem import TrainingSet

_FULL = 1 / 3  # A column this full takes at most twice the memory when it is stored dense.
_HUGE = 1e150  # Larger values are not merged, so that the check for overflow still sees them.


def _columns_to_rotate(X: Any) -> np.ndarray:
    """Choose the full columns, and a few large-valued ones, unless rotating would take long."""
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
    return chosen & (width <= 1536 if width < n else n * n * width <= 1e9)


class Features:
    """The features and the intercept's constant, with the full columns made orthogonal.

    A rotation leaves ‖w‖ alone, and lets one step size per column undo both their scales and their
    correlations. The other columns stay sparse, and those that only one token has are merged.
    """

    def __init__(self, data: TrainingSet, fit_intercept: bool) -> None:
        X, n = data.X, len(data.y)
        weights = np.repeat(data.weights, np.diff(data.starts))
        full = _columns_to_rotate(X)
        self._full, self._fit_intercept = full, fit_intercept
        block = X[:, full]
        block = block.toarray() if sparse.issparse(block) else block
        block = np.column_stack([block, np.ones((n, int(fit_intercept)))])
        self._rotation = _principal_axes(block * np.sqrt(weights)[:, None])
        rest = sparse.csr_array(X[:, ~full] if full.any() else X)
        merger = _merger(rest)
        rest = rest @ merger
        # With an empty row for each full column, it maps straight to the original features.
        starts = merger.indptr[np.append(0, np.cumsum(~full))]
        self._merger = sparse.csr_array(
            (merger.data, merger.indices, starts), shape=(len(full), merger.shape[1])
        )
        self.rows = _side_by_side(block @ self._rotation, rest)
        self.width = self._rotation.shape[1] + rest.shape[1]
        # How many of the original features each column stands for.
        self.members = np.append(np.ones(self._rotation.shape[1]), np.bincount(merger.indices))

    def rotate(self, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Return the weights of the rotated features."""
        block = np.vstack([weights[self._full], intercept[None][: int(self._fit_intercept)]])
        return np.vstack([self._rotation.T @ block, self._merger.T @ weights])

    def restore(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the original features, and the intercept."""
        width = self._rotation.shape[1]
        block = self._rotation @ weights[:width]
        result = self._merger @ weights[width:]
        result[self._full] = block[: self._full.sum()]
        return result, block[-1].copy() if self._fit_intercept else np.zeros(weights.shape[1])


def _principal_axes(block: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the rows and make the features orthogonal."""
    block /= np.abs(block).max(initial=1e-300)
    if block.shape[1] > len(block):
        return linalg.svd(block, full_matrices=False)[2].T
    return np.linalg.eigh(block.T @ block)[1]


def _merger(X: Any) -> Any:
    """Return orthonormal columns that span the rows, with one for all of a token's own features.

    Most features of text occur just once. The weights of those that share a token are always in
    proportion to their values, so one weight can stand for them all. Empty columns get none.
    """
    counts = np.bincount(X.indices, minlength=X.shape[1])
    entries = np.flatnonzero((counts == 1)[X.indices] & (X.data != 0) & (np.abs(X.data) < _HUGE))
    own, x = X.indices[entries], X.data[entries]
    tokens = np.searchsorted(X.indptr, entries, side="right")
    firsts = np.flatnonzero(np.diff(tokens, prepend=0))
    sizes = np.diff(firsts, append=len(own))
    leaders, values = np.arange(X.shape[1]), np.ones(X.shape[1])
    leaders[own] = own[firsts].repeat(sizes)
    values[own] = x / np.hypot.reduceat(np.abs(x), firsts).repeat(sizes)
    used = counts > 0
    kept = used & (leaders == np.arange(X.shape[1]))
    columns = (np.cumsum(kept, dtype=X.indices.dtype) - 1)[leaders[used]]
    starts = np.append(0, np.cumsum(used)).astype(X.indices.dtype)
    return sparse.csr_array((values[used], columns, starts), shape=(X.shape[1], kept.sum()))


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
