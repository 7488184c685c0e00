"""Long chains as short pieces, by allowing only the true label at some *pinned* tokens.

A piece ends at a pin or with its chain, and owns the transition from the pin before it. The pieces
are then independent, and their scores add up to the chain's.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.jit import inlined, signed
from ...numerics.simd import Table, padded_zeros
from ...numerics.tables import add, assign
from ..protocol import (
    Bag,
    Cell,
    Labels,
    Scores,
    Structure,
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
from ..shared import Counts, Shared
from . import Chains
from .inference import Trellis

NO_PIN = -1


class PinnedTrellis(NamedTuple):
    """A trellis, and the labels that bound each piece."""

    n_labels: int
    trellis: Trellis
    before: np.ndarray
    last: np.ndarray
    scores: Table  # scratch space


class Pieces(Chains):
    """See ``Structure``. ``pins`` are tokens, in order, none of which ends its chain."""

    def __init__(self, chains: Structure, y: np.ndarray, pins: np.ndarray) -> None:
        seen = chains.free.mask if len(chains.free.mask) else None
        super().__init__(np.union1d(chains.starts, pins + 1), chains.n_labels, seen)
        self.before, self.last = np.full((2, len(self.lengths)), NO_PIN, np.int64)
        following = self.starts.searchsorted(pins + 1)
        self.before[following] = self.last[following - 1] = y[pins]

    @property
    def shared_uses(self) -> np.ndarray:
        return np.where(self.before == NO_PIN, self.lengths - 1, self.lengths)

    def inference(self) -> PinnedTrellis:  # type: ignore[override]
        scores = padded_zeros(self._longest, self.n_labels)
        return PinnedTrellis(self.n_labels, super().inference(), self.before, self.last, scores)


@inlined
def _pin(work: PinnedTrellis, i: int, S: Scores, A: Shared) -> None:
    """Fill the scores with which the piece is a chain of its own."""
    assign(work.scores, 1.0, S)
    if work.before[i] != NO_PIN:
        add(work.scores, 1.0, A[work.before[i] : work.before[i] + 1])
    if work.last[i] != NO_PIN:
        for k in range(work.n_labels):
            if k != work.last[i]:
                work.scores[len(S) - 1, k] = -np.inf


@log_partition.register(PinnedTrellis)
def _log_partition(work: PinnedTrellis, i: int, S: Scores, A: Shared) -> float:
    _pin(work, i, S, A)
    return log_partition(work.trellis, i, work.scores[: len(S)], A)


@marginalise.register(PinnedTrellis)
def _marginalise(
    work: PinnedTrellis, i: int, S: Scores, A: Shared, nodes: Scores, counts: Counts
) -> float:
    _pin(work, i, S, A)
    log_z = marginalise(work.trellis, i, work.scores[: len(S)], A, nodes, counts)
    free, before = work.trellis.free, work.before[i]
    if before != NO_PIN and not len(free.mask):
        add(counts[before:], 1.0, nodes[:1])
    for n in range(len(free.cells)):
        if free.cells[n, 0] == before:
            counts[0, n] += nodes[0, free.cells[n, 1]]
    return log_z


@decode.register(PinnedTrellis)
def _decode(work: PinnedTrellis, i: int, S: Scores, A: Shared, path: Labels) -> float:
    _pin(work, i, S, A)
    return decode(work.trellis, i, work.scores[: len(S)], A, path)


@decode_other.register(PinnedTrellis)
def _decode_other(
    work: PinnedTrellis, i: int, S: Scores, A: Shared, given: Labels, path: Labels
) -> float:
    _pin(work, i, S, A)
    return decode_other(work.trellis, i, work.scores[: len(S)], A, given, path)


@score.register(PinnedTrellis)
def _score(work: PinnedTrellis, i: int, S: Scores, A: Shared, path: Labels) -> float:
    entering = 0.0 if work.before[i] == NO_PIN else A[work.before[i], path[0]]
    return entering + score(work.trellis, i, S, A, path)


@count.register(PinnedTrellis)
def _count(
    work: PinnedTrellis, i: int, path: Labels, amount: float, nodes: Scores, edges: Shared
) -> None:
    count(work.trellis, i, path, amount, nodes, edges)
    if work.before[i] != NO_PIN:
        edges[work.before[i], path[0]] += amount


@bag_at.register(PinnedTrellis)
def _bag_at(work: PinnedTrellis, i: int, t: int) -> Bag:
    node, parent, end, n_cliques = bag_at(work.trellis, i, t)
    return Bag(node, parent, end, n_cliques if work.before[i] == NO_PIN else 1)


@state_of.register(PinnedTrellis)
def _state_of(work: PinnedTrellis, i: int, t: int, parent_state: int, parent_label: int) -> int:
    return parent_label


@clique_cell.register(PinnedTrellis)
def _transition(work: PinnedTrellis, i: int, t: int, c: int, state: int, label: int) -> Cell:
    return Cell(True, signed(state) if t else work.before[i], signed(label), 1)
