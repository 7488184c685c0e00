"""Exact belief propagation on one example's junction tree. See ``layout`` for the terms."""

from typing import Any, NamedTuple

import numpy as np

from ...numerics.jit import step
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
from ..protocol import count, decode, decode_other, log_partition, marginalise, score
from .layout import Layout


class JunctionTree(NamedTuple):
    """A batch's `Layout`, and scratch space for its largest example."""

    n_labels: int
    own_rows: int  # of S for each clique, or 0 if they all use A
    spans: np.ndarray
    bags: np.ndarray
    cliques: np.ndarray
    maps: np.ndarray
    tables: Table
    messages: np.ndarray  # A bag's is unpadded, in row 0, with a column for each row of its table.
    choices: np.ndarray  # one for each row of the tables
    per_bag: np.ndarray  # three rows of integers, the first for the bags' states


def make_tree(layout: Layout, n_labels: int, scored_cliques: bool) -> JunctionTree:
    """Allocate scratch space."""
    rows, n_bags = layout.heights.max(initial=0), np.diff(layout.spans).max(initial=0)
    return JunctionTree(
        n_labels,
        layout.clique_height * scored_cliques,
        layout.spans,
        layout.bags,
        layout.cliques,
        layout.maps,
        padded_zeros(rows, n_labels),
        np.zeros((2, rows + LANES)),
        np.zeros(rows, np.int32),
        np.zeros((3, n_bags), np.int32),
    )


@step
def span(tree: JunctionTree, i: int) -> slice:
    """Return where an example's bags are."""
    return slice(tree.spans[i, 0], tree.spans[i, 1])


@step
def clique_cell(
    tree: JunctionTree, n_nodes: int, clique: Any, state: int, label: int
) -> tuple[int, int]:
    """Return the cell of S or A that a clique uses, given the cell of its bag's table."""
    row = tree.maps[clique.map + state, 0] + label * clique.stride
    if tree.own_rows:
        row += n_nodes + clique.number * tree.own_rows
    return row, tree.maps[clique.map + state, 1] if clique.stride else label


@step
def child_state(tree: JunctionTree, child: Any, state: int, label: int) -> int:
    """Return a bag's state, given the cell of its parent's table."""
    return tree.maps[child.map + state, 0] * tree.n_labels + label


@step
def find_states(tree: JunctionTree, bags: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Fill each bag's state under a labelling."""
    for b, bag in enumerate(bags):
        out[b] = 0
        if bag.parent >= 0:
            out[b] = child_state(tree, bag, out[bag.parent], labels[bags[bag.parent].node])


@step
def cell_score(
    tree: JunctionTree, n_nodes: int, bag: Any, state: int, label: int, S: Table, A: Table
) -> float:
    """Return the scores that belong to one cell of a bag's table: its node's and its cliques'."""
    result, B = S[bag.node, label], S if tree.own_rows else A
    for clique in tree.cliques[bag.first : bag.stop]:
        result += B[clique_cell(tree, n_nodes, clique, state, label)]
    return result


@step
def count_cell(
    tree: JunctionTree,
    n_nodes: int,
    bag: Any,
    state: int,
    label: int,
    amount: float,
    own: Table,
    shared: Table,
) -> None:
    """Add an amount to each of the cells that `cell_score` reads."""
    own[bag.node, label] += amount
    B = own if tree.own_rows else shared
    for clique in tree.cliques[bag.first : bag.stop]:
        B[clique_cell(tree, n_nodes, clique, state, label)] += amount


@step
def fill_tables(tree: JunctionTree, bags: np.ndarray, S: Table, A: Table) -> None:
    """Set every cell of the tables to its `cell_score`."""
    K, B = tree.n_labels, S if tree.own_rows else A
    for bag in bags:
        table = tree.tables[bag.row :]
        for state in range(bag.height):
            for k in range(0, K, LANES):
                store(table, state, k, load(S, bag.node, k))
        for clique in tree.cliques[bag.first : bag.stop]:
            for state in range(bag.height):
                row, column = clique_cell(tree, len(bags), clique, state, 0)
                if clique.stride:
                    for k in range(K):
                        table[state, k] += B[row + k * clique.stride, column]
                else:
                    for k in range(0, K, LANES):
                        store(table, state, k, load(table, state, k) + load(B, row, k))


@step
def count_tables(tree: JunctionTree, bags: np.ndarray, own: Table, shared: Table) -> None:
    """Fill the marginals of the nodes and cliques, given those of the bags in the tables."""
    K, B = tree.n_labels, own if tree.own_rows else shared
    clear(own)
    clear(shared)
    for bag in bags:
        table = tree.tables[bag.row :]
        for k in range(0, K, LANES):
            sums = splat(0.0)
            for state in range(bag.height):
                sums += load(table, state, k)
            store(own, bag.node, k, sums)
        for clique in tree.cliques[bag.first : bag.stop]:
            for state in range(bag.height):
                row, column = clique_cell(tree, len(bags), clique, state, 0)
                if clique.stride:
                    for k in range(K):
                        B[row + k * clique.stride, column] += table[state, k]
                else:
                    for k in range(0, K, LANES):
                        store(B, row, k, load(B, row, k) + load(table, state, k))


@step
def _send(tree: JunctionTree, bags: np.ndarray, bag: Any) -> float:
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
def _collect(tree: JunctionTree, i: int, S: Table, A: Table) -> float:
    """Leave P(label | state) in the tables, but for a factor in row 1 of the messages."""
    K, bags, tables, log_z = tree.n_labels, tree.bags[span(tree, i)], tree.tables, 0.0
    fill_tables(tree, bags, S, A)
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
def _distribute(tree: JunctionTree, i: int, S: Table, A: Table, own: Table, shared: Table) -> float:
    K, bags, tables, messages = tree.n_labels, tree.bags[span(tree, i)], tree.tables, tree.messages
    log_z = log_partition(tree, i, S, A)
    # P(state, label) = P(label | state) P(state), and the parent's marginal gives P(state)
    for bag in bags:
        for row in range(bag.row, bag.row + bag.height):
            messages[0, row] = bag.parent < 0
        for state in range(bags[bag.parent].height if bag.parent >= 0 else 0):
            at, row = bag.row + child_state(tree, bag, state, 0), bags[bag.parent].row + state
            for k in range(0, K, LANES):
                store(messages, 0, at + k, load(messages, 0, at + k) + load(tables, row, k))
        for row in range(bag.row, bag.row + bag.height):
            factor = messages[0, row] / max(messages[1, row], 1.0)
            for k in range(0, K, LANES):
                store(tables, row, k, load(tables, row, k) * factor)
    count_tables(tree, bags, own, shared)
    return log_z


@step
def _trace(tree: JunctionTree, bags: np.ndarray, start: int, labels: np.ndarray) -> None:
    """Give the bags from ``start`` on their best labels, which depend on those before."""
    states = tree.per_bag[0]
    for b in range(start, len(bags)):
        bag, best, states[b] = bags[b], 0, 0
        if bag.parent >= 0:
            states[b] = child_state(tree, bag, states[bag.parent], labels[bags[bag.parent].node])
        for k in range(tree.n_labels):
            if tree.tables[bag.row + states[b], k] > tree.tables[bag.row + states[b], best]:
                best = k
        labels[bag.node] = best


@step
def max_product(tree: JunctionTree, bags: np.ndarray, labels: np.ndarray) -> float:
    """Fill the labelling whose cells of the tables have the largest sum, and return that sum."""
    best = 0.0
    for bag in bags[::-1]:
        for row in range(bag.row, bag.row + bag.height):
            tree.messages[0, row] = row_maximum(tree.tables, row, tree.n_labels)
        best += _send(tree, bags, bag)
    _trace(tree, bags, 0, labels)
    return best


@decode.register(JunctionTree)
def _best(tree: JunctionTree, i: int, S: Table, A: Table, labels: np.ndarray) -> float:
    bags = tree.bags[span(tree, i)]
    fill_tables(tree, bags, S, A)
    return max_product(tree, bags, labels)


@decode_other.register(JunctionTree)
def _best_other(
    tree: JunctionTree, i: int, S: Table, A: Table, given: np.ndarray, labels: np.ndarray
) -> float:
    bags, best = tree.bags[span(tree, i)], decode(tree, i, S, A, labels)
    for node in range(len(bags)):
        if labels[node] != given[node]:
            return best
    # The given labelling is the best, so find the cheapest first bag to differ from it.
    regret, where, label = np.inf, 0, given[bags[0].node]
    for b, bag in enumerate(bags):
        row = tree.tables[bag.row + tree.per_bag[0, b]]
        for k in range(tree.n_labels):
            if k != given[bag.node] and row[given[bag.node]] - row[k] < regret:
                regret, where, label = row[given[bag.node]] - row[k], b, k
    labels[bags[where].node] = label
    _trace(tree, bags, where + 1, labels)
    return best - regret


@score.register(JunctionTree)
def _score(tree: JunctionTree, i: int, S: Table, A: Table, labels: np.ndarray) -> float:
    bags, states, result = tree.bags[span(tree, i)], tree.per_bag[0], 0.0
    find_states(tree, bags, labels, states)
    for b, bag in enumerate(bags):
        result += cell_score(tree, len(bags), bag, states[b], labels[bag.node], S, A)
    return result


@count.register(JunctionTree)
def _count(
    tree: JunctionTree, i: int, labels: np.ndarray, amount: float, own: Table, shared: Table
) -> None:
    bags, states = tree.bags[span(tree, i)], tree.per_bag[0]
    find_states(tree, bags, labels, states)
    for b, bag in enumerate(bags):
        count_cell(tree, len(bags), bag, states[b], labels[bag.node], amount, own, shared)
