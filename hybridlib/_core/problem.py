"""The training problem: packed examples and the objective's settings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

COSTS = ("hamming", "zero_one")


class TrainingSet(NamedTuple):
    """Checked examples. The core trusts them: none is empty, and every weight is positive."""

    X: Any  # tokens by features, as an array or a CSR array; or a Gram matrix
    starts: np.ndarray  # example i is tokens starts[i] to starts[i + 1]
    y: np.ndarray  # each token's label, from 0
    weights: np.ndarray  # cᵢ
    n_labels: int


class Objective(NamedTuple):
    """P(w) = λ/2 ‖w‖² + Σᵢ cᵢ [α log Σ_y exp f(y) + (1-α) max_y (f(y) + Δ(yᵢ, y)) - f(yᵢ)]."""

    alpha: float
    lam: float
    cost: str


class Loss(NamedTuple):
    """The sum in P, in the form that jitted code takes."""

    alpha: float
    hamming: bool
    n_labels: int
    starts: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def make_loss(data: TrainingSet, objective: Objective) -> Loss:
    """Return the loss, in the one set of types that the core is compiled for."""
    single_labels = len(data.y) == len(data.weights)  # The two costs then agree.
    return Loss(
        float(objective.alpha),
        single_labels or objective.cost == "hamming",
        int(data.n_labels),
        np.array(data.starts, np.int64),
        np.array(data.y, np.int32),
        np.array(data.weights, np.float64),
    )


def longest(starts: np.ndarray) -> int:
    """Return the length of the longest example."""
    return int(np.diff(starts).max())


def transition_rows(starts: np.ndarray, n_labels: int) -> int:
    """Return the height of the transition table, which single labels do without."""
    return n_labels if longest(starts) > 1 else 0


def spans(sizes: np.ndarray, limit: float) -> Iterator[slice]:
    """Cut items into runs whose sizes sum to ``limit`` at most, or that hold a single item."""
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        done = ends[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(ends, done + limit, side="right")))
        yield slice(start, stop)
        start = stop


def short_calls(effort: np.ndarray, n_labels: int) -> Iterator[slice]:
    """Cut examples into jitted calls of some milliseconds each, as Ctrl-C must wait for one."""
    return spans(effort, 1e7 / max(n_labels, 24))
