"""Inference on a chain whose transitions are 0 but for some free cells.

exp(A) is then all ones plus a sparse matrix, so a step costs K plus the free cells, and not K².
"""

import numpy as np

from ...numerics.jit import step
from ...numerics.simd import LANES, Table, exp, load, splat, store, total
from ...numerics.tables import clear
from ..protocol import decode, log_partition, marginalise
from ..shared import take_counts
from .inference import (
    SAFE_SPREAD,
    Trellis,
    absorb,
    backward_logs,
    forward_logs,
    lower_row,
    start_backward,
    trace_back,
)

_CANCELLED = 1 / 32  # A sum that fell to this share of its first term is added up again in full.


class SparseTrellis(Trellis):
    """Its ``factors`` have one row, with a column for each free cell: A there, or exp(A) - 1."""


@step
def _multiply(
    work: SparseTrellis, A: Table, side: int, vector: np.ndarray, out: np.ndarray
) -> None:
    """Set out = vector @ exp(A) for side 0, or exp(A) @ vector for side 1. Both are in row 0."""
    K, cells, sums = work.n_labels, work.free.cells, splat(0.0)
    for k in range(0, K, LANES):
        sums += load(vector, 0, k)
    for k in range(0, K, LANES):
        store(out, 0, k, splat(total(sums)))
    for n in range(len(cells)):
        out[0, cells[n, 1 - side]] += vector[0, cells[n, side]] * work.factors[0, n]
    for k in range(K):
        if out[0, k] < _CANCELLED * total(sums):
            out[0, k] = 0.0
            for j in range(K):
                weight = A[k, j] if side else A[j, k]
                out[0, k] += vector[0, j] * (np.exp(weight) if weight else 1.0)


@step
def _read_weights(work: SparseTrellis, A: Table) -> float:
    """Copy the free cells' weights, and return the spread of A."""
    low, high = 0.0, 0.0
    for n in range(len(work.free.cells)):
        weight = work.factors[0, n] = A[work.free.cells[n, 0], work.free.cells[n, 1]]
        low, high = min(low, weight), max(high, weight)
    return high - low


@step
def _forward(S: Table, A: Table, work: SparseTrellis) -> tuple[float, bool]:
    """Return log Z, and whether scaled messages sufficed or logs were needed."""
    if not _read_weights(work, A) <= SAFE_SPREAD:
        return forward_logs(S, A, work), False
    for n in range(0, len(work.free.cells), LANES):
        store(work.factors, 0, n, exp(load(work.factors, 0, n)) - 1.0)
    log_z = 0.0
    for t in range(len(S)):
        if t:
            _multiply(work, A, 0, work.forward[t - 1 :], work.incoming[t:])
        log_z += absorb(S, t, work)
        if log_z == -np.inf:
            break
    return log_z, True


@log_partition.register(SparseTrellis)
def _log_partition(work: SparseTrellis, i: int, S: Table, A: Table) -> float:
    return _forward(S, A, work)[0]


@marginalise.register(SparseTrellis)
def _forward_backward(
    work: SparseTrellis, i: int, S: Table, A: Table, nodes: Table, counts: Table
) -> float:
    K, cells, forward, ratio = work.n_labels, work.free.cells, work.forward, work.incoming
    log_z, scaled = _forward(S, A, work)
    start_backward(work, nodes, counts)
    if len(S) == 1:
        return log_z
    if not scaled:
        backward_logs(A, work, nodes, work.edges)
        take_counts(work.free, work.edges, counts)
        return log_z
    # P(j, k at t) = forward[t-1, j] exp(A[j, k]) ratio[t, k], where ratio = nodes / incoming
    for t in range(len(S) - 1, 0, -1):
        for k in range(0, K, LANES):
            store(ratio, t, k, load(nodes, t, k) / load(ratio, t, k))
        _multiply(work, A, 1, ratio[t:], nodes[t - 1 :])
        for j in range(0, K, LANES):
            store(nodes, t - 1, j, load(forward, t - 1, j) * load(nodes, t - 1, j))
        before, after = forward[t - 1], ratio[t]
        for n in range(len(cells)):
            counts[0, n] += before[cells[n, 0]] * after[cells[n, 1]]
    _read_weights(work, A)
    for n in range(0, len(cells), LANES):
        store(counts, 0, n, load(counts, 0, n) * exp(load(work.factors, 0, n)))
    return log_z


@decode.register(SparseTrellis)
def _viterbi(work: SparseTrellis, i: int, S: Table, A: Table, path: np.ndarray) -> float:
    K, cells, forward, best, top = work.n_labels, work.free.cells, work.forward, 0.0, 0
    _read_weights(work, A)
    # No transition of weight 0 beats the one from the top label, unless that one is negative.
    for t in range(len(S)):
        before, row = forward[max(t - 1, 0)], forward[t]
        clear(forward[t : t + 1])
        for n in range(len(cells) if t else 0):
            row[cells[n, 1]] = max(row[cells[n, 1]], before[cells[n, 0]] + work.factors[0, n])
        for k in range(K if t else 0):
            if A[top, k] < 0 and row[k] == 0:
                row[k] = -np.inf
                for j in range(K):
                    row[k] = max(row[k], before[j] + A[j, k])
        for k in range(0, K, LANES):
            store(forward, t, k, load(forward, t, k) + load(S, t, k))
        best += lower_row(forward, t, K)
        for k in range(K):
            top = k if row[k] == 0 else top
    trace_back(A, work, len(S), len(S), path)
    return best
