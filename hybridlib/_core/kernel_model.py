"""A kernel model in training: w is Σ coef·φ over the training tokens, and their scores are kept."""

from collections.abc import Iterator

import numpy as np

from .dual import Dual, fill_residual
from .jit import jit
from .kernels import Kernel, RowCache
from .problem import Loss, TrainingSet, longest, pieces, transition_rows
from .simd import LANES, load, padded_zeros, splat, store
from .tables import Coupling, Rows, make_rows
from .visit import Batch

GROUP_TOKENS = 256
REPEATS = 1


def _identity(n: int) -> Rows:
    return make_rows(np.arange(n + 1), np.arange(n), np.ones(n))


class KernelModel:
    """Solves a small group of examples on their own square of the Gram matrix, then updates all."""

    def __init__(
        self, data: TrainingSet, kernel: Kernel, fit_intercept: bool, cache_size: float
    ) -> None:
        self.data, self.constant = data, float(fit_intercept)
        self.cache = RowCache(kernel, data.X, cache_size, longest(data.starts))
        self.read = _identity(len(data.y))
        self.max_slots = longest(data.starts)
        self.work = np.diff(data.starts)

    def product(self, coef: np.ndarray, tokens: np.ndarray, out: np.ndarray) -> None:
        """Add K[:, tokens] @ coef to a padded table."""
        used = np.flatnonzero(coef.any(axis=1))
        K = self.data.n_labels
        for span, slots in self.cache.fetch(tokens[used]):
            _add_rows(self.cache.rows, slots, np.ascontiguousarray(coef[used[span]]), out)
        out[:, :K] += self.constant * coef[:, :K].sum(axis=0)

    def start(self, lam: float, loss: Loss, dual: Dual, previous) -> None:
        """Set the weights to w(p, q)."""
        n, K = len(loss.y), loss.n_labels
        self.lam = lam
        self.residual, self.table, self._fresh = (padded_zeros(n, K) for _ in range(3))
        self.transitions = padded_zeros(transition_rows(loss.starts, K), K)
        fill_residual(loss, dual, np.arange(len(loss.weights)), self.residual, self.transitions)
        self.transitions /= lam
        self.product(self.residual / lam, np.arange(n), self.table)

    def batches(self, order: np.ndarray, loss: Loss, dual: Dual) -> Iterator[Batch]:
        """Yield groups of examples to visit, and carry each one's change to all the scores."""
        lengths = np.diff(loss.starts)
        order = order[np.sort(np.unique(order, return_index=True)[1])]
        for group in pieces(order, lengths, min(GROUP_TOKENS, self.cache.group_size)):
            ends = np.cumsum(lengths[group])
            rows = ends - lengths[group]
            tokens = np.arange(ends[-1]) + np.repeat(loss.starts[group] - rows, lengths[group])
            square = np.empty((len(tokens), len(tokens)))
            for span, slots in self.cache.fetch(tokens):
                _take(self.cache.rows, slots, tokens, square[span])
            square += self.constant
            square /= self.lam
            to_table, to_slots = self._couplings(square, rows, lengths[group])
            table = padded_zeros(len(tokens), loss.n_labels)
            table[:] = self.table[tokens]
            for _ in range(REPEATS):
                yield Batch(
                    group, rows, lengths[group], to_table, to_slots, table, self.transitions, 1 / self.lam
                )
            fill_residual(loss, dual.dual, group, self._fresh, self.transitions.copy())
            change = (self._fresh[tokens] - self.residual[tokens]) / self.lam
            self.residual[tokens] = self._fresh[tokens]
            self.product(change, tokens, self.table)

    def _couplings(self, square, rows, lengths):
        n = len(square)
        everyone = make_rows(np.arange(n + 1) * n, np.tile(np.arange(n, dtype=np.int32), n), square.ravel())
        first, width = np.repeat(rows, lengths), np.repeat(lengths, lengths)
        starts = np.append(0, np.cumsum(width))
        columns = np.arange(starts[-1]) - np.repeat(starts[:-1], width)
        values = square[np.repeat(np.arange(n), width), np.repeat(first, width) + columns]
        own = make_rows(np.arange(n + 1), np.arange(n) - first, np.ones(n))
        return Coupling(self.read, everyone), Coupling(own, make_rows(starts, columns, values))

    def penalty(self) -> tuple[float, float]:
        return float(np.vdot(self.residual, self.table) / 2 + self.lam / 2 * np.vdot(self.transitions, self.transitions)), 0.0

    def adapt(self, gap: float) -> None:
        pass

    def weights(self):
        K = self.data.n_labels
        coef = self.residual[:, :K] / self.lam
        return coef, self.constant * coef.sum(axis=0), self.transitions[:, :K].copy()

    def memo(self):
        return None


@jit
def _take(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = matrix[rows[i], columns[j]]


@jit
def _add_rows(matrix: np.ndarray, rows: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    """Add matrix[rows].T @ coef to out, four rows at a time."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        a, b = matrix[rows[i]], matrix[rows[min(i + 1, last)]]
        c, d = matrix[rows[min(i + 2, last)]], matrix[rows[min(i + 3, last)]]
        for k in range(0, out.shape[1], LANES):
            u = load(coef, i, k)
            v = load(coef, i + 1, k) if i + 1 <= last else splat(0.0)
            w = load(coef, i + 2, k) if i + 2 <= last else splat(0.0)
            x = load(coef, i + 3, k) if i + 3 <= last else splat(0.0)
            for j in range(len(out)):
                store(out, j, k, load(out, j, k) + a[j] * u + b[j] * v + c[j] * w + d[j] * x)
