"""A linear model in training: its table is the weights, and then the transitions."""

from collections.abc import Iterator

import numpy as np

from hybridlib._core.models.protocol import TOGETHER, Weights
from hybridlib._core.models.rotation import Features
from hybridlib._core.numerics.jit import jit
from hybridlib._core.numerics.memory import require_memory
from hybridlib._core.numerics.simd import padded, padded_copy, padded_zeros
from hybridlib._core.numerics.tables import Coupling, Rows, make_rows, multiply, scaled_dot
from hybridlib._core.problem import TrainingSet, transition_rows
from hybridlib._core.visit import Batch


class LinearModel:
    """See ``Model``. A feature's metric is its stiffness per occurrence.

    So the metric ignores how many examples have a feature. Indicator features are collinear, and
    unequal damping would push the weights along directions that only λ pulls them back from.
    """

    def __init__(self, data: TrainingSet, fit_intercept: bool) -> None:
        K, lengths = data.n_labels, np.diff(data.starts)
        self._height = transition_rows(data.starts, K)
        require_memory(
            16 * (data.X.shape[1] + self._height) * padded(K),
            f"The weights of {data.X.shape[1]} features and {K} labels",
            "Use fewer features, for example with min_freq, or fewer labels.",
        )
        self.data, self._features = data, Features(data, fit_intercept)
        self.read, self.width = self._features.rows, self._features.width
        self._starts = np.array(data.starts, np.int64)
        self._sizes = np.diff(self.read.starts[data.starts])
        self.effort = self._sizes + lengths * self._height
        self.max_slots = int((lengths + np.minimum(self._sizes // 2, self.width)).max())

        columns = np.zeros((self.width + self._height, 4))
        _measure_columns(self.read, self._starts, np.array(data.weights), columns)
        edges = data.weights @ (lengths - 1) / K
        columns[self.width :, :3] = edges, edges, data.weights @ (lengths - 1) ** 2 / K**2
        # A merged column is damped as its members would be, or documents need ten times the passes.
        columns[: self.width, 0] *= self._features.members
        self._energy = columns[:, 1].copy()
        self.stiffness = self._energy + TOGETHER * columns[:, 2]
        self.metric = self.stiffness / np.maximum(columns[:, 0], 1e-300)

        size = len(self.read.values) + len(data.y)
        self._slots = make_rows(np.zeros(len(data.y) + 1), np.empty(size, np.int32), np.empty(size))
        self._n_slots = np.zeros(len(lengths), np.int64)
        self._write = self.read._replace(values=np.empty(len(self.read.values)))
        self.steps = np.array(np.nan)  # none so far

    def to_table(self, weights: Weights) -> np.ndarray:
        rotated = self._features.rotate(weights.weights, weights.intercept)
        return padded_copy(np.vstack([rotated, weights.transitions[: self._height]]))

    def from_table(self, table: np.ndarray) -> Weights:
        K = self.data.n_labels
        weights, intercept = self._features.restore(table[: self.width, :K])
        return Weights(weights, intercept, table[self.width :, :K].copy())

    def expand(self, nodes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        table = padded_zeros(len(self.metric), self.data.n_labels)
        multiply(self.read, nodes, table, True)
        table[self.width :] = edges
        return table

    def inner(self, left: np.ndarray, right: np.ndarray, scale: np.ndarray) -> float:
        return scaled_dot(left, right, scale)

    def _units(self, lam: float) -> np.ndarray:
        """Return roughly the root of P's curvature along each row, to precondition with."""
        return np.sqrt(lam + 0.005 * self._energy)[:, None]

    def variables(self, table: np.ndarray, lam: float) -> np.ndarray:
        return table[:, : self.data.n_labels] * self._units(lam)

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        return padded_copy(variables / self._units(lam))

    def gradient(self, table: np.ndarray, lam: float) -> np.ndarray:
        return table[:, : self.data.n_labels] / self._units(lam)

    def set_steps(self, steps: np.ndarray) -> None:
        if np.array_equal(steps, self.steps):  # On a grid, most fits keep the steps.
            return
        self.steps = steps.copy()
        scratch = np.full(self.width, -1), np.empty(self._sizes.max(), np.int64)
        _couple(
            self.read, self._starts, steps, *scratch, self._write.values, self._slots, self._n_slots
        )

    def batches(self, order: np.ndarray, table: np.ndarray, repeats: int) -> Iterator[Batch]:
        yield Batch(
            examples=order,
            rows=self._starts[order],
            n_slots=self._n_slots[order],
            to_table=Coupling(self.read, self._write),
            to_slots=Coupling(self._slots, self._slots),
            table=table,
            transitions=table[self.width :],
            edge_step=self.steps[-1] if self._height else 0.0,
        )


@jit
def _measure_columns(read: Rows, starts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Sum over examples, for each column: cᵢ Σₜ [x ≠ 0], cᵢ Σₜ x² and cᵢ (Σₜ |x|)².

    The fourth column of ``out`` holds the inner sum on the way.
    """
    for i in range(len(weights)):
        entries = range(read.starts[starts[i]], read.starts[starts[i + 1]])
        for j in entries:
            column, x = read.columns[j], read.values[j]
            out[column, 0] += weights[i] * (x != 0)
            out[column, 1] += weights[i] * x * x
            out[column, 3] += abs(x)
        for j in entries:
            out[read.columns[j], 2] += weights[i] * out[read.columns[j], 3] ** 2
            out[read.columns[j], 3] = 0.0


@jit
def _couple(
    read: Rows,
    starts: np.ndarray,
    steps: np.ndarray,
    first_use: np.ndarray,
    slot_of: np.ndarray,
    write: np.ndarray,
    slots: Rows,
    n_slots: np.ndarray,
) -> None:
    """Fill the values that tokens write, x·step, and give each example its slots.

    A feature that an example repeats gets a slot. Those that a token has to itself share one.
    """
    size = 0
    for i in range(len(n_slots)):
        base, n_slots[i] = read.starts[starts[i]], starts[i + 1] - starts[i]
        for j in range(base, read.starts[starts[i + 1]]):
            earlier = first_use[read.columns[j]] - base
            if earlier < 0:
                first_use[read.columns[j]], slot_of[j - base] = j, -1
                continue
            if slot_of[earlier] < 0:
                slot_of[earlier] = n_slots[i]
                n_slots[i] += 1
            slot_of[j - base] = slot_of[earlier]
        for token in range(starts[i], starts[i + 1]):
            own = 0.0
            for j in range(read.starts[token], read.starts[token + 1]):
                x, step = read.values[j], steps[read.columns[j]]
                write[j] = x * step
                if slot_of[j - base] < 0:
                    own += x * x * step
                else:
                    slots.columns[size], slots.values[size] = slot_of[j - base], x * np.sqrt(step)
                    size += 1
            slots.columns[size], slots.values[size] = token - starts[i], np.sqrt(own)
            size += 1
            slots.starts[token + 1] = size
