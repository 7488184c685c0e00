"""A linear model in training: its table is the weights, and then A."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..numerics.coupling import Coupling
from ..numerics.jit import jit
from ..numerics.memory import require_memory
from ..numerics.simd import Table, padded, padded_copy
from ..numerics.tables import Rows, make_rows, multiply, scaled_dot, sum_of_lengths
from ..structures.protocol import Problem
from ..training import Part, TrainingSet
from .protocol import ALIKE, ROUNDING, Batch, Weights, shared_of, zero_table
from .rotation import Features


class LinearModel:
    """See ``Model``. A feature's metric is its curvature over the number of tokens that have it.

    So rare and frequent indicators are damped alike. They are collinear, and unequal damping would
    push the weights along directions that only λ pulls them back from.
    """

    rounds, has_gradient = 6, True
    _last: Any = False  # see `Features`

    def __init__(
        self, data: TrainingSet, fit_intercept: bool, *, rotate: Any = True, threads: int = 1
    ) -> None:
        structure, c, heights = data.structure, data.sample_weight, data.heights
        parts, d = data.parts(), sum(X.shape[1] for X in data.inputs)
        require_memory(100.0 * d, f"The weights of {d} features", "Use fewer features.")
        self.data, self.threads, self.balances = data, threads, structure.has_cycles
        self._features = [
            Features(X, c[examples], fit_intercept, rotate, self._last) for X, _, examples in parts
        ]
        self._heights = [part.rows.shape[1] for part in parts]
        widths = [f.width * height for f, height in zip(self._features, self._heights)]
        self._ends, self._width = np.cumsum(widths), sum(widths)
        self.read = _interleave(self._features, parts)
        self._sizes = np.diff(self.read.starts[structure.starts])
        self.effort = self._sizes + structure.effort
        self.local_rows = int((heights + np.minimum(self._sizes // 2, self._width)).max())
        self.n_bytes = 45.0 * len(self.read.values)  # X, and its forms here

        self._measure()

        size = len(self.read.values) + heights.sum()
        self._local = make_rows(
            np.zeros(heights.sum() + 1), np.empty(size, np.int32), np.empty(size)
        )
        self._local_rows = np.zeros(len(heights), np.int64)
        self._steps, self._l1 = np.array(np.nan), 0.0  # none so far
        self.coupling = self._lay_out()
        self.data = data._replace(X=sparse.coo_array(data.X.shape))  # So that X can be freed.

    def _measure(self) -> None:
        """Find the curvature and the metric of each feature, and of each row of A."""
        structure, c = self.data.structure, self.data.sample_weight
        columns = np.zeros((self._width + structure.shared_rows, 5))
        _measure_columns(self.read, structure.starts, np.array(c), columns)
        uses = structure.shared_uses / max(structure.shared_rows, 1)  # of each row of A
        columns[self._width :, :3], columns[self._width :, 3] = c @ uses, c @ uses**2
        for rows, features, h in zip(np.split(columns, self._ends), self._features, self._heights):
            rows[: len(features.rotated_sizes) * h, 1] = features.rotated_sizes.repeat(h)
            rows /= 1 if h == 1 else [h, 1, h, h * h, 1]  # A labelling uses one of a clique's rows.
        occurrences, self._magnitudes, self._squares, alike, _ = columns.T.copy()
        self.curvature = self._squares + ALIKE * alike
        self.metric = self.curvature / np.maximum(occurrences, 1e-300)

    def _lay_out(self) -> Any:
        """Return the coupling to a table with a row for each feature."""
        K, parts = self.data.structure.n_labels, zip(self.data.inputs, self._heights)
        self.columns = padded(K)
        self.n_bytes += 8.0 * K * sum(X.shape[1] * h for X, h in parts)  # the fitted weights
        return Coupling(self.read, self.read._replace(values=np.empty(len(self.read.values))))

    def _write_with(self, steps: np.ndarray) -> np.ndarray:
        """Give the coupling these steps, and return each feature's."""
        _scale(self.read, steps, self.coupling.write.values)
        return steps

    def to_table(self, weights: Weights) -> np.ndarray:
        K = self.data.structure.n_labels
        own = (f.rotate(*part).reshape(-1, K) for f, part in zip(self._features, weights.parts))
        return padded_copy(np.vstack([*own, weights.shared]))

    def from_table(self, table: Table) -> Weights:
        K = self.data.structure.n_labels
        *own, shared = np.split(table[:, :K], self._ends)
        parts = zip(self._features, own, self._heights)
        return Weights([f.restore(w.reshape(-1, h * K)) for f, w, h in parts], shared.copy())

    def expand(self, own: Table, shared: Table) -> np.ndarray:
        table = zero_table(self)
        multiply(self.read, own, table, True)
        table[self._width :] = shared
        return table

    def inner(self, left: Table, right: Table, scale: np.ndarray | None = None) -> float:
        return scaled_dot(left, right, scale)

    def rounding(self, table: Table, lam: float) -> float:
        return ROUNDING * sum_of_lengths(table, self._magnitudes)

    def _units(self, lam: float) -> np.ndarray:
        """Return roughly the root of P's curvature along each row, to precondition with."""
        return np.sqrt(lam + 0.005 * self._squares)[:, None]

    def variables(self, table: Table, lam: float) -> np.ndarray:
        return table[:, : self.data.structure.n_labels] * self._units(lam)

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        return padded_copy(variables / self._units(lam))

    def gradient(self, table: Table, lam: float) -> np.ndarray:
        return table[:, : self.data.structure.n_labels] / self._units(lam)

    def set_steps(self, steps: np.ndarray, l1: float) -> None:
        self._l1 = l1
        if np.array_equal(steps, self._steps):  # On a grid, most fits keep the steps.
            return
        self._steps, starts = steps.copy(), self.data.structure.starts
        scratch = np.full(self._width, -1), np.empty(self._sizes.max(), np.int64)
        _couple(self.read, starts, self._write_with(steps), *scratch, self._local, self._local_rows)

    def batches(self, order: np.ndarray, table: Table, repeats: int) -> Iterator[Batch]:
        v = shared_of(self, table)
        step = self._steps[-1] if len(v) else 0.0
        yield Batch(
            examples=order,
            rows=self.data.structure.starts[order],
            local_rows=self._local_rows[order],
            to_table=self.coupling,
            to_local=Coupling(self._local, self._local),
            table=table,
            shared=v - v.clip(-self._l1 * step, self._l1 * step) if self._l1 else v,
            shared_v=v,
            shared_step=step,
            l1=self._l1,
        )

    def balance(self, problem: Problem, q: Any, table: Table, rng: Any) -> None:
        self.data.structure.balance(problem, q, self.coupling, self._steps, self._l1, table, rng)


def _interleave(features: list[Features], parts: list[Part]) -> Rows:
    """Return the features of each row of scores. Each row of a clique has columns of its own."""
    if len(parts) == 1:
        return features[0].rows
    blocks = []
    for own, part in zip(features, parts):
        X = sparse.csr_array(own.rows[::-1], shape=(len(part.rows), own.width))
        require_memory(45.0 * X.nnz * part.rows.shape[1], "The cliques' features", "Use fewer.")
        blocks.append(sparse.kron(X, sparse.eye_array(part.rows.shape[1]), "csr"))
    order = np.argsort(np.concatenate([part.rows.ravel() for part in parts]))
    X = sparse.block_diag(blocks, "csr")[order]
    return make_rows(X.indptr, X.indices, X.data)


@jit
def _measure_columns(read: Rows, starts: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    """Sum over examples, for each column: cᵢ times Σₜ [x ≠ 0], Σₜ |x|, Σₜ x² and (Σₜ |x|)².

    The last column of ``out`` holds one example's Σₜ |x| on the way.
    """
    for i in range(len(c)):
        entries = range(read.starts[starts[i]], read.starts[starts[i + 1]])
        for j in entries:
            column, x = read.columns[j], read.values[j]
            out[column, 0] += c[i] * (x != 0)
            out[column, 1] += c[i] * abs(x)
            out[column, 2] += c[i] * x * x
            out[column, 4] += abs(x)
        for j in entries:
            out[read.columns[j], 3] += c[i] * out[read.columns[j], 4] ** 2
            out[read.columns[j], 4] = 0.0


@jit
def _scale(read: Rows, steps: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = read.values[j] * steps[read.columns[j]]


@jit
def _couple(
    read: Rows,
    starts: np.ndarray,
    steps: np.ndarray,
    first_use: np.ndarray,
    row_of: np.ndarray,
    local: Rows,
    heights: np.ndarray,
) -> None:
    """Give each example its local table.

    A feature that an example repeats gets a row. Those that a token has to itself share one.
    """
    size = 0
    for i in range(len(heights)):
        base, heights[i] = read.starts[starts[i]], starts[i + 1] - starts[i]
        for j in range(base, read.starts[starts[i + 1]]):
            earlier = first_use[read.columns[j]] - base
            if earlier < 0:
                first_use[read.columns[j]], row_of[j - base] = j, -1
                continue
            if row_of[earlier] < 0:
                row_of[earlier] = heights[i]
                heights[i] += 1
            row_of[j - base] = row_of[earlier]
        for token in range(starts[i], starts[i + 1]):
            own = 0.0
            for j in range(read.starts[token], read.starts[token + 1]):
                x, step = read.values[j], steps[read.columns[j]]
                if row_of[j - base] < 0:
                    own += x * x * step
                else:
                    local.columns[size], local.values[size] = row_of[j - base], x * np.sqrt(step)
                    size += 1
            local.columns[size], local.values[size] = token - starts[i], np.sqrt(own)
            size += 1
            local.starts[token + 1] = size
