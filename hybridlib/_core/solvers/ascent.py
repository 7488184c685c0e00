"""Dual ascent, pass by pass: choose examples, sweep over them, measure the gap when it is due."""

import numpy as np

from ..certificate import Gauge
from ..labelled import Targets
from ..losses.log.block import Block
from ..losses.protocol import Loss, Method, Sparse, State, improve
from ..models.protocol import Batch, Weights, zero_table
from ..monitor import Monitor
from ..numerics.jit import jit
from ..numerics.simd import Table
from ..numerics.threads import short_calls
from ..visit import Workspace, begin, finish
from .balance import Balancer
from .iterate import Iterate
from .protocol import Objective
from .proximal import Damping, ProximalIterate
from .schedule import Schedule, sample_by_gap
from .stretch import stretch

# Sweeps of a batch that is dear to set up. The hinge alone needs more passes, so it gains more.
_REPEATS, _HINGE_REPEATS = 2, 4
_SMO_EFFORT = 32  # One of its visits may run inference this many times.
_MOSTLY = 0.8  # An excess that is this share of the gap ends the sweeps.


def ascend(
    method: type[Method],
    objective: Objective,
    start: State,
    monitor: Monitor,
    seed: int,
    gauge: Gauge | None = None,
) -> tuple[Table, State]:
    """Sweep until the monitor says to stop, or little is left of the gap but the gauge's excess.

    Return the weights' table, and the dual variables.
    """
    model, targets, loss, penalty, _ = objective
    damping = Damping(model, loss.smoothness, penalty.lam)
    loss, gauge = loss.start(model, targets, method, start), gauge or Gauge(model, targets)
    work, schedule, is_warm = gauge.work, Schedule(model, monitor), "weights" in start
    residual = gauge.residual(loss) if is_warm else zero_table(model)
    if damping.needed:
        centre = model.to_table(Weights(*start["weights"])) if is_warm else zero_table(model)
        iterate: Iterate = ProximalIterate(
            model, penalty, residual, damping, centre, start.get("objective")
        )
    else:
        iterate = Iterate(model, penalty, residual)

    rng, gaps = np.random.default_rng(seed), np.zeros(len(targets.lengths))
    balancer, repeats = Balancer(iterate, targets), _REPEATS if loss.smoothness else _HINGE_REPEATS
    effort = model.effort * (1 if method is Block else _SMO_EFFORT)
    while True:
        for batch in model.batches(sample_by_gap(gaps, rng), iterate.table, repeats):
            for run in short_calls(effort[batch.examples], targets.n_labels):
                if isinstance(loss, Sparse):
                    loss = loss.reserve(targets.lengths[batch.examples[run]].sum())
                _sweep(loss, targets, batch, run.start, run.stop, work, gaps)
        if model.holds_weights:
            # In the order of the data, where neighbours are alike, it would need twice the passes.
            order = rng.permutation(len(gaps))
            if isinstance(loss, Sparse):
                loss.balance(targets, work, order, balancer.balance)
        if schedule.is_due(iterate, gaps.sum()):
            losses, gaps = gauge.measure(loss, iterate.update_weights())
            primal = iterate.account(losses.sum(), gaps.sum())
            if not loss.smoothness:
                factor = stretch(losses, targets.sample_weight, primal - losses.sum())
                if factor > 1:
                    iterate.offer(factor * iterate.weights, gauge, loss)
            schedule.note(gaps.sum())
            if iterate.may_drift and monitor.would_stop(iterate.bounds):
                iterate.audit(gauge, loss)
                if objective.is_convex:  # Otherwise the weights are the last, and not the best.
                    monitor.revise(iterate.bounds)
        if monitor.record(iterate.bounds) or gauge.excess > _MOSTLY * iterate.bounds.gap:
            return iterate.best, loss.saved()
        iterate.advance(monitor.tol)


@jit
def _sweep(
    loss: Loss,
    targets: Targets,
    batch: Batch,
    start: int,
    stop: int,
    work: Workspace,
    gaps: np.ndarray,
) -> None:
    """Visit some of a batch's examples, in order, and note the gap that each had."""
    for index in range(start, stop):
        visit = begin(targets, batch, index, work)
        gap = improve(loss, visit)
        gaps[visit.example] = targets.sample_weight[visit.example] * gap
        finish(visit)
