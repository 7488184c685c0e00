"""q for a cost that is a sum over nodes: its marginal on each bag, on a chain or any graph."""

import numpy as np

from ...labelled import label_cost
from ...numerics.jit import inlined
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


@inlined
def _add_at(q: Masses, example: Example, b: int, side: int, amount: float) -> None:
    targets, inference, i, pair = example
    label = pair.labels[side, bag_at(inference, i, b).node]
    add_mass(q, targets.starts[i] + b, pair.states[side, b], label, amount)


@place.register(Masses)
def _place(q: Masses, example: Example) -> None:
    targets, inference, i, pair = example
    set_states(inference, i, targets.lengths[i], pair, UP)
    for b in range(targets.lengths[i]):
        _add_at(q, example, b, UP, 1.0)


@expected_value.register(Masses)
def _expected_value(q: Masses, example: Example, S: Scores, A: Shared) -> float:
    """It leaves each slot's part of f + Δ in ``q.values``."""
    targets, inference, i, _ = example
    result = 0.0
    for b in range(targets.lengths[i]):
        node, slot = bag_at(inference, i, b).node, q.heads[targets.starts[i] + b]
        while slot != END:
            state, label = q.links[slot, SOURCE], q.links[slot, TARGET]
            value = bag_score(inference, i, b, state, label, S, A)
            q.values[slot] = value + label_cost(targets, i, node, label)
            result += q.mass[slot] * q.values[slot]
            slot = q.links[slot, NEXT]
    return result


@count_expected.register(Masses)
def _count_expected(
    q: Masses, example: Example, amount: float, own: Scores, shared: Shared
) -> None:
    targets, inference, i, _ = example
    for b in range(targets.lengths[i]):
        slot = q.heads[targets.starts[i] + b]
        while slot != END:
            state, label = q.links[slot, SOURCE], q.links[slot, TARGET]
            count_bag(inference, i, b, state, label, amount * q.mass[slot], own, shared)
            slot = q.links[slot, NEXT]


@inlined
def _best_slot(q: Masses, slot: int, state: int, values: np.ndarray, sign: float) -> int:
    """Return the slot with this state and the greatest sign·value, in the list from ``slot``."""
    best = END
    while slot != END:
        is_better = best == END or sign * values[slot] > sign * values[best]
        if q.links[slot, SOURCE] == state and is_better:
            best = slot
        slot = q.links[slot, NEXT]
    return best


@weakest.register(Masses)
def _weakest(q: Masses, example: Example, S: Scores, A: Shared) -> tuple[float, float]:
    """Min-sum over the cells that carry mass."""
    targets, inference, i, pair = example
    heads, links, values = q.heads[targets.starts[i] :], q.links, q.values
    mean, least = _expected_value(q, example, S, A), 0.0
    # values[slot] += Σ over children of their least value, in the state that the slot gives them
    for b in range(targets.lengths[i] - 1, -1, -1):
        slot = heads[b]
        while slot != END:
            q.least[links[slot, SOURCE]] = np.inf
            slot = links[slot, NEXT]
        slot = heads[b]
        while slot != END:
            q.least[links[slot, SOURCE]] = min(q.least[links[slot, SOURCE]], values[slot])
            slot = links[slot, NEXT]
        parent = bag_at(inference, i, b).parent
        if parent < 0:
            least += q.least[0]
            continue
        slot = heads[parent]
        while slot != END:
            state = state_of(inference, i, b, links[slot, SOURCE], links[slot, TARGET])
            values[slot] += q.least[state]
            slot = links[slot, NEXT]
    for b in range(targets.lengths[i]):
        set_state(inference, i, b, pair, DOWN)
        slot = q.slots[DOWN, b] = _best_slot(q, heads[b], pair.states[DOWN, b], values, -1.0)
        pair.labels[DOWN, bag_at(inference, i, b).node] = links[slot, TARGET]
    return least, mean


@inlined
def _cost(example: Example, region: Region) -> float:
    """Return Δ(up) - Δ(down) in a region."""
    targets, inference, i, pair = example
    cost = 0.0
    for b in pair.members[: region.size]:
        node = bag_at(inference, i, b).node
        cost += label_cost(targets, i, node, pair.labels[UP, node])
        cost -= label_cost(targets, i, node, pair.labels[DOWN, node])
    return cost


@next_shift.register(Masses)
def _next_shift(q: Masses, example: Example, start: int) -> tuple[Region, float, float]:
    targets, inference, i, pair = example
    region, limit = next_region(inference, i, targets.lengths[i], pair, start), 1.0
    for b in pair.members[: region.size]:
        limit = min(limit, q.mass[q.slots[DOWN, b]])
    return region, _cost(example, region), limit


@move_mass.register(Masses)
def _move_mass(q: Masses, example: Example, region: Region, mass: float) -> None:
    _, _, _, pair = example
    for b in pair.members[: region.size]:
        for side, amount in ((DOWN, -mass), (UP, mass)):
            _add_at(q, example, b, side, amount)


@list_cycles.register(Masses)
def _list_cycles(q: Masses, example: Example, cycles: Cycles, n: int) -> tuple[int, bool]:
    """Each slot that is not the heaviest of its state tops a cycle with the one that is."""
    targets, inference, i, pair = example
    first, n_bags = targets.starts[i], targets.lengths[i]
    for top in range(n_bags):
        slot = head = q.heads[first + top]
        while slot != END:
            heaviest = _best_slot(q, head, q.links[slot, SOURCE], q.mass, 1.0)
            if slot != heaviest:
                q.slots[UP, top], q.slots[DOWN, top] = slot, heaviest
                _follow_heaviest(q, example, top)
                region = region_at(inference, i, n_bags, pair, top)
                if not add_cycle(cycles, n, first, q.slots, pair, region):
                    return n, False
                cycles.costs[n] = _cost(example, region)
                n += 1
            slot = q.links[slot, NEXT]
    return n, True


@inlined
def _follow_heaviest(q: Masses, example: Example, top: int) -> None:
    """Extend the two slots at a bag by the heaviest ones below, until the two sides meet."""
    targets, inference, i, pair = example
    b, end = top, min(bag_at(inference, i, top).end, targets.lengths[i])
    while b < end:
        bag, head = bag_at(inference, i, b), q.heads[targets.starts[i] + b]
        for side in range(2):
            if b > top:
                set_state(inference, i, b, pair, side)
                q.slots[side, b] = _best_slot(q, head, pair.states[side, b], q.mass, 1.0)
            pair.states[side, b] = q.links[q.slots[side, b], SOURCE]
            pair.labels[side, bag.node] = q.links[q.slots[side, b], TARGET]
        b = bag.end if q.slots[UP, b] == q.slots[DOWN, b] else b + 1
