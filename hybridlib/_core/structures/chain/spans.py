"""The probability that a stretch of a chain is one whole span.

Given the input, the labels are a Markov chain when read backwards too, and the forward messages
give its steps: P(j at t-1 | k at t) ∝ exp(forward[t-1, j] + A[j, k]). So the marginals just after a
span can be carried back through it, keeping only the pairs of labels that agree with it.
"""

import numpy as np

from ...numerics.jit import jit, step
from ...numerics.simd import Table, padded_copy, padded_zeros
from . import Chains
from .inference import Trellis, backward_logs, forward_logs


def span_probabilities(
    chains: Chains,
    S: np.ndarray,
    A: np.ndarray,
    types: np.ndarray,
    joins: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    """Return the probability of each span, a row of (chain, type, start, stop), sorted by chain.

    Label k has the type ``types[k]``, and lies in one span with a j before it if ``joins[j, k]``.
    """
    work, result = chains.inference(), np.zeros(len(spans))
    tables = padded_zeros(len(work.forward), len(A)), padded_zeros(*A.shape)
    mass = np.zeros((len(work.forward), len(A)))
    S, A = padded_copy(S), padded_copy(A)
    _fill(work, chains.starts, S, A, types, joins, spans, tables, mass, result)
    return np.minimum(result, 1)


@jit
def _fill(
    work: Trellis,
    starts: np.ndarray,
    S: Table,
    A: Table,
    types: np.ndarray,
    joins: np.ndarray,
    spans: np.ndarray,
    tables: tuple[Table, Table],
    mass: np.ndarray,
    result: np.ndarray,
) -> None:
    K = work.n_labels
    for n in range(len(spans)):
        i, kind, start, stop = spans[n]
        nodes = tables[0][: starts[i + 1] - starts[i]]
        if n == 0 or i != spans[n - 1, 0]:
            forward_logs(S[starts[i] : starts[i + 1]], A, work)
            for k in range(K):
                nodes[-1, k] = work.forward[len(nodes) - 1, k]
            backward_logs(A, work, nodes, tables[1])
        # mass[t, j] = P(label j at t, in a span of this type that goes on to stop and no further)
        for t in range(stop - 1, start - 1, -1):
            for j in range(K):
                if types[j] != kind:
                    mass[t, j] = 0.0
                elif t + 1 < stop:
                    mass[t, j] = _carry_back(work, A, mass, t + 1, j, joins, True)
                elif stop < len(nodes):
                    mass[t, j] = _carry_back(work, A, nodes, stop, j, joins, False)
                else:
                    mass[t, j] = nodes[t, j]
        for j in range(K):
            result[n] += _carry_back(work, A, mass, start, j, joins, False) if start else mass[0, j]


@step
def _carry_back(
    work: Trellis, A: Table, mass: np.ndarray, t: int, j: int, joins: np.ndarray, joined: bool
) -> float:
    """Return Σ mass[t, k] P(j at t-1 | k at t), over the k with joins[j, k] == joined."""
    result = 0.0
    for k in range(work.n_labels):
        if mass[t, k] > 0 and joins[j, k] == joined:
            share = np.exp(work.forward[t - 1, j] + A[j, k] - work.peaks[t, k])
            result += mass[t, k] * share / work.incoming[t, k]
    return result
