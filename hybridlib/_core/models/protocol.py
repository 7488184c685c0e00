"""What the solvers need from a score model. Linear and kernel models differ in nothing else."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..numerics.coupling import Coupling
from ..numerics.memory import require_memory
from ..numerics.simd import Table, padded, padded_zeros
from ..structures.protocol import Problem
from ..training import TrainingSet

# One step moves all of an example's tokens. If they were unrelated D's curvature would be Σ ‖xₜ‖²,
# and if they were all alike, (Σ ‖xₜ‖)². Our estimate is the first plus this share of the second.
ALIKE = 0.04
# A sum's rounding error is taken to be at most this share of the total size of its terms.
ROUNDING = 4 * np.finfo(float).eps


class Weights(NamedTuple):
    """A fitted model, unpadded and in the user's features."""

    # For each `Part`, its coefficients and intercept, with a column for each labelling of an item.
    # The coefficients have a row for each feature or, with a kernel, for each training item.
    parts: list[tuple[Any, np.ndarray]]
    shared: np.ndarray  # A


class Batch(NamedTuple):
    """Examples to visit, and the part of a model that they touch."""

    examples: np.ndarray
    rows: np.ndarray  # each example's first row in the two couplings
    local_rows: np.ndarray  # the height of each example's local table; see ``visit``
    to_table: Any  # a Coupling or a PairCoupling
    to_local: Coupling
    table: Table
    shared: Table  # A
    shared_v: Table  # its part of the table: the same array, unless there is an L1 penalty
    shared_step: float  # what a unit of residual adds to a cell of that
    l1: float


class Model(Protocol):
    """A training set, prepared once for any number of solves.

    A point w is a padded *table* that depends linearly on w. It ends with A.
    """

    data: TrainingSet
    threads: int
    columns: int  # of a table
    coupling: Any  # through which all the scores are read from a table
    metric: np.ndarray  # for each row of a table, the scale of proximal steps along it
    curvature: np.ndarray  # for each row, its part of Σ cᵢ ‖x‖² over the tokens; see ALIKE
    effort: np.ndarray  # for each example, the rows that a visit works through
    local_rows: int  # the most that an example needs
    rounds: int  # the most shifts of q that pay in a visit to a structured example
    balances: bool  # whether `balance` does anything
    has_gradient: bool  # whether the three methods for primal solvers work
    n_bytes: float  # what it holds itself, once it is in use

    def to_table(self, weights: Weights) -> np.ndarray:
        """Return a model's table."""

    def from_table(self, table: Table) -> Weights:
        """Return a table's model."""

    def expand(self, own: Table, shared: Table) -> np.ndarray:
        """Return the table of Σ residual·φ, given padded residuals for S and A."""

    def inner(self, left: Table, right: Table, scale: np.ndarray | None = None) -> float:
        """Return ⟨u, diag(scale) v⟩ for the points with these tables."""

    def rounding(self, table: Table, lam: float) -> float:
        """Return how far rounding can move P at this table, to first order."""

    def variables(self, table: Table, lam: float) -> np.ndarray:
        """Return a table's free variables, for a primal solver."""

    def from_variables(self, variables: np.ndarray, lam: float) -> np.ndarray:
        """Return the table with these free variables."""

    def gradient(self, table: Table, lam: float) -> np.ndarray:
        """Return the gradient in the free variables, from the table of the gradient in w."""

    def set_steps(self, steps: np.ndarray, l1: float) -> None:
        """Set, for each row of a table, the factor between a residual and its update."""

    def batches(self, order: np.ndarray, table: Table, repeats: int) -> Iterator[Batch]:
        """Yield the examples in batches to sweep. Once all are swept the table is up to date.

        A model for which a batch is dear to set up and to apply yields each ``repeats`` times.
        """

    def balance(self, problem: Problem, q: Any, table: Table, rng: Any) -> None:
        """Raise D among the labellings that q already uses, and move the table to match."""


def zero_table(model: Model) -> np.ndarray:
    """Return the table of w = 0."""
    return padded_zeros(len(model.metric), model.columns)


def shared_of(model: Model, table: Table) -> Table:
    """Return the part of a table that is A."""
    height, width = model.data.structure.shared_rows, padded(model.data.structure.n_labels)
    return table.reshape(-1)[table.size - height * width :].reshape(height, width)


def require_tables(model: Model, tables: int, duals: int) -> None:
    """Refuse a fit whose peak, with this many copies of the weights and of p, would not fit."""
    data, structure = model.data, model.data.structure
    K, height = structure.n_labels, structure.shared_rows
    own, counts = padded(K) * data.heights.sum(), np.prod(structure.free.counts_shape(height, K))
    scratch = padded(K) * (20 * data.heights.max() + 8 * height) + own
    weights = len(model.metric) * model.columns
    require_memory(
        model.n_bytes
        + 8.0 * (tables * weights + duals * (own + len(data.lengths) * counts) + scratch),
        f"Fitting {len(data.y)} tokens with {data.X.shape[1]} features and {K} labels",
        'For a linear tagger or classifier, set pairs="seen". Or use fewer labels, examples or '
        "features (see min_freq), a smaller cache_size with a kernel, or a larger lam with "
        'solver="auto".',
    )
