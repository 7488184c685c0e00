"""Dual ascent, pass by pass: choose examples, sweep over them, measure the gap."""

import numpy as np

from hybridlib._core.models.linear import LinearModel
from hybridlib._core.models.protocol import Model
from hybridlib._core.monitor import Monitor
from hybridlib._core.numerics.simd import padded_zeros
from hybridlib._core.numerics.threads import THREADS, in_parallel
from hybridlib._core.objective import measure
from hybridlib._core.problem import Loss, longest, short_calls, transition_rows
from hybridlib._core.solvers import block, smo
from hybridlib._core.solvers.dual import Dual, residual
from hybridlib._core.solvers.proximal import Iterate, ProximalIterate
from hybridlib._core.structures.chain.circulation import rebalance
from hybridlib._core.structures.chain.flow import reserve
from hybridlib._core.structures.chain.inference import make_trellis
from hybridlib._core.visit import make_workspace


def ascend(
    pairwise: bool, loss: Loss, dual: Dual, iterate: Iterate, monitor: Monitor, seed: int
) -> Dual:
    """Sweep, by SMO if ``pairwise``, until the monitor says to stop. Return the dual point."""
    model, lengths, K = iterate.model, np.diff(loss.starts), loss.n_labels
    rng, work = np.random.default_rng(seed), make_workspace(loss, model.max_slots)
    sweep = smo.sweep if pairwise else block.sweep
    linear = model if isinstance(model, LinearModel) else None
    chain_rounds = 6 if linear else 3  # A kernel model repeats its visits instead.
    rounds = chain_rounds if longest(loss.starts) > 1 else min(K, 16)  # the most shifts of q
    repeats = 2 if loss.alpha else 4  # The pure hinge needs the most passes, so it gains the most.
    effort = model.effort * (smo.MOST_ROUNDS if pairwise else 1)
    gauge, gaps = _Gauge(model, loss), np.zeros(len(lengths))
    if linear and loss.alpha == 0:  # A warm start has labellings to balance, which saves a pass.
        rebalance(loss, dual.flow, linear, iterate.table, rng)
    while True:
        order = _choose(gaps, np.clip(monitor.passes_left, 0.25, 1), rng)
        for batch in model.batches(order, iterate.table, repeats):
            for span in short_calls(effort[batch.examples], K):
                if loss.alpha < 1:  # Each round adds at most one edge per token.
                    flow = reserve(dual.flow, rounds * lengths[batch.examples[span]].sum())
                    dual = dual._replace(flow=flow)
                sweep(loss, dual, batch, span.start, span.stop, work, rounds)
        if linear and loss.alpha < 1:
            rebalance(loss, dual.flow, linear, iterate.table, rng)
        losses, gaps = gauge.measure(dual, iterate.table)
        iterate.account(losses.sum(), gaps.sum())
        if loss.alpha == 0 and (stretch := _stretch(iterate, losses, loss.weights)) > 1:
            table = stretch * iterate.table
            iterate.offer(table, stretch**2 * iterate.penalty + gauge.measure(dual, table)[0].sum())
        if (
            isinstance(iterate, ProximalIterate)
            and iterate.may_drift
            and monitor.would_stop(iterate.primal, iterate.dual)
        ):
            _audit(iterate, gauge, loss, dual)
        if monitor.record(iterate.primal, iterate.dual):
            return dual
        iterate.advance(monitor.tol)


def _choose(gaps: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Return a pass's visits: none for a settled example, and mostly in proportion to √gap.

    ``size`` is the mean number of visits to an example.
    """
    n, unsettled = len(gaps), gaps > 1e-6 * abs(gaps.mean())
    if not unsettled.any():
        return rng.permutation(n)
    roots = np.sqrt(np.where(unsettled, gaps, 0.0))
    shares = size * (0.2 * unsettled / unsettled.mean() + 0.8 * roots / roots.mean())
    # Systematic sampling: each example gets its share, rounded up or down.
    visits = np.diff(np.floor(np.cumsum(shares) + rng.random()), prepend=0).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(n), visits))


def _stretch(iterate: Iterate, losses: np.ndarray, weights: np.ndarray) -> float:
    """Return a factor for the weights that should close much of the gap, or 1.

    On separable data the hinge's gap is mostly margins that fall just short of 1.
    """
    short = losses > 0
    factors = 1 + np.geomspace(1e-8, 1, 40)
    hinges = np.maximum(1 - np.outer(factors, 1 - losses[short] / weights[short]), 0)
    forecast = factors**2 * iterate.penalty + hinges @ weights[short]
    worthwhile = iterate.primal - forecast.min() > (iterate.primal - iterate.dual) / 4
    return factors[forecast.argmin()] if worthwhile else 1.0


def _share(span: slice, effort: np.ndarray, n: int) -> list[np.ndarray]:
    """Cut a run of examples into n of about equal effort."""
    done = np.cumsum(effort[span])
    cuts = np.searchsorted(done, done[-1] * np.arange(1, n) / n)
    return np.split(np.arange(span.start, span.stop), cuts)


class _Gauge:
    """Measures every example's loss and gap, sharing the work among threads."""

    def __init__(self, model: Model, loss: Loss) -> None:
        self._read, self._loss = model.read, loss
        T, K = longest(loss.starts), loss.n_labels
        self._height = transition_rows(loss.starts, K)
        threads = THREADS if len(list(short_calls(model.effort, K))) > 1 else 1
        # Starting a thread takes time, so these calls cover more examples than a sweep's do.
        self._groups = [_share(s, model.effort, threads) for s in short_calls(model.effort / 8, K)]
        self._scratch = [
            (make_trellis(T, K), padded_zeros(T, K), np.zeros(T, np.int32)) for _ in self._groups[0]
        ]

    def measure(self, dual: Dual, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, gaps = np.zeros((2, len(self._loss.weights)))
        shared = (self._loss, dual, self._read, table, table[len(table) - self._height :])
        for group in self._groups:
            parts = zip(group, self._scratch, strict=False)
            in_parallel(measure, [(*shared, *part, losses, gaps) for part in parts])
        return losses, gaps


def _audit(iterate: ProximalIterate, gauge: _Gauge, loss: Loss, dual: Dual) -> None:
    """Replace the running bounds by ones computed from scratch."""
    # At w = 0, an example's loss less its gap is its term of D.
    losses, gaps = gauge.measure(dual, np.zeros_like(iterate.table))
    table = iterate.model.expand(*residual(loss, dual))
    iterate.audit(table, np.sum(losses - gaps), lambda w: gauge.measure(dual, w)[0].sum())
