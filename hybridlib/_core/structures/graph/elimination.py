"""The order in which to eliminate a graph's nodes, which decides the size of its junction tree."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ...numerics.memory import memory_limit
from ...numerics.simd import padded

LARGEST_TABLE = 2**22  # entries, for one bag


class TooWide(ValueError):
    """Exact inference on an example would need tables that are too large."""

    example = 0  # its position in the batch


class Elimination(NamedTuple):
    """The nodes in order, each with its *separator*: its neighbours when its turn came."""

    separators: dict[int, set[int]]
    n_bytes: float  # of the tables, or infinity if the attempt was given up
    width: int  # the size of the largest separator


def eliminate(n_nodes: int, cliques: np.ndarray, n_labels: int) -> Elimination:
    """Take a node of least degree each time, or sweep across the graph if that does better."""
    # Among equals a tree's root comes last, so that its edges' tables need no transposing.
    is_root = (np.bincount(cliques[:, -1], minlength=n_nodes) == 0).tolist()
    best = _attempt(n_nodes, cliques, n_labels, lambda node, degree: 2 * degree + is_root[node])
    if best.width > 2:  # Up to here it is optimal. On a grid, sweeping gives narrower trees.
        pairs = cliques[:, :-1].ravel(), cliques[:, 1:].ravel()
        graph = sparse.csr_array((np.ones(len(pairs[0])), pairs), (n_nodes, n_nodes))
        rank = np.argsort(reverse_cuthill_mckee(graph)).tolist()
        swept = _attempt(n_nodes, cliques, n_labels, lambda node, degree: rank[node])
        best = min(best, swept, key=lambda attempt: (attempt.n_bytes, attempt.width))
    if best.n_bytes == np.inf:
        raise TooWide(
            f"its junction tree has width {best.width} or more, so with {n_labels} labels a table "
            f"has at least {n_labels}^{best.width + 1} entries. Exact inference allows "
            f"{LARGEST_TABLE:,} in one table, and {memory_limit() / 4e9:.3g} GB for all of a "
            "graph's. Remove cliques that close loops, split the graph, or use fewer labels."
        )
    return best


def _attempt(
    n_nodes: int, cliques: np.ndarray, n_labels: int, priority: Callable[[int, int], int]
) -> Elimination:
    """Remove the node of least priority and join its neighbours, until none is left."""
    bags = [{node} for node in range(n_nodes)]
    for clique in cliques.tolist():
        for node in clique:
            bags[node].update(clique)
    queue = [(priority(node, len(bag)), node) for node, bag in enumerate(bags)]
    heapify(queue)
    separators: dict[int, set[int]] = {}
    n_bytes, width, row_bytes, budget = 0, 0, 8 * padded(n_labels) + 24, memory_limit() / 4
    while queue:
        key, node = heappop(queue)
        if node in separators or key != priority(node, len(bags[node])):
            continue
        separator = separators[node] = bags[node] - {node}
        width = max(width, len(separator))
        n_bytes += row_bytes * n_labels ** len(separator)
        if n_labels ** (width + 1) > LARGEST_TABLE or n_bytes > budget:
            return Elimination({}, np.inf, width)
        for other in separator:
            bags[other] |= separator
            bags[other].remove(node)
            heappush(queue, (priority(other, len(bags[other])), other))
    return Elimination(separators, n_bytes, width)
