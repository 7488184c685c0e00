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
        # Only features that have the same labels can be mixed.
        complete = rotate & (np.diff(self._pairs.indptr) == K)
        super().__init__(data, fit_intercept, rotate=complete, threads=threads)

    def _lay_out(self) -> Any:
        """Give each feature its run, and turn what was measured by feature into rows of the table.

        A row has one step, so features are grouped by their metric, rounded to a power of √2.
        """
        features, K, d = self._features[0], self.data.structure.n_labels, self._width
        rotated = np.ones((len(features.rotated_sizes), K), bool)
        self._pairs = sparse.vstack([sparse.csr_array(rotated), self._pairs[features.rest]], "csr")
        sizes = np.diff(self._pairs.indptr)
        levels = np.rint(2 * np.log2(np.clip(self.metric[:d], 1e-300, 1e300)))
        levels, group = np.unique(levels, return_inverse=True)
        totals, order = np.bincount(group, sizes).astype(int), np.argsort(group, kind="stable")
        heights = totals // LANES + 1
        padding, starts = LANES * heights - totals, np.zeros(d, np.int64)
        starts[order] = np.cumsum(sizes[order]) - sizes[order]
        starts += (np.cumsum(padding) - padding)[group]
        self._cells = np.arange(sizes.sum()) + np.repeat(starts - self._pairs.indptr[:-1], sizes)
        labels = np.zeros(LANES * heights.sum(), np.uint32)
        labels[self._cells] = self._pairs.indices

        n, parts = heights.sum(), padded(K) // LANES  # the rows of pairs, and of each row of A
        magnitudes = np.bincount(self._cells // LANES, self._magnitudes[:d].repeat(sizes), n)
        curvature = np.bincount(starts // LANES, self.curvature[:d], n)
        self._magnitudes = np.append(magnitudes, self._magnitudes[d:].repeat(parts))
        self.curvature = np.append(curvature, self.curvature[d:].repeat(parts) / parts)
        self.metric = np.append((2 ** (levels / 2)).repeat(heights), self.metric[d:].repeat(parts))
        self.columns, self.n_bytes = LANES, self.n_bytes + 40.0 * len(labels)
        spans = np.column_stack([starts, starts + sizes]).astype(np.uint32)
        return PairCoupling(self.read, spans, labels, np.ones(len(self.metric)))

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


def _seen_pairs(X: Any, y: np.ndarray, n_labels: int) -> sparse.csr_array:
    """Mark each feature and label for which some token has a value other than 0."""
    occurs = sparse.csr_array(X)
    occurs = sparse.csr_array((occurs.data != 0, occurs.indices, occurs.indptr), X.shape)
    tokens = np.arange(len(y), dtype=np.int32)
    labels = sparse.csr_array(
        (np.ones(len(y), bool), (y.astype(np.int32), tokens)), (n_labels, len(y))
    )
    return (labels @ occurs).T.tocsr()


@jit
def _add_all(coupling: PairCoupling, residual: Table, table: Table) -> None:
    write_change(coupling, ZERO, residual, table)
