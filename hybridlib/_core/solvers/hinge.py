"""SMO steps on q, the hinge's dual variables, after Taskar (2004). Both dual solvers take them."""

from typing import Any

import numpy as np

from ..loss import worst_rival
from ..models.protocol import Batch
from ..numerics.jit import ZERO, step
from ..structures.protocol import QUANTUM, UP, Problem, move_mass, next_region, weakest
from .visit import Visit, Workspace, probe, refresh, shift


@step
def improve_q(
    problem: Problem, q: Any, batch: Batch, visit: Visit, work: Workspace, rounds: int
) -> None:
    """Shift mass from the weakest labelling in use to the strongest, a few times over."""
    i, inference, pair = visit.example, work.inference, work.pair
    S, A, enough = work.scores[: visit.length], batch.shared, 1e-12
    weight = problem.sample_weight[i] * (1 - problem.alpha)
    for _ in range(rounds):
        refresh(batch, visit, work)
        violation = worst_rival(problem, inference, i, S, A, work.spare, pair.labels[UP])
        violation -= weakest(q, problem, inference, i, S, A, pair)
        if not violation > enough:
            return
        enough, start = max(enough, 0.1 * violation), ZERO
        while True:
            region, cost, room = next_region(q, problem, inference, i, pair, start)
            if not region.size:
                break
            gain, rate = probe(batch, visit, work, region)
            mass = np.rint(min(room, (gain + cost) / (weight * rate)) / QUANTUM) * QUANTUM
            if gain + cost > 0 and mass > 0:
                shift(batch, visit, work, region, weight * mass)
                move_mass(q, problem, inference, i, pair, region, mass)
            start = region.stop
