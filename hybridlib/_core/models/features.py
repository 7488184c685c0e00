"""What the two linear models share. A table is the weights, and then A."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy import sparse

from ..numerics.jit import jit
from ..numerics.rows import Rows, collapsed, make_rows, value_at
from ..numerics.simd import Table
from ..numerics.tables import scaled_dot, sum_of_lengths
from ..penalty import NO_CUTS, shrink_rows
from ..structures.protocol import Structure
from ..structures.shared import Shared
from ..training import Items, TrainingSet
from .coupling import write_all
from .local import fill_local
from .protocol import ALIKE, ROUNDING, Batch, Local, Model, shared_of, zero_table
from .rotation import Basis

# Sums over examples, for each feature: cᵢ times Σₜ [x ≠ 0], Σₜ |x|, Σₜ x² and (Σₜ |x|)².
_OCCURRENCES, _MAGNITUDES, _SQUARES, _ALIKE_SQUARES = range(4)


class FeatureModel(Model):
    """A feature's metric is its curvature over the number of tokens that have it.

    So rare and frequent indicators are damped alike. They are collinear, and unequal damping would
    push the weights along directions that only λ pulls them back from.
    """

    holds_weights, rounds = True, 6

    def __init__(self, data: TrainingSet, bases: list[Basis]) -> None:
        """A subclass then calls `_prepare`."""
        parts = data.parts()
        self._bases, self._heights = bases, [items.rows.shape[1] for items in parts]
        self._times = [items.times for items in parts]
        self._ends = np.cumsum([basis.width * h for basis, h in zip(bases, self._heights)])
        self._width = int(self._ends[-1])
        self._read = _interleave(bases, parts)
        n_private = np.count_nonzero(bases[0].rest >= data.X.shape[1] - data.n_private)
        self.private = slice(bases[0].width - n_private, bases[0].width)
        self.data = data._replace(X=sparse.coo_array(data.X.shape))  # So that X can be freed.

    def with_examples(self, structure: Structure, sample_weight: np.ndarray) -> Self:
        """Return a model of the same rows as other examples. Its tables may be laid out anew."""
        model = copy.copy(self)
        model.data = self.data._replace(structure=structure, sample_weight=sample_weight)
        model._prepare()
        return model

    def _prepare(self) -> None:
        """Work out all that depends on where the examples start."""
        structure, heights = self.data.structure, self.data.heights
        self._sizes = np.diff(self._read.starts[structure.starts])
        self.effort = self._sizes + structure.effort
        self.local_rows = int((heights + np.minimum(self._sizes // 2, self._width)).max())
        self._measure()

        size = len(self._read.columns) + heights.sum()
        starts = np.zeros(heights.sum() + 1)
        self._local = make_rows(starts, np.empty(size, np.int32), np.empty(size))
        self._local_rows = np.zeros(len(heights), np.int64)
        self._steps, self._cuts = np.array(np.nan), NO_CUTS  # none so far

    def _measure(self) -> None:
        """Find the curvature and the metric of each feature, and of each row of A."""
        structure, c = self.data.structure, np.array(self.data.sample_weight)
        sums = np.zeros((self._width + structure.shared_rows, 4))
        _measure_columns(self._read, structure.starts, c, np.zeros(self._width), sums)
        *parts, shared = np.split(sums, self._ends)
        for own, basis, height, n in zip(parts, self._bases, self._heights, self._times):
            own[: len(basis.rotated_sizes) * height, _MAGNITUDES] = basis.rotated_sizes.repeat(
                height
            )
            if (
                height > 1 or n > 1
            ):  # A labelling uses one of a clique's rows, and counts it n times.
                own[:, _OCCURRENCES] /= height
                own[:, _MAGNITUDES] *= n
                own[:, _SQUARES] *= n**2 / height
                own[:, _ALIKE_SQUARES] *= (n / height) ** 2
        uses = structure.shared_uses / max(structure.shared_rows, 1)  # of each row of A
        shared[:, [_OCCURRENCES, _MAGNITUDES, _SQUARES]] = c @ uses
        shared[:, _ALIKE_SQUARES] = c @ uses**2
        self._magnitudes, self._squares = sums[:, _MAGNITUDES].copy(), sums[:, _SQUARES].copy()
        self.curvature = self._squares + ALIKE * sums[:, _ALIKE_SQUARES]
        self.metric = self.curvature / np.maximum(sums[:, _OCCURRENCES], 1e-300)

    @abstractmethod
    def _by_feature(self, by_row: np.ndarray) -> np.ndarray:
        """Return a value for each feature, given one for each row of the table."""

    def expand(self, own: Table, shared: Shared) -> Table:
        table = zero_table(self)
        write_all(self.coupling, own, table)
        self._set_shared(table, shared)
        return table

    def _set_shared(self, table: Table, A: np.ndarray) -> None:
        free, K = self.data.structure.free, self.data.structure.n_labels
        shared_of(self, table)[:, :K] = (
            np.where(free.mask, A[:, :K], 0) if free.mask.size else A[:, :K]
        )

    def inner(self, left: Table, right: Table, scale: np.ndarray | None = None) -> float:
        return scaled_dot(left, right, scale)

    def rounding(self, table: Table, lam: float) -> float:
        return ROUNDING * sum_of_lengths(table, self._magnitudes)

    def set_steps(self, steps: np.ndarray, cuts: np.ndarray) -> None:
        self._shared_step = steps[-1] if len(steps) else 0.0
        self._shared_cut = cuts[-1] if len(cuts) and self.data.structure.shared_rows else 0.0
        self._cuts = collapsed(self._by_feature(cuts)) if len(cuts) else NO_CUTS
        steps = collapsed(self._by_feature(steps))
        if np.array_equal(steps, self._steps):  # On a grid, most fits keep the steps.
            return
        self._steps, starts = steps.copy(), self.data.structure.starts
        scratch = np.full(self._width, -1), np.empty(self._sizes.max(), np.int64)
        fill_local(self._read, starts, steps, *scratch, self._local, self._local_rows)

    def batches(self, order: np.ndarray, table: Table, repeats: int) -> Iterator[Batch]:
        A = v = shared_of(self, table)
        if self._shared_cut:
            shrink_rows(v, np.array([self._shared_cut]), A := np.empty_like(v))
        yield Batch(
            examples=order,
            rows=self.data.structure.starts[order],
            local_rows=self._local_rows[order],
            coupling=self.coupling._replace(steps=self._steps, cuts=self._cuts),
            local=Local(self._local, self._local, is_symmetric=True),
            table=table,
            shared=A,
            shared_v=v,
            shared_step=self._shared_step,
            shared_cut=self._shared_cut,
        )


def _interleave(bases: list[Basis], parts: list[Items]) -> Rows:
    """Return the features of each row of scores. Each row of a clique has columns of its own."""
    if len(parts) == 1:
        return bases[0].rows
    blocks = []
    for basis, items in zip(bases, parts):
        (starts, columns, values), (n_items, height) = basis.rows, items.rows.shape
        values = np.resize(values, len(columns))
        X = sparse.csr_array((values, columns, starts), shape=(n_items, basis.width))
        blocks.append(sparse.kron(X, sparse.eye_array(height), "csr"))
    order = np.argsort(np.concatenate([items.rows.ravel() for items in parts]))
    X = sparse.block_diag(blocks, "csr")[order]
    return make_rows(X.indptr, X.indices, collapsed(X.data))


@jit
def _measure_columns(
    read: Rows, starts: np.ndarray, c: np.ndarray, within: np.ndarray, sums: np.ndarray
) -> None:
    """Fill the features' sums. ``within`` holds one example's Σₜ |x| on the way."""
    for i in range(len(c)):
        entries = range(read.starts[starts[i]], read.starts[starts[i + 1]])
        for j in entries:
            feature, size = read.columns[j], abs(value_at(read.values, j))
            sums[feature, _OCCURRENCES] += c[i] if size else 0.0
            sums[feature, _MAGNITUDES] += c[i] * size
            sums[feature, _SQUARES] += c[i] * size * size
            within[feature] += size
        for j in entries:
            feature = read.columns[j]
            sums[feature, _ALIKE_SQUARES] += c[i] * within[feature] ** 2
            within[feature] = 0.0
