"""Sparse rows times a table of weights, which may be sparse too."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._core.numerics.jit import jit
from .._input.arrays import Matrix, SparseInput, rows_of


def sparse_product(
    X: sparse.csr_array | SparseInput, weights: Matrix, intercept: ArrayLike
) -> np.ndarray:
    """Return X @ weights + intercept, for a checked X. An overflow gives no warning."""
    scores = np.empty((X.shape[0], weights.shape[1]))
    scores[:] = intercept
    rows, vectors = (X.rows, X.vectors) if isinstance(X, SparseInput) else (rows_of(X), ())
    if isinstance(weights, np.ndarray):
        _add_rows(*rows, np.asarray(weights, np.float64), scores)
    else:
        _add_lists(*rows, weights.data, weights.indices, weights.indptr, scores)
    for tokens, columns, values in vectors:
        with np.errstate(over="ignore", invalid="ignore"):
            np.add.at(scores, tokens, values @ weights[columns])
    return scores


@jit
def _add_rows(
    starts: np.ndarray, features: np.ndarray, x: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> None:
    for t in range(len(scores)):
        for j in range(starts[t], starts[t + 1]):
            value, row = x[j], weights[features[j]]
            for k in range(len(row)):
                scores[t, k] += value * row[k]


@jit
def _add_lists(
    starts: np.ndarray,
    features: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    lists: np.ndarray,
    scores: np.ndarray,
) -> None:
    for t in range(len(scores)):
        for j in range(starts[t], starts[t + 1]):
            value, feature = x[j], features[j]
            # Unsigned indices spare Numba a test of their sign.
            for i in range(np.uintp(lists[feature]), np.uintp(lists[feature + 1])):
                scores[t, np.uintp(labels[i])] += value * weights[i]
