"""Exact inference on one chain. Where no chain has an edge, A may have no rows."""

from typing import NamedTuple

import numpy as np

from ...numerics.jit import step
from ...numerics.memory import memory_limit, require_memory
from ...numerics.simd import (
    LANES,
    LOWEST,
    Table,
    exp,
    keep,
    largest,
    load,
    maximum,
    padded_zeros,
    splat,
    store,
    total,
)
from ...numerics.tables import add, clear, row_maximum
from ..protocol import count, decode, decode_other, log_partition, marginalise, score
from ..shared import ALL_FREE, FreeCells, take_counts

# Scaled messages drop terms below e⁻⁷⁰⁰ of the largest. Transitions that spread over R can raise
# such a term by e²ᴿ at most, so up to this spread the loss stays far below rounding.
SAFE_SPREAD = 250.0


class Trellis(NamedTuple):
    """Scratch space for inference on chains up to some length."""

    n_labels: int
    forward: np.ndarray  # the forward message at each position
    incoming: np.ndarray  # its sum over the previous label, before the position's own scores
    peaks: np.ndarray  # in logs: the largest term of that sum
    factors: np.ndarray  # exp(A), followed by its transpose
    edges: np.ndarray  # their marginals, on the way to becoming counts
    free: FreeCells


def make_trellis(length: int, n_labels: int, free: FreeCells = ALL_FREE) -> Trellis:
    """Allocate scratch space for chains of up to ``length`` positions."""
    T, K = length, n_labels * (length > 1)
    if (size := 8 * (n_labels + LANES) * (8 * T + 7 * K)) > memory_limit():
        what = f"Inference on {length} tokens with {n_labels} labels"
        require_memory(size, what, "Use fewer labels, or split long sequences.")
    space = padded_zeros(3 * (T + K), n_labels)
    messages, pairs = space[: 3 * T], space[3 * T :]
    tables = messages[:T], messages[T : 2 * T], messages[2 * T :], pairs[K:], pairs[:K]
    return Trellis(n_labels, *tables, free)


@step
def lower_row(table: Table, t: int, n_labels: int) -> float:
    """Subtract a row's maximum from it, and return that maximum."""
    peak = row_maximum(table, t, n_labels)
    for k in range(0, n_labels, LANES):
        store(table, t, k, load(table, t, k) - max(peak, LOWEST))
    return peak


@step
def _transition_range(A: Table, n_labels: int) -> tuple[float, float]:
    high, low = splat(-np.inf), splat(-np.inf)
    for j in range(len(A)):
        for k in range(0, n_labels, LANES):
            high = maximum(high, keep(load(A, j, k), n_labels - k, -np.inf))
            low = maximum(low, keep(0.0 - load(A, j, k), n_labels - k, -np.inf))
    return -largest(low), largest(high)


@step
def absorb(S: Table, t: int, work: Trellis) -> float:
    """Set forward[t] ∝ exp(S[t]) incoming[t], to sum to 1. Return the log of the sum it had."""
    K, forward, sums = work.n_labels, work.forward, splat(0.0)
    peak = max(row_maximum(S, t, K), LOWEST)
    for k in range(0, K, LANES):
        message = keep(exp(load(S, t, k) - peak), K - k, 0.0)
        if t:
            message *= load(work.incoming, t, k)
        store(forward, t, k, message)
        sums += message
    scale = total(sums)
    for k in range(0, K, LANES):
        store(forward, t, k, load(forward, t, k) * (1 / scale))
    return np.log(scale) + peak


@step
def _forward_scaled(S: Table, A: Table, shift: float, work: Trellis) -> float:
    K, forward, incoming, _, factors = work[:5]
    for j in range(len(A)):
        for k in range(0, K, LANES):
            store(factors, j, k, keep(exp(load(A, j, k) - shift), K - k, 1.0))
    log_z = 0.0
    # forward[t, k] ∝ exp(S[t, k]) Σⱼ forward[t-1, j] exp(A[j, k])
    for t in range(len(S)):
        for k in range(0, K if t else 0, LANES):
            arriving = splat(0.0)
            for j in range(K):
                arriving += forward[t - 1, j] * load(factors, j, k)
            store(incoming, t, k, arriving)
        log_z += absorb(S, t, work) + (shift if t else 0.0)
        if log_z == -np.inf:
            break
    return log_z


@step
def forward_logs(S: Table, A: Table, work: Trellis) -> float:
    """Return log Z. The last row of ``forward`` ends as that position's marginals."""
    K, forward, incoming, peaks = work[:4]
    log_z = 0.0
    # forward[t, k] = S[t, k] + log Σⱼ exp(forward[t-1, j] + A[j, k]), less the row's maximum
    for t in range(len(S)):
        for k in range(0, K, LANES):
            peak, arriving = splat(0.0), splat(1.0)
            if t:
                peak, arriving = splat(LOWEST), splat(0.0)
                for j in range(K):
                    peak = maximum(peak, forward[t - 1, j] + load(A, j, k))
                for j in range(K):
                    arriving += exp(forward[t - 1, j] + load(A, j, k) - peak)
            store(peaks, t, k, peak)
            store(incoming, t, k, arriving)
        for k in range(K):
            forward[t, k] = S[t, k] + peaks[t, k] + np.log(incoming[t, k])
        log_z += lower_row(forward, t, K)
    last, sums = len(S) - 1, splat(0.0)
    for k in range(0, K, LANES):
        sums += keep(exp(load(forward, last, k)), K - k, 0.0)
    for k in range(0, K, LANES):
        store(forward, last, k, keep(exp(load(forward, last, k)), K - k, 0.0) / total(sums))
    return log_z + np.log(total(sums))


@step
def _forward(S: Table, A: Table, work: Trellis) -> tuple[float, bool]:
    """Return log Σ_y exp f(y), and whether scaled messages sufficed or logs were needed."""
    if len(S) == 1:
        A = A[:0]
    low, high = _transition_range(A, work.n_labels)
    if high - low <= SAFE_SPREAD:
        return _forward_scaled(S, A, high, work), True
    return forward_logs(S, A, work), False


@step
def start_backward(work: Trellis, nodes: Table, edges: Table) -> None:
    """Set the marginals to 0, but for the last position's."""
    last = len(nodes) - 1
    clear(nodes)
    clear(edges)
    add(nodes[last:], 1.0, work.forward[last : last + 1])


@step
def _backward_scaled(work: Trellis, nodes: Table, edges: Table) -> None:
    K, forward, ratio, _, factors = work[:5]
    for j in range(K):
        for k in range(K):
            factors[K + k, j] = factors[j, k]
    # P(j, k at t) = forward[t-1, j] exp(A[j, k]) ratio[t, k], where ratio = nodes / incoming
    for t in range(len(nodes) - 1, 0, -1):
        for k in range(0, K, LANES):
            store(ratio, t, k, load(nodes, t, k) / load(ratio, t, k))
        for j in range(0, K, LANES):
            leaving = splat(0.0)
            for k in range(K):
                leaving += ratio[t, k] * load(factors, K + k, j)
            store(nodes, t - 1, j, load(forward, t - 1, j) * leaving)
    for j in range(K):
        for k in range(0, K, LANES):
            pairs = splat(0.0)
            for t in range(1, len(nodes)):
                pairs += forward[t - 1, j] * load(ratio, t, k)
            store(edges, j, k, pairs * load(factors, j, k))


@step
def backward_logs(A: Table, work: Trellis, nodes: Table, edges: Table) -> None:
    """Fill the marginals backwards from the last position's, and those of the edges."""
    K, forward, incoming, peaks = work[:4]
    clear(edges)
    # P(j, k at t) = nodes[t, k] exp(forward[t-1, j] + A[j, k] - peaks[t, k]) / incoming[t, k]
    for t in range(len(nodes) - 1, 0, -1):
        for j in range(K):
            leaving = splat(0.0)
            for k in range(0, K, LANES):
                share = exp(forward[t - 1, j] + load(A, j, k) - load(peaks, t, k))
                pairs = load(nodes, t, k) * share / maximum(load(incoming, t, k), 1.0)
                store(edges, j, k, load(edges, j, k) + pairs)
                leaving += pairs
            nodes[t - 1, j] = total(leaving)


@log_partition.register(Trellis)
def _log_partition(work: Trellis, i: int, S: Table, A: Table) -> float:
    return _forward(S, A, work)[0]


@marginalise.register(Trellis)
def _forward_backward(
    work: Trellis, i: int, S: Table, A: Table, nodes: Table, counts: Table
) -> float:
    log_z, scaled = _forward(S, A, work)
    last = len(S) - 1
    start_backward(work, nodes, counts)
    if last and scaled:
        _backward_scaled(work, nodes, work.edges)
    elif last:
        backward_logs(A, work, nodes, work.edges)
    if last:
        take_counts(work.free, work.edges, counts)
    return log_z


@score.register(Trellis)
def _score(work: Trellis, i: int, S: Table, A: Table, path: np.ndarray) -> float:
    result = S[0, path[0]]
    for t in range(1, len(S)):
        result += S[t, path[t]] + A[path[t - 1], path[t]]
    return result


@count.register(Trellis)
def _count(
    work: Trellis, i: int, path: np.ndarray, amount: float, nodes: Table, edges: Table
) -> None:
    for t in range(len(nodes)):
        nodes[t, path[t]] += amount
        if t:
            edges[path[t - 1], path[t]] += amount


@step
def trace_back(A: Table, work: Trellis, stop: int, length: int, path: np.ndarray) -> None:
    """Fill path[:stop] with the best labels that lead to path[stop], or to the chain's end."""
    for t in range(stop - 1, -1, -1):
        best, label = -np.inf, 0
        for j in range(work.n_labels):
            value = work.forward[t, j] + (A[j, path[t + 1]] if t + 1 < length else 0.0)
            if value > best:
                best, label = value, j
        path[t] = label


@decode.register(Trellis)
def _viterbi(work: Trellis, i: int, S: Table, A: Table, path: np.ndarray) -> float:
    K, forward, best = work.n_labels, work.forward, 0.0
    # forward[t, k] = S[t, k] + maxⱼ (forward[t-1, j] + A[j, k]), less the row's maximum
    for t in range(len(S)):
        for k in range(0, K, LANES):
            arriving = splat(-np.inf if t else 0.0)
            for j in range(K if t else 0):
                arriving = maximum(arriving, forward[t - 1, j] + load(A, j, k))
            store(forward, t, k, arriving + load(S, t, k))
        best += lower_row(forward, t, K)
    trace_back(A, work, len(S), len(S), path)
    return best


@decode_other.register(Trellis)
def _best_other(
    work: Trellis, i: int, S: Table, A: Table, given: np.ndarray, path: np.ndarray
) -> float:
    T, best = len(S), decode(work, i, S, A, path)
    for t in range(T):
        if path[t] != given[t]:
            return best
    # The given labelling is the best, so find the cheapest last position to differ from it.
    regret, where, label = np.inf, T - 1, given[T - 1]
    for t in range(T):
        for j in range(work.n_labels):
            loss = work.forward[t, given[t]] - work.forward[t, j]
            if t + 1 < T:
                loss += A[given[t], given[t + 1]] - A[j, given[t + 1]]
            if j != given[t] and loss < regret:
                regret, where, label = loss, t, j
    path[where] = label
    trace_back(A, work, where, T, path)
    return best - regret
