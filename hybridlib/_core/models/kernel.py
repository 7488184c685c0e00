"""A kernel model in training, where w = Σ coef·φ over the training tokens.

Its table is the tokens' scores, then their coefficients, then the transitions.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hybridlib._core.models.kernel_functions import NOT_A_KERNEL, Kernel, RowCache
from hybridlib._core.models.protocol import TOGETHER, Weights
from hybridlib._core.numerics.jit import jit
from hybridlib._core.numerics.memory import require_memory
from hybridlib._core.numerics.simd import LANES, load, padded, padded_zeros, splat, store
from hybridlib._core.numerics.tables import Coupling, make_rows, scaled_dot
from hybridlib._core.numerics.threads import THREADS, in_parallel
from hybridlib._core.problem import TrainingSet, longest, spans, transition_rows
from hybridlib._core.visit import Batch

_TOKENS_PER_REPEAT = 128  # A larger group is worth more sweeps.
_TILE = 256  # rows of scores that stay in the first-level cache


class KernelModel:
    """See ``Model``. The metric is that of the kernel's own feature space.

    A few examples at a time are swept on their own square of the Gram matrix. Then the rows of the
    tokens that changed bring every score up to date, so a settled example costs next to nothing.
    """

    def __init__(
        self, data: TrainingSet, kernel: Kernel, fit_intercept: bool, cache_size: float
    ) -> None:
        n, self._lengths = len(data.y), np.diff(data.starts)
        height = transition_rows(data.starts, data.n_labels)
        require_memory(
            16 * (2 * n + height) * padded(data.n_labels),
            f"The scores and coefficients of {n} tokens and {data.n_labels} labels",
            "Use fewer examples or labels.",
        )
        self.data, self._constant = data, float(fit_intercept)
        self._cache = RowCache(kernel, data.X, cache_size, longest(data.starts))
        self._scores, self._coef, self._edges = slice(n), slice(n, 2 * n), slice(2 * n, None)
        self.read = make_rows(np.arange(n + 1), np.arange(n), np.ones(n))
        self.effort = self._lengths * (1 + height)
        self.max_slots = longest(data.starts)
        traces = data.weights * np.add.reduceat(
            self._cache.diagonal + self._constant, data.starts[:-1]
        )
        # One metric serves the whole table, so the totals are spread evenly over its rows.
        rows = 2 * n + height
        self.stiffness = np.full(rows, traces @ (1 + TOGETHER * self._lengths) / rows)
        self.metric = np.ones(rows)

    def _add_scores(self, coef: np.ndarray, tokens: np.ndarray, scores: np.ndarray) -> None:
        used = np.flatnonzero(coef.any(axis=1))
        for span, slots in self._cache.fetch(tokens[used]):
            threads = THREADS if len(slots) * len(scores) > 3e5 else 1
            ends = np.linspace(0, len(scores), 1 + threads, dtype=int)
            shared = (self._cache.rows, slots, coef[used[span]], scores)
            in_parallel(_add_rows, [(*shared, *part) for part in pairwise(ends)])
        if self._constant:
            scores += coef.sum(axis=0)

    def to_table(self, weights: Weights) -> np.ndarray:
        K = self.data.n_labels
        table = padded_zeros(len(self.metric), K)
        table[self._coef, :K] = weights.weights
        table[self._edges, :K] = weights.transitions[: len(table[self._edges])]
        self._add_scores(table[self._coef], np.arange(len(self.data.y)), table[self._scores])
        return table

    def from_table(self, table: np.ndarray) -> Weights:
        K = self.data.n_labels
        coef = table[self._coef, :K].copy()
        # A token that left the support set leaves rounding behind.
        coef[np.abs(coef).max(axis=1) < 1e-14 * np.abs(coef).max()] = 0.0
        return Weights(coef, self._constant * coef.sum(axis=0), table[self._edges, :K].copy())

    def expand(self, nodes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        K = self.data.n_labels
        return self.to_table(Weights(nodes[:, :K], np.zeros(K), edges[:, :K]))

    def inner(self, left: np.ndarray, right: np.ndarray, scale: np.ndarray) -> float:
        nodes = scaled_dot(left[self._coef], right[self._scores], scale)
        if left is right and nodes < 0:
            magnitude = scaled_dot(np.abs(left[self._coef]), np.abs(left[self._scores]), scale)
            if nodes < -0.01 * magnitude and np.all(scale == 1):
                raise ValueError(NOT_A_KERNEL)
        return nodes + scaled_dot(left[self._edges], right[self._edges], scale)

    def variables(self, table: np.ndarray, lam: float) -> np.ndarray:
        return table[len(self.data.y) :, : self.data.n_labels]

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        return self.expand(*np.split(variables, [len(self.data.y)]))

    def gradient(self, table: np.ndarray, lam: float) -> np.ndarray:
        return np.vstack([table[self._scores], table[self._edges]])[:, : self.data.n_labels]

    def set_steps(self, steps: np.ndarray) -> None:
        self._step = steps[0]

    def batches(self, order: np.ndarray, table: np.ndarray, repeats: int) -> Iterator[Batch]:
        # A repeated visit would pay for its kernel rows again, so each example comes once.
        order = order[np.sort(np.unique(order, return_index=True)[1])]
        size = min(repeats * _TOKENS_PER_REPEAT, self._cache.group_size)
        for span in spans(self._lengths[order], size):
            group, lengths = order[span], self._lengths[order[span]]
            rows, n = np.cumsum(lengths) - lengths, lengths.sum()
            tokens = np.arange(n) + np.repeat(self.data.starts[group] - rows, lengths)
            local = padded_zeros(2 * n, self.data.n_labels)
            local[:n] = table[tokens]
            couplings = self._couplings(
                tokens, np.repeat(rows, lengths), np.repeat(lengths, lengths)
            )
            for _ in range(repeats):
                yield Batch(group, rows, lengths, *couplings, local, table[self._edges], self._step)
            table[self._coef][tokens] += local[n:]
            self._add_scores(local[n:], tokens, table[self._scores])

    def _couplings(
        self, tokens: np.ndarray, first: np.ndarray, length: np.ndarray
    ) -> tuple[Coupling, Coupling]:
        """Couple a group's tokens to its table, of scores and then coefficients, and to slots.

        ``first`` and ``length`` place each token's example in the group. Its slots are its tokens.
        """
        n = len(tokens)
        values, columns = np.ones((n, n + 1)), np.empty((n, n + 1), np.int32)
        for span, slots in self._cache.fetch(tokens):
            _take(self._cache.rows, slots, tokens, self._constant, values[span])
        values *= self._step
        columns[:], columns[:, n] = np.arange(n + 1), np.arange(n, 2 * n)
        to_table = make_rows(np.arange(n + 1) * (n + 1), columns.ravel(), values.ravel())

        starts = np.append(0, np.cumsum(length))
        slot = np.arange(starts[-1]) - np.repeat(starts[:-1], length)
        within = values[np.repeat(np.arange(n), length), np.repeat(first, length) + slot]
        own_slot = make_rows(np.arange(n + 1), np.arange(n) - first, np.ones(n))
        return Coupling(self.read, to_table), Coupling(own_slot, make_rows(starts, slot, within))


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
