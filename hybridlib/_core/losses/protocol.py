# mypy: disable-error-code="empty-body"
"""What the solvers need from a loss.

A loss is a NamedTuple that registers the functions below. It stands for

    lossᵢ(f) = weight · max over distributions μ of [E_μ f + R(μ) - f(yᵢ)],

where R is concave and is 0 on the truth. Once started, it holds a μ for each example: its dual
variables. The weights of that dual point are w = 1/λ Σᵢ cᵢ · weight · [φ(xᵢ, yᵢ) - E_μ φ].
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from ..labelled import Targets
from ..models.protocol import Model
from ..numerics.jit import generic
from ..structures.protocol import Scores, Structure
from ..structures.shared import Shared
from ..visit import Visit, Workspace
from .cycles import Cycles

State: TypeAlias = Mapping[str, Any]  # What a warm start needs, in plain tuples and arrays.


class Method(Protocol):
    """A NamedTuple that selects the step on a smooth loss's μ, and holds what that step needs."""

    @classmethod
    def on_truth(cls, structure: Structure, targets: Targets) -> Self:
        """Return its own arrays, for a μ that sits on the truth."""

    @property
    def variables(self) -> tuple[np.ndarray, ...]:
        """What a warm start must restore besides the marginals."""


class Loss(Protocol):
    """The methods that Python calls."""

    @property
    def smoothness(self) -> float:
        """The share of the loss that is smooth. At 1 it must register `differentiate`."""

    def start(self, model: Model, targets: Targets, method: type[Method], saved: State) -> Self:
        """Return the loss with dual variables: the saved ones, or else on the truth."""

    def saved(self) -> State:
        """Return the dual variables."""


@runtime_checkable
class Sparse(Protocol):
    """A loss whose μ is a short list of masses. Dual ascent does two things more for it."""

    def reserve(self, n_nodes: int) -> Self:
        """Return the loss with room for whatever visits to this many nodes may add."""

    def balance(
        self, targets: Targets, work: Workspace, order: np.ndarray, solver: Callable[[Cycles], None]
    ) -> None:
        """Hand the solver the cycles of the examples, in this order."""


@generic
def measure(
    loss: Loss, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> tuple[float, float]:
    """Return an example's loss, and its gap: how far its μ falls short of that maximum.

    S is the caller's copy, and must be left as it was.
    """


@generic
def improve(loss: Loss, visit: Visit) -> float:
    """Raise D by changing one example's μ, through ``visit``'s functions. Return its old gap."""


@generic
def add_residual(
    loss: Loss, targets: Targets, i: int, own: Scores, shared: Shared, work: Workspace
) -> None:
    """Add cᵢ · weight · [truth - μ], cell by cell."""


@generic
def differentiate(
    loss: Loss, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> float:
    """Return an example's loss. S may be overwritten.

    Leave the marginals of its best μ in ``work.spare`` and ``work.shared_probe``.
    """
