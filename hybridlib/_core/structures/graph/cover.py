"""Covering a wide graph by narrow subgraphs, called *copies* as each has all the nodes.

A copy starts from a spanning forest of the cliques that earlier copies used least. It numbers the
nodes by their depth in that forest, and then takes each clique that keeps it narrow when the nodes
are eliminated from last to first. A grid at width 1 gives its rows and its columns, and at width w
strips of w rows and strips of w columns.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...numerics.jit import inlined, jit
from ...numerics.memory import require_memory
from .elimination import WIDEST, incidence, is_within

# What fitting or predicting was measured to take at its peak, for each node of each copy: bytes in
# any case, for each doubling of the number of copies, and for each label.
_NODE_BYTES, _TIE_BYTES, _LABEL_BYTES = 750, 60, 150


class Copy(NamedTuple):
    """One subgraph of a cover."""

    places: np.ndarray  # each node's number in this copy
    cliques: np.ndarray  # the positions of those that it has
    times: np.ndarray  # how often each counts: M / n_c, if n_c of the M copies have it


def find_cover(n_nodes: int, cliques: np.ndarray, max_width: int) -> list[Copy]:
    """Return copies of width at most ``max_width``: just one, if the graph is no wider."""
    size, width = cliques.shape[1], min(int(max_width), WIDEST)
    if len(cliques) and max_width < size - 1:
        raise ValueError(
            f"Cliques of {size} nodes need max_width={size - 1} or more; got {max_width}."
        )
    if size - 1 > width or is_within(n_nodes, cliques, width):  # No table holds such a clique.
        return [Copy(np.arange(n_nodes), np.arange(len(cliques)), np.ones(len(cliques), np.int64))]

    reach, uses = np.ptp(cliques, axis=1), np.zeros(len(cliques), np.int64)
    # A lattice's edges reach only a few distances. Each gives short paths, which train quickly.
    is_lattice = size == 2 and 2 * np.unique(reach, return_counts=True)[1].min() >= n_nodes
    numberings: list[np.ndarray] = []
    held: list[np.ndarray] = []
    fewest = _fewest_copies(n_nodes, cliques, width)
    while not uses.all():
        require_room(n_nodes, max(fewest, len(held) + 1), n_labels=1)
        # Near cliques come first, but then far leftovers: a complete graph needs fewer copies so.
        queue = seeds = np.lexsort((np.where(uses, reach, -reach) if held else reach, uses))
        if is_lattice:
            is_seed = reach[queue] == reach[queue[0]]
            seeds, queue = queue[is_seed], queue[np.argsort(~is_seed, kind="stable")]
        places, n_roots = _number_by_depth(n_nodes, cliques[seeds])
        taken = np.zeros(len(cliques), bool)
        taken[queue] = _take(np.sort(places[cliques[queue]], axis=1), n_nodes, n_roots, width)
        numberings.append(places)
        held.append(taken)
        uses += taken

    # The solvers count a clique a whole number of times, so n_c is cut to a divisor of M.
    n_copies = len(held)
    divisors = np.array([d for d in range(1, n_copies + 1) if n_copies % d == 0])
    uses = divisors[np.searchsorted(divisors, uses, side="right") - 1]
    kept = map(np.flatnonzero, held & (np.cumsum(held, axis=0) <= uses))
    return [Copy(places, own, n_copies // uses[own]) for places, own in zip(numberings, kept)]


def require_room(n_nodes: ArrayLike, n_copies: ArrayLike, n_labels: int) -> None:
    """Refuse to relax graphs of these sizes by this many copies each, if they would not fit."""
    each = _NODE_BYTES + _TIE_BYTES * np.log2(n_copies) + _LABEL_BYTES * n_labels
    require_memory(
        np.sum(each * n_nodes * n_copies),
        f"Relaxing {np.sum(n_nodes):,} nodes, where the densest part of a graph needs "
        f"{np.max(n_copies)} or more copies of all its nodes,",
        "Remove cliques from that part, raise max_width, or pass fewer or smaller graphs.",
    )


def _fewest_copies(n_nodes: int, cliques: np.ndarray, width: int) -> int:
    """Return a lower bound: a copy joins at most k · width pairs among the k busiest nodes."""
    keys = np.unique(np.sort(cliques[:, :2], axis=1) @ [n_nodes, 1])
    pairs = np.array(np.divmod(keys, n_nodes))
    ranks = np.argsort(np.argsort(-np.bincount(pairs.ravel())))
    joined = np.bincount(ranks[pairs].max(axis=0)).cumsum()
    return int(np.ceil(np.max(joined / np.arange(1, len(joined) + 1)) / width))


def _number_by_depth(n_nodes: int, cliques: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the nodes' numbers, for a forest that prefers early cliques, and how many roots."""
    depths = _depths(cliques, *incidence(n_nodes, cliques))
    return np.argsort(np.argsort(depths, kind="stable")), int(np.count_nonzero(depths == 0))


def _grow_forest(cliques: np.ndarray, starts: np.ndarray, incident: np.ndarray) -> np.ndarray:
    """Prim's algorithm. `incidence` gives the last two arguments."""
    depths = np.full(len(starts) - 1, -1)
    for root in range(len(depths)):
        frontier = [(0, 0, root)]  # a clique, and the depth at which it would attach a node
        while frontier:
            _, depth, node = heappop(frontier)
            if depths[node] >= 0:
                continue
            depths[node] = depth
            for clique in incident[starts[node] : starts[node + 1]]:
                for other in cliques[clique]:
                    if depths[other] < 0:
                        heappush(frontier, (clique, depth + 1, other))
    return depths


_depths = jit(_grow_forest, allocates=True)


def _take(cliques: np.ndarray, n_nodes: int, n_roots: int, width: int) -> np.ndarray:
    """Mark the cliques that fit, first come first served. Each lists its nodes in order."""
    separators, taken = np.full((n_nodes, width), -1), np.zeros(len(cliques), bool)
    _fill_taken(cliques, n_roots, separators, np.zeros(2 * width + 1, np.int64), taken)
    return taken


@jit
def _fill_taken(
    cliques: np.ndarray, n_roots: int, separators: np.ndarray, bag: np.ndarray, taken: np.ndarray
) -> None:
    width = separators.shape[1]
    for c in range(len(cliques)):
        # A clique of roots would join parts that are better apart, unless they are joined already.
        if cliques[c, -1] >= n_roots and _join(cliques[c], separators, bag, width, False):
            _join(cliques[c], separators, bag, width, True)
    for c in range(len(cliques)):
        taken[c] = _join(cliques[c], separators, bag, 0, False)


@inlined
def _join(
    clique: np.ndarray, separators: np.ndarray, bag: np.ndarray, width: int, commit: bool
) -> bool:
    """Tell whether a clique can be added with no separator growing beyond this width.

    Its last node's separator gains the other nodes. Eliminating that node makes the separator a
    clique in turn, and so on. Separators are padded with -1.
    """
    size = 0
    for node in clique:
        size = _insert(bag, size, node)
    while size > 1:
        size, separator, n_before = size - 1, separators[bag[size - 1]], 0
        while n_before < len(separator) and separator[n_before] >= 0:
            size, n_before = _insert(bag, size, separator[n_before]), n_before + 1
        if size == n_before or size > width:
            return size == n_before
        for j in range(size if commit else 0):
            separator[j] = bag[j]
    return True


@inlined
def _insert(bag: np.ndarray, size: int, node: int) -> int:
    """Add a node to the ordered set ``bag[:size]``, and return the new size."""
    for j in range(size):
        if bag[j] == node:
            return size
        if bag[j] > node:  # It is new, so the rest move up.
            bag[j], node = node, bag[j]
    bag[size] = node
    return size + 1
