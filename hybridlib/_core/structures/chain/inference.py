# mypy: disable-error-code="empty-body"
"""Exact inference on one chain. Where no chain has an edge, A may have no rows."""

from typing import NamedTuple

import numpy as np

from ...numerics.jit import ZERO, generic, inlined, signed
from ...numerics.memory import memory_limit, require_memory
from ...numerics.simd import (
    LANES,
    LOWEST,
    Table,
    Vector,
    exp,
    keep,
    largest,
    load,
    load_like,
    maximum,
    padded_zeros,
    splat,
    store,
    total,
)
from ...numerics.tables import along_row, assign, clear, combine, row_maximum
from ..protocol import (
    Bag,
    Cell,
    Labels,
    Scores,
    bag_at,
    clique_cell,
    count,
    decode,
    decode_other,
    log_partition,
    marginalise,
    score,
    state_of,
)
from ..shared import ALL_FREE, Counts, FreeCells, Shared, take_counts

# Scaled messages drop terms below e⁻⁷⁰⁰. Transitions that spread over R can raise such a term by
# e²ᴿ at most, so up to this spread the loss stays far below rounding, even after some drift.
_SAFE_SPREAD = 250.0
_DRIFT = 1e30  # A message is scaled back to 1 only once it is this far off, since dividing is slow.
_BEYOND_ANY_CHAIN = 2**62


class Trellis(NamedTuple):
    """Scratch space for inference on chains up to some length."""

    n_labels: int
    forward: Table  # the forward message at each position
    # In logs, that message's sum over the previous label, before the position's own scores.
    # Scaled, the factor for those scores, and afterwards its product with the backward message.
    incoming: Table
    peaks: Table  # in logs: the largest term of that sum
    factors: Table  # exp(A), followed by its transpose
    edges: Shared  # their marginals, on the way to becoming counts
    free: FreeCells


class Viterbi(NamedTuple):
    """The part of a `Trellis` that decoding uses."""

    n_labels: int
    forward: Table


def make_trellis(length: int, n_labels: int, free: FreeCells = ALL_FREE) -> Trellis:
    """Allocate scratch space for chains of up to ``length`` positions."""
    T, K = length, n_labels if length > 1 else 0
    if (size := 8 * (n_labels + LANES) * (8 * T + 7 * K)) > memory_limit():
        what = f"Inference on {length} tokens with {n_labels} labels"
        require_memory(size, what, "Use fewer labels, or split long sequences.")
    space = padded_zeros(3 * (T + K), n_labels)
    messages, pairs = space[: 3 * T], space[3 * T :]
    tables = messages[:T], messages[T : 2 * T], messages[2 * T :], pairs[K:], pairs[:K]
    return Trellis(n_labels, *tables, free)


@inlined
def lower_row(table: Table, t: int, n_labels: int) -> float:
    """Subtract a row's maximum from it, and return that maximum."""
    peak = row_maximum(table, t, n_labels)
    for k in range(0, n_labels, LANES):
        store(table, t, k, load(table, t, k) - max(peak, LOWEST))
    return peak


@generic
def exponentiate(work: Trellis, A: Shared) -> tuple[float, float]:
    """Make ``factors`` stand for exp(A - shift). Return the shift, and the spread of A."""


@generic
def carry_forward(work: Trellis, A: Shared, t: int) -> None:
    """Set forward[t] = forward[t-1] @ exp(A - shift)."""


@generic
def carry_backward(work: Trellis, A: Shared, t: int, nodes: Scores) -> None:
    """Set nodes[t-1] = exp(A - shift) @ incoming[t]."""


@generic
def count_edges(work: Trellis, A: Shared, length: int, counts: Counts) -> None:
    """Fill Σₜ P(j, k at t) = Σₜ forward[t-1, j] exp(A[j, k] - shift) incoming[t, k]."""


@exponentiate.register(Trellis)
def _exponentiate(work: Trellis, A: Shared) -> tuple[float, float]:
    K, factors, high, low = work.n_labels, work.factors, splat(-np.inf), splat(-np.inf)
    for j in range(K):
        for k in range(0, K, LANES):
            high = maximum(high, keep(load(A, j, k), K - k, -np.inf))
            low = maximum(low, keep(0.0 - load(A, j, k), K - k, -np.inf))
    shift = largest(high)
    for j in range(K):
        for k in range(0, K, LANES):
            store(factors, j, k, keep(exp(load(A, j, k) - shift), K - k, 0.0))
    transposed = factors[K:]
    for j in range(K):
        for k in range(K):
            transposed[k, j] = factors[j, k]
    return shift, shift + largest(low)


@carry_forward.register(Trellis)
def _carry_forward(work: Trellis, A: Shared, t: int) -> None:
    before = work.forward[t - 1, : work.n_labels]
    combine(A.shape[1], before, work.factors, work.forward, t)


@carry_backward.register(Trellis)
def _carry_backward(work: Trellis, A: Shared, t: int, nodes: Scores) -> None:
    K = work.n_labels
    combine(A.shape[1], work.incoming[t, :K], work.factors[K:], nodes, t - 1)


@count_edges.register(Trellis)
def _count_edges(work: Trellis, A: Shared, length: int, counts: Counts) -> None:
    edges = work.edges
    for j in range(work.n_labels):
        combine(A.shape[1], work.forward[: length - 1, j], work.incoming[1:], edges, j)
        for k in range(0, A.shape[1], LANES):
            store(edges, j, k, load(edges, j, k) * load(work.factors, j, k))
    take_counts(work.free, edges, counts)


@inlined
def _forward_scaled(S: Scores, A: Shared, shift: float, work: Trellis) -> float:
    """Return log Z. The last row of ``forward`` ends as that position's marginals."""
    K, forward, factor = work.n_labels, work.forward, work.incoming
    log_z = shift * (len(S) - 1)
    # factor[t] ∝ exp(S[t]). In a loop of their own, the exponentials overlap in the processor.
    for t in range(len(S)):
        peak = max(row_maximum(S, t, K), LOWEST)
        log_z += peak
        for k in range(0, K, LANES):
            store(factor, t, k, keep(exp(load(S, t, k) - peak), K - k, 0.0))
    # forward[t, k] = factor[t, k] Σⱼ forward[t-1, j] exp(A[j, k] - shift)
    for t in range(len(S)):
        if t:
            carry_forward(work, A, t)
        sums = splat(0.0)
        for k in range(0, K, LANES):
            message = load(factor, t, k) * load(forward, t, k) if t else load(factor, t, k)
            store(forward, t, k, message)
            sums += message
        size = total(sums)
        if size == 0:
            return -np.inf
        if t == len(S) - 1 or not 1 / _DRIFT < size < _DRIFT:
            log_z += np.log(size)
            for k in range(0, K, LANES):
                store(forward, t, k, load(forward, t, k) * (1 / size))
                store(factor, t, k, load(factor, t, k) * (1 / size))
    return log_z


@inlined
def _backward_scaled(A: Shared, work: Trellis, nodes: Scores) -> None:
    """Fill the marginals of all but the last position. Multiply ``incoming`` by the messages."""
    forward, incoming = work.forward, work.incoming
    # backward[t-1, j] = Σₖ exp(A[j, k] - shift) factor[t, k] backward[t, k]
    for t in range(len(nodes) - 1, 0, -1):
        carry_backward(work, A, t, nodes)
        for k in range(0, A.shape[1], LANES):
            backward = load(nodes, t - 1, k)
            store(incoming, t - 1, k, load(incoming, t - 1, k) * backward)
            store(nodes, t - 1, k, load(forward, t - 1, k) * backward)


@inlined
def forward_logs(S: Scores, A: Shared, work: Trellis) -> float:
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


@inlined
def _forward(S: Scores, A: Shared, work: Trellis) -> tuple[float, bool]:
    """Return log Σ_y exp f(y), and whether scaled messages sufficed or logs were needed."""
    shift, spread = exponentiate(work, A) if len(S) > 1 else (0.0, 0.0)
    if spread <= _SAFE_SPREAD:
        return _forward_scaled(S, A, shift, work), True
    return forward_logs(S, A, work), False


@inlined
def backward_logs(A: Shared, work: Trellis, nodes: Scores, edges: Shared) -> None:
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
def _log_partition(work: Trellis, i: int, S: Scores, A: Shared) -> float:
    return _forward(S, A, work)[0]


@marginalise.register(Trellis)
def _forward_backward(
    work: Trellis, i: int, S: Scores, A: Shared, nodes: Scores, counts: Counts
) -> float:
    log_z, scaled = _forward(S, A, work)
    last = len(S) - 1
    assign(nodes[last:], 1.0, work.forward[last : last + 1])
    if not last:
        clear(counts)
    elif scaled:
        _backward_scaled(A, work, nodes)
        count_edges(work, A, len(S), counts)
    else:
        clear(nodes[:last])
        backward_logs(A, work, nodes, work.edges)
        take_counts(work.free, work.edges, counts)
    return log_z


@score.register(Trellis)
def _score(work: Trellis, i: int, S: Scores, A: Shared, path: Labels) -> float:
    result = S[0, path[0]]
    for t in range(1, len(S)):
        result += S[t, path[t]] + A[path[t - 1], path[t]]
    return result


@count.register(Trellis)
def _count(
    work: Trellis, i: int, path: Labels, amount: float, nodes: Scores, edges: Shared
) -> None:
    for t in range(len(nodes)):
        nodes[t, path[t]] += amount
        if t:
            edges[path[t - 1], path[t]] += amount


@inlined
def trace_back(A: Shared, work: Trellis | Viterbi, stop: int, length: int, path: Labels) -> None:
    """Fill path[:stop] with the best labels that lead to path[stop], or to the chain's end."""
    for t in range(stop - 1, -1, -1):
        best, label = -np.inf, 0
        for j in range(work.n_labels):
            value = work.forward[t, j] + (A[j, path[t + 1]] if t + 1 < length else 0.0)
            if value > best:
                best, label = value, j
        path[t] = label


@along_row
def _best_arrival(zero: Vector, k: int, S: Scores, A: Shared, work: Trellis, t: int) -> None:
    """Set forward[t] = S[t] + maxⱼ (forward[t-1, j] + A[j])."""
    before, best = work.forward[t - 1], zero - np.inf
    for j in range(work.n_labels):
        best = maximum(best, before[j] + load_like(A, j, k, zero))
    store(work.forward, t, k, best + load_like(S, t, k, zero))


@decode.register(Trellis)
def _viterbi(work: Trellis | Viterbi, i: int, S: Scores, A: Shared, path: Labels) -> float:
    assign(work.forward, 1.0, S[:1])
    best = lower_row(work.forward, ZERO, work.n_labels)
    for t in range(1, len(S)):
        _best_arrival(S.shape[1], S, A, work, t)
        best += lower_row(work.forward, t, work.n_labels)
    trace_back(A, work, len(S), len(S), path)
    return best


@decode.register(Viterbi)
def _viterbi_alone(work: Viterbi, i: int, S: Scores, A: Shared, path: Labels) -> float:
    return _viterbi(work, i, S, A, path)


@decode_other.register(Trellis)
def _best_other(work: Trellis, i: int, S: Scores, A: Shared, given: Labels, path: Labels) -> float:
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


@bag_at.register(Trellis)
def _bag_at(work: Trellis, i: int, t: int) -> Bag:
    return Bag(signed(t), t - 1, _BEYOND_ANY_CHAIN, min(t, 1))


@state_of.register(Trellis)
def _state_of(work: Trellis, i: int, t: int, parent_state: int, parent_label: int) -> int:
    return parent_label


@clique_cell.register(Trellis)
def _transition(work: Trellis, i: int, t: int, c: int, state: int, label: int) -> Cell:
    return Cell(True, signed(state), signed(label), 1)
