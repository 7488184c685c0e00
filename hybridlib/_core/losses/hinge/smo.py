"""SMO for the hinge, after Taskar (2004): the slides' step with g = -(f + Δ) and no entropy.

`weakest`, `next_shift` and `move_mass` are in `masses`, and for the 0/1 cost in `labellings`.
"""

import numpy as np

from ...labelled import add_costs, truth_of
from ...numerics.jit import ZERO, inlined
from ...numerics.tables import assign
from ...structures.protocol import Scores, decode, decode_other, score
from ...structures.regions import UP, set_states
from ...structures.shared import Shared
from ...visit import Visit, probe, refresh, shift
from ..cycles import QUANTUM
from .pool import Example, Pool, move_mass, next_shift, weakest

_LEFT_OVER = 0.1  # A visit ends once this share of its violation is left.
_NO_VIOLATION = 1e-12  # Less is rounding.


@inlined
def worst_rival(example: Example, S: Scores, A: Shared, spare: Scores) -> float:
    """Make UP the labelling that maximises f + Δ, and return that maximum.

    Under the 0/1 cost it is the y* of the paper's eqs. (2)-(3), unless the margin is 1 or more.
    """
    (targets, inference, i, _), rival = example, example.pair.labels[UP]
    if targets.decomposes:
        assign(spare, 1.0, S)
        add_costs(targets, i, spare)
        return decode(inference, i, spare[: len(S)], A, rival)
    y = truth_of(targets, i)
    other, truth = decode_other(inference, i, S, A, y, rival) + 1.0, score(inference, i, S, A, y)
    if truth >= other:
        for node in range(len(y)):
            rival[node] = y[node]
    return max(other, truth)


@inlined
def shift_pairs(q: Pool, rounds: int, weight: float, visit: Visit) -> float:
    """Shift q's mass from the weakest labelling in use to the strongest. Return the old gap.

    The example's weight is (1 - α)·cᵢ.
    """
    targets, work, i = visit.targets, visit.work, visit.example
    example = Example(targets, work.inference, i, work.pair)
    S, A, enough, gap = work.scores[: visit.height], visit.batch.shared, _NO_VIOLATION, 0.0
    for turn in range(rounds):
        refresh(visit)
        up = worst_rival(example, S, A, work.spare)
        down, mean = weakest(q, example, S, A)
        if turn == 0:
            gap = up - mean
        if not up - down > enough:  # The KKT conditions: all mass is where f + Δ is greatest.
            break
        enough = max(enough, _LEFT_OVER * (up - down))
        set_states(work.inference, i, targets.lengths[i], work.pair, UP)
        region, cost, limit = next_shift(q, example, ZERO)
        while region.size:
            gain, rate = probe(visit, region)
            a, b = weight * rate / 2, -(gain + cost)
            # s maximises -as² - bs, so it is the limit if a = 0. Rounding makes masses sum exactly.
            s = np.rint(min(limit, -b / (2 * a)) / QUANTUM) * QUANTUM
            if b < 0 and s > 0:
                shift(visit, region, weight * s)
                move_mass(q, example, region, s)
            region, cost, limit = next_shift(q, example, region.top + 1)
    return gap
