"""The hinge's q on a graph, for a cost that is a sum over nodes: sparse marginals of the bags."""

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
    count_expected,
    expected_value,
    label_cost,
    move_mass,
    next_region,
    weakest,
)
from .inference import JunctionTree, cell_score, child_state, count_cell, find_states, span
from .regions import MEMBERS, find_both_states, find_region


class Masses(Pool):
    """An example's b-th list has the cells of bag b that carry mass. SOURCE is the state, and
    TARGET the label.
    """


def true_masses(problem: Problem, tree: JunctionTree) -> Masses:
    """Return the q that sits on the truth."""
    q = Masses.empty(problem)
    _place_on_truth(q, problem, tree)
    return q


@jit
def _place_on_truth(q: Masses, problem: Problem, tree: JunctionTree) -> None:
    for i, first in enumerate(problem.starts[: len(problem.sample_weight) if len(q.heads) else 0]):
        bags, y = tree.bags[span(tree, i)], problem.y[first:]
        find_states(tree, bags, y, tree.per_bag[0])
        for b, bag in enumerate(bags):
            add_mass(q, first + b, tree.per_bag[0, b], y[bag.node], 1.0)


@step
def _value(
    q: Masses, problem: Problem, tree: JunctionTree, i: int, b: int, entry: int, S: Table, A: Table
) -> float:
    """Return an entry's part of f + Δ."""
    bags, state, label = tree.bags[span(tree, i)], q.links[entry, SOURCE], q.links[entry, TARGET]
    cost = label_cost(problem, problem.starts[i] + bags[b].node, label)
    return cost + cell_score(tree, len(bags), bags[b], state, label, S, A)


@expected_value.register(Masses)
def _expected_value(
    q: Masses, problem: Problem, tree: JunctionTree, i: int, S: Table, A: Table
) -> float:
    result = 0.0
    for b in range(len(tree.bags[span(tree, i)])):
        entry = q.heads[problem.starts[i] + b]
        while entry != END:
            result += q.mass[entry] * _value(q, problem, tree, i, b, entry, S, A)
            entry = q.links[entry, NEXT]
    return result


@count_expected.register(Masses)
def _count_expected(
    q: Masses, problem: Problem, tree: JunctionTree, i: int, amount: float, own: Table, A: Table
) -> None:
    bags = tree.bags[span(tree, i)]
    for b, bag in enumerate(bags):
        entry = q.heads[problem.starts[i] + b]
        while entry != END:
            state, label = q.links[entry, SOURCE], q.links[entry, TARGET]
            count_cell(tree, len(bags), bag, state, label, amount * q.mass[entry], own, A)
            entry = q.links[entry, NEXT]


@weakest.register(Masses)
def _weakest(
    q: Masses, problem: Problem, tree: JunctionTree, i: int, S: Table, A: Table, pair: Pair
) -> float:
    """Min-sum over the cells that carry mass. A state's choice is its entry of least value."""
    bags, heads, values, least = (
        tree.bags[span(tree, i)],
        q.heads[problem.starts[i] :],
        tree.tables,
        0.0,
    )
    for b, bag in enumerate(bags):
        entry = heads[b]
        while entry != END:
            row = bag.row + q.links[entry, SOURCE]
            values[row, q.links[entry, TARGET]] = _value(q, problem, tree, i, b, entry, S, A)
            tree.messages[0, row], tree.choices[row] = np.inf, entry
            entry = q.links[entry, NEXT]
    for b in range(len(bags) - 1, -1, -1):
        bag, entry = bags[b], heads[b]
        while entry != END:
            row = bag.row + q.links[entry, SOURCE]
            if values[row, q.links[entry, TARGET]] < tree.messages[0, row]:
                tree.messages[0, row], tree.choices[row] = (
                    values[row, q.links[entry, TARGET]],
                    entry,
                )
            entry = q.links[entry, NEXT]
        if bag.parent < 0:
            least += tree.messages[0, bag.row]
            continue
        entry = heads[bag.parent]
        while entry != END:
            state, label = q.links[entry, SOURCE], q.links[entry, TARGET]
            message = tree.messages[0, bag.row + child_state(tree, bag, state, label)]
            values[bags[bag.parent].row + state, label] += message
            entry = q.links[entry, NEXT]
    labels, states = pair.labels[DOWN], pair.states[DOWN]
    for b, bag in enumerate(bags):
        states[b] = 0
        if bag.parent >= 0:
            states[b] = child_state(tree, bag, states[bag.parent], labels[bags[bag.parent].node])
        labels[bag.node] = q.links[tree.choices[bag.row + states[b]], TARGET]
    find_both_states(tree, bags, pair)
    return least


@next_region.register(Masses)
def _next_region(
    q: Masses, problem: Problem, tree: JunctionTree, i: int, pair: Pair, start: int
) -> tuple[Region, float, float]:
    bags, cost, room = tree.bags[span(tree, i)], 0.0, 1.0
    region = find_region(tree, bags, pair, start)
    for b in pair.states[MEMBERS, : region.size]:
        node = bags[b].node
        cost += label_cost(problem, problem.starts[i] + node, pair.labels[UP, node])
        cost -= label_cost(problem, problem.starts[i] + node, pair.labels[DOWN, node])
        room = min(room, q.mass[tree.choices[bags[b].row + pair.states[DOWN, b]]])
    return region, cost, room


@move_mass.register(Masses)
def _move_mass(
    q: Masses, problem: Problem, tree: JunctionTree, i: int, pair: Pair, region: Region, mass: float
) -> None:
    for b in pair.states[MEMBERS, : region.size]:
        for side, amount in ((DOWN, -mass), (UP, mass)):
            label = pair.labels[side, tree.bags[span(tree, i)][b].node]
            add_mass(q, problem.starts[i] + b, pair.states[side, b], label, amount)
