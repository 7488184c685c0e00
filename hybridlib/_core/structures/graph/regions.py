"""Where two labellings of a graph differ, in parts that can each shift mass alone.

A region starts at a bag where they have the same state and different labels, and takes in each
child whose states differ. A shift on just those bags leaves the marginal on every separator around
them as it was, so the tables still describe one distribution. On a chain it is a run of tokens.
"""

from typing import Any

import numpy as np

from ...numerics.jit import step
from ..protocol import DOWN, UP, Pair, Region, list_cell
from .inference import JunctionTree, clique_cell, find_states

MEMBERS = 2  # The row of a pair's states that lists a region's bags.


@step
def find_both_states(tree: JunctionTree, bags: np.ndarray, pair: Pair) -> None:
    """Fill a pair's states from its labels."""
    for side in range(2):
        find_states(tree, bags, pair.labels[side], pair.states[side])


@step
def find_region(tree: JunctionTree, bags: np.ndarray, pair: Pair, top: int) -> Region:
    """Return the first region that starts at bag ``top`` or later, and list its bags and cells."""
    labels, states = pair.labels, pair.states
    while top < len(bags) and (
        states[UP, top] != states[DOWN, top]
        or labels[UP, bags[top].node] == labels[DOWN, bags[top].node]
    ):
        top += 1
    b, size, n_own, n_shared = top, 0, 0, 0
    while top < len(bags) and b < bags[top].end:
        if b > top and states[UP, b] == states[DOWN, b]:
            b = bags[b].end
            continue
        n_own, n_shared = list_bag(tree, bags, pair, b, n_own, n_shared)
        states[MEMBERS, size], size, b = b, size + 1, b + 1
    return Region(top + 1, size, n_own, n_shared)


@step
def list_bag(
    tree: JunctionTree, bags: Any, pair: Pair, b: int, n_own: int, n_shared: int
) -> tuple[int, int]:
    """List the cells of a bag's node and cliques where a pair differs. Return the new counts."""
    bag = bags[b]
    up, down = pair.labels[UP, bag.node], pair.labels[DOWN, bag.node]
    if up != down:
        n_own = _list_both(pair.own, n_own, (bag.node, up), (bag.node, down))
    for clique in tree.cliques[bag.first : bag.stop]:
        upper = clique_cell(tree, len(bags), clique, pair.states[UP, b], up)
        lower = clique_cell(tree, len(bags), clique, pair.states[DOWN, b], down)
        if upper != lower and tree.own_rows:
            n_own = _list_both(pair.own, n_own, upper, lower)
        elif upper != lower:
            n_shared = _list_both(pair.shared, n_shared, upper, lower)
    return n_own, n_shared


@step
def _list_both(cells: np.ndarray, n: int, up: tuple[int, int], down: tuple[int, int]) -> int:
    return list_cell(cells, list_cell(cells, n, up[0], up[1], 1), down[0], down[1], -1)
