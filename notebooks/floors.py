"""Floors for the benchmark: the seconds that a row's bare reading and arithmetic would take."""

from collections import deque
from collections.abc import Iterable
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import label_binarize
from threadpoolctl import threadpool_limits

from measuring import timed


@cache
def blas_rate(threads: int | None = None) -> float:
    """Return the multiply-adds a second of a large matrix product."""
    square = np.ones((1000, 1000))
    with threadpool_limits(threads):
        return 1000**3 / timed(lambda: square @ square, patience=1).seconds


def reading(X: Iterable[Any]) -> float:
    """Hash every feature of every token once."""
    tokens = list(chain(*X))
    view: Any = dict.items if isinstance(tokens[0], dict) else iter
    features = chain.from_iterable
    return timed(lambda: deque(map(hash, features(map(view, tokens))), 0), patience=0.5).seconds


def chain_fit(model: Any, X: list[Any], y: list[Any]) -> float:
    """Read the features, then do the arithmetic of the model's passes at BLAS's rate.

    A pass uses each weight of each token's features twice, to score and to update, and each
    transition three times a token, for the marginals.
    """
    matrix, K = _matrix(X), len(model.classes_)
    states, transitions = matrix.nnz * K, K**2
    if model.pairs == "seen":
        labels = label_binarize(list(chain(*y)), classes=model.classes_, sparse_output=True)
        states = matrix.count_nonzero(axis=0) @ (matrix.T @ labels).count_nonzero(axis=1)
        transitions = len({pair for tags in y for pair in pairwise(tags)})
    multiply_adds = 2 * states + 3 * matrix.shape[0] * transitions
    return reading(X) + model.n_iter_ * multiply_adds / blas_rate()


def chain_pass(X: list[Any], K: int) -> dict[str, float]:
    """Price one pass and its gap in three ways, on one core, with a weight for every pair."""
    matrix = _matrix(X)
    (tokens, features), weights = matrix.shape, np.ones((matrix.shape[1], K))
    # A stored value has 12 bytes. The rest are the marginals, transition counts and weights.
    block = np.ones(3 * (12 * matrix.nnz + 8 * K * (tokens + K * len(X) + features)) // 8)
    return {
        "arithmetic at BLAS's rate": (3 * matrix.nnz * K + 4 * tokens * K**2) / blas_rate(1),
        "memory traffic, if all were sequential": timed(block.max, patience=1).seconds,
        "three SciPy sparse products": 3 * timed(lambda: matrix @ weights, patience=1).seconds,
    }


def kernel_fit(X: np.ndarray) -> float:
    """Compute the inner products of half the Gram matrix, at BLAS's rate."""
    return len(X) * X.size / 2 / blas_rate()


def linear_fit(model: Any, X: np.ndarray) -> float:
    """Multiply by X twice for each of the model's passes, to score and to update."""
    weights = np.ones((X.shape[1], len(model.classes_)))
    return model.n_iter_ * timed(lambda: (X @ weights).T @ X, patience=1).seconds


def _matrix(X: list[Any]) -> sparse.csr_array:
    """Return the tokens by their features, without the help of hybridlib."""
    kind = "dict" if isinstance(X[0][0], dict) else "string"
    hashed = FeatureHasher(2**30, input_type=kind, alternate_sign=False).transform(chain(*X))
    columns = np.unique(hashed.indices, return_inverse=True)[1].astype(np.int32)
    return sparse.csr_array((hashed.data, columns, hashed.indptr))
