"""A linear model in training."""

from collections.abc import Iterator

import numpy as np

from .._memory import require_memory
from .dual import Dual, fill_residual
from .features import Features
from .jit import jit
from .problem import Loss, TrainingSet, pieces, transition_rows
from .simd import padded, padded_zeros
from .tables import Coupling, Rows, make_rows
from .visit import Batch

RHO = 0.0


class LinearModel:
    def __init__(self, data: TrainingSet, fit_intercept: bool) -> None:
        self.data = data
        self.features = Features(data, fit_intercept)
        self.read = self.features.rows
        K = data.n_labels
        height = transition_rows(data.starts, K)
        edges = data.weights @ (np.diff(data.starts) - 1)
        self.energy = np.append(self.features.energy, np.full(height, edges / K))
        require_memory(
            16 * len(self.energy) * padded(K),
            f"The weights of {len(self.features.energy)} features and {K} labels",
            "Use fewer features, for example with min_freq.",
        )
        n = len(data.y)
        size = len(self.read.values) + n
        self._slots = make_rows(np.zeros(n + 1), np.empty(size, np.int32), np.empty(size))
        self._n_slots = np.zeros(len(data.weights), np.int64)
        self._write = self.read._replace(values=np.empty(len(self.read.values)))
        self.work = np.diff(self.read.starts[data.starts]) + np.diff(data.starts) * (height + 20)
        self.max_slots = int((np.diff(data.starts) + np.minimum(np.diff(self.read.starts[data.starts]) // 2, len(self.energy))).max())

    def start(self, lam: float, loss: Loss, dual: Dual, previous) -> None:
        K, d = loss.n_labels, len(self.features.energy)
        self.lam, self.loss = lam, loss
        self.table = padded_zeros(len(self.energy), K)
        self.transitions = self.table[d:]
        self.centre = np.zeros_like(self.table)
        if previous is not None:
            residual = padded_zeros(len(loss.y), K)
            fill_residual(loss, dual, np.arange(len(loss.weights)), residual, self.transitions)
            self.table[:d] = self.features.matrix.T @ residual
            self.table /= lam
        self.metric = np.zeros(len(self.energy))
        self.set_rho(RHO)

    def set_rho(self, rho):
        self.rho = rho
        new = rho * self.energy
        if rho or self.metric.any():
            self.table[:] = self.centre + (self.table - self.centre) * ((self.lam + self.metric) / (self.lam + new))[:, None]
        self.metric = new
        self.steps = 1 / (self.lam + new)
        most = int(np.diff(self.read.starts[self.loss.starts]).max())
        _couple(self.read, self.loss.starts, self.steps, np.full(len(self.steps), -1), np.empty(most, np.int64), self._write.values, self._slots, self._n_slots)

    def recentre(self, new):
        self.table += (self.metric * self.steps)[:, None] * (new - self.centre)
        self.centre = new

    def batches(self, order: np.ndarray, loss: Loss, dual: Dual) -> Iterator[Batch]:
        for examples in pieces(order, self.work, 2e7 / padded(loss.n_labels)):
            yield Batch(examples, loss.starts[examples], self._n_slots[examples], Coupling(self.read, self._write),
                        Coupling(self._slots, self._slots), self.table, self.transitions, self.steps[-1])

    def penalty(self):
        pull = self.metric[:, None] * (self.table - self.centre) if self.rho else np.zeros(1)
        return self.lam / 2 * np.vdot(self.table, self.table), np.vdot(pull, pull) / (2 * self.lam)

    def adapt(self, gap):
        pass

    def weights(self):
        K = self.data.n_labels
        return *self.features.restore(self.table[: len(self.features.energy), :K]), self.transitions[:, :K].copy()

    def memo(self):
        return 0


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
