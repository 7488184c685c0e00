"""Inference on batches of sequences, from plain score tables.

S has a row per token, and sequence i is rows ``starts[i]`` to ``starts[i + 1]``. A is labels by
labels. A score of -inf forbids a label or a pair.
"""

from functools import partial

import numpy as np

from hybridlib._core.numerics.jit import jit
from hybridlib._core.numerics.memory import require_memory
from hybridlib._core.numerics.simd import padded_copy, padded_zeros
from hybridlib._core.structures.chain.inference import (
    Trellis,
    best_other_path,
    best_path,
    forward_backward,
    make_trellis,
    path_score,
)


def _prepare(
    S: np.ndarray, starts: np.ndarray, A: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Trellis]:
    work = make_trellis(int(np.diff(starts).max(initial=1)), S.shape[1])
    return padded_copy(S), np.array(starts, np.int64), padded_copy(A), work


def viterbi(S: np.ndarray, starts: np.ndarray, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best label of each token, and each sequence's score (-inf if none is allowed)."""
    labels, scores = np.zeros(len(S), np.int32), np.zeros(len(starts) - 1)
    _viterbi(*_prepare(S, starts, A), labels, scores)
    return labels, scores


@jit
def _viterbi(
    S: np.ndarray,
    starts: np.ndarray,
    A: np.ndarray,
    work: Trellis,
    labels: np.ndarray,
    scores: np.ndarray,
) -> None:
    for i in range(len(scores)):
        span = slice(starts[i], starts[i + 1])
        scores[i] = best_path(S[span], A, labels[:0], work, labels[span])


def marginals(S: np.ndarray, starts: np.ndarray, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's marginals, and each sequence's log Z (-inf if none is allowed)."""
    nodes, log_z = padded_zeros(*S.shape), np.zeros(len(starts) - 1)
    _marginals(*_prepare(S, starts, A), nodes, padded_zeros(*A.shape), log_z)
    return np.ascontiguousarray(nodes[:, : S.shape[1]]), log_z


@jit
def _marginals(
    S: np.ndarray,
    starts: np.ndarray,
    A: np.ndarray,
    work: Trellis,
    nodes: np.ndarray,
    edges: np.ndarray,
    log_z: np.ndarray,
) -> None:
    for i in range(len(log_z)):
        if starts[i] < starts[i + 1]:
            span = slice(starts[i], starts[i + 1])
            log_z[i] = forward_backward(S[span], A, work, nodes[span], edges)[0]


def margins(S: np.ndarray, starts: np.ndarray, A: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return f(y) less the best score of any other labelling, for each sequence."""
    result = np.full(len(starts) - 1, np.inf)
    _margins(*_prepare(S, starts, A), np.array(y, np.int32), np.zeros(len(S), np.int32), result)
    return result


@jit
def _margins(
    S: np.ndarray,
    starts: np.ndarray,
    A: np.ndarray,
    work: Trellis,
    y: np.ndarray,
    rival: np.ndarray,
    result: np.ndarray,
) -> None:
    for i in range(len(result)):
        if starts[i] < starts[i + 1]:
            span = slice(starts[i], starts[i + 1])
            best = best_other_path(S[span], A, y[span], work, rival)
            result[i] = path_score(S[span], A, y[span]) - best


def nbest(S: np.ndarray, A: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to n allowed labellings of one sequence, best first, and their scores."""
    T, K = S.shape
    n = min(int(n), K ** min(T, 64))
    require_memory(
        n * (12 * T + 32 * K), f"The {n} best labellings of {T} tokens", "Ask for a smaller n."
    )
    S, starts, A, work = _prepare(S, np.array([0, T]), A)
    best = np.zeros(1)
    _viterbi(S, starts, A, work, np.zeros(T, np.int32), best)
    if best[0] == -np.inf:
        return np.zeros((0, T), np.int32), np.zeros(0)
    paths, regrets = _search_backwards(work.forward[:T], A, n)
    return paths, best[0] - regrets


@partial(jit, allocates=True)
def _search_backwards(forward: np.ndarray, A: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Extend the n best suffixes leftwards. Viterbi's messages rank them exactly."""
    T, K = len(forward), len(A)
    choices = np.zeros((T, n), np.int64)  # parent suffix · K + label
    regrets = np.zeros(1)
    for t in range(T - 1, -1, -1):
        candidates = np.empty(len(regrets) * K)
        for parent in range(len(regrets)):
            scores, best = candidates[parent * K : (parent + 1) * K], -np.inf
            for j in range(K):
                scores[j] = forward[t, j] + (A[j, choices[t + 1, parent] % K] if t + 1 < T else 0.0)
                best = max(best, scores[j])
            for j in range(K):
                scores[j] = regrets[parent] + (best - scores[j])
        order = np.argsort(candidates, kind="mergesort")
        regrets = np.empty(min(n, int(np.count_nonzero(candidates < np.inf))))
        for rank in range(len(regrets)):
            choices[t, rank], regrets[rank] = order[rank], candidates[order[rank]]
    paths = np.empty((len(regrets), T), np.int32)
    for rank in range(len(regrets)):
        suffix = rank
        for t in range(T):
            suffix, paths[rank, t] = divmod(choices[t, suffix], K)
    return paths, regrets
