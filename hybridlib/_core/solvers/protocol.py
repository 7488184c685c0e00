"""What a solver is given, and what it declares."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ..labelled import Targets
from ..losses.protocol import Loss, State
from ..models.protocol import Model, Weights
from ..monitor import Monitor
from ..penalty import Penalty
from ..relaxation import Relaxation

_TOKENS_PER_WEIGHT = 100


class Objective(NamedTuple):
    """All that defines P."""

    model: Model
    targets: Targets
    loss: Loss
    penalty: Penalty
    relaxation: Relaxation | None = None  # of the model's pieces, if no private weights tie them

    @property
    def is_convex(self) -> bool:
        """Whether the labels are complete."""
        return self.model.data.allowed is None

    @property
    def is_tall(self) -> bool:
        """Whether there are so many tokens for each weight that P is nearly quadratic."""
        data = self.model.data
        n_weights = max(len(self.model.metric) - data.n_private, 1) * self.targets.n_labels
        return len(data.y) >= _TOKENS_PER_WEIGHT * n_weights


# Given a state to start from, a monitor and a seed: return the weights and the dual point.
Run: TypeAlias = Callable[[Objective, State, Monitor, int], tuple[Weights, State]]


class Solver(NamedTuple):
    """A way to minimise P."""

    run: Run
    needs_gradient: bool  # and so a smooth loss, a smooth penalty and a `Differentiable` model
