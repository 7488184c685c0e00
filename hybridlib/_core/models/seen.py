"""A linear model with a weight only for each feature and label that occur together in training.

Its table is one vector wide. It holds the common features' whole rows, then the rare features' runs
of weights end to end, and then A. See `SeenCoupling`.
"""

import numpy as np
from scipy import sparse

from ..numerics.simd import LANES, Table, padded
from ..penalty import NO_CUTS
from ..structures.chain import Chains
from ..training import Matrix, TrainingSet
from .coupling import UNIT_STEPS, SeenCoupling
from .features import FeatureModel
from .protocol import Weights, shared_of, zero_table
from .rotation import Basis

_CELLS_PER_WEIGHT = 12  # of a whole row, that can be read in the time of one weight of a run


class SeenModel(FeatureModel):
    """See ``Model``. The examples must be chains."""

    def __init__(self, data: TrainingSet, fit_intercept: bool, rotate: bool) -> None:
        K, data = data.structure.n_labels, _with_seen_transitions(data)
        pairs = _seen_pairs(data.X, _named_labels(data))
        sizes = np.diff(pairs.indptr)
        is_rare = sizes < min(max(padded(K) // _CELLS_PER_WEIGHT, 2), K)
        may_rotate = rotate & (sizes == K)  # Only features with the same labels can be mixed.
        weights = data.sample_weight.repeat(data.lengths)
        basis = Basis(data.X, weights, fit_intercept, may_rotate, is_rare)
        super().__init__(data, [basis])

        rotated = sparse.csr_array(np.ones((len(basis.rotated_sizes), K), bool))
        self._pairs = sparse.vstack([rotated, pairs[basis.rest]], "csr")
        self._n_common = self._width - int(np.count_nonzero(is_rare[basis.rest]))
        self.columns = LANES
        self._prepare()

    def _prepare(self) -> None:
        super()._prepare()
        self._lay_out()
        self.coupling = self._couple()

    def _lay_out(self) -> None:
        """Find each feature's first cell and each weight's, and measure the table's rows."""
        pairs, n_common, width = self._pairs, self._n_common, padded(self._pairs.shape[1])
        sizes, rare = np.diff(pairs.indptr), slice(n_common, self._width)
        rare_firsts, rare_metric = _pack(sizes[rare], self.metric[rare])
        self._firsts = np.append(width * np.arange(n_common), width * n_common + rare_firsts)
        # A common feature's weight lies at its label, and a rare one's at its place in the run.
        offsets = np.arange(pairs.nnz) - pairs.indptr[:-1].repeat(sizes)
        n_in_rows = pairs.indptr[n_common]
        offsets[:n_in_rows] = pairs.indices[:n_in_rows]
        self._cells = self._firsts.repeat(sizes) + offsets

        parts = width // LANES  # rows of the table, for a common feature or a row of A

        def by_row(by_feature: np.ndarray, rare_rows: np.ndarray) -> np.ndarray:
            common, shared = by_feature[:n_common], by_feature[self._width :]
            return np.concatenate([common.repeat(parts), rare_rows, shared.repeat(parts)])

        rows = self._cells[n_in_rows:] // LANES - parts * n_common
        magnitudes = np.bincount(rows, self._magnitudes[rare].repeat(sizes[rare]), len(rare_metric))
        curvature = np.bincount(rare_firsts // LANES, self.curvature[rare], len(rare_metric))
        self._magnitudes = by_row(self._magnitudes, magnitudes)
        self.curvature = by_row(self.curvature / parts, curvature)
        self.metric = by_row(self.metric, rare_metric)

    def _couple(self) -> SeenCoupling:
        read, n_common, K = self._read, self._n_common, self._pairs.shape[1]
        n_cells = LANES * len(self.metric)
        labels, is_weight = np.zeros(n_cells, np.uint32), np.zeros(n_cells, bool)
        labels[: padded(K) * n_common] = np.tile(np.arange(padded(K), dtype=np.uint32), n_common)
        labels[self._cells], is_weight[self._cells] = self._pairs.indices, True
        sizes = np.diff(self._pairs.indptr)
        sizes[:n_common] = K
        rare_entries = np.flatnonzero(read.columns >= n_common)
        middles = read.starts[1:] - np.diff(rare_entries.searchsorted(read.starts))
        return SeenCoupling(
            read=read,
            middles=middles.astype(np.uintp),
            n_common=n_common,
            runs=np.column_stack([self._firsts, self._firsts + sizes]).astype(np.uint32),
            labels=labels,
            masks=np.packbits(is_weight, bitorder="little"),
            steps=UNIT_STEPS,
            cuts=NO_CUTS,
        )

    def _by_feature(self, by_row: np.ndarray) -> np.ndarray:
        return by_row[self._firsts // LANES]

    def to_table(self, weights: Weights) -> Table:
        table, rotated = zero_table(self), self._bases[0].rotate(*weights.parts[0])
        if len(self._cells):
            table.put(self._cells, rotated[self._pairs.tocoo().coords])
        self._set_shared(table, weights.shared)
        return table

    def from_table(self, table: Table) -> Weights:
        pairs = self._pairs
        own = sparse.csr_array((table.take(self._cells), pairs.indices, pairs.indptr), pairs.shape)
        shared = shared_of(self, table)[:, : pairs.shape[1]].copy()
        return Weights([self._bases[0].restore(own)], shared)


def _pack(sizes: np.ndarray, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay runs of cells end to end. Return where each starts, and the metric of each row.

    A row has one step, so the runs are grouped by their metric, rounded to a power of √2.
    """
    levels, group = np.unique(np.rint(2 * np.log2(metric.clip(1e-300, 1e300))), return_inverse=True)
    totals, order = np.bincount(group, sizes).astype(int), np.argsort(group, kind="stable")
    heights, starts = totals // LANES + 1, np.zeros(len(sizes), np.int64)
    starts[order] = np.cumsum(sizes[order]) - sizes[order]
    padding = LANES * heights - totals
    starts += (np.cumsum(padding) - padding)[group]
    return starts, (2 ** (levels / 2)).repeat(heights)


def _named_labels(data: TrainingSet) -> sparse.csr_array:
    """Mark each token's label, or those of its set. One that allows every label names none."""
    n, K = len(data.y), data.structure.n_labels
    if data.allowed is not None:
        return sparse.csr_array(data.allowed & ~data.allowed.all(axis=1, keepdims=True))
    starts = np.arange(n + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(n, bool), data.y.astype(np.int32), starts), (n, K))


def _with_seen_transitions(data: TrainingSet) -> TrainingSet:
    """Return the same chains, in which only the transitions that occur have a weight.

    Beside a token that allows every label, a label occurs with them all.
    """
    K, starts, named = data.structure.n_labels, data.structure.starts, _named_labels(data)
    if not data.structure.shared_rows:
        return data
    later = np.delete(np.arange(len(data.y)), starts[:-1])
    before, after, is_open = named[later - 1], named[later], np.diff(named.indptr) == 0
    seen = (before.T @ after).toarray()
    seen[before[is_open[later]].indices] = True
    seen[:, after[is_open[later - 1]].indices] = True
    return data._replace(structure=Chains(starts, K, seen))


def _seen_pairs(X: Matrix, labels: sparse.csr_array) -> sparse.csr_array:
    """Mark each feature and label for which some token has a value other than 0."""
    occurs = sparse.csr_array(X)
    occurs = sparse.csr_array((occurs.data != 0, occurs.indices, occurs.indptr), X.shape)
    return (labels.T.tocsr() @ occurs).T.tocsr()  # Transposing sorts each feature's labels.
