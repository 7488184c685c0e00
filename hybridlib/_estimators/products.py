"""Sparse rows times a table of weights, which may be sparse too."""

from typing import Any

import numpy as np

from .._core.numerics.jit import jit


def sparse_product(X: Any, weights: Any, intercept: np.ndarray) -> np.ndarray:
    """Return X @ weights + intercept, given a checked CSR X and an array or CSR array."""
    scores = np.zeros((X.shape[0], weights.shape[1]))
    if isinstance(weights, np.ndarray):
        _add_rows(X.data, X.indices, X.indptr, np.asarray(weights, np.float64), scores)
    else:
        _add_lists(
            X.data, X.indices, X.indptr, weights.data, weights.indices, weights.indptr, scores
        )
    scores += intercept
    return scores


@jit
def _add_rows(x: Any, features: Any, starts: Any, weights: Any, scores: np.ndarray) -> None:
    for t in range(len(scores)):
        for j in range(starts[t], starts[t + 1]):
            value, row = x[j], weights[features[j]]
            for k in range(len(row)):
                scores[t, k] += value * row[k]


@jit
def _add_lists(
    x: Any, features: Any, starts: Any, weights: Any, labels: Any, lists: Any, scores: np.ndarray
) -> None:
    for t in range(len(scores)):
        for j in range(starts[t], starts[t + 1]):
            for i in range(lists[features[j]], lists[features[j] + 1]):
                scores[t, labels[i]] += x[j] * weights[i]
