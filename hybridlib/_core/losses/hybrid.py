"""The paper's eq. (1): α times the log loss, plus 1 - α times the hinge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..labelled import Targets
from ..models.protocol import Model
from ..structures.protocol import Scores
from ..structures.shared import Shared
from ..visit import Visit, Workspace
from .cycles import Cycles
from .hinge import Hinge
from .log import LogLoss
from .protocol import Loss, Method, State, add_residual, improve, measure


def hybrid_loss(alpha: float) -> Loss:
    """Return the loss, without a part that has no weight."""
    if alpha == 1:
        return LogLoss()
    if alpha == 0:
        return Hinge()
    return Sum(LogLoss(alpha), Hinge(1 - alpha))


class Sum(NamedTuple):
    """A smooth loss and a hinge, each with dual variables of its own. See ``Loss``, ``Sparse``.

    The smooth one comes first, as its step must be a visit's first move.
    """

    first: Loss
    second: Hinge

    @property
    def smoothness(self) -> float:
        return self.first.smoothness + self.second.smoothness

    def start(self, model: Model, targets: Targets, method: type[Method], saved: State) -> "Sum":
        arguments = model, targets, method, saved
        return Sum(self.first.start(*arguments), self.second.start(*arguments))

    def saved(self) -> State:
        return {**self.first.saved(), **self.second.saved()}

    def reserve(self, n_nodes: int) -> "Sum":
        return Sum(self.first, self.second.reserve(n_nodes))

    def balance(
        self, targets: Targets, work: Workspace, order: np.ndarray, solver: Callable[[Cycles], None]
    ) -> None:
        self.second.balance(targets, work, order, solver)


@measure.register(Sum)
def _measure(
    loss: Sum, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> tuple[float, float]:
    value, gap = measure(loss.first, targets, i, S, A, work)
    more_value, more_gap = measure(loss.second, targets, i, S, A, work)
    return value + more_value, gap + more_gap


@improve.register(Sum)
def _improve(loss: Sum, visit: Visit) -> float:
    gap = improve(loss.first, visit)
    return gap + improve(loss.second, visit)


@add_residual.register(Sum)
def _add_residual(
    loss: Sum, targets: Targets, i: int, own: Scores, shared: Shared, work: Workspace
) -> None:
    add_residual(loss.first, targets, i, own, shared, work)
    add_residual(loss.second, targets, i, own, shared, work)
