"""The hinge's q on a graph under the 0/1 cost, which is no sum over nodes: whole labellings."""

import numpy as np

from ...numerics.jit import jit, step
from ...numerics.simd import Table
from ..pool import END, NEXT, SOURCE, TARGET, Pool, add_mass
from ..protocol import (
    DOWN,
    UP,
    Pair,
    Problem,
    Region,
    count,
    count_expected,
    expected_value,
    move_mass,
    next_region,
    score,
    weakest,
)
from .inference import JunctionTree, span
from .regions import find_both_states, list_bag

_ENTRIES, _LABELS = 1, 2  # Rows of a tree's `per_bag`, for the labelling in hand.
_NUMBER, _MASS = 0, 1  # Columns of a pair's values.


class Labellings(Pool):
    """Each node's list has an entry for each labelling, in one order. SOURCE numbers them."""


def true_labellings(problem: Problem, tree: JunctionTree) -> Labellings:
    """Return the q that sits on the truth."""
    q = Labellings.empty(problem)
    _place_on_truth(q, problem)
    return q


@jit
def _place_on_truth(q: Labellings, problem: Problem) -> None:
    for row in range(len(q.heads)):
        if problem.y[row] >= 0:
            add_mass(q, row, 0, problem.y[row], 1.0)


@step
def _rewind(q: Labellings, problem: Problem, tree: JunctionTree, i: int) -> int:
    """Prepare to read an example's labellings, and return their length."""
    n_nodes = len(tree.bags[span(tree, i)])
    for node in range(n_nodes):
        tree.per_bag[_ENTRIES, node] = q.heads[problem.starts[i] + node]
    return n_nodes


@step
def _read(q: Labellings, tree: JunctionTree, labels: np.ndarray) -> int:
    """Fill the next labelling, and return one of its entries."""
    entries, entry = tree.per_bag[_ENTRIES], tree.per_bag[_ENTRIES, 0]
    for node in range(len(labels)):
        labels[node], entries[node] = q.links[entries[node], TARGET], q.links[entries[node], NEXT]
    return entry


@step
def _differs(labels: np.ndarray, other: np.ndarray) -> float:
    """Return the 0/1 cost between two labellings, over the length of the first."""
    result = False
    for node in range(len(labels)):
        result |= labels[node] != other[node]
    return 1.0 if result else 0.0


@expected_value.register(Labellings)
def _expected_value(
    q: Labellings, problem: Problem, tree: JunctionTree, i: int, S: Table, A: Table
) -> float:
    labels = tree.per_bag[_LABELS, : _rewind(q, problem, tree, i)]
    y, result = problem.y[problem.starts[i] :], 0.0
    while tree.per_bag[_ENTRIES, 0] != END:
        entry = _read(q, tree, labels)
        result += q.mass[entry] * (score(tree, i, S, A, labels) + _differs(labels, y))
    return result


@count_expected.register(Labellings)
def _count_expected(
    q: Labellings, problem: Problem, tree: JunctionTree, i: int, amount: float, own: Table, A: Table
) -> None:
    labels = tree.per_bag[_LABELS, : _rewind(q, problem, tree, i)]
    while tree.per_bag[_ENTRIES, 0] != END:
        entry = _read(q, tree, labels)
        count(tree, i, labels, amount * q.mass[entry], own, A)


@weakest.register(Labellings)
def _weakest(
    q: Labellings, problem: Problem, tree: JunctionTree, i: int, S: Table, A: Table, pair: Pair
) -> float:
    labels, y = (
        tree.per_bag[_LABELS, : _rewind(q, problem, tree, i)],
        problem.y[problem.starts[i] :],
    )
    least, up, unused = np.inf, END, 0
    while tree.per_bag[_ENTRIES, 0] != END:
        entry = _read(q, tree, labels)
        number, value = q.links[entry, SOURCE], score(tree, i, S, A, labels) + _differs(labels, y)
        up, unused = up if _differs(labels, pair.labels[UP]) else number, max(unused, number + 1)
        if not value >= least:  # True of NaN too, so that an overflow still leaves a labelling.
            least = value
            pair.values[DOWN, _NUMBER], pair.values[DOWN, _MASS] = number, q.mass[entry]
            for node in range(len(labels)):
                pair.labels[DOWN, node] = labels[node]
    pair.values[UP, _NUMBER] = unused if up == END else up
    return least


@next_region.register(Labellings)
def _whole_graph(
    q: Labellings, problem: Problem, tree: JunctionTree, i: int, pair: Pair, start: int
) -> tuple[Region, float, float]:
    bags, y, n_own, n_shared = tree.bags[span(tree, i)], problem.y[problem.starts[i] :], 0, 0
    find_both_states(tree, bags, pair)
    for b in range(start, len(bags)):
        n_own, n_shared = list_bag(tree, bags, pair, b, n_own, n_shared)
    cost = _differs(pair.labels[UP, : len(bags)], y) - _differs(pair.labels[DOWN, : len(bags)], y)
    return Region(len(bags), len(bags) - start, n_own, n_shared), cost, pair.values[DOWN, _MASS]


@move_mass.register(Labellings)
def _move_mass(
    q: Labellings, problem: Problem, _: JunctionTree, i: int, pair: Pair, whole: Region, mass: float
) -> None:
    for node in range(whole.size):
        for side, amount in ((DOWN, -mass), (UP, mass)):
            number = int(pair.values[side, _NUMBER])
            add_mass(q, problem.starts[i] + node, number, pair.labels[side, node], amount)
