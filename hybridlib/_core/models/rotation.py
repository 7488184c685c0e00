"""Prepare a linear model's features for the solvers, without changing the problem."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from ..numerics.jit import jit
from ..numerics.rows import Rows, collapsed, make_rows, value_at
from ..training import Matrix

_FULL = 1 / 3  # A column this full takes at most twice the memory when it is stored dense.
# A few sparser columns are rotated too, if this share of the rows have a large value there.
_LARGE, _LARGE_SHARE, _FEW = 100, 0.01, 16
# Beyond these, finding the axes takes longer than they save: columns, and rows² × columns.
_MOST_COLUMNS, _MOST_WIDE_WORK = 1536, 1e9
_SLICE = 500_000  # The most values of the full columns that are held dense at once.


class _FullColumns:
    """Some columns of X and then the intercept's, which are made dense by slices of rows."""

    def __init__(self, X: Matrix, chosen: np.ndarray, fit_intercept: bool) -> None:
        self._chosen, self._n_constants = chosen, int(fit_intercept)
        self._X = X if isinstance(X, np.ndarray) else _rows_of(X)
        self._places = np.where(chosen, chosen.cumsum() - 1, -1).astype(np.int32)
        self.height, self.width = X.shape[0], int(chosen.sum()) + self._n_constants
        self._step = max(_SLICE // max(self.width, 1), self.width)  # So wide data is one slice.
        self._whole = self._dense(slice(0, None)) if self.height <= self._step else None

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, self.height, self._step):
            span = slice(start, start + self._step)
            yield span, self._dense(span) if self._whole is None else self._whole

    def _dense(self, span: slice) -> np.ndarray:
        slab = np.zeros((len(range(self.height)[span]), self.width))
        n_chosen = self.width - self._n_constants
        slab[:, n_chosen:] = 1.0
        if isinstance(self._X, np.ndarray):
            slab[:, :n_chosen] = self._X[span][:, self._chosen]
        elif n_chosen:
            _fill_dense(self._X, span.start, self._places, slab)
        return slab


class Basis:
    """The features and the intercept's constant, with the full columns made orthogonal.

    A rotation leaves ‖w‖ alone, and lets one step size per column undo both their scales and their
    correlations. The other columns stay sparse, and empty ones are left out.
    """

    def __init__(
        self,
        X: Matrix,
        row_weights: np.ndarray,
        fit_intercept: bool,
        may_rotate: np.ndarray,
        goes_last: np.ndarray,
    ) -> None:
        """The last two have a flag for each column."""
        full, rest = _sort_columns(X, may_rotate)
        groups = np.flatnonzero(rest & ~goes_last), np.flatnonzero(rest & goes_last)
        self.rest = np.concatenate(groups)
        columns = _FullColumns(X, full, fit_intercept)
        rotation = _principal_axes(columns, row_weights)
        # Σ cᵢ |x| over all the terms that went into each rotated column, cancelled or not.
        sizes = sum(row_weights[span] @ np.abs(slab) for span, slab in columns)
        self.rotated_sizes = sizes @ np.abs(rotation)
        self.rows = _side_by_side(columns, rotation, X, groups)

        choose = sparse.eye_array(X.shape[1] + 1, format="csc")  # The last row is the intercept's.
        mixed = choose[:, np.append(full, fit_intercept)] @ sparse.csc_array(rotation)
        self._basis = sparse.hstack([mixed, choose[:, self.rest]], "csc")
        self.width = self._basis.shape[1]

    def rotate(self, coef: Matrix, intercept: np.ndarray) -> Matrix:
        """Return the weights of the rotated features, sparse if ``coef`` is."""
        stack = sparse.vstack if sparse.issparse(coef) else np.vstack
        return self._basis.T @ stack([coef, intercept[None]])

    def restore(self, weights: Matrix) -> tuple[Matrix, np.ndarray]:
        """Return the weights of the original features, and the intercept."""
        if sparse.issparse(weights):
            coef = self._basis.tocsr() @ weights
        else:  # The same product, without the copy of a large table that SciPy would make.
            n = len(self.rotated_sizes)
            coef = self._basis[:, :n] @ weights[:n]
            coef[self.rest] = weights[n:]
        return coef[:-1], np.ones(1) @ coef[-1:]


def _sort_columns(X: Matrix, may_rotate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the columns to rotate, and the others in use."""
    n, d = X.shape
    if isinstance(X, np.ndarray):
        counts, large = (X != 0).sum(axis=0), (np.abs(X) > _LARGE).sum(axis=0)
    else:
        counts, large = np.zeros((2, d), np.int64)
        np.add.at(counts, X.indices, 1)
        np.add.at(large, X.indices[(X.data > _LARGE) | (X.data < -_LARGE)], 1)
    chosen = counts >= _FULL * n
    extra = np.flatnonzero(~chosen & (large >= _LARGE_SHARE * n))
    chosen[extra] = len(extra) <= _FEW
    chosen &= may_rotate
    width = int(chosen.sum())
    chosen &= width <= _MOST_COLUMNS if width < n else n * n * width <= _MOST_WIDE_WORK
    return chosen, ~chosen & (counts > 0)


def _principal_axes(columns: _FullColumns, row_weights: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span the rows and make the features orthogonal."""
    gram, peak = 0.0, 1e-300  # Values are divided by the largest so far, lest squares overflow.
    for span, slab in columns:
        slab = slab * np.sqrt(row_weights[span])[:, None]
        earlier, peak = peak, np.abs(slab).max(initial=peak)
        slab /= peak
        if columns.width > columns.height:
            return linalg.svd(slab, full_matrices=False)[2].T
        gram = gram * (earlier / peak) ** 2 + slab.T @ slab
    return np.linalg.eigh(np.asarray(gram))[1]


def _side_by_side(
    columns: _FullColumns, rotation: np.ndarray, X: Matrix, groups: tuple[np.ndarray, np.ndarray]
) -> Rows:
    """Return the rows of the rotated columns, followed by two groups of the columns of X."""
    width, rest = rotation.shape[1], np.concatenate(groups)
    if isinstance(X, np.ndarray):
        X, rest = sparse.csr_array(X[:, rest]), np.arange(len(rest))
    right = _rows_of(X)
    if not width and len(groups[0]) == X.shape[1]:
        return right
    places = np.full(X.shape[1], -1, np.int32)
    places[rest] = width + np.arange(len(rest))
    size = columns.height * width + len(right.columns)
    are_all_equal = len(right.values) == 1 and all(
        (slab @ rotation == right.values[0]).all() for _, slab in columns
    )
    values = np.empty(1 if are_all_equal else size)
    rows = make_rows(np.zeros(columns.height + 1), np.empty(size, np.int32), values)
    ends = width + np.cumsum([0, *(len(group) for group in groups if len(group))])
    for span, slab in columns:
        _fill_side_by_side(span.start, slab @ rotation, right, places, ends, rows)
    return Rows(rows.starts, rows.columns[: rows.starts[-1]], rows.values[: rows.starts[-1]])


def _rows_of(X: sparse.csr_array) -> Rows:
    return make_rows(X.indptr, X.indices, collapsed(X.data))


@jit
def _fill_dense(rows: Rows, first: int, places: np.ndarray, slab: np.ndarray) -> None:
    """Add the values of the columns that have a place, in the rows from ``first`` on."""
    for t in range(len(slab)):
        for j in range(rows.starts[first + t], rows.starts[first + t + 1]):
            place = places[rows.columns[j]]
            if place >= 0:
                slab[t, place] += value_at(rows.values, j)


@jit
def _fill_side_by_side(
    first: int, slab: np.ndarray, right: Rows, places: np.ndarray, ends: np.ndarray, out: Rows
) -> None:
    at, last = out.starts[first], len(out.values) - 1
    for t in range(first, first + len(slab)):
        for j in range(slab.shape[1]):
            out.columns[at], out.values[min(at, last)] = j, slab[t - first, j]
            at += 1
        for group in range(len(ends) - 1):
            for j in range(right.starts[t], right.starts[t + 1]):
                place = places[right.columns[j]]
                if ends[group] <= place < ends[group + 1]:
                    out.columns[at], out.values[min(at, last)] = place, value_at(right.values, j)
                    at += 1
        out.starts[t + 1] = at
