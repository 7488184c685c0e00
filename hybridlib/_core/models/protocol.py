"""What the solvers need from a score model. Linear and kernel models differ in nothing else."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..numerics.rows import Rows
from ..numerics.simd import Table, padded, padded_zeros
from ..penalty import Space
from ..structures.shared import Shared
from ..training import Matrix, TrainingSet
from .coupling import Coupling, read_all

# One step moves all of an example's tokens. If they were unrelated D's curvature would be Σ ‖xₜ‖²,
# and if they were all alike, (Σ ‖xₜ‖)². Our estimate is the first plus this share of the second.
ALIKE = 0.04
# A sum's rounding error is taken to be at most this share of the total size of its terms.
ROUNDING = 4 * np.finfo(float).eps


class Weights(NamedTuple):
    """A fitted model, unpadded and in the user's features."""

    # For the nodes and the cliques: coefficients and an intercept, with a column for each labelling
    # of an item. The coefficients have a row for each feature or, with a kernel, for each item.
    parts: list[tuple[Matrix, np.ndarray]]
    shared: np.ndarray  # A


class Local(NamedTuple):
    """How an example's rows affect each other's scores, through a small table: see ``visit``."""

    read: Rows
    write: Rows
    is_symmetric: bool  # If not, each row reads its own row of that table, and nothing else.


class Batch(NamedTuple):
    """Examples to visit, and the part of a model that they touch."""

    examples: np.ndarray
    rows: np.ndarray  # each example's first row in `coupling` and `local`
    local_rows: np.ndarray  # the height of each example's local table
    coupling: Coupling
    local: Local
    table: Table
    shared: Shared  # A
    shared_v: Shared  # its part of the table: the same array, unless there is a cut
    shared_step: float  # what a unit of residual adds to a cell of that
    shared_cut: float


class Model(Space, Protocol):
    """A training set, prepared once for any number of solves.

    A point w is a padded *table* that depends linearly on w. It ends with A.
    """

    # Whether the table's cells are the weights themselves. Only then can an L1 penalty shrink
    # them, and can balancing move a few at a time.
    holds_weights: ClassVar[bool]
    rounds: ClassVar[int]  # the most shifts of q that pay in a visit to a structured example

    data: TrainingSet
    columns: int  # of a table
    coupling: Coupling  # through which all the scores are read from a table of weights
    metric: np.ndarray  # for each row of a table, the scale of proximal steps along it
    curvature: np.ndarray  # for each row, its part of Σ cᵢ ‖x‖² over the tokens; see ALIKE
    effort: np.ndarray  # for each example, the rows that a visit works through
    local_rows: int  # the most that an example needs

    def to_table(self, weights: Weights) -> Table:
        """Return a model's table."""

    def from_table(self, table: Table) -> Weights:
        """Return a table's model."""

    def expand(self, own: Table, shared: Shared) -> Table:
        """Return the table of Σ residual·φ, given padded residuals for S and A."""

    def rounding(self, table: Table, lam: float) -> float:
        """Return how far rounding can move P at this table, to first order."""

    def set_steps(self, steps: np.ndarray, cuts: np.ndarray) -> None:
        """Set each row's factor between a residual and its update, and its cut if there are any."""

    def batches(self, order: np.ndarray, table: Table, repeats: int) -> Iterator[Batch]:
        """Yield the examples in batches to sweep. Once all are swept the table is up to date.

        A model for which a batch is dear to set up and to apply yields each ``repeats`` times.
        """


@runtime_checkable
class Differentiable(Protocol):
    """What a primal solver needs of a model besides."""

    def variables(self, table: Table, lam: float) -> np.ndarray:
        """Return a table's free variables, with a column for each label."""

    def from_variables(self, variables: np.ndarray, lam: float) -> Table:
        """Return the table with these free variables."""

    def gradient(self, table: Table, lam: float) -> np.ndarray:
        """Return the gradient in the free variables, from the table of the gradient in w."""


def zero_table(model: Model) -> Table:
    """Return the table of w = 0."""
    return padded_zeros(len(model.metric), model.columns)


def scores_of(model: Model, table: Table) -> Table:
    """Return all the rows of scores that a table of weights gives."""
    scores = padded_zeros(model.data.structure.starts[-1], model.data.structure.n_labels)
    read_all(model.coupling, table, scores)
    return scores


def shared_of(model: Model, table: Table) -> Shared:
    """Return the part of a table that is A."""
    height, width = model.data.structure.shared_rows, padded(model.data.structure.n_labels)
    return table.reshape(-1)[table.size - height * width :].reshape(height, width)
