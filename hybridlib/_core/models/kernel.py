"""A kernel model in training, where w = Σ coef·φ over the training nodes and cliques.

Its table is the scores, then a coefficient for each score, then A. As in the slides, the kernel
between two labelled items is the kernel between their features if the labels agree, and 0 if not.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..numerics.jit import jit, unsigned
from ..numerics.rows import Rows, make_rows
from ..numerics.simd import LANES, Table, load, padded, padded_zeros, splat, store
from ..numerics.tables import add, scaled_dot, sum_of_lengths
from ..numerics.threads import in_parallel, runs
from ..penalty import NO_CUTS
from ..structures.shared import Shared
from ..training import TrainingSet
from .coupling import UNIT_STEPS, RowCoupling
from .gram import NOT_A_KERNEL, RowCache
from .kernel_functions import Kernel
from .protocol import ALIKE, ROUNDING, Batch, Local, Model, Weights, zero_table

_VALUES_PER_THREAD = 3e5  # Starting a thread for less would not pay.
_GROUP_SIZE = 256  # rows of scores that are swept together
_TRACE = 1e-14  # of the largest coefficient
_CLEARLY_NEGATIVE = 0.01  # of a squared norm's terms: more than single precision explains
_TILE = 256  # rows of scores that stay in the first-level cache


class _Band(NamedTuple):
    """Rows of scores that a Gram matrix couples: the nodes', or the same row of each clique."""

    cache: RowCache
    rows: np.ndarray


class KernelModel(Model):
    """See ``Model`` and ``Differentiable``. The metric is that of the kernel's own feature space.

    A few examples at a time are swept on their own square of the Gram matrix. Then the rows of the
    items that changed bring every score up to date, so a settled example costs next to nothing.
    """

    holds_weights, private = False, slice(0)
    rounds = 3  # Fewer than a linear model's, since each group of examples is swept several times.

    def __init__(
        self,
        data: TrainingSet,
        kernels: list[Kernel],
        fit_intercept: bool,
        cache_size: float,
        threads: int = 1,
    ) -> None:
        if data.n_private or data.structure.most_times > 1:
            raise ValueError("A kernel model cannot tie the copies of a relaxed graph.")
        n, self._heights, c = data.heights.sum(), data.heights, data.sample_weight
        self.data, self._constant, self._parts = data, float(fit_intercept), data.parts()
        self.local_rows = int(self._heights.max())
        self.caches: list[RowCache] = []
        self._scores, self._coef, self._shared = slice(n), slice(n, 2 * n), slice(2 * n, None)
        own_row = make_rows(np.arange(n + 1), np.arange(n), np.ones(1))
        self.coupling: RowCoupling = RowCoupling(own_row, own_row, UNIT_STEPS, NO_CUTS)
        self._threads = threads
        self.columns = padded(data.structure.n_labels)
        self.effort = self._heights + data.structure.effort
        self._bands: list[_Band] = []
        self._band, self._item = np.zeros((2, n), np.int32)  # of each row of scores
        self._norms, self._total_norm, curvature = np.zeros(n), 0.0, 0.0  # ‖φ(x)‖, and two sums
        for (X, rows, examples, _), kernel in zip(self._parts, kernels):
            counts = np.bincount(examples)
            longest = int(counts.max() * np.sqrt(rows.shape[1]))
            cache = RowCache(kernel, X, cache_size, longest, 1 / len(kernels))
            self._band[rows] = len(self._bands) + np.arange(rows.shape[1])
            self._bands += [_Band(cache, np.ascontiguousarray(own)) for own in rows.T]
            squares = np.abs(cache.diagonal) + self._constant
            self._item[rows.T], self._norms[rows.T] = np.arange(len(rows)), np.sqrt(squares)
            self._total_norm += c[examples] @ np.sqrt(squares)
            curvature += (c[examples] * squares) @ (1 + ALIKE * counts[examples])
            self.caches.append(cache)
        # One metric serves the whole table, so the total is spread evenly over its rows.
        self.metric = np.ones(2 * n + data.structure.shared_rows)
        self.curvature = self.metric * curvature / len(self.metric)

    def _by_band(self, rows: np.ndarray) -> Iterator[tuple[_Band, np.ndarray]]:
        """Yield each band with the positions of its own among some rows of scores."""
        for number, band in enumerate(self._bands):
            yield band, np.flatnonzero(self._band[rows] == number)

    def _add_scores(self, coef: Table, rows: np.ndarray, scores: Table) -> None:
        """Add the effect of some rows' coefficients to all the scores."""
        used = np.flatnonzero(coef.any(axis=1))
        for (cache, targets), own in self._by_band(rows[used]):
            for run, places in cache.fetch(self._item[rows[used[own]]]):
                threads = self._threads if len(places) * len(targets) > _VALUES_PER_THREAD else 1
                ends = np.linspace(0, len(targets), 1 + threads, dtype=int)
                some = coef[used[own[run]]]
                offset = self._constant * some.sum(axis=0, keepdims=True)
                common = (cache.rows, places, some, offset, scores, targets)
                in_parallel(_add_rows, [(*common, *part) for part in pairwise(ends)])

    def to_table(self, weights: Weights) -> Table:
        K = self.data.structure.n_labels
        own = np.zeros((len(self._item), K))
        for part, (coef, _) in zip(self._parts, weights.parts):
            own[part.rows.ravel()] = coef.reshape(-1, K)
        return self.expand(own, weights.shared)

    def from_table(self, table: Table) -> Weights:
        K, parts = self.data.structure.n_labels, []
        for part in self._parts:
            coef = table[self._coef][part.rows, :K].reshape(len(part.rows), -1)
            # An item that left the support set leaves rounding behind.
            coef[np.abs(coef).max(axis=1) < _TRACE * np.abs(coef).max()] = 0.0
            parts.append((coef, self._constant * coef.sum(axis=0)))
        return Weights(parts, table[self._shared, :K].copy())

    def expand(self, own: Table, shared: Shared) -> Table:
        K, table = self.data.structure.n_labels, zero_table(self)
        table[self._coef, :K], table[self._shared, :K] = own[:, :K], shared[:, :K]
        self._add_scores(table[self._coef], np.arange(len(own)), table[self._scores])
        return table

    def inner(self, left: Table, right: Table, scale: np.ndarray | None = None) -> float:
        own = scaled_dot(left[self._coef], right[self._scores], scale)
        if left is right and scale is None and own < 0:
            magnitude = np.vdot(np.abs(left[self._coef]), np.abs(left[self._scores]))
            if -own > _CLEARLY_NEGATIVE * magnitude + ROUNDING * self._size(left) ** 2:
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
        return table[len(self._item) :, : self.data.structure.n_labels]

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        return self.expand(*np.split(variables, [len(self._item)]))

    def gradient(self, table: Table, lam: float) -> np.ndarray:
        K = self.data.structure.n_labels
        return np.vstack([table[self._scores, :K], table[self._shared, :K]])

    def set_steps(self, steps: np.ndarray, cuts: np.ndarray) -> None:
        self._step = steps[0]

    def batches(self, order: np.ndarray, table: Table, repeats: int) -> Iterator[Batch]:
        # A repeated visit would pay for its kernel rows again, so each example comes once.
        order = order[np.sort(np.unique(order, return_index=True)[1])]
        size = min(_GROUP_SIZE, self._bands[0].cache.group_size)
        for run in runs(self._heights[order], size):
            group, lengths = order[run], self._heights[order[run]]
            rows, n = np.cumsum(lengths) - lengths, lengths.sum()
            tokens = np.arange(n) + np.repeat(self.data.structure.starts[group] - rows, lengths)
            local = padded_zeros(2 * n, self.data.structure.n_labels)
            local[:n] = table[tokens]
            couplings = self._couplings(tokens, rows.repeat(lengths), lengths.repeat(lengths))
            A = table[self._shared]
            for _ in range(repeats):
                yield Batch(group, rows, lengths, *couplings, local, A, A, self._step, 0.0)
            table[self._coef][tokens] += local[n:]
            self._add_scores(local[n:], tokens, table[self._scores])

    def _couplings(
        self, tokens: np.ndarray, first: np.ndarray, length: np.ndarray
    ) -> tuple[RowCoupling, Local]:
        """Couple a group's rows to its table, of scores and then coefficients, and locally.

        ``first`` and ``length`` place each row's example in the group.
        """
        n, bands = len(tokens), list(self._by_band(tokens))
        sizes, low, high = np.zeros((3, n), np.int64)
        for _, own in bands:  # Among a band's rows, those of one example are a run.
            sizes[own] = len(own) + 1
            low[own], high[own] = own.searchsorted([first[own], first[own] + length[own]])
        write, within = _empty_rows(sizes), _empty_rows(high - low)
        for (cache, _), own in bands:
            items = self._item[tokens[own]]
            for run, places in cache.fetch(items):
                rule = self._constant, self._step
                _couple(cache.rows, places, own[run], own, items, rule, first, low, write, within)
        own_row = make_rows(np.arange(n + 1), np.arange(n) - first, np.ones(1))
        return self.coupling._replace(write=write), Local(own_row, within, is_symmetric=False)


def _empty_rows(sizes: np.ndarray) -> Rows:
    starts = np.append(0, np.cumsum(sizes))
    return make_rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))


@jit
def _couple(
    gram: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    band: np.ndarray,
    items: np.ndarray,
    rule: tuple[float, float],
    first: np.ndarray,
    low: np.ndarray,
    write: Rows,
    within: Rows,
) -> None:
    """Fill what some rows write: the kernel to their band's scores, and 1 to their coefficient."""
    constant, step = rule
    for place, row in zip(places, rows):
        at, values = write.starts[row], gram[place]
        for j in range(unsigned(len(band))):
            write.columns[unsigned(at) + j] = band[j]
            write.values[unsigned(at) + j] = step * (values[unsigned(items[j])] + constant)
        write.columns[at + len(band)], write.values[at + len(band)] = len(first) + row, step
        for j, to in enumerate(range(within.starts[row], within.starts[row + 1]), low[row]):
            within.columns[to], within.values[to] = band[j] - first[row], write.values[at + j]


@jit
def _add_rows(
    gram: np.ndarray,
    rows: np.ndarray,
    coef: Table,
    offset: Table,
    out: Table,
    targets: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add gram[rows].T @ coef + offset to out[targets[start:stop]], four rows at a time."""
    last = len(rows) - 1
    for tile in range(start, stop, _TILE):
        for to in targets[tile : min(tile + _TILE, stop)]:
            add(out[to:], 1.0, offset)
        for i in range(0, len(rows), 4):
            a, b = gram[rows[i]], gram[rows[min(i + 1, last)]]
            c, d = gram[rows[min(i + 2, last)]], gram[rows[min(i + 3, last)]]
            for k in range(0, out.shape[1], LANES):
                u = load(coef, i, k)
                v = load(coef, i + 1, k) if i + 1 <= last else splat(0.0)
                w = load(coef, i + 2, k) if i + 2 <= last else splat(0.0)
                x = load(coef, i + 3, k) if i + 3 <= last else splat(0.0)
                for j in range(unsigned(tile), unsigned(min(tile + _TILE, stop))):
                    to = targets[j]
                    store(out, to, k, load(out, to, k) + a[j] * u + b[j] * v + c[j] * w + d[j] * x)
