# mypy: disable-error-code="empty-body"
"""What the losses need from a structure: inference, and a view of each example as a tree of bags.

Example i's labelling y scores f(y), a sum of *cells* of two tables. S has the example's own rows,
which a score model computes from its input. A is shared by all examples. Both are padded (see
``simd``), and a score of -inf forbids its cell.
"""

from typing import Annotated, NamedTuple, Protocol, TypeAlias

import numpy as np

from ..numerics.jit import generic, inlined
from .shared import Counts, FreeCells, Shared

Scores: TypeAlias = Annotated[np.ndarray, "a table like S: the example's rows × labels, padded"]
Labels: TypeAlias = Annotated[np.ndarray, "an int32 for each of the example's nodes"]


class Inference(Protocol):
    """A NamedTuple of scratch space for one thread, whose type selects the functions below."""

    @property
    def n_labels(self) -> int: ...


class Structure(Protocol):
    """The shapes of a batch of examples."""

    starts: np.ndarray  # example i has rows starts[i] to starts[i + 1] of all the scores
    lengths: np.ndarray  # each example's number of nodes, whose rows come first
    n_labels: int
    shared_rows: int  # the height of A
    free: FreeCells  # of A
    most_times: int  # that any clique's score counts

    @property
    def node_rows(self) -> np.ndarray | slice:
        """An index of all the nodes' rows."""

    @property
    def clique_rows(self) -> np.ndarray | slice:
        """An index of the other rows."""

    @property
    def most_states(self) -> int:
        """How many states a bag can have."""

    @property
    def shared_uses(self) -> np.ndarray:
        """How many cells of A each example's labellings add up."""

    @property
    def effort(self) -> np.ndarray:
        """For each example, about how many rows inference works through."""

    def inference(self) -> Inference:
        """Return new scratch space."""

    def decoder(self) -> Inference:
        """Return new scratch space that need only serve `decode`."""

    def as_graphs(self) -> "Structure":
        """Return the same examples as `Graphs`, on whose junction trees ``smo`` works."""


@generic
def log_partition(inference: Inference, i: int, S: Scores, A: Shared) -> float:
    """Return log Z = log Σ_y exp f(y)."""


@generic
def marginalise(
    inference: Inference, i: int, S: Scores, A: Shared, own: Scores, shared: Counts
) -> float:
    """Fill how often each cell is used on average under p(y) ∝ exp f(y), and return log Z."""


@generic
def decode(inference: Inference, i: int, S: Scores, A: Shared, labels: Labels) -> float:
    """Fill the best labelling, and return its score."""


@generic
def decode_other(
    inference: Inference, i: int, S: Scores, A: Shared, given: Labels, labels: Labels
) -> float:
    """Fill the best labelling other than ``given``, and return its score: -inf if there is none."""


@generic
def score(inference: Inference, i: int, S: Scores, A: Shared, labels: Labels) -> float:
    """Return f(labels)."""


@generic
def count(
    inference: Inference, i: int, labels: Labels, amount: float, own: Scores, shared: Shared
) -> None:
    """Add an amount to each cell that a labelling uses."""


class Bag(NamedTuple):
    """A node, with the earlier nodes that its cliques and its subtree's also touch.

    The labelling of those earlier nodes is the bag's *state*; a root's is 0. An example has a bag
    for each node, listed depth first. On a chain, a bag's state is the previous label.
    """

    node: int
    parent: int  # -1 for a root
    end: int  # no bag from here on is in its subtree
    n_cliques: int  # that belong to it


class Cell(NamedTuple):
    """A cell of S or A, and how many times a labelling counts it."""

    is_shared: bool
    row: int
    column: int
    times: int


@generic
def bag_at(inference: Inference, i: int, b: int) -> Bag:
    """Return an example's bag number b."""


@generic
def state_of(inference: Inference, i: int, b: int, parent_state: int, parent_label: int) -> int:
    """Return the state of a bag that is not a root."""


@generic
def clique_cell(inference: Inference, i: int, b: int, c: int, state: int, label: int) -> Cell:
    """Return the cell that a bag's clique number c uses."""


@inlined
def bag_score(
    inference: Inference, i: int, b: int, state: int, label: int, S: Scores, A: Shared
) -> float:
    """Return a bag's part of f: its node's score and its cliques'."""
    bag = bag_at(inference, i, b)
    result = S[bag.node, label]
    for c in range(bag.n_cliques):
        cell = clique_cell(inference, i, b, c, state, label)
        result += cell.times * (A if cell.is_shared else S)[cell.row, cell.column]
    return result


@inlined
def count_bag(
    inference: Inference,
    i: int,
    b: int,
    state: int,
    label: int,
    amount: float,
    own: Scores,
    shared: Shared,
) -> None:
    """Add an amount to each of the cells that `bag_score` reads."""
    bag = bag_at(inference, i, b)
    own[bag.node, label] += amount
    for c in range(bag.n_cliques):
        cell = clique_cell(inference, i, b, c, state, label)
        (shared if cell.is_shared else own)[cell.row, cell.column] += cell.times * amount
