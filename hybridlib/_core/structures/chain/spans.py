"""The probability that a stretch of a chain is one whole span.

Given the input, the labels are a Markov chain when read backwards too, and the forward messages
give its steps: P(j at t-1 | k at t) ∝ exp(forward[t-1, j] + A[j, k]). So the marginals just after a
span can be carried back through it, keeping only the pairs of labels that agree with it.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.jit import inlined, jit
from ...numerics.memory import require_memory
from ...numerics.simd import Table, padded_copy, padded_zeros
from .inference import Trellis, backward_logs, forward_logs, make_trellis

_ROUNDING = 1e-12  # A span that is certain must reach a threshold of 1.
_BYTES_PER_SPAN = 300  # Most of them are those of the Python objects that it will become.


class SpanTables(NamedTuple):
    """A batch of chains, what its labels mean, and scratch space for one chain."""

    starts: np.ndarray
    S: Table
    A: Table
    n_types: int
    types: np.ndarray  # each label's type of span, or -1
    joins: np.ndarray  # whether a (from, to) pair of labels lies in one span
    work: Trellis
    nodes: Table  # the marginals
    edges: Table
    mass: np.ndarray  # P(label j at t, in a span that goes on to the stop at hand and no further)


def span_tables(
    starts: np.ndarray, S: np.ndarray, A: np.ndarray, types: np.ndarray, joins: np.ndarray
) -> SpanTables:
    """Lay out chains that each have an allowed labelling."""
    T, K = int(np.diff(starts).max(initial=1)), len(A)
    scratch = make_trellis(T, K), padded_zeros(T, K), padded_zeros(K, K), np.zeros((T, K))
    n_types = int(types.max()) + 1
    return SpanTables(starts, padded_copy(S), padded_copy(A), n_types, types, joins, *scratch)


def span_probabilities(tables: SpanTables, spans: np.ndarray) -> np.ndarray:
    """Return the probability of each span, a row of (chain, type, start, stop), sorted by chain."""
    result = np.zeros(len(spans))
    _fill(tables, spans, result)
    return np.minimum(result, 1)


def likely_spans(tables: SpanTables, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Return such a row for each span that is at least this probable, and the probabilities."""
    least = threshold * (1 - _ROUNDING)
    count = _search(tables, least, np.zeros((0, 4), np.int64), np.zeros(0))
    require_memory(_BYTES_PER_SPAN * count, f"Listing {count} spans", "Raise the threshold.")
    spans, result = np.zeros((count, 4), np.int64), np.zeros(count)
    _search(tables, least, spans, result)
    return spans, result.clip(threshold, 1)


@jit
def _fill(tables: SpanTables, spans: np.ndarray, result: np.ndarray) -> None:
    for n in range(len(spans)):
        i, kind, start, stop = spans[n]
        length = tables.starts[i + 1] - tables.starts[i]
        if n == 0 or i != spans[n - 1, 0]:
            _marginalise(tables, i)
        for t in range(stop - 1, start - 1, -1):
            _extend(tables, kind, t, stop, length)
        result[n] = _opening(tables, start)


@jit
def _search(tables: SpanTables, least: float, spans: np.ndarray, result: np.ndarray) -> int:
    """Count the spans that are at least this probable, and list those that there is room for."""
    n = 0
    for i in range(len(tables.starts) - 1):
        length = tables.starts[i + 1] - tables.starts[i]
        if length:
            _marginalise(tables, i)
        for stop in range(1, length + 1):
            for kind in range(tables.n_types):
                start = stop - 1
                # A span is no likelier than its end, so the search stops once that is unlikely.
                while start >= 0 and _extend(tables, kind, start, stop, length) >= least:
                    probability = _opening(tables, start)
                    if probability >= least:
                        if n < len(spans):
                            spans[n, 0], spans[n, 1] = i, kind
                            spans[n, 2], spans[n, 3] = start, stop
                            result[n] = probability
                        n += 1
                    start -= 1
    return n


@inlined
def _marginalise(tables: SpanTables, i: int) -> None:
    """Fill the forward messages and the marginals of chain i."""
    S, work = tables.S[tables.starts[i] : tables.starts[i + 1]], tables.work
    forward_logs(S, tables.A, work)
    for k in range(work.n_labels):
        tables.nodes[len(S) - 1, k] = work.forward[len(S) - 1, k]
    backward_logs(tables.A, work, tables.nodes[: len(S)], tables.edges)


@inlined
def _extend(tables: SpanTables, kind: int, t: int, stop: int, length: int) -> float:
    """Fill mass[t] for spans of this type, from the row after it, and return its sum."""
    mass, total = tables.mass, 0.0
    for j in range(tables.work.n_labels):
        if tables.types[j] != kind:
            mass[t, j] = 0.0
        elif t + 1 < stop:
            mass[t, j] = _carry_back(tables, mass, t + 1, j, True)
        elif stop < length:
            mass[t, j] = _carry_back(tables, tables.nodes, stop, j, False)
        else:
            mass[t, j] = tables.nodes[t, j]
        total += mass[t, j]
    return total


@inlined
def _opening(tables: SpanTables, t: int) -> float:
    """Return the part of mass[t] whose span starts at t."""
    result = 0.0
    for j in range(tables.work.n_labels):
        result += _carry_back(tables, tables.mass, t, j, False) if t else tables.mass[0, j]
    return result


@inlined
def _carry_back(tables: SpanTables, mass: np.ndarray, t: int, j: int, joined: bool) -> float:
    """Return Σ mass[t, k] P(j at t-1 | k at t), over the k with joins[j, k] == joined."""
    work, result = tables.work, 0.0
    for k in range(work.n_labels):
        if mass[t, k] > 0 and tables.joins[j, k] == joined:
            share = np.exp(work.forward[t - 1, j] + tables.A[j, k] - work.peaks[t, k])
            result += mass[t, k] * share / work.incoming[t, k]
    return result
