"""The slides' solver: shift p's mass between the two labellings that most violate the KKT rule.

At the optimum g(y) = log p(y) - f(y) is the same for every labelling. On a chain p is Markov, held
as the logs of its edge marginals, so that Viterbi finds both extremes of g. A shift between whole
labellings stalls, so each maximal run of positions where the two differ gets its own.
"""

from typing import NamedTuple

import numpy as np

from ..dual_point import Marginals
from ..models.protocol import Batch
from ..numerics.jit import ZERO, step
from ..numerics.memory import require_memory
from ..numerics.simd import LANES, exp, keep, load, maximum, padded, splat, store, total
from ..numerics.tables import clear
from ..structures.chain.flow import next_run
from ..structures.chain.inference import row_maximum
from ..structures.protocol import DOWN, UP, Problem, Structure
from .sweep import improve_p
from .visit import Visit, Workspace, probe, refresh, shift

_MOST_ROUNDS = 32  # of shifts of p in one visit
# SMO needs p > 0 everywhere. It starts from the truth with this log mass on each other label,
# which is too little to show in the weights.
_LOG_TRACE = -80.0


class Smo(NamedTuple):
    """See ``Block``."""

    logs: np.ndarray  # of p's marginal on the edge into each token
    terms: np.ndarray  # scratch space for the line search

    @classmethod
    def on_truth(cls, structure: Structure, problem: Problem) -> "Smo":
        y, starts = problem.y[: len(problem.y) * (problem.alpha > 0)], problem.starts
        shape = len(y), max(structure.shared_rows, 1), padded(problem.n_labels)
        require_memory(8.0 * np.prod(shape), "The marginals that SMO keeps", 'Use solver="auto".')
        logs, before = np.full(shape, 2 * _LOG_TRACE), np.roll(y, 1)
        before[starts[starts < len(y)]] = 0
        logs[np.arange(len(y)), :, y] -= _LOG_TRACE
        logs[np.arange(len(y)), before] -= _LOG_TRACE
        return cls(logs, np.zeros((np.diff(starts).max(), 2, 2)))

    @property
    def rounds(self) -> int:
        return _MOST_ROUNDS

    @property
    def variables(self) -> tuple[np.ndarray, ...]:
        return (self.logs,)


@step
def _log_add(a: float, b: float) -> tuple[float, float]:
    """Return log(eᵃ + eᵇ), and eᵇ's share of the sum."""
    ratio = np.exp(-abs(a - b))
    return max(a, b) + np.log1p(ratio), (1.0 if b > a else ratio) / (1 + ratio)


@step
def _log_row_sum(table: np.ndarray, j: int, n_labels: int) -> float:
    peak, sums = row_maximum(table, j, n_labels), splat(0.0)
    for k in range(0, n_labels, LANES):
        sums += keep(exp(load(table, j, k) - peak), n_labels - k, 0.0)
    return peak + np.log(total(sums))


@step
def _normalise(pairs: np.ndarray, K: int, log_nodes: np.ndarray, sums_of: np.ndarray) -> None:
    """Make each edge's rows sum to the previous node's marginal, and fill the log marginals.

    Rounding would otherwise leave small masses out of balance, and stall the choice of pairs.
    """
    for t in range(len(pairs)):
        for j in range(K if t else 1):
            excess = _log_row_sum(pairs[t], j, K) - (log_nodes[t - 1, j] if t else 0.0)
            for k in range(0, K, LANES):
                store(pairs[t], j, k, load(pairs[t], j, k) - excess)
        for k in range(0, K, LANES):
            peak, sums = load(pairs[t], 0, k), splat(0.0)
            for j in range(K if t else 0):
                peak = maximum(peak, load(pairs[t], j, k))
            for j in range(K if t else 0):
                sums += exp(load(pairs[t], j, k) - peak)
            store(log_nodes, t, k, peak)
            store(sums_of, t, k, sums)
        for k in range(K if t else 0):
            log_nodes[t, k] += np.log(sums_of[t, k])


@step
def _extreme_g(
    pairs: np.ndarray, S: np.ndarray, A: np.ndarray, side: int, work: Workspace
) -> float:
    """Fill the labelling of least g (side UP) or greatest g (side DOWN), and return its g."""
    K, sign, log_nodes = work.inference.n_labels, 1.0 if side == UP else -1.0, work.spare
    values, pointers, label, least = work.pair.values, work.pair.pointers, 0, np.inf
    for t in range(len(S)):
        least = np.inf
        for k in range(K):
            best, pointers[t, k] = np.inf if t else sign * pairs[0, 0, k], 0
            for j in range(K if t else 0):
                g = pairs[t, j, k] - log_nodes[t - 1, j] - A[j, k]
                if values[(t - 1) % 2, j] + sign * g < best:
                    best, pointers[t, k] = values[(t - 1) % 2, j] + sign * g, j
            values[t % 2, k] = best - sign * S[t, k]
            if values[t % 2, k] < least:
                label, least = k, values[t % 2, k]
    for t in range(len(S) - 1, -1, -1):
        work.pair.labels[side, t], label = label, pointers[t, label]
    return sign * least


@step
def _slope(terms: np.ndarray, moved: float, left: float) -> tuple[float, float, float]:
    """Return dH/ds, and its derivatives in ``moved`` = log s and ``left`` = log(bottleneck - s).

    H is the junction-tree entropy: -Σ edge · log(edge / its row's sum). ``terms`` holds the logs of
    what the shift leaves untouched in the run's edges and, after the first, in their rows' sums.
    """
    slope, by_moved, by_left = 0.0, 0.0, 0.0
    for t in range(len(terms)):
        for part in range(2 if t else 1):
            sign = -1.0 if part else 1.0
            up, up_share = _log_add(terms[t, UP, part], moved)
            down, down_share = _log_add(terms[t, DOWN, part], left)
            slope += sign * (down - up)
            by_moved -= sign * up_share
            by_left += sign * down_share
    return slope, by_moved, by_left


@step
def _line_search(
    terms: np.ndarray, bottleneck: float, gain: float, rate: float, violation: float
) -> tuple[float, float]:
    """Solve gain - rate·s + dH/ds = 0 by safeguarded Newton; return log s and log(bottleneck - s).

    The variable is z = logit(s / bottleneck), in which both ends keep their precision.
    """
    smallest, mass = terms[0, UP, 0], np.exp(bottleneck)
    for t in range(1, len(terms)):
        smallest = min(smallest, terms[t, UP, 0])
    # Start from the lesser of two answers: without the quadratic term, and without the entropy.
    z = violation + np.log(-np.expm1(-violation)) + smallest - _log_add(smallest, bottleneck)[0]
    if violation < rate * mass:
        z = min(z, np.log(violation / (rate * mass - violation)))
    low, high, moved, left = -np.inf, np.inf, -np.inf, bottleneck
    for _ in range(60):
        softplus, fraction = _log_add(0.0, z)
        moved, left = bottleneck + z - softplus, bottleneck - softplus
        slope, by_moved, by_left = _slope(terms, moved, left)
        slope += gain - rate * mass * fraction
        if abs(slope) < 0.02 * min(violation, 1.0):
            break
        low, high = (z, high) if slope > 0 else (low, z)
        bend = (rate * mass * fraction - by_moved) * (1 - fraction) + by_left * fraction
        z += slope / max(bend, abs(slope) / (abs(slope) + 4))
        if not low < z < high:
            z = (low + high) / 2
    return moved, left


@step
def _pair_step(
    pairs: np.ndarray,
    K: int,
    paths: np.ndarray,
    terms: np.ndarray,
    start: int,
    stop: int,
    gain: float,
    rate: float,
) -> float:
    """Move the best amount of mass along the edges from ``start`` to ``stop``, and return it."""
    terms = terms[: stop - start]
    bottleneck, violation = 0.0, gain
    for t in range(start, stop):
        for side in range(2):
            j, k, term = paths[side, t - 1] if t else 0, paths[side, t], terms[t - start, side]
            term[0] = pairs[t, j, k]
            violation += term[0] if side == DOWN else -term[0]
            if t > start:
                pairs[t, j, k] = -np.inf
                term[1] = _log_row_sum(pairs[t], j, K)
                pairs[t, j, k] = term[0]
                violation -= (1 if side == DOWN else -1) * _log_add(term[0], term[1])[0]
        bottleneck = min(bottleneck, terms[t - start, DOWN, 0])
    if not violation > 1e-12:
        return 0.0
    for t in range(len(terms)):
        excess = terms[t, DOWN, 0] - bottleneck
        terms[t, DOWN, 0] += np.log(-np.expm1(-excess)) if excess > 0 else -np.inf
        for side in range(2 if t else 0):
            terms[t, side, 1] = _log_add(terms[t, side, 0], terms[t, side, 1])[0]
    logs = _line_search(terms, bottleneck, gain, rate, violation)
    for t in range(start, stop):
        for side in range(2):
            j, k = paths[side, t - 1] if t else 0, paths[side, t]
            pairs[t, j, k] = _log_add(terms[t - start, side, 0], logs[side])[0]
    return np.exp(logs[UP])


@step
def _summarise(
    pairs: np.ndarray, K: int, p: Marginals, visit: Visit, log_nodes: np.ndarray
) -> None:
    """Write the node marginals, summed edge marginals and entropy that the gap is computed from."""
    edges, entropy = p.shared[visit.example], 0.0
    clear(edges)
    for t in range(len(pairs)):
        for k in range(0, K, LANES):
            store(p.own, visit.first + t, k, keep(exp(load(log_nodes, t, k)), K - k, 0.0))
            for j in range(K if t else 1):
                mass = keep(exp(load(pairs[t], j, k)), K - k, 0.0)
                before = log_nodes[t - 1, j] if t else 0.0
                entropy += total(mass * (before - load(pairs[t], j, k)))
                if t:
                    store(edges, j, k, load(edges, j, k) + mass)
    p.entropy[visit.example] = entropy


@improve_p.register(Smo)
def _shift_pairs(
    smo: Smo, problem: Problem, p: Marginals, batch: Batch, visit: Visit, work: Workspace
) -> None:
    K, T, A, labels = problem.n_labels, visit.length, batch.shared, work.pair.labels
    pairs = smo.logs[visit.first : visit.first + T]
    weight, enough = problem.sample_weight[visit.example] * problem.alpha, 1e-10
    for rounds_left in range(min(2 * K, _MOST_ROUNDS), -1, -1):
        _normalise(pairs, K, work.spare, work.inference.incoming)
        refresh(batch, visit, work)
        S, violation = work.scores[:T], 0.0
        for side in range(2):
            violation = _extreme_g(pairs, S, A, side, work) - violation
        if not (rounds_left and violation > enough):
            break
        enough = max(enough, 0.1 * min(violation, 1.0))
        run = next_run(work.pair, labels, ZERO, T)
        while run.start < run.stop:
            gain, rate = probe(batch, visit, work, run)
            mass = _pair_step(pairs, K, labels, smo.terms, run.start, run.stop, gain, weight * rate)
            shift(batch, visit, work, run, weight * mass)
            run = next_run(work.pair, labels, run.stop, T)
    _summarise(pairs, K, p, visit, work.spare)
