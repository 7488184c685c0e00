"""The paper's hybrid loss on one example."""

from typing import Any, NamedTuple

import numpy as np

from .numerics.jit import step
from .numerics.simd import LANES, Table, load, padded_copy, store
from .structures.protocol import Problem, decode, decode_other, log_partition, score
from .training import TrainingSet

COSTS = ("hamming", "zero_one")
_NONE = np.zeros((0, 1))


class Loss(NamedTuple):
    """The log loss's share α, and the cost Δ that the hinge asks as a margin."""

    alpha: float
    cost: str | np.ndarray  # one of COSTS, or a cost for each true and each predicted label

    def on(self, data: TrainingSet) -> Problem:
        """Return the problem, in the one set of types that the core is compiled for."""
        y = np.full(data.structure.starts[-1], -1, np.int32)
        y[data.structure.node_rows] = data.y
        name, costs = ("", self.cost) if isinstance(self.cost, np.ndarray) else (self.cost, _NONE)
        return Problem(
            float(self.alpha),
            name != "zero_one" or len(data.y) == len(data.lengths),  # On one node it is Hamming's.
            padded_copy(costs),
            int(data.structure.n_labels),
            data.structure.free,
            data.structure.starts,
            y,
            np.array(data.sample_weight, np.float64),
        )


@step
def hybrid_loss(
    problem: Problem, inference: Any, i: int, S: Table, A: Table, spare: Table, rival: np.ndarray
) -> float:
    """The paper's eq. (1), with any cost: α (log Z - f(yᵢ)) + (1-α) (max (f + Δ) - f(yᵢ))."""
    loss = -score(inference, i, S, A, problem.y[problem.starts[i] : problem.starts[i + 1]])
    if problem.alpha > 0:
        loss += problem.alpha * log_partition(inference, i, S, A)
    if problem.alpha < 1:
        loss += (1 - problem.alpha) * worst_rival(problem, inference, i, S, A, spare, rival)
    return loss


@step
def worst_rival(
    problem: Problem, inference: Any, i: int, S: Table, A: Table, spare: Table, rival: np.ndarray
) -> float:
    """Fill the labelling that maximises f + Δ, and return that maximum.

    Under the 0/1 cost it is the y* of the paper's eqs. (2)-(3), unless the margin is 1 or more.
    """
    y = problem.y[problem.starts[i] : problem.starts[i + 1]]
    if problem.decomposes:
        for t in range(len(y)):
            for k in range(0, S.shape[1], LANES):
                if y[t] >= 0 and len(problem.costs):
                    store(spare, t, k, load(S, t, k) + load(problem.costs, y[t], k))
                else:
                    store(spare, t, k, load(S, t, k) + (1.0 if y[t] >= 0 else 0.0))
            if y[t] >= 0:
                spare[t, y[t]] = S[t, y[t]]
        return decode(inference, i, spare[: len(y)], A, rival)
    other, truth = decode_other(inference, i, S, A, y, rival) + 1.0, score(inference, i, S, A, y)
    if truth >= other:
        for t in range(len(y)):
            rival[t] = y[t]
    return max(other, truth)
