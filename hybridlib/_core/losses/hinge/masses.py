"""q for a cost that is a sum over nodes: its marginal on each bag, on a chain or any graph."""

import numpy as np

from ...labelled import label_cost
from ...numerics.jit import step
from ...structures.protocol import Scores, bag_at, bag_score, count_bag, state_of
from ...structures.regions import DOWN, UP, Region, next_region, region_at, set_state, set_states
from ...structures.shared import Shared
from ..cycles import Cycles, add_cycle
from .pool import (
    END,
    NEXT,
    SOURCE,
    TARGET,
    Example,
    Pool,
    add_mass,
    count_expected,
    expected_value,
    list_cycles,
    move_mass,
    next_shift,
    place,
    weakest,
)


class Masses(Pool):
    """List b has the cells of bag b that carry mass. SOURCE is the state, and TARGET the label."""


@step
def _add_at(q: Masses, example: Example, b: int, side: int, amount: float) -> None:
    problem, inference, i, pair = example
    label = pair.labels[side, bag_at(inference, i, b).node]
    add_mass(q, problem.starts[i] + b, pair.states[side, b], label, amount)


@place.register(Masses)
def _place(q: Masses, example: Example) -> None:
    problem, inference, i, pair = example
    set_states(inference, i, problem.lengths[i], pair, UP)
    for b in range(problem.lengths[i]):
        _add_at(q, example, b, UP, 1.0)


@expected_value.register(Masses)
def _expected_value(q: Masses, example: Example, S: Scores, A: Shared) -> float:
    """It leaves each entry's part of f + Δ in ``q.values``."""
    problem, inference, i, _ = example
    result = 0.0
    for b in range(problem.lengths[i]):
        node, entry = bag_at(inference, i, b).node, q.heads[problem.starts[i] + b]
        while entry != END:
            state, label = q.links[entry, SOURCE], q.links[entry, TARGET]
            value = bag_score(inference, i, b, state, label, S, A)
            q.values[entry] = value + label_cost(problem, i, node, label)
            result += q.mass[entry] * q.values[entry]
            entry = q.links[entry, NEXT]
    return result


@count_expected.register(Masses)
def _count_expected(
    q: Masses, example: Example, amount: float, own: Scores, shared: Shared
) -> None:
    problem, inference, i, _ = example
    for b in range(problem.lengths[i]):
        entry = q.heads[problem.starts[i] + b]
        while entry != END:
            state, label = q.links[entry, SOURCE], q.links[entry, TARGET]
            count_bag(inference, i, b, state, label, amount * q.mass[entry], own, shared)
            entry = q.links[entry, NEXT]


@step
def _best_entry(q: Masses, entry: int, state: int, values: np.ndarray, sign: float) -> int:
    """Return the entry with this state and the greatest sign·value, in the list from ``entry``."""
    best = END
    while entry != END:
        is_better = best == END or sign * values[entry] > sign * values[best]
        if q.links[entry, SOURCE] == state and is_better:
            best = entry
        entry = q.links[entry, NEXT]
    return best


@weakest.register(Masses)
def _weakest(q: Masses, example: Example, S: Scores, A: Shared) -> tuple[float, float]:
    """Min-sum over the cells that carry mass."""
    problem, inference, i, pair = example
    heads, links, values = q.heads[problem.starts[i] :], q.links, q.values
    mean, least = _expected_value(q, example, S, A), 0.0
    # values[entry] += Σ over children of their least value, in the state that the entry gives them
    for b in range(problem.lengths[i] - 1, -1, -1):
        entry = heads[b]
        while entry != END:
            q.least[links[entry, SOURCE]] = np.inf
            entry = links[entry, NEXT]
        entry = heads[b]
        while entry != END:
            q.least[links[entry, SOURCE]] = min(q.least[links[entry, SOURCE]], values[entry])
            entry = links[entry, NEXT]
        parent = bag_at(inference, i, b).parent
        if parent < 0:
            least += q.least[0]
            continue
        entry = heads[parent]
        while entry != END:
            state = state_of(inference, i, b, links[entry, SOURCE], links[entry, TARGET])
            values[entry] += q.least[state]
            entry = links[entry, NEXT]
    for b in range(problem.lengths[i]):
        set_state(inference, i, b, pair, DOWN)
        entry = q.entries[DOWN, b] = _best_entry(q, heads[b], pair.states[DOWN, b], values, -1.0)
        pair.labels[DOWN, bag_at(inference, i, b).node] = links[entry, TARGET]
    return least, mean


@step
def _cost(example: Example, region: Region) -> float:
    """Return Δ(up) - Δ(down) in a region."""
    problem, inference, i, pair = example
    cost = 0.0
    for b in pair.members[: region.size]:
        node = bag_at(inference, i, b).node
        cost += label_cost(problem, i, node, pair.labels[UP, node])
        cost -= label_cost(problem, i, node, pair.labels[DOWN, node])
    return cost


@next_shift.register(Masses)
def _next_shift(q: Masses, example: Example, start: int) -> tuple[Region, float, float]:
    problem, inference, i, pair = example
    region, limit = next_region(inference, i, problem.lengths[i], pair, start), 1.0
    for b in pair.members[: region.size]:
        limit = min(limit, q.mass[q.entries[DOWN, b]])
    return region, _cost(example, region), limit


@move_mass.register(Masses)
def _move_mass(q: Masses, example: Example, region: Region, mass: float) -> None:
    _, _, _, pair = example
    for b in pair.members[: region.size]:
        for side, amount in ((DOWN, -mass), (UP, mass)):
            _add_at(q, example, b, side, amount)


@list_cycles.register(Masses)
def _list_cycles(q: Masses, example: Example, cycles: Cycles, n: int) -> tuple[int, bool]:
    """Each entry that is not the heaviest of its state tops a cycle with the one that is."""
    problem, inference, i, pair = example
    first, n_bags = problem.starts[i], problem.lengths[i]
    for top in range(n_bags):
        entry = head = q.heads[first + top]
        while entry != END:
            heaviest = _best_entry(q, head, q.links[entry, SOURCE], q.mass, 1.0)
            if entry != heaviest:
                q.entries[UP, top], q.entries[DOWN, top] = entry, heaviest
                _follow_heaviest(q, example, top)
                region = region_at(inference, i, n_bags, pair, top)
                if not add_cycle(cycles, n, first, q.entries, pair, region):
                    return n, False
                cycles.costs[n] = _cost(example, region)
                n += 1
            entry = q.links[entry, NEXT]
    return n, True


@step
def _follow_heaviest(q: Masses, example: Example, top: int) -> None:
    """Extend the two entries at a bag by the heaviest ones below, until the two sides meet."""
    problem, inference, i, pair = example
    b, end = top, min(bag_at(inference, i, top).end, problem.lengths[i])
    while b < end:
        bag, head = bag_at(inference, i, b), q.heads[problem.starts[i] + b]
        for side in range(2):
            if b > top:
                set_state(inference, i, b, pair, side)
                q.entries[side, b] = _best_entry(q, head, pair.states[side, b], q.mass, 1.0)
            pair.states[side, b] = q.links[q.entries[side, b], SOURCE]
            pair.labels[side, bag.node] = q.links[q.entries[side, b], TARGET]
        b = bag.end if q.entries[UP, b] == q.entries[DOWN, b] else b + 1
