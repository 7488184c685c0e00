"""Exact belief propagation on one example's junction tree. See ``layout`` for the terms."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...numerics.jit import ZERO, accessor, inlined, signed
from ...numerics.simd import (
    LANES,
    LOWEST,
    Table,
    exp,
    keep,
    load,
    padded_zeros,
    splat,
    store,
    total,
)
from ...numerics.tables import clear, row_maximum
from ..protocol import (
    Bag,
    Cell,
    Labels,
    Scores,
    bag_at,
    bag_score,
    clique_cell,
    count,
    count_bag,
    decode,
    decode_other,
    log_partition,
    marginalise,
    score,
    state_of,
)
from ..shared import Shared
from .layout import Forest

Record: TypeAlias = Any  # A bag or a clique: see `layout`.


class JunctionTree(NamedTuple):
    """A batch's `Forest`, and scratch space for its largest example."""

    n_labels: int
    own_rows: int  # of S for each clique, or 0 if they all use A
    clique_starts: np.ndarray  # each example's first clique, in `times`
    times: np.ndarray  # that each clique's score counts
    ranges: np.ndarray
    bags: np.ndarray
    cliques: np.ndarray
    maps: np.ndarray
    tables: Table
    messages: np.ndarray  # A bag's is unpadded, in row 0, with a column for each row of its table.
    states: np.ndarray  # one for each bag


def make_tree(
    forest: Forest,
    n_labels: int,
    scored_cliques: bool,
    clique_starts: np.ndarray,
    times: np.ndarray,
) -> JunctionTree:
    """Allocate scratch space."""
    rows, n_bags = forest.heights.max(initial=0), np.diff(forest.ranges).max(initial=0)
    return JunctionTree(
        n_labels,
        forest.clique_height if scored_cliques else 0,
        clique_starts,
        times,
        forest.ranges,
        forest.bags,
        forest.cliques,
        forest.maps,
        padded_zeros(rows, n_labels),
        np.zeros((2, rows + LANES)),
        np.zeros(n_bags, np.int32),
    )


@accessor
def bags_of(tree: JunctionTree, i: int) -> np.ndarray:
    """Return an example's bags."""
    return tree.bags[tree.ranges[i, 0] : tree.ranges[i, 1]]


@inlined
def _place(tree: JunctionTree, i: int, clique: Record, state: int, label: int) -> tuple[int, int]:
    """Return the row and column of S or A that a clique uses, given the cell of its bag's table."""
    row = tree.maps[clique.map + state, 0] + label * clique.stride
    if tree.own_rows:
        row += tree.ranges[i, 1] - tree.ranges[i, 0] + clique.number * tree.own_rows
    return row, signed(tree.maps[clique.map + state, 1] if clique.stride else label)


@inlined
def _times(tree: JunctionTree, i: int, clique: Record) -> int:
    return tree.times[tree.clique_starts[i] + clique.number]


@inlined
def child_state(tree: JunctionTree, child: Record, state: int, label: int) -> int:
    """Return a bag's state, given the cell of its parent's table."""
    return tree.maps[child.map + state, 0] * tree.n_labels + label


@bag_at.register(JunctionTree)
def _bag_at(tree: JunctionTree, i: int, b: int) -> Bag:
    bag = tree.bags[tree.ranges[i, 0] + b]
    return Bag(bag.node, bag.parent, bag.end, bag.stop - bag.first)


@state_of.register(JunctionTree)
def _state_of(tree: JunctionTree, i: int, b: int, parent_state: int, parent_label: int) -> int:
    return child_state(tree, tree.bags[tree.ranges[i, 0] + b], parent_state, parent_label)


@clique_cell.register(JunctionTree)
def _clique_cell(tree: JunctionTree, i: int, b: int, c: int, state: int, label: int) -> Cell:
    clique = tree.cliques[tree.bags[tree.ranges[i, 0] + b].first + c]
    row, column = _place(tree, i, clique, state, label)
    return Cell(tree.own_rows == 0, row, column, _times(tree, i, clique))


@inlined
def _find_state(tree: JunctionTree, bags: np.ndarray, b: int, labels: Labels) -> int:
    """Note and return a bag's state under a labelling. Its parent's must have been noted."""
    parent, tree.states[b] = bags[b].parent, 0
    if parent >= 0:
        tree.states[b] = child_state(tree, bags[b], tree.states[parent], labels[bags[parent].node])
    return tree.states[b]


@inlined
def fill_tables(tree: JunctionTree, i: int, S: Scores, A: Shared) -> None:
    """Set each cell of each bag's table to the scores of its node and its cliques."""
    K, B = tree.n_labels, S if tree.own_rows else A
    for bag in bags_of(tree, i):
        table = tree.tables[bag.row :]
        for state in range(bag.height):
            for k in range(0, K, LANES):
                store(table, state, k, load(S, bag.node, k))
        for clique in tree.cliques[bag.first : bag.stop]:
            times = float(_times(tree, i, clique))
            for state in range(bag.height):
                row, column = _place(tree, i, clique, state, ZERO)
                if clique.stride:
                    for k in range(K):
                        table[state, k] += times * B[row + k * clique.stride, column]
                else:
                    for k in range(0, K, LANES):
                        store(table, state, k, load(table, state, k) + times * load(B, row, k))


@inlined
def count_tables(tree: JunctionTree, i: int, own: Scores, shared: Shared) -> None:
    """Fill the marginals of the nodes and cliques, given those of the bags in the tables."""
    K, B = tree.n_labels, own if tree.own_rows else shared
    clear(own)
    clear(shared)
    for bag in bags_of(tree, i):
        table = tree.tables[bag.row :]
        for k in range(0, K, LANES):
            sums = splat(0.0)
            for state in range(bag.height):
                sums += load(table, state, k)
            store(own, bag.node, k, sums)
        for clique in tree.cliques[bag.first : bag.stop]:
            times = float(_times(tree, i, clique))
            for state in range(bag.height):
                row, column = _place(tree, i, clique, state, ZERO)
                if clique.stride:
                    for k in range(K):
                        B[row + k * clique.stride, column] += times * table[state, k]
                else:
                    for k in range(0, K, LANES):
                        store(B, row, k, load(B, row, k) + times * load(table, state, k))


@inlined
def _send(tree: JunctionTree, bags: np.ndarray, bag: Record) -> float:
    """Add a bag's message, less its maximum, to its parent's table. Return that maximum."""
    peak, messages = -np.inf, tree.messages
    for row in range(bag.row, bag.row + bag.height):
        peak = max(peak, messages[0, row])
    if bag.parent >= 0:
        table, lift = tree.tables[bags[bag.parent].row :], max(peak, LOWEST)
        for state in range(bags[bag.parent].height):
            at = bag.row + child_state(tree, bag, state, 0)
            for k in range(0, tree.n_labels, LANES):
                store(table, state, k, load(table, state, k) + (load(messages, 0, at + k) - lift))
    return peak


@log_partition.register(JunctionTree)
def _collect(tree: JunctionTree, i: int, S: Scores, A: Shared) -> float:
    """Leave P(label | state) in the tables, but for a factor in row 1 of the messages."""
    K, bags, tables, log_z = tree.n_labels, bags_of(tree, i), tree.tables, 0.0
    fill_tables(tree, i, S, A)
    # message[state] = log Σₖ exp(table[state, k]), once the table holds the children's messages
    for bag in bags[::-1]:
        for row in range(bag.row, bag.row + bag.height):
            peak, sums = max(row_maximum(tables, row, K), LOWEST), splat(0.0)
            for k in range(0, K, LANES):
                store(tables, row, k, keep(exp(load(tables, row, k) - peak), K - k, 0.0))
                sums += load(tables, row, k)
            tree.messages[0, row], tree.messages[1, row] = peak, total(sums)
        for row in range(bag.row, bag.row + bag.height):
            tree.messages[0, row] += np.log(tree.messages[1, row])
        log_z += _send(tree, bags, bag)
    return log_z


@marginalise.register(JunctionTree)
def _distribute(
    tree: JunctionTree, i: int, S: Scores, A: Shared, own: Scores, shared: Shared
) -> float:
    K, bags, tables, messages = tree.n_labels, bags_of(tree, i), tree.tables, tree.messages
    log_z = log_partition(tree, i, S, A)
    # P(state, label) = P(label | state) P(state), and the parent's marginal gives P(state)
    for bag in bags:
        for row in range(bag.row, bag.row + bag.height):
            messages[0, row] = 1.0 if bag.parent < 0 else 0.0
        for state in range(bags[bag.parent].height if bag.parent >= 0 else 0):
            at, row = bag.row + child_state(tree, bag, state, 0), bags[bag.parent].row + state
            for k in range(0, K, LANES):
                store(messages, 0, at + k, load(messages, 0, at + k) + load(tables, row, k))
        for row in range(bag.row, bag.row + bag.height):
            factor = messages[0, row] / max(messages[1, row], 1.0)
            for k in range(0, K, LANES):
                store(tables, row, k, load(tables, row, k) * factor)
    count_tables(tree, i, own, shared)
    return log_z


@inlined
def _trace(tree: JunctionTree, bags: np.ndarray, start: int, labels: Labels) -> None:
    """Give the bags from ``start`` on their best labels, which depend on those before."""
    for b in range(start, len(bags)):
        row, best = tree.tables[bags[b].row + _find_state(tree, bags, b, labels)], 0
        for k in range(tree.n_labels):
            if row[k] > row[best]:
                best = k
        labels[bags[b].node] = best


@inlined
def max_product(tree: JunctionTree, bags: np.ndarray, labels: Labels) -> float:
    """Fill the labelling whose cells of the tables have the largest sum, and return that sum."""
    best = 0.0
    for bag in bags[::-1]:
        for row in range(bag.row, bag.row + bag.height):
            tree.messages[0, row] = row_maximum(tree.tables, row, tree.n_labels)
        best += _send(tree, bags, bag)
    _trace(tree, bags, ZERO, labels)
    return best


@decode.register(JunctionTree)
def _best(tree: JunctionTree, i: int, S: Scores, A: Shared, labels: Labels) -> float:
    fill_tables(tree, i, S, A)
    return max_product(tree, bags_of(tree, i), labels)


@decode_other.register(JunctionTree)
def _best_other(
    tree: JunctionTree, i: int, S: Scores, A: Shared, given: Labels, labels: Labels
) -> float:
    bags, best = bags_of(tree, i), decode(tree, i, S, A, labels)
    for node in range(len(bags)):
        if labels[node] != given[node]:
            return best
    # The given labelling is the best, so find the cheapest first bag to differ from it.
    regret, where, label = np.inf, 0, given[bags[0].node]
    for b, bag in enumerate(bags):
        row = tree.tables[bag.row + tree.states[b]]
        for k in range(tree.n_labels):
            if k != given[bag.node] and row[given[bag.node]] - row[k] < regret:
                regret, where, label = row[given[bag.node]] - row[k], b, k
    labels[bags[where].node] = label
    _trace(tree, bags, where + 1, labels)
    return best - regret


@score.register(JunctionTree)
def _score(tree: JunctionTree, i: int, S: Scores, A: Shared, labels: Labels) -> float:
    bags, result = bags_of(tree, i), 0.0
    for b, bag in enumerate(bags):
        result += bag_score(tree, i, b, _find_state(tree, bags, b, labels), labels[bag.node], S, A)
    return result


@count.register(JunctionTree)
def _count(
    tree: JunctionTree, i: int, labels: Labels, amount: float, own: Scores, shared: Shared
) -> None:
    bags = bags_of(tree, i)
    for b, bag in enumerate(bags):
        state = _find_state(tree, bags, b, labels)
        count_bag(tree, i, b, state, labels[bag.node], amount, own, shared)
