"""Improving the labelling of a graph that is too wide to decode exactly."""

from collections.abc import Iterable
from heapq import heappop, heappush

import numpy as np
from scipy.sparse.csgraph import connected_components

from .numerics.jit import inlined, jit
from .structures.graph.elimination import incidence, linked

_FORBIDDEN = -1e300  # stands for -inf, so that a search can count what a labelling breaks
_ROUNDING = 1e-12  # A gain below this share of its terms may be none, and lead round in circles.


class LocalSearch:
    """f(y) = Σᵥ S[v, yᵥ] + Σ_c B[c, y_c] on one graph, which may be a whole batch side by side.

    B has a flat table for each clique, or a single one for them all.
    """

    def __init__(self, S: np.ndarray, B: np.ndarray, cliques: np.ndarray) -> None:
        self._S, self._B = np.maximum(S, _FORBIDDEN), np.maximum(B, _FORBIDDEN)
        self._cliques, self._incidence = cliques, incidence(len(S), cliques)
        self._strides = S.shape[1] ** np.arange(cliques.shape[1])[::-1]

    def best(self, proposals: Iterable[np.ndarray]) -> np.ndarray:
        """Return labels that no change of one node improves.

        They score no less than iterated conditional modes from any proposal, or from the nodes'
        own best labels.
        """
        labels = self._climbed(self._S.argmax(axis=1))
        for proposal in proposals:
            labels = self._merged(labels, self._climbed(proposal))
        return self._climbed(labels)

    def forbidden(self, labels: np.ndarray) -> np.ndarray:
        """Return a node for each score of -inf that these labels use."""
        terms, homes = self._terms(labels), np.append(np.arange(len(labels)), self._cliques[:, 0])
        return homes[terms == _FORBIDDEN]

    def _climbed(self, start: np.ndarray) -> np.ndarray:
        labels = start.astype(np.int64)
        _climb(self._S, self._B, self._cliques, self._strides, *self._incidence, labels)
        return labels

    def _merged(self, labels: np.ndarray, rival: np.ndarray) -> np.ndarray:
        """Take the better of two labellings in each connected region where they differ."""
        differs = (labels != rival)[self._cliques]
        homes = self._cliques[np.arange(len(differs)), differs.argmax(axis=1)]
        links = linked(len(labels), np.where(differs, self._cliques, homes[:, None]))
        regions = connected_components(links, directed=False)[1]
        gains = self._terms(rival) - self._terms(labels)
        wins = np.bincount(np.append(regions, regions[homes]), gains) > 0
        return np.where(wins[regions], rival, labels)

    def _terms(self, labels: np.ndarray) -> np.ndarray:
        """Return the nodes' scores, and then the cliques'."""
        tables = np.arange(len(self._cliques)) % len(self._B)
        cells = labels[self._cliques] @ self._strides
        return np.append(self._S[np.arange(len(labels)), labels], self._B[tables, cells])


def _iterate_modes(
    S: np.ndarray,
    B: np.ndarray,
    cliques: np.ndarray,
    strides: np.ndarray,
    starts: np.ndarray,
    incident: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Sweep the nodes in order, giving each its best label, until none changes.

    After the first sweep, a node has a turn only if a neighbour has changed.
    """
    n_nodes = len(labels)
    turns, waiting = list(range(n_nodes)), np.ones(n_nodes, np.bool_)
    while turns:
        sweep, node = divmod(heappop(turns), n_nodes)
        own = incident[starts[node] : starts[node + 1]]
        label = _mode(S, B, cliques, strides, own, node, labels)
        if label != labels[node]:
            labels[node] = label
            for clique in own:
                for other in cliques[clique]:
                    if not waiting[other]:
                        waiting[other] = True
                        heappush(turns, (sweep if other > node else sweep + 1) * n_nodes + other)
        waiting[node] = False


_climb = jit(_iterate_modes, allocates=True)


@inlined
def _mode(
    S: np.ndarray,
    B: np.ndarray,
    cliques: np.ndarray,
    strides: np.ndarray,
    own: np.ndarray,
    node: int,
    labels: np.ndarray,
) -> int:
    """Return a node's best label, given its own cliques and the other nodes' labels."""
    best, most = labels[node], 0.0
    for label in range(S.shape[1]):
        gain = S[node, label] - S[node, labels[node]]
        size = abs(gain)
        for clique in own:
            table, old, new = min(clique, len(B) - 1), 0, 0
            for place, stride in enumerate(strides):
                member = cliques[clique, place]
                old += stride * labels[member]
                new += stride * (label if member == node else labels[member])
            gain += B[table, new] - B[table, old]
            size += abs(B[table, new] - B[table, old])
        if gain > most + _ROUNDING * size:
            best, most = label, gain
    return best
