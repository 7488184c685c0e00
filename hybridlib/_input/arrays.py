"""Checks on numeric input. Compiled code tests no bounds, so nothing reaches it unchecked."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._core.numerics.jit import jit
from .._core.numerics.rows import Rows
from .._core.training import Matrix

Place: TypeAlias = Callable[[int], str]  # Says where a row of packed data came from.

# Decoding adds scores along a sequence, so they need room below the largest float.
LARGEST_SCORE = 1e290


class DenseVectors(NamedTuple):
    """Dense values at some rows and columns of a matrix. Those of a repeated row add up."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class SparseInput(NamedTuple):
    """Sparse rows plus dense vectors. Making a SciPy array takes longer than tagging a sentence."""

    rows: Rows
    shape: tuple[int, int]
    vectors: Sequence[DenseVectors] = ()

    def copy(self) -> "SparseInput":
        return self._replace(rows=Rows(*map(np.copy, self.rows)))

    def tocsr(self) -> sparse.csr_array:
        starts, columns, values = self._with_vectors() if self.vectors else self.rows
        # Given offsets of 64 bits, SciPy widens the indices to match.
        starts = starts.astype(np.int32) if len(values) < 2**31 else starts
        return sparse.csr_array((values, columns, starts), shape=self.shape)

    def _with_vectors(self) -> Rows:
        """Return the rows, each with its vectors' entries at the end."""
        own, sizes = self.rows, np.diff(self.rows.starts)
        added = (np.bincount(v.rows, minlength=len(sizes)) * len(v.columns) for v in self.vectors)
        starts = offsets(sum(added, sizes))
        out = Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        places = np.arange(len(own.values)) + np.repeat((starts - own.starts)[:-1], sizes)
        out.columns[places], out.values[places] = own.columns, own.values
        filled = (starts[:-1] + sizes).tolist()
        for rows, columns, values in self.vectors:
            for row, vector in zip(rows.tolist(), values, strict=True):
                cells = slice(filled[row], filled[row] + len(columns))
                out.columns[cells], out.values[cells], filled[row] = columns, vector, cells.stop
        return out


def check_storage(X: Any, name: str) -> None:
    """Refuse an array that converting would misread, or that would crash SciPy's C code."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Fill them in first.")
    if not sparse.issparse(X):
        return
    try:
        if X.format == "coo":
            sparse.coo_array((X.data, X.coords), shape=X.shape)
        elif X.format in ("csr", "csc", "bsr"):
            if X.indices.dtype.kind != "i" or X.indptr.dtype.kind != "i":
                raise ValueError("its indices must be signed integers")
            if (X.indptr[1:] < X.indptr[:-1]).any():
                raise ValueError("indptr must not decrease")
            if not _is_exact_csr(X):  # SciPy's check is slower than tagging a sentence.
                copy.copy(X).check_format(full_check=True)  # It rebinds attributes.
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}.") from None


def _is_exact_csr(X: sparse.csr_array) -> bool:
    """Tell whether X is a CSR matrix whose parts fit each other and its shape, with none spare."""
    return (
        X.format == "csr"
        and X.ndim == 2
        and X.indptr.shape == (X.shape[0] + 1,)
        and X.indptr[0] == 0
        and X.data.shape == X.indices.shape == (X.indptr[-1],)
        and 0 <= X.indices.min(initial=0) <= X.indices.max(initial=0) < X.shape[1]
    )


def as_matrix(X: object, name: str) -> Matrix:
    """Return a 2-D input as a C-ordered or CSR array of float64, copying only if needed."""
    rows = as_rows(X, name)
    return rows.tocsr() if isinstance(rows, SparseInput) else rows


def as_rows(X: Any, name: str) -> np.ndarray | SparseInput:
    """As `as_matrix`, but leave a sparse matrix in parts."""
    check_storage(X, name)
    try:
        matrix: Any = X if sparse.issparse(X) else np.asarray(X)
    except ValueError:
        raise ValueError(f"The rows of {name} must all have the same length.") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a 2-D array of real numbers; "
            f"got shape {matrix.shape} and dtype {matrix.dtype}."
        )
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(matrix, dtype=np.float64)
    if matrix.format != "csr":
        matrix = matrix.tocsr()
        check_storage(matrix, name)
    used = slice(matrix.indptr[-1])
    values = np.ascontiguousarray(matrix.data[used], dtype=np.float64)
    indices, indptr = map(np.ascontiguousarray, (matrix.indices[used], matrix.indptr))
    return SparseInput(Rows(indptr, indices, values), matrix.shape)


def stacked(tables: list[np.ndarray | SparseInput], width: int) -> Matrix:
    """Return results of `as_rows` one below the other: sparse if any of them is."""
    dense = [table for table in tables if isinstance(table, np.ndarray)]
    if len(dense) == len(tables):
        return np.concatenate(dense or [np.empty((0, width))])
    parts = [t.rows if isinstance(t, SparseInput) else rows_of(sparse.csr_array(t)) for t in tables]
    starts = offsets(np.concatenate([part.starts[1:] - part.starts[:-1] for part in parts]))
    columns = np.concatenate([part.columns for part in parts])
    values = np.concatenate([part.values for part in parts])
    return SparseInput(Rows(starts, columns, values), (len(starts) - 1, width)).tocsr()


def rows_of(X: sparse.csr_array) -> Rows:
    """Return the parts of a CSR array."""
    return Rows(X.indptr, X.indices, np.ascontiguousarray(X.data))  # One value may stand for all.


@jit
def first_outside(table: np.ndarray, low: float, high: float) -> int:
    """Return the first row that has NaN or a number outside [low, high), or else -1."""
    for t in range(len(table)):
        for k in range(table.shape[1]):
            if not low <= table[t, k] < high:
                return t
    return -1


def check_finite(X: Matrix, place: Place) -> None:
    """Raise ValueError at the first NaN or infinity."""
    finite = np.isfinite(X if isinstance(X, np.ndarray) else X.data)
    if finite.all():
        return
    first = int(finite.argmin())
    if isinstance(X, np.ndarray):
        row, column = divmod(first, X.shape[1])
    else:
        row, column = segment_of(X.indptr, first), int(X.indices[first])
    raise not_finite(place(row), column)


def not_finite(where: str, feature: int | str) -> ValueError:
    """Return the error for a NaN or an infinity in X."""
    return ValueError(
        f"X holds NaN or infinity at {where}, feature {feature!r}. Features must be finite."
    )


def check_gram(gram: np.ndarray) -> None:
    """Refuse a precomputed kernel that is not square and symmetric."""
    if gram.shape[0] != gram.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {gram.shape}.")
    # One random probe finds asymmetry without making a second n x n array.
    probe = np.random.default_rng(0).normal(size=len(gram))
    left, right = probe @ gram, gram @ probe
    if np.abs(left - right).max() > 1e-5 * np.abs(right).max():
        raise ValueError("A precomputed kernel must be symmetric: pass k(X_train, X_train).")


def canonical(X: Matrix | SparseInput) -> Matrix:
    """Return X with each entry stored once, as norms and kernels assume."""
    X = X.tocsr() if isinstance(X, SparseInput) else X
    if isinstance(X, np.ndarray) or X.has_canonical_format:
        return X
    merged = X.copy()
    merged.sum_duplicates()
    return merged


def weighted_variance(X: Matrix, weights: np.ndarray) -> float:
    """Return the variance of the entries of a canonical X, counting row i `weights[i]` times."""
    shares = weights / weights.max()
    shares /= shares.sum() * X.shape[1]
    mean = shares @ X.sum(axis=1)
    if isinstance(X, np.ndarray):
        centred = X - mean
        return float(shares @ np.einsum("ij,ij->i", centred, centred))
    stored = np.diff(X.indptr)
    from_zeros = shares @ (X.shape[1] - stored) * mean**2
    return float(np.repeat(shares, stored) @ (X.data - mean) ** 2 + from_zeros)


def offsets(lengths: ArrayLike) -> np.ndarray:
    """Return where segments of these lengths start when laid end to end, then the total."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def segment_of(starts: np.ndarray, position: int) -> int:
    """Return the segment that holds a position, given the segments' offsets."""
    return int(np.searchsorted(starts, position, side="right")) - 1
