"""What the loss and the solvers need from a structure.

Example i's labelling y scores f(y), a sum of *cells* of two tables. S has the example's own rows,
which a score model computes from its input. A is shared by all examples. Both are padded (see
``simd``), and a score of -inf forbids its cell.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..numerics.jit import generic, step
from ..numerics.simd import Table
from .shared import FreeCells

UP, DOWN = 0, 1
# The masses of q are multiples of this, so their sums are exact and none is ever lost.
QUANTUM = 2.0**-52


class Problem(NamedTuple):
    """The labelled examples and the loss's settings, in the form that jitted code takes."""

    alpha: float
    decomposes: bool  # whether Δ is a sum over nodes, or is 1 for any wrong labelling
    costs: Table  # of each true label and each given one; with no rows, 1 for any wrong label
    n_labels: int
    free: FreeCells
    starts: np.ndarray
    y: np.ndarray  # for each row of the scores; -1 where that is not a node's
    sample_weight: np.ndarray


@step
def label_cost(problem: Problem, row: int, label: int) -> float:
    """Return what a node's label adds to a Δ that decomposes."""
    if len(problem.costs):
        return problem.costs[problem.y[row], label]
    return 0.0 if label == problem.y[row] else 1.0


class Structure(Protocol):
    """The shapes of a batch of examples."""

    starts: np.ndarray  # example i has rows starts[i] to starts[i + 1] of all the scores
    lengths: np.ndarray  # each example's number of nodes, whose rows come first
    node_rows: Any  # an index of all the nodes' rows
    clique_rows: Any  # and of the others
    n_labels: int
    shared_rows: int  # the height of A
    free: FreeCells  # of A
    has_cycles: bool  # whether `balance` does anything

    @property
    def shared_uses(self) -> np.ndarray:
        """How many cells of A each example's labellings add up."""

    @property
    def effort(self) -> np.ndarray:
        """For each example, about how many rows inference works through."""

    def inference(self) -> Any:
        """Return scratch space for one thread, which also selects the steps on inference below."""

    def as_graphs(self) -> Any:
        """Return the same examples as `Graphs`, on whose junction trees ``smo`` works."""

    def true_q(self, problem: Problem) -> Any:
        """Return the q that sits on the truth: a `Pool`, which selects the steps on q below."""

    def balance(
        self, problem: Problem, q: Any, X: Any, steps: np.ndarray, l1: float, table: Table, rng: Any
    ) -> None:
        """Raise D among the labellings that q uses, given a linear model's coupling and table."""


@generic
def log_partition(inference: Any, i: int, S: Table, A: Table) -> Any:
    """Return log Z = log Σ_y exp f(y)."""


@generic
def marginalise(inference: Any, i: int, S: Table, A: Table, own: Table, shared: Table) -> Any:
    """Fill how often each cell is used on average under p(y) ∝ exp f(y), and return log Z.

    Those of A are *counts*: see ``shared``.
    """


@generic
def decode(inference: Any, i: int, S: Table, A: Table, labels: np.ndarray) -> Any:
    """Fill the best labelling, and return its score."""


@generic
def decode_other(
    inference: Any, i: int, S: Table, A: Table, given: np.ndarray, labels: np.ndarray
) -> Any:
    """Fill the best labelling other than ``given``, and return its score: -inf if there is none."""


@generic
def score(inference: Any, i: int, S: Table, A: Table, labels: np.ndarray) -> Any:
    """Return f(labels)."""


@generic
def count(
    inference: Any, i: int, labels: np.ndarray, amount: float, own: Table, shared: Table
) -> None:
    """Add an amount to each cell that a labelling uses."""


class Pair(NamedTuple):
    """Two labellings of one example, between which mass moves from DOWN to UP."""

    labels: np.ndarray  # a row for each of the two
    own: np.ndarray  # φ(up) - φ(down) in one region: a (row, label, sign) for each cell of S
    shared: np.ndarray  # the same for A
    states: np.ndarray  # the rest is the structure's scratch space
    pointers: np.ndarray
    values: np.ndarray


def make_pair(structure: Structure) -> Pair:
    """Allocate a pair for the largest example."""
    T, K = np.diff(structure.starts).max(), structure.n_labels
    shapes = (2, T), (2 * T, 3), (2 * structure.shared_uses.max(), 3), (3, T), (T, K + 1)
    return Pair._make([*(np.zeros(shape, np.int32) for shape in shapes), np.zeros((2, K + 1))])


@step
def list_cell(cells: np.ndarray, n: int, row: int, label: int, sign: int) -> int:
    """Add a cell to a pair's list of n, and return the new length."""
    cells[n, 0], cells[n, 1], cells[n, 2] = row, label, sign
    return n + 1


class Region(NamedTuple):
    """A connected part of where a pair differs, which can shift mass by itself."""

    stop: int  # where to look for the next
    size: int  # how many tokens or bags it has: 0 if no region is left
    n_own: int  # how many cells it has listed in the pair
    n_shared: int


@generic
def expected_value(q: Any, problem: Problem, inference: Any, i: int, S: Table, A: Table) -> Any:
    """Return E_q (f + Δ)."""


@generic
def count_expected(
    q: Any, problem: Problem, inference: Any, i: int, amount: float, own: Table, shared: Table
) -> None:
    """As ``count``, on average over q."""


@generic
def weakest(
    q: Any, problem: Problem, inference: Any, i: int, S: Table, A: Table, pair: Pair
) -> Any:
    """Given UP, make DOWN the labelling of least f + Δ that has mass, and return that value."""


@generic
def next_region(q: Any, problem: Problem, inference: Any, i: int, pair: Pair, start: int) -> Any:
    """Return the first region from ``start``, Δ(up) - Δ(down) there, and the mass that can move."""


@generic
def move_mass(
    q: Any, problem: Problem, inference: Any, i: int, pair: Pair, region: Region, mass: float
) -> None:
    """Move mass from DOWN to UP in a region."""
