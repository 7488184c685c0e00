"""The n best labellings of a chain."""

from functools import partial

import numpy as np

from ...numerics.jit import jit
from ...numerics.memory import require_memory
from ...numerics.simd import padded_copy
from ..decoding import fill_best
from .inference import make_trellis


def nbest(S: np.ndarray, A: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to n allowed labellings of one sequence, best first, and their scores."""
    T, K = S.shape
    n = min(int(n), K ** min(T, 64))
    require_memory(
        n * (12 * T + 32 * K), f"The {n} best labellings of {T} tokens", "Ask for a smaller n."
    )
    work, A, best = make_trellis(max(T, 1), K), padded_copy(A), np.zeros(1)
    fill_best(work, np.array([0, T]), padded_copy(S), A, np.zeros(T, np.int32), best)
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
