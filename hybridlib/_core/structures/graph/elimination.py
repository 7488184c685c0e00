"""The order in which to eliminate a graph's nodes, which decides the size of its junction tree."""

from collections.abc import Callable
from functools import partial
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ...numerics.memory import memory_limit
from ...numerics.simd import padded

LARGEST_TABLE = 2**22  # entries, for one bag
WIDEST = 21  # what that allows with two labels
_CORNER = 4096  # nodes: enough for a grid's corner to be wider still


class TooWide(ValueError):
    """Exact inference on an example would need tables that are too large."""

    example = 0  # its position in the batch


class Elimination(NamedTuple):
    """The nodes in order, each with its *separator*: its neighbours when its turn came."""

    separators: dict[int, set[int]]
    n_bytes: float  # of the tables, or infinity if the attempt was given up
    width: int  # the size of the largest separator


def eliminate(n_nodes: int, cliques: np.ndarray, n_labels: int) -> Elimination:
    """Return the order with the smallest tables that was found, or refuse the graph."""
    widest = max((w for w in range(WIDEST + 1) if n_labels ** (w + 1) <= LARGEST_TABLE), default=0)
    budget, least = memory_limit() / 4, cliques.shape[1] - 1
    best = _search(n_nodes, cliques, n_labels, widest if n_labels > 1 else n_nodes, budget)
    if best.n_bytes < np.inf:
        return best
    if best.width > widest:
        excess = f"a table has at least {n_labels}^{best.width + 1} entries"
        limit = f"{LARGEST_TABLE:,}"
    else:
        excess, limit = "its tables take too much memory", f"{budget / 1e9:.3g} GB for one graph"
    advice = "Split the graph, or use smaller cliques or fewer labels."
    if min(best.width - 1, widest) >= least:
        advice = f"Remove cliques that close loops, or set max_width={least} to relax the graph."
    raise TooWide(
        f"its junction tree has width {best.width} or more, so with {n_labels} labels {excess}. "
        f"Exact inference allows {limit}. {advice}"
    )


def is_within(n_nodes: int, cliques: np.ndarray, width: int) -> bool:
    """Tell whether an order of at most this width can be found."""
    return _search(n_nodes, cliques, 1, width, np.inf).n_bytes < np.inf


def _search(
    n_nodes: int, cliques: np.ndarray, n_labels: int, widest: int, budget: float
) -> Elimination:
    """Take a node of least degree each time, or sweep across the graph if that does better."""
    if n_nodes > 4 * _CORNER:  # Giving up can take most of a whole elimination, so try a part.
        corner = (n_nodes - 1 - _sweep(n_nodes, cliques))[cliques]
        trial = _search(_CORNER, corner[corner.max(axis=1) < _CORNER], n_labels, widest, budget)
        if trial.n_bytes == np.inf:
            return trial
    attempt = partial(_attempt, n_nodes, cliques, n_labels, widest)
    # Among equals a tree's root comes last, so that its edges' tables need no transposing.
    is_root = (np.bincount(cliques[:, -1], minlength=n_nodes) == 0).tolist()
    best = attempt(budget, lambda node, degree: 2 * degree + is_root[node])
    if min(best.width, widest) > 2:  # Up to here it is optimal. On a grid, sweeps do better.
        # The second sweep is backwards through the nodes, which is the order that a cover means.
        for turns in _sweep(n_nodes, cliques).tolist(), range(n_nodes, 0, -1):
            swept = attempt(min(budget, best.n_bytes), lambda node, _, turns=turns: turns[node])
            if swept.n_bytes < best.n_bytes:
                best = swept
    return best


def _sweep(n_nodes: int, cliques: np.ndarray) -> np.ndarray:
    """Return each node's turn in the reverse Cuthill-McKee order."""
    links = linked(n_nodes, cliques)
    links = links + links.T
    # SciPy sorts a node's neighbours by insertion, which is quadratic unless they come in order.
    by_degree = np.argsort(np.diff(links.indptr), kind="stable")
    links = links[by_degree][:, by_degree].sorted_indices()
    return np.argsort(by_degree[reverse_cuthill_mckee(links, symmetric_mode=True)])


def linked(n_nodes: int, cliques: np.ndarray) -> sparse.csr_array:
    """Return a graph for SciPy, with a path through each clique."""
    pairs = cliques[:, :-1].ravel(), cliques[:, 1:].ravel()
    return sparse.csr_array((np.ones(len(pairs[0])), pairs), (n_nodes, n_nodes))


def incidence(n_nodes: int, cliques: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return starts and incident: node v's cliques are ``incident[starts[v] : starts[v + 1]]``."""
    by_node = np.argsort(cliques, axis=None, kind="stable")
    starts = np.searchsorted(cliques.ravel()[by_node], np.arange(n_nodes + 1))
    return starts, by_node // cliques.shape[1]


def _attempt(
    n_nodes: int,
    cliques: np.ndarray,
    n_labels: int,
    widest: int,
    budget: float,
    priority: Callable[..., int],
) -> Elimination:
    """Remove the node of least priority and join its neighbours, until none is left."""
    bags = [{node} for node in range(n_nodes)]
    for clique in cliques.tolist():
        for node in clique:
            bags[node].update(clique)
    queue = [(priority(node, len(bag)), node) for node, bag in enumerate(bags)]
    heapify(queue)
    separators: dict[int, set[int]] = {}
    n_bytes, width, row_bytes = 0, 0, 8 * padded(n_labels) + 24
    while queue:
        key, node = heappop(queue)
        if node in separators or key != priority(node, len(bags[node])):
            continue
        separator = separators[node] = bags[node] - {node}
        width = max(width, len(separator))
        n_bytes += row_bytes * n_labels ** len(separator)
        if width > widest or n_bytes > budget:
            return Elimination({}, np.inf, width)
        for other in separator:
            bags[other] |= separator
            bags[other].remove(node)
            heappush(queue, (priority(other, len(bags[other])), other))
    return Elimination(separators, n_bytes, width)
