"""Inference on a chain whose transitions are 0 but for some free cells.

exp(A) is then all ones plus a sparse matrix, so a token costs K plus the free cells, and not K².
"""

import numpy as np

from ...numerics.jit import inlined
from ...numerics.simd import LANES, exp, keep, load, splat, store, total
from ...numerics.tables import clear
from ..protocol import Labels, Scores, decode
from ..shared import Counts, Shared
from .inference import (
    Trellis,
    carry_backward,
    carry_forward,
    count_edges,
    exponentiate,
    lower_row,
    trace_back,
)

_CANCELLED = 1 / 32  # A sum that fell to this share of its first term is added up again in full.


class SparseTrellis(Trellis):
    """Its ``factors`` have one row, with a column for each free cell: A there, or exp(A) - 1."""


@inlined
def _multiply(
    work: SparseTrellis, A: Shared, side: int, vector: np.ndarray, out: np.ndarray
) -> None:
    """Set out = vector @ exp(A) for side 0, or exp(A) @ vector for side 1. Both are in row 0."""
    K, cells, sums = work.n_labels, work.free.cells, splat(0.0)
    for k in range(0, K, LANES):
        sums += load(vector, 0, k)
    for k in range(0, K, LANES):
        store(out, 0, k, keep(splat(total(sums)), K - k, 0.0))
    for n in range(len(cells)):
        out[0, cells[n, 1 - side]] += vector[0, cells[n, side]] * work.factors[0, n]
    for k in range(K):
        if out[0, k] < _CANCELLED * total(sums):
            out[0, k] = 0.0
            for j in range(K):
                weight = A[k, j] if side else A[j, k]
                out[0, k] += vector[0, j] * (np.exp(weight) if weight else 1.0)


@inlined
def _read_weights(work: SparseTrellis, A: Shared) -> float:
    """Copy the free cells' weights, and return the spread of A."""
    low, high = 0.0, 0.0
    for n in range(len(work.free.cells)):
        weight = work.factors[0, n] = A[work.free.cells[n, 0], work.free.cells[n, 1]]
        low, high = min(low, weight), max(high, weight)
    return high - low


@exponentiate.register(SparseTrellis)
def _exponentiate(work: SparseTrellis, A: Shared) -> tuple[float, float]:
    spread = _read_weights(work, A)
    for n in range(0, len(work.free.cells), LANES):
        store(work.factors, 0, n, exp(load(work.factors, 0, n)) - 1.0)
    return 0.0, spread


@carry_forward.register(SparseTrellis)
def _carry_forward(work: SparseTrellis, A: Shared, t: int) -> None:
    _multiply(work, A, 0, work.forward[t - 1 :], work.forward[t:])


@carry_backward.register(SparseTrellis)
def _carry_backward(work: SparseTrellis, A: Shared, t: int, nodes: Scores) -> None:
    _multiply(work, A, 1, work.incoming[t:], nodes[t - 1 :])


@count_edges.register(SparseTrellis)
def _count_edges(work: SparseTrellis, A: Shared, length: int, counts: Counts) -> None:
    cells = work.free.cells
    clear(counts)
    for t in range(1, length):
        before, after = work.forward[t - 1], work.incoming[t]
        for n in range(len(cells)):
            counts[0, n] += before[cells[n, 0]] * after[cells[n, 1]]
    _read_weights(work, A)
    for n in range(0, len(cells), LANES):
        store(counts, 0, n, load(counts, 0, n) * exp(load(work.factors, 0, n)))


@decode.register(SparseTrellis)
def _viterbi(work: SparseTrellis, i: int, S: Scores, A: Shared, path: Labels) -> float:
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
