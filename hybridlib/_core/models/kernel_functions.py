"""Kernel values, computed in blocks and cached within a memory budget."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import eigvalsh
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from hybridlib._core.numerics.memory import require_memory

_BLOCK_VALUES = 2**21  # Enough for BLAS to run at full speed.
NOT_A_KERNEL = (
    "The kernel is not symmetric and positive semi-definite on this data, so the objective has no "
    "minimum. Check the kernel: a polynomial one needs coef0 >= 0."
)


class Kernel(NamedTuple):
    """A kernel, with scikit-learn's meanings: "rbf", "poly", "precomputed" or a callable.

    Sparse input must hold each entry once.
    """

    function: Any
    gamma: float
    degree: int
    coef0: float


def _against(kernel: Kernel, support: Any) -> Callable[[Any], np.ndarray]:
    """Return the function X ↦ k(X, support), with the work on ``support`` done once."""
    if callable(kernel.function):
        return lambda X: _called(kernel.function, X, support)
    if kernel.function == "precomputed":
        return lambda X: _dense(X[:, support])
    if sparse.issparse(support):
        require_memory(8 * support.shape[1], "A kernel on this many features", "Use fewer.")
    rbf = kernel.function == "rbf"
    # Distances from the mean lose fewer digits than distances from the origin.
    mean = support.mean(axis=0) if rbf and not sparse.issparse(support) else None
    centred = support if mean is None else support - mean
    right = (2 * kernel.gamma if rbf else kernel.gamma) * centred.T
    right = right.tocsr() if sparse.issparse(right) else right
    offset = -kernel.gamma * row_norms(centred, squared=True) if rbf else kernel.coef0

    def evaluate(X: Any) -> np.ndarray:
        X = X if mean is None else _dense(X) - mean
        values = safe_sparse_dot(X, right, dense_output=True)
        values += offset
        if rbf:
            values -= kernel.gamma * row_norms(X, squared=True)[:, None]
            return np.exp(values, out=values)
        return np.power(values, kernel.degree, out=values)

    return evaluate


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def _called(function: Callable[..., Any], X: Any, support: Any) -> np.ndarray:
    values = np.asarray(_dense(function(X, support)), np.float64)
    if values.shape != (X.shape[0], support.shape[0]):
        raise ValueError(
            f"The kernel returned shape {values.shape} for {X.shape[0]} rows against "
            f"{support.shape[0]}. It must take two matrices and return a value per pair of rows."
        )
    return values


def _blocks(
    evaluate: Callable[[Any], np.ndarray], X: Any, rows: np.ndarray, height: int
) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, len(rows), height):
        span = slice(start, start + height)
        with np.errstate(over="ignore", invalid="ignore"):
            values = evaluate(X[rows[span]])
            if not np.isfinite(values.sum()):
                raise ValueError(
                    "The kernel gave NaN or infinite values. Scale the features, or check the "
                    "kernel's parameters."
                )
        yield span, values


def _block_height(width: int, cache_size: float) -> int:
    """Return the rows in a block. It takes an eighth of the budget at most, and two may be live."""
    return max(1, int(min(_BLOCK_VALUES, cache_size * 1e6 / 64) // max(width, 1)))


def _too_small(cache_size: float, what: str, n_values: float) -> ValueError:
    return ValueError(
        f"cache_size={cache_size} MB is too small for {what}. "
        f"Raise it to {1.01 * 8 * n_values / 1e6:.3g} or more."
    )


def kernel_scores(
    kernel: Kernel, X: Any, support: Any, coef: np.ndarray, cache_size: float
) -> np.ndarray:
    """Return k(X, support) @ coef. For "precomputed", ``support`` lists columns of X."""
    scores = np.zeros((X.shape[0], coef.shape[1]))
    width = max(1, int(min(_BLOCK_VALUES, cache_size * 1e6 / 64)))
    for start in range(0, len(coef), width):
        part = coef[start : start + width]
        evaluate = _against(kernel, support[start : start + width])
        height = _block_height(len(part), cache_size)
        for span, values in _blocks(evaluate, X, np.arange(len(scores)), height):
            scores[span] += values @ part
    return scores


def _checked_diagonal(kernel: Kernel, X: Any, side: int) -> np.ndarray:
    """Return k(x, x) for each row, and check the squares along the diagonal on the way."""
    diagonal = np.empty(X.shape[0])
    for start in range(0, len(diagonal), side):
        rows = np.arange(start, min(start + side, len(diagonal)))
        evaluate = _against(kernel, rows if kernel.function == "precomputed" else X[rows])
        _, square = next(_blocks(evaluate, X, rows, side))
        diagonal[rows] = square.diagonal()
        # Loose enough for a kernel that was computed in single precision.
        margin = 1e-5 * np.abs(square).max()
        if np.abs(square - square.T).max() > margin or eigvalsh(square)[0] < -side * margin:
            raise ValueError(NOT_A_KERNEL)
    return diagonal


class RowCache:
    """Rows of the training set's Gram matrix; the least recently used make way for new ones.

    The budget covers the rows, the blocks being computed, and the square part of the matrix that
    a solver works on, whose side is at most ``group_size`` tokens.
    """

    def __init__(self, kernel: Kernel, X: Any, cache_size: float, longest: int) -> None:
        n, budget = X.shape[0], cache_size * 1e6 / 8
        least = max(8 * n, 32 * longest**2)
        if budget < least:
            raise _too_small(cache_size, f"{n} tokens, {longest} in the longest example", least)
        self.group_size = int(np.sqrt(min(budget, 1e12) / 32))
        self._X, self._height = X, _block_height(n, cache_size)
        self._evaluate = _against(kernel, np.arange(n) if kernel.function == "precomputed" else X)
        capacity = int(min(n, budget / 2 / n))
        require_memory(8 * capacity * n, "The kernel cache", "Lower cache_size.")
        self.rows = np.empty((capacity, n))
        self._slot = np.full(n, -1)
        self._owner = np.full(len(self.rows), -1)
        self._last_use = np.zeros(len(self.rows), np.int64)
        self._clock = 0
        self.diagonal = _checked_diagonal(kernel, X, min(self.group_size, 64))

    def fetch(self, tokens: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield spans of ``tokens``, which are distinct, and where in ``rows`` theirs now are."""
        size = min(len(self.rows), 1024)
        for start in range(0, len(tokens), size):
            span = slice(start, start + size)
            slots = self._slot[tokens[span]]
            self._clock += 1
            self._last_use[slots[slots >= 0]] = self._clock
            self._load(tokens[span][slots < 0])
            yield span, self._slot[tokens[span]]

    def _load(self, tokens: np.ndarray) -> None:
        if not len(tokens):
            return
        slots = np.argsort(self._last_use, kind="stable")[: len(tokens)]
        for span, values in _blocks(self._evaluate, self._X, tokens, self._height):
            self.rows[slots[span]] = values
        evicted = self._owner[slots]
        self._slot[evicted[evicted >= 0]] = -1
        self._slot[tokens], self._owner[slots], self._last_use[slots] = slots, tokens, self._clock
