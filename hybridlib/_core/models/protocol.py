"""What the solvers need from a score model. Linear and kernel models differ in nothing else."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hybridlib._core.numerics.tables import Rows
from hybridlib._core.problem import TrainingSet
from hybridlib._core.visit import Batch

# An example's tokens move in one step, and partly pull the same way. A row's stiffness adds this
# share of what it would be if they all did, which matters only for long sequences.
TOGETHER = 0.04


class Weights(NamedTuple):
    """A fitted model, unpadded and in the user's features."""

    weights: np.ndarray  # features by labels; for a kernel, training tokens by labels
    intercept: np.ndarray
    transitions: np.ndarray


class Model(Protocol):
    """A training set, prepared once for any number of solves.

    A point w is a padded *table* that depends linearly on w. Its last rows are the transitions.
    """

    data: TrainingSet
    read: Rows  # the tokens' scores are read @ table
    metric: np.ndarray  # for each row of a table, the scale of proximal steps along it
    stiffness: np.ndarray  # for each row, its part of Σ cᵢ ‖x‖² over the tokens; see TOGETHER
    effort: np.ndarray  # for each example, the rows that scoring it touches
    max_slots: int

    def to_table(self, weights: Weights) -> np.ndarray:
        """Return a model's table."""

    def from_table(self, table: np.ndarray) -> Weights:
        """Return a table's model."""

    def expand(self, nodes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return the table of Σ residual·φ, given padded residuals for tokens and transitions."""

    def inner(self, left: np.ndarray, right: np.ndarray, scale: np.ndarray) -> float:
        """Return ⟨u, diag(scale) v⟩ for the points with these tables."""

    def variables(self, table: np.ndarray, lam: float) -> np.ndarray:
        """Return a table's free variables, for a primal solver."""

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        """Return the table with these free variables."""

    def gradient(self, table: np.ndarray, lam: float) -> np.ndarray:
        """Return the gradient in the free variables, from the table of the gradient in w."""

    def set_steps(self, steps: np.ndarray) -> None:
        """Set, for each row of a table, the factor between a residual and its update."""

    def batches(self, order: np.ndarray, table: np.ndarray, repeats: int) -> Iterator[Batch]:
        """Yield the examples in batches to sweep. Once all are swept the table is up to date.

        A model for which a batch is dear to set up and to apply yields each ``repeats`` times.
        """
