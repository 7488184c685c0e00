"""q for the 0/1 cost, which is no sum over nodes: a list of whole labellings."""

import numpy as np

from ...labelled import Targets, truth_of
from ...numerics.jit import ZERO, accessor, inlined
from ...structures.protocol import Labels, Scores, count, score
from ...structures.regions import DOWN, UP, Region, list_cells, set_states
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


class Labellings(Pool):
    """Each node's list has a slot for each labelling, in one order. SOURCE numbers them.

    A row of ``slots`` is a cursor, which holds one labelling's slots.
    """


@accessor
def _rewind(q: Labellings, targets: Targets, i: int, side: int) -> np.ndarray:
    """Return a cursor at an example's first labelling."""
    cursor = q.slots[side, : targets.lengths[i]]
    for node in range(len(cursor)):
        cursor[node] = q.heads[targets.starts[i] + node]
    return cursor


@inlined
def _advance(q: Labellings, cursor: np.ndarray) -> None:
    for node in range(len(cursor)):
        cursor[node] = q.links[cursor[node], NEXT]


@accessor
def _read(q: Labellings, cursor: np.ndarray, labels: Labels) -> Labels:
    for node in range(len(cursor)):
        labels[node] = q.links[cursor[node], TARGET]
    return labels[: len(cursor)]


@inlined
def _differs(labels: Labels, other: Labels) -> float:
    """Return the 0/1 cost between two labellings, over the length of the first."""
    for node in range(len(labels)):
        if labels[node] != other[node]:
            return 1.0
    return 0.0


@place.register(Labellings)
def _place(q: Labellings, example: Example) -> None:
    targets, _, i, pair = example
    for node in range(targets.lengths[i]):
        add_mass(q, targets.starts[i] + node, ZERO, pair.labels[UP, node], 1.0)


@expected_value.register(Labellings)
def _expected_value(q: Labellings, example: Example, S: Scores, A: Shared) -> float:
    """It leaves each labelling's f + Δ in ``q.values``, at the slot of its first node."""
    targets, inference, i, pair = example
    cursor, result = _rewind(q, targets, i, DOWN), 0.0
    while cursor[0] != END:
        slot = cursor[0]
        labels = _read(q, cursor, pair.labels[DOWN])
        q.values[slot] = score(inference, i, S, A, labels) + _differs(labels, truth_of(targets, i))
        result += q.mass[slot] * q.values[slot]
        _advance(q, cursor)
    return result


@count_expected.register(Labellings)
def _count_expected(
    q: Labellings, example: Example, amount: float, own: Scores, shared: Shared
) -> None:
    targets, inference, i, pair = example
    cursor = _rewind(q, targets, i, DOWN)
    while cursor[0] != END:
        slot = cursor[0]
        count(inference, i, _read(q, cursor, pair.labels[DOWN]), amount * q.mass[slot], own, shared)
        _advance(q, cursor)


@inlined
def _choose_down(q: Labellings, example: Example, values: np.ndarray, sign: float) -> int:
    """Make DOWN the labelling of greatest sign·value, and return the slot of its first node."""
    targets, inference, i, pair = example
    slot = best = q.heads[targets.starts[i]]
    while slot != END:
        if sign * values[slot] > sign * values[best]:
            best = slot
        slot = q.links[slot, NEXT]
    cursor = _rewind(q, targets, i, DOWN)
    while cursor[0] != best:
        _advance(q, cursor)
    _read(q, cursor, pair.labels[DOWN])
    set_states(inference, i, len(cursor), pair, DOWN)
    return best


@weakest.register(Labellings)
def _weakest(q: Labellings, example: Example, S: Scores, A: Shared) -> tuple[float, float]:
    mean = _expected_value(q, example, S, A)
    return q.values[_choose_down(q, example, q.values, -1.0)], mean


@next_shift.register(Labellings)
def _whole_example(q: Labellings, example: Example, start: int) -> tuple[Region, float, float]:
    targets, inference, i, pair = example
    n, y, n_cells = targets.lengths[i], truth_of(targets, i), ZERO
    if start:
        return Region(n, ZERO, ZERO), 0.0, 0.0
    for b in range(n):
        pair.members[b] = b
        n_cells = list_cells(inference, i, b, pair, n_cells)
    cost = _differs(y, pair.labels[UP]) - _differs(y, pair.labels[DOWN])
    return Region(ZERO, n, n_cells), cost, q.mass[q.slots[DOWN, 0]]


@move_mass.register(Labellings)
def _move_mass(q: Labellings, example: Example, whole: Region, mass: float) -> None:
    targets, _, i, pair = example
    cursor, up, down = _rewind(q, targets, i, UP), ZERO, q.links[q.slots[DOWN, 0], SOURCE]
    while cursor[0] != END:  # UP keeps its number if it is listed, and otherwise gets a new one.
        if not _differs(_read(q, cursor, pair.members), pair.labels[UP]):
            up = q.links[cursor[0], SOURCE]
            break
        up = max(up, q.links[cursor[0], SOURCE] + 1)
        _advance(q, cursor)
    for node in range(whole.size):
        add_mass(q, targets.starts[i] + node, down, pair.labels[DOWN, node], -mass)
        add_mass(q, targets.starts[i] + node, up, pair.labels[UP, node], mass)


@list_cycles.register(Labellings)
def _list_cycles(q: Labellings, example: Example, cycles: Cycles, n: int) -> tuple[int, bool]:
    """Each labelling forms a cycle with the heaviest."""
    targets, inference, i, pair = example
    heaviest = _choose_down(q, example, q.mass, 1.0)
    cursor = _rewind(q, targets, i, UP)
    while cursor[0] != END:
        if cursor[0] != heaviest:
            _read(q, cursor, pair.labels[UP])
            set_states(inference, i, len(cursor), pair, UP)
            whole, cost, _ = _whole_example(q, example, ZERO)
            if not add_cycle(cycles, n, targets.starts[i], q.slots, pair, whole):
                return n, False
            cycles.costs[n] = cost
            n += 1
        _advance(q, cursor)
    return n, True
