"""Dual ascent, pass by pass: choose examples, sweep over them, measure the gap."""

from typing import Any

import numpy as np

from ..certificate import Gauge
from ..dual_point import Dual, residual, true_dual
from ..models.protocol import Model, Weights, require_tables, zero_table
from ..monitor import Monitor
from ..numerics.threads import short_calls
from ..penalty import Penalty
from ..structures.protocol import Problem
from .iterate import Iterate
from .proximal import Damping, ProximalIterate
from .sweep import sweep
from .visit import make_workspace


def ascend(
    solver: Any,
    model: Model,
    problem: Problem,
    penalty: Penalty,
    start: dict[str, Any],
    monitor: Monitor,
    seed: int,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Sweep until the monitor says to stop. Return the weights' table, and the dual variables."""
    structure, alpha, K = model.data.structure, problem.alpha, problem.n_labels
    damping = Damping(model, alpha, penalty.lam)
    # Proximal steps keep four more tables, and their audit and the pure hinge make some for a time.
    tables = 2 + 8 * damping.needed + (7 - 4 * damping.needed) * (alpha == 0)
    tables += 2 * (penalty.l1 > 0)
    require_tables(model, tables, (2 if start else 1) * (alpha > 0))
    method, dual = _restore(solver.on_truth(structure, problem), model, problem, start)
    table = model.expand(*residual(structure, problem, dual)) if start else zero_table(model)
    if damping.needed:
        centre = model.to_table(Weights(*start["weights"])) if start else zero_table(model)
        guess = start.get("objective", damping.tokens / 16)
        iterate: Iterate = ProximalIterate(model, penalty, table, damping, centre, guess)
    else:
        iterate = Iterate(model, penalty, table)

    rng, work, lengths = np.random.default_rng(seed), make_workspace(model), model.data.lengths
    rounds = model.rounds if lengths.max() > 1 else min(K, 16)  # the most shifts of q in a visit
    repeats = 2 if alpha else 4  # The pure hinge needs the most passes, so it gains the most.
    gauge, gaps = Gauge(model, problem), np.zeros(len(lengths))
    while True:
        for batch in model.batches(_sample_by_gap(gaps, rng), iterate.table, repeats):
            for span in short_calls(method.rounds * model.effort[batch.examples], K):
                if alpha < 1:  # Each round adds at most one entry to q for each token.
                    dual = Dual(
                        dual.p, dual.q.reserve(rounds * lengths[batch.examples[span]].sum())
                    )
                sweep(method, problem, dual, batch, span.start, span.stop, work, rounds)
        if alpha < 1 and model.balances:
            model.balance(problem, dual.q, iterate.table, rng)
        losses, gaps = gauge.measure(dual, iterate.update_weights())
        iterate.account(losses.sum(), gaps.sum())
        if alpha == 0 and (factor := _stretch(iterate, losses, problem.sample_weight)) > 1:
            stretched = factor * iterate.weights
            iterate.offer(stretched, *gauge.measure(dual, stretched).sum(axis=1))
        if iterate.may_drift and monitor.would_stop(iterate.bounds):
            iterate.audit(model.expand(*residual(structure, problem, dual)), gauge, dual)
        if monitor.record(iterate.bounds):
            return iterate.best, {"p": (*dual.p, *method.variables), "q": tuple(dual.q)}
        iterate.advance(monitor.tol)


def _restore(
    method: Any, model: Model, problem: Problem, start: dict[str, Any]
) -> tuple[Any, Dual]:
    """Return the point on the truth, with as much of an earlier one as this solver can use."""
    p, q = true_dual(model.data.structure, problem)
    arrays, old_p, old_q = (*p, *method.variables), start.get("p", ()), start.get("q", ())
    if len(old_p) >= len(arrays) and len(old_p[0]) == len(p.own):
        for array, old in zip(arrays, old_p):
            array[:] = old
    if old_q and len(old_q[0]) == len(q[0]):
        q = q._make(array.copy() for array in old_q)
    return method, Dual(p, q)


def _sample_by_gap(gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a pass's visits: none for a settled example, and mostly in proportion to √gap.

    This is a form of gap sampling (Osokin et al., 2016).
    """
    n, unsettled = len(gaps), gaps > 1e-6 * abs(gaps.mean())
    if not unsettled.any():
        return rng.permutation(n)
    roots = np.sqrt(np.where(unsettled, gaps, 0.0))
    shares = 0.2 * unsettled / unsettled.mean() + 0.8 * roots / roots.mean()
    # Systematic sampling: each example gets its share, rounded up or down.
    visits = np.diff(np.floor(np.cumsum(shares) + rng.random()), prepend=0).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(n), visits))


def _stretch(iterate: Iterate, losses: np.ndarray, sample_weight: np.ndarray) -> float:
    """Return a factor for the weights that should close much of the gap, or 1.

    On separable data the hinge's gap is mostly margins that fall just short of 1.
    """
    short, factors = losses > 0, 1 + np.geomspace(1e-8, 1, 40)
    hinges = np.maximum(1 - np.outer(factors, 1 - losses[short] / sample_weight[short]), 0)
    forecast = factors**2 * (iterate.latest.primal - losses.sum()) + hinges @ sample_weight[short]
    worthwhile = iterate.bounds.primal - forecast.min() > iterate.bounds.gap / 4
    return factors[forecast.argmin()] if worthwhile else 1.0
