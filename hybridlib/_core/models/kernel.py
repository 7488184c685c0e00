"""A kernel model in training, where w = Σ coef·φ over the training tokens.

Its table is the tokens' scores, then their coefficients, then A.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..numerics.jit import jit
from ..numerics.simd import LANES, Table, load, padded_zeros, splat, store
from ..numerics.tables import make_rows, scaled_dot, sum_of_lengths
from ..numerics.threads import THREADS, in_parallel, spans
from ..structures.protocol import Problem
from ..training import TrainingSet
from .gram import NOT_A_KERNEL, RowCache
from .kernel_functions import Kernel
from .protocol import ALIKE, ROUNDING, Batch, Coupling, Weights, zero_table

_TOKENS_PER_REPEAT = 128  # A larger group is worth more sweeps.
_TILE = 256  # rows of scores that stay in the first-level cache


class KernelModel:
    """See ``Model``. The metric is that of the kernel's own feature space.

    A few examples at a time are swept on their own square of the Gram matrix. Then the rows of the
    tokens that changed bring every score up to date, so a settled example costs next to nothing.
    """

    rounds = 3  # It repeats its visits instead.
    balances = False  # A cycle's shift would need whole rows of the Gram matrix.

    def __init__(
        self, data: TrainingSet, kernel: Kernel, fit_intercept: bool, cache_size: float
    ) -> None:
        n, self._lengths, c = len(data.y), data.lengths, data.sample_weight
        self.data, self._constant = data, float(fit_intercept)
        self.local_rows = int(self._lengths.max())
        self._cache = RowCache(kernel, data.X, cache_size, self.local_rows)
        self.n_bytes = 1.25 * self._cache.rows.nbytes
        self._scores, self._coef, self._shared = slice(n), slice(n, 2 * n), slice(2 * n, None)
        self.read = make_rows(np.arange(n + 1), np.arange(n), np.ones(n))
        self.effort = self._lengths + data.structure.effort
        squares = np.abs(self._cache.diagonal) + self._constant
        self._norms = np.sqrt(squares)  # ‖φ(x)‖
        self._total_norm = np.repeat(c, self._lengths) @ self._norms
        traces = c * np.add.reduceat(squares, data.structure.starts[:-1])
        # One metric serves the whole table, so the totals are spread evenly over its rows.
        rows = 2 * n + data.structure.shared_rows
        self.curvature = np.full(rows, traces @ (1 + ALIKE * self._lengths) / rows)
        self.metric = np.ones(rows)

    def _add_scores(self, coef: np.ndarray, tokens: np.ndarray, scores: Table) -> None:
        used = np.flatnonzero(coef.any(axis=1))
        for span, places in self._cache.fetch(tokens[used]):
            threads = THREADS if len(places) * len(scores) > 3e5 else 1
            ends = np.linspace(0, len(scores), 1 + threads, dtype=int)
            shared = (self._cache.rows, places, coef[used[span]], scores)
            in_parallel(_add_rows, [(*shared, *part) for part in pairwise(ends)])
        if self._constant:
            scores += coef.sum(axis=0)

    def to_table(self, weights: Weights) -> np.ndarray:
        K, table = self.data.structure.n_labels, zero_table(self)
        table[self._coef, :K], table[self._shared, :K] = weights.coef, weights.shared
        self._add_scores(table[self._coef], np.arange(len(self.data.y)), table[self._scores])
        return table

    def from_table(self, table: Table) -> Weights:
        K = self.data.structure.n_labels
        coef = table[self._coef, :K].copy()
        # A token that left the support set leaves rounding behind.
        coef[np.abs(coef).max(axis=1) < 1e-14 * np.abs(coef).max()] = 0.0
        return Weights(coef, self._constant * coef.sum(axis=0), table[self._shared, :K].copy())

    def expand(self, own: Table, shared: Table) -> np.ndarray:
        K = self.data.structure.n_labels
        return self.to_table(Weights(own[:, :K], np.zeros(K), shared[:, :K]))

    def inner(self, left: Table, right: Table, scale: np.ndarray | None = None) -> float:
        own = scaled_dot(left[self._coef], right[self._scores], scale)
        if left is right and scale is None and own < 0:
            magnitude = np.vdot(np.abs(left[self._coef]), np.abs(left[self._scores]))
            if -own > 0.01 * magnitude + ROUNDING * self._size(left) ** 2:
                raise ValueError(NOT_A_KERNEL)
        return own + scaled_dot(left[self._shared], right[self._shared], scale)

    def _size(self, table: Table) -> float:
        """Return Σ |coef|·‖φ‖, which is what ‖w‖ would be if nothing cancelled."""
        return sum_of_lengths(table[self._coef], self._norms)

    def rounding(self, table: Table, lam: float) -> float:
        size, A = self._size(table), np.abs(table[self._shared]).max(initial=0)
        uses = self.data.sample_weight @ self.data.structure.shared_uses
        return ROUNDING * (size * (self._total_norm + lam * size) + uses * A)

    def variables(self, table: Table, lam: float) -> np.ndarray:
        return table[len(self.data.y) :, : self.data.structure.n_labels]

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        return self.expand(*np.split(variables, [len(self.data.y)]))

    def gradient(self, table: Table, lam: float) -> np.ndarray:
        return np.vstack([table[self._scores], table[self._shared]])[
            :, : self.data.structure.n_labels
        ]

    def set_steps(self, steps: np.ndarray) -> None:
        self._step = steps[0]

    def batches(self, order: np.ndarray, table: Table, repeats: int) -> Iterator[Batch]:
        # A repeated visit would pay for its kernel rows again, so each example comes once.
        order = order[np.sort(np.unique(order, return_index=True)[1])]
        size = min(repeats * _TOKENS_PER_REPEAT, self._cache.group_size)
        for span in spans(self._lengths[order], size):
            group, lengths = order[span], self._lengths[order[span]]
            rows, n = np.cumsum(lengths) - lengths, lengths.sum()
            tokens = np.arange(n) + np.repeat(self.data.structure.starts[group] - rows, lengths)
            local = padded_zeros(2 * n, self.data.structure.n_labels)
            local[:n] = table[tokens]
            couplings = self._couplings(
                tokens, np.repeat(rows, lengths), np.repeat(lengths, lengths)
            )
            for _ in range(repeats):
                yield Batch(
                    group, rows, lengths, *couplings, local, table[self._shared], self._step
                )
            table[self._coef][tokens] += local[n:]
            self._add_scores(local[n:], tokens, table[self._scores])

    def balance(self, problem: Problem, q: Any, table: Table, rng: Any) -> None:
        pass

    def _couplings(
        self, tokens: np.ndarray, first: np.ndarray, length: np.ndarray
    ) -> tuple[Coupling, Coupling]:
        """Couple a group's tokens to its table, of scores and then coefficients, and locally.

        ``first`` and ``length`` place each token's example in the group.
        """
        n = len(tokens)
        values, columns = np.ones((n, n + 1)), np.empty((n, n + 1), np.int32)
        for span, places in self._cache.fetch(tokens):
            _take(self._cache.rows, places, tokens, self._constant, values[span])
        values *= self._step
        columns[:], columns[:, n] = np.arange(n + 1), np.arange(n, 2 * n)
        to_table = make_rows(np.arange(n + 1) * (n + 1), columns.ravel(), values.ravel())

        starts = np.append(0, np.cumsum(length))
        column = np.arange(starts[-1]) - np.repeat(starts[:-1], length)
        within = values[np.repeat(np.arange(n), length), np.repeat(first, length) + column]
        own_row = make_rows(np.arange(n + 1), np.arange(n) - first, np.ones(n))
        return Coupling(self.read, to_table), Coupling(own_row, make_rows(starts, column, within))


@jit
def _take(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, constant: float, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = matrix[rows[i], columns[j]] + constant


@jit
def _add_rows(
    matrix: np.ndarray, rows: np.ndarray, coef: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Add matrix[rows].T @ coef to out[start:stop], four rows at a time."""
    last = len(rows) - 1
    for tile in range(start, stop, _TILE):
        for i in range(0, len(rows), 4):
            a, b = matrix[rows[i]], matrix[rows[min(i + 1, last)]]
            c, d = matrix[rows[min(i + 2, last)]], matrix[rows[min(i + 3, last)]]
            for k in range(0, out.shape[1], LANES):
                u = load(coef, i, k)
                v = load(coef, i + 1, k) if i + 1 <= last else splat(0.0)
                w = load(coef, i + 2, k) if i + 2 <= last else splat(0.0)
                x = load(coef, i + 3, k) if i + 3 <= last else splat(0.0)
                for j in range(np.uintp(tile), np.uintp(min(tile + _TILE, stop))):
                    store(out, j, k, load(out, j, k) + a[j] * u + b[j] * v + c[j] * w + d[j] * x)
