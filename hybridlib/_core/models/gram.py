"""The Gram matrix, computed in slabs and cached within a memory budget."""

from collections.abc import Iterator

import numpy as np
from numpy.linalg import eigvalsh

from ..numerics.memory import require_memory
from ..training import Matrix
from .kernel_functions import Evaluate, Kernel

_BLOCK_VALUES = 2**21  # Enough for BLAS to run at full speed.
_MIRRORED_ROWS = 512  # Few enough to be transposed within the processor's cache.
NOT_A_KERNEL = (
    "The kernel is not symmetric and positive semi-definite on this data, so the objective has no "
    "minimum. Check the kernel: a polynomial one needs coef0 >= 0."
)


def _slabs(
    evaluate: Evaluate, X: Matrix, rows: np.ndarray, height: int
) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, len(rows), height):
        run = slice(start, start + height)
        with np.errstate(over="ignore", invalid="ignore"):
            values = evaluate(X[rows[run]])
            if not np.isfinite(values.sum()):
                raise ValueError(
                    "The kernel gave NaN or infinite values. Scale the features, or check the "
                    "kernel's parameters."
                )
        yield run, values


def _slab_height(width: int, cache_size: float) -> int:
    """Return the rows in a slab. It takes an eighth of the budget at most, and two may be live."""
    return max(1, int(min(_BLOCK_VALUES, cache_size * 1e6 / 64) // max(width, 1)))


def kernel_scores(
    kernel: Kernel, X: Matrix, support: Matrix, coef: np.ndarray, cache_size: float
) -> np.ndarray:
    """Return k(X, support) @ coef. ``support`` comes from `Kernel.operand`."""
    scores = np.zeros((X.shape[0], coef.shape[1]))
    width = max(1, int(min(_BLOCK_VALUES, cache_size * 1e6 / 64)))
    for start in range(0, len(coef) if len(scores) else 0, width):
        part = coef[start : start + width]
        evaluate = kernel.against(support[start : start + width])
        height = _slab_height(len(part), cache_size)
        for run, values in _slabs(evaluate, X, np.arange(len(scores)), height):
            scores[run] += values @ part
    return scores


def _checked_diagonal(kernel: Kernel, X: Matrix, side: int) -> np.ndarray:
    """Return k(x, x) for each row. Check the squares along the diagonal, and one spread out."""
    diagonal, every = np.empty(X.shape[0]), np.arange(X.shape[0])
    for rows in [*np.split(every, every[side::side]), every[:: 1 + len(every) // side]]:
        evaluate = kernel.against(kernel.operand(X[rows], rows))
        _, square = next(_slabs(evaluate, X, rows, side))
        diagonal[rows] = square.diagonal()
        # Loose enough for a kernel that was computed in single precision.
        margin = 1e-5 * np.abs(square).max()
        if np.abs(square - square.T).max() > margin or eigvalsh(square)[0] < -side * margin:
            raise ValueError(NOT_A_KERNEL)
    return diagonal


class RowCache:
    """Rows of the training set's Gram matrix; the least recently used make way for new ones.

    The budget, a ``share`` of ``cache_size``, covers the rows, the slabs being computed, and the
    square part of the matrix that a solver works on, whose side is at most ``group_size`` tokens.
    """

    def __init__(
        self, kernel: Kernel, X: Matrix, cache_size: float, longest: int, share: float
    ) -> None:
        n, budget = X.shape[0], share * cache_size * 1e6 / 8
        least = max(8 * n, 32 * longest**2)
        if budget < least:
            raise ValueError(
                f"cache_size={cache_size} MB is too small for {n} tokens, {longest} in the longest "
                f"example. Raise it to {1.01 * 8 * least / share / 1e6:.3g} or more."
            )
        self.group_size = int(np.sqrt(min(budget, 1e12) / 32))
        self._X, self._height = X, _slab_height(n, share * cache_size)
        capacity = int(min(n, budget / 2 / n))
        require_memory(8 * capacity * n, "The kernel cache", "Lower cache_size.")
        self.rows = np.empty((capacity, n))
        self._place = np.full(n, -1)
        self._owner = np.full(len(self.rows), -1)
        self._last_use = np.zeros(len(self.rows), np.int64)
        self._clock = 0
        self.diagonal = _checked_diagonal(kernel, X, min(self.group_size, 64))
        if capacity < n:
            self._evaluate = kernel.against(kernel.operand(X, np.arange(n)))
        else:
            self._load_all(kernel)

    def _load_all(self, kernel: Kernel) -> None:
        """Compute half of the matrix, and mirror it. The first pass would need every row anyway."""
        n = len(self.rows)
        self._place = np.arange(n)
        for start in range(0, n, self._height):
            stop = min(start + self._height, n)
            columns = self._place[start:stop]
            evaluate = kernel.against(kernel.operand(self._X[start:stop], columns))
            for run, values in _slabs(evaluate, self._X, self._place[start:], _MIRRORED_ROWS):
                self.rows[start:][run, start:stop] = values
                self.rows[start:stop, start:][:, run] = values.T

    def fetch(self, tokens: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of ``tokens``, which are distinct, and where in ``rows`` theirs now are."""
        size = min(len(self.rows), 1024)
        for start in range(0, len(tokens), size):
            run = slice(start, start + size)
            places = self._place[tokens[run]]
            self._clock += 1
            self._last_use[places[places >= 0]] = self._clock
            self._load(tokens[run][places < 0])
            yield run, self._place[tokens[run]]

    def _load(self, tokens: np.ndarray) -> None:
        if not len(tokens):
            return
        places = np.argsort(self._last_use, kind="stable")[: len(tokens)]
        for run, values in _slabs(self._evaluate, self._X, tokens, self._height):
            self.rows[places[run]] = values
        evicted = self._owner[places]
        self._place[evicted[evicted >= 0]] = -1
        self._place[tokens], self._owner[places] = places, tokens
        self._last_use[places] = self._clock
