"""Checking the graph tagger's examples, and packing them end to end."""

import reprlib
from collections.abc import Container
from typing import Any

import numpy as np

from .arrays import offsets
from .lazy import settled
from .sequences import Nouns, Reader, iterate

NODES, CLIQUES = Nouns("example", "node"), Nouns("example", "clique")
_TRANSPOSE = "If its two rows are the edges' first and second nodes, pass np.transpose(cliques)."


class GraphReader:
    """Reads all of X, handing the features to a reader for the nodes and one for the cliques.

    `size`, the number of nodes in a clique, and `scored`, whether cliques have features, are a
    fitted model's. In training, the first example that has a clique decides them.
    """

    def __init__(
        self, nodes: Reader, cliques: Reader, size: int | None = None, scored: bool = False
    ) -> None:
        self.nodes, self.cliques, self.size, self.scored = nodes, cliques, size, scored
        self._source = "the tagger was trained on" if size else ""
        self._members: list[np.ndarray] = []
        self._counts: set[int] = set()  # of the examples' cliques

    def read(self, X: Any, dropped: Container[int] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Return where each example's cliques start, and the nodes of all that were kept."""
        learns_size = self.size is None
        for i, graph in enumerate(iterate(X, "X", "a list of graphs")):
            if not (isinstance(graph, tuple | list) and len(graph) in (2, 3)):
                raise ValueError(
                    f"X has {reprlib.repr(graph)} for example {i}. X is a list of graphs, each a "
                    "tuple (nodes, cliques) or (nodes, cliques, clique_features): see "
                    "hybridlib.graphs."
                )
            self._add(i, i in dropped, *graph)
        if learns_size and self._counts == {2} and (self.size or 0) >= 4:
            raise ValueError(
                f"Every example has just two cliques, of {self.size} nodes. {_TRANSPOSE} If they "
                "really are two cliques, add the empty example ([], []) with the labels []."
            )
        filled = [members for members in self._members if len(members)]
        members = np.concatenate(filled or [np.empty((0, self.size or 2), np.int64)])
        return offsets([len(members) for members in self._members]), members

    def _add(self, i: int, drop: bool, nodes: Any, cliques: Any, features: Any = None) -> None:
        members = checked_cliques(cliques, self.nodes.add(nodes, drop), f"Example {i}")
        found = members.shape[1], features is not None
        self._counts.add(len(members))
        if len(members) and not self._source:
            (self.size, self.scored), self._source = found, f"example {i} has"
        if len(members) and found != (self.size, self.scored):
            raise ValueError(
                f"Example {i} has {_describe(*found)}, but {self._source} "
                f"{_describe(self.size, self.scored)}.{_hint(members)}"
            )
        drop = self.nodes.kept.starts[-1] == self.nodes.kept.starts[-2]  # It may have no label.
        n_rows = self.cliques.add([] if features is None else features, drop)
        if features is not None and n_rows != len(members):
            raise ValueError(
                f"Example {i} has {len(members)} cliques, but {n_rows} rows of clique_features."
                f"{_hint(members)}"
            )
        self._members.append(members[:0] if drop else members)


def checked_cliques(cliques: Any, n_nodes: int, owner: str) -> np.ndarray:
    """Return a graph's cliques as an array with a row of distinct nodes for each."""
    cliques = settled(cliques)
    try:
        members = np.asarray(cliques)
    except ValueError:
        raise ValueError(f"{owner} has ragged cliques: all must have as many nodes.") from None
    if members.shape[:1] == (0,):
        return np.empty((0, 2), np.int64)
    if members.ndim != 2 or members.shape[1] < 2 or members.dtype.kind not in "iu":
        raise ValueError(
            f"{owner} has {reprlib.repr(cliques)} for its cliques. They must be rows of two or "
            f"more integers, the positions of nodes, as in [(0, 1), (1, 2)].{_hint(members)}"
        )
    ordered = np.sort(members, axis=1)
    faults = {
        f"out of range: its {n_nodes} nodes count from 0": (ordered < 0) | (ordered >= n_nodes),
        "twice": ordered[:, 1:] == ordered[:, :-1],
    }
    for fault, where in faults.items():
        if where.any():
            c = where.any(axis=1).argmax()
            raise ValueError(
                f"{owner}, clique {c}, {reprlib.repr(members[c].tolist())}, has a node {fault}."
                f"{_hint(members)}"
            )
    return members.astype(np.int64)  # A copy, as a generator may refill its array.


def _hint(members: np.ndarray) -> str:
    """Allow for the layout of `np.nonzero` and PyTorch Geometric, with a column for each edge."""
    return f" {_TRANSPOSE}" if members.ndim == 2 and len(members) == 2 else ""


def _describe(size: int | None, scored: bool) -> str:
    return f"cliques of {size} nodes {'with' if scored else 'without'} clique_features"
