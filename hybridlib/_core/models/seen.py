"""A linear model with a weight only for each feature and label that occur together in training.

Its table is one vector wide. It holds the features' runs of weights end to end, and then A.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..numerics.coupling import PairCoupling, write_change
from ..numerics.jit import ZERO, jit
from ..numerics.simd import LANES, Table, padded
from ..structures.chain import Chains
from ..training import TrainingSet
from .linear import LinearModel
from .protocol import Weights, shared_of, zero_table


class SeenModel(LinearModel):
    """See ``Model``. The examples must be chains."""

    has_gradient = False

    def __init__(
        self, data: TrainingSet, fit_intercept: bool, *, rotate: bool = True, threads: int = 1
    ) -> None:
        K, y, structure = data.structure.n_labels, data.y, data.structure
        self._pairs = _seen_pairs(data.X, y, K)
        if structure.shared_rows:
            later, seen = (
                np.delete(np.arange(len(y)), structure.starts[:-1]),
                np.zeros((K, K), bool),
            )
            seen[y[later - 1], y[later]] = True
            data = data._replace(structure=Chains(structure.starts, K, seen))
        # A common feature's labels would take longer one by one than all labels do in vectors.
        sizes = np.diff(self._pairs.indptr)
        self._last = sizes < min(max(padded(K) // 12, 2), K)
        # Only features that have the same labels can be mixed.
        complete = rotate & (sizes == K)
        super().__init__(data, fit_intercept, rotate=complete, threads=threads)

    def _lay_out(self) -> Any:
        """Give each feature its run, and spread what was measured of it over its rows."""
        features, K, d = self._features[0], self.data.structure.n_labels, self._width
        rotated = sparse.csr_array(np.ones((len(features.rotated_sizes), K), bool))
        pairs = self._pairs = sparse.vstack([rotated, self._pairs[features.rest]], "csr")
        sizes, n_common, W = np.diff(pairs.indptr), d - self._last[features.rest].sum(), padded(K)
        starts, metric = _pack(sizes[n_common:], self.metric[n_common:d])
        starts = np.append(W * np.arange(n_common), W * n_common + starts)
        common = slice(pairs.indptr[n_common])
        self._cells = np.arange(pairs.nnz) + np.repeat(starts - pairs.indptr[:-1], sizes)
        self._cells[common] = starts[:n_common].repeat(sizes[:n_common]) + pairs.indices[common]

        def by_row(values: np.ndarray, rare: np.ndarray, share: float = 1) -> np.ndarray:
            before, after = (v.repeat(W // LANES) * share for v in (values[:n_common], values[d:]))
            return np.concatenate([before, rare, after])

        def summed(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
            return np.bincount((cells - W * n_common) // LANES, values, len(metric))

        rare, cells = slice(n_common, d), self._cells[common.stop :]
        magnitudes = summed(self._magnitudes[rare].repeat(sizes[rare]), cells)
        self._magnitudes = by_row(self._magnitudes, magnitudes)
        curvature = summed(self.curvature[rare], starts[rare])
        self.curvature = by_row(self.curvature, curvature, LANES / W)
        self.metric, self.columns = by_row(self.metric, metric), LANES

        labels, used = (np.zeros(LANES * len(self.metric), kind) for kind in (np.uint32, bool))
        labels[: W * n_common] = np.tile(np.arange(W), n_common)
        labels[self._cells], used[self._cells], sizes[:n_common] = pairs.indices, True, K
        spans = np.column_stack([starts, starts + sizes]).astype(np.uint32)
        self.n_bytes += 40.0 * len(labels)
        masks, steps = np.packbits(used, bitorder="little"), np.ones(len(self.metric))
        return PairCoupling(self.read, int(n_common), spans, labels, masks, steps)

    def _write_with(self, steps: np.ndarray) -> np.ndarray:
        self.coupling.steps[:] = steps
        return steps[self.coupling.spans[:, 0] // LANES]

    def to_table(self, weights: Weights) -> np.ndarray:
        table, rotated = zero_table(self), self._features[0].rotate(*weights.parts[0])
        if len(self._cells):
            table.put(self._cells, rotated[self._pairs.tocoo().coords])
        self._set_shared(table, weights.shared)
        return table

    def from_table(self, table: Table) -> Weights:
        pairs = self._pairs
        own = sparse.csr_array((table.take(self._cells), pairs.indices, pairs.indptr), pairs.shape)
        shared = shared_of(self, table)[:, : pairs.shape[1]].copy()
        return Weights([self._features[0].restore(own)], shared)

    def expand(self, own: Table, shared: Table) -> np.ndarray:
        table = zero_table(self)
        _add_all(self.coupling._replace(steps=np.ones(len(table))), own, table)
        self._set_shared(table, shared)
        return table

    def _set_shared(self, table: Table, A: np.ndarray) -> None:
        cells = tuple(self.data.structure.free.cells.T)
        shared_of(self, table)[cells] = A[cells]


def _pack(sizes: np.ndarray, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay runs of cells end to end. Return where each starts, and the metric of each row.

    A row has one step, so the runs are grouped by their metric, rounded to a power of √2.
    """
    levels, group = np.unique(np.rint(2 * np.log2(metric.clip(1e-300, 1e300))), return_inverse=True)
    totals, order = np.bincount(group, sizes).astype(int), np.argsort(group, kind="stable")
    heights, starts = totals // LANES + 1, np.zeros(len(sizes), np.int64)
    starts[order], padding = np.cumsum(sizes[order]) - sizes[order], LANES * heights - totals
    return starts + (np.cumsum(padding) - padding)[group], (2 ** (levels / 2)).repeat(heights)


def _seen_pairs(X: Any, y: np.ndarray, n_labels: int) -> sparse.csr_array:
    """Mark each feature and label for which some token has a value other than 0."""
    occurs = sparse.csr_array(X)
    occurs = sparse.csr_array((occurs.data != 0, occurs.indices, occurs.indptr), X.shape)
    tokens = np.arange(len(y), dtype=np.int32)
    labels = sparse.csr_array(
        (np.ones(len(y), bool), (y.astype(np.int32), tokens)), (n_labels, len(y))
    )
    return (labels @ occurs).T.tocsr()  # Transposing sorts each feature's labels.


@jit
def _add_all(coupling: PairCoupling, residual: Table, table: Table) -> None:
    write_change(coupling, ZERO, residual, table)
