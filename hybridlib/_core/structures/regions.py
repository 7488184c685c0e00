"""Where two labellings differ, in parts that can each shift mass alone.

A region starts at a bag where they have the same state and different labels, and takes in each
child whose states differ. A shift on just those bags leaves the marginal on every separator around
them as it was, so the bags still describe one distribution. On a chain it is a run of tokens.
"""

from typing import NamedTuple

import numpy as np

from ..numerics.jit import ZERO, inlined, signed
from .protocol import Cell, Inference, Structure, bag_at, clique_cell, state_of

UP, DOWN = 0, 1
# A `Cell` in an array. Each UP cell is followed by its DOWN one, whose times are negated.
CELL = np.dtype([(name, np.int32) for name in Cell._fields])


class Pair(NamedTuple):
    """Two labellings of one example, between which mass moves from DOWN to UP."""

    labels: np.ndarray  # side × node
    states: np.ndarray  # side × bag
    members: np.ndarray  # the bags of the region in hand
    cells: np.ndarray  # its φ(up) - φ(down)


def make_pair(structure: Structure) -> Pair:
    """Allocate a pair for the largest example."""
    labels, states = np.zeros((2, 2, structure.lengths.max()), np.int32)
    n_cells = 2 * (np.diff(structure.starts) + structure.shared_uses).max()
    return Pair(labels, states, np.zeros_like(labels[0]), np.zeros(n_cells, CELL))


class Region(NamedTuple):
    """How much of a pair's lists a region fills."""

    top: int  # its first bag
    size: int  # its number of members: 0 if no region is left
    n_cells: int


@inlined
def set_state(inference: Inference, i: int, b: int, pair: Pair, side: int) -> None:
    """Fill one bag's state, given its parent's state and label."""
    parent = bag_at(inference, i, b).parent
    if parent < 0:
        pair.states[side, b] = 0
    else:
        label = pair.labels[side, bag_at(inference, i, parent).node]
        pair.states[side, b] = state_of(inference, i, b, pair.states[side, parent], label)


@inlined
def set_states(inference: Inference, i: int, n_bags: int, pair: Pair, side: int) -> None:
    """Fill one side's states from its labels."""
    for b in range(n_bags):
        set_state(inference, i, b, pair, side)


@inlined
def next_region(inference: Inference, i: int, n_bags: int, pair: Pair, start: int) -> Region:
    """Return the first region whose top is bag ``start`` or a later one."""
    for top in range(start, n_bags):
        node = bag_at(inference, i, top).node
        same_state = pair.states[UP, top] == pair.states[DOWN, top]
        if same_state and pair.labels[UP, node] != pair.labels[DOWN, node]:
            return region_at(inference, i, n_bags, pair, top)
    return Region(n_bags, ZERO, ZERO)


@inlined
def region_at(inference: Inference, i: int, n_bags: int, pair: Pair, top: int) -> Region:
    """List the members and the cells of the region with this top."""
    b, end, size, n_cells = top, min(bag_at(inference, i, top).end, n_bags), ZERO, ZERO
    while b < end:
        if b > top and pair.states[UP, b] == pair.states[DOWN, b]:
            b = bag_at(inference, i, b).end
            continue
        n_cells = list_cells(inference, i, b, pair, n_cells)
        pair.members[size] = b
        size, b = size + 1, b + 1
    return Region(top, size, n_cells)


@inlined
def list_cells(inference: Inference, i: int, b: int, pair: Pair, n_cells: int) -> int:
    """List the cells of a bag's node and cliques where a pair differs. Return the new count."""
    bag = bag_at(inference, i, b)
    up, down = signed(pair.labels[UP, bag.node]), signed(pair.labels[DOWN, bag.node])
    upper, lower = Cell(False, bag.node, up, 1), Cell(False, bag.node, down, 1)
    n_cells = _list_both(pair, n_cells, upper, lower)
    for c in range(bag.n_cliques):
        upper = clique_cell(inference, i, b, c, pair.states[UP, b], up)
        lower = clique_cell(inference, i, b, c, pair.states[DOWN, b], down)
        n_cells = _list_both(pair, n_cells, upper, lower)
    return n_cells


@inlined
def _list_both(pair: Pair, n_cells: int, up: Cell, down: Cell) -> int:
    if up.row == down.row and up.column == down.column:
        return n_cells
    first, second = pair.cells[n_cells + UP], pair.cells[n_cells + DOWN]
    first.is_shared, first.row, first.column, first.times = up
    second.is_shared, second.row, second.column, second.times = down
    second.times = -down.times
    return n_cells + 2
