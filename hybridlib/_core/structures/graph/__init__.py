"""Graphs: f(y) = Σᵥ S[v, yᵥ] + Σ_c B[c, y_c], the slides' decomposition over cliques.

A clique of r nodes has a table of Kʳ⁻¹ rows, with its last node's label as the column. If the
cliques have scores of their own, these tables follow the nodes' rows in each example's S. Otherwise
A is the table of them all.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from ..pool import Pool
from ..protocol import Problem
from ..shared import ALL_FREE
from .elimination import TooWide
from .inference import JunctionTree, make_tree
from .labellings import true_labellings
from .layout import Layout
from .masses import true_masses

__all__ = ["Graphs", "TooWide"]


class Graphs:
    """See ``Structure``. ``cliques`` has a row of distinct nodes of its example for each clique."""

    has_cycles, free = False, ALL_FREE

    def __init__(
        self,
        node_starts: np.ndarray,
        clique_starts: np.ndarray,
        cliques: np.ndarray,
        n_labels: int,
        scored_cliques: bool,
    ) -> None:
        self.n_labels, self._scored = n_labels, scored_cliques
        self.lengths, counts = np.diff(node_starts).astype(np.int64), np.diff(clique_starts)
        graphs = (cliques[start:stop] for start, stop in pairwise(clique_starts))
        self._layout = Layout(self.lengths, graphs, cliques.shape[1], n_labels)
        self.effort = self._layout.heights

        height = n_labels ** (cliques.shape[1] - 1)
        own_rows: int = height * scored_cliques
        self.shared_rows: int = height - own_rows
        self.shared_uses = counts * (not scored_cliques)
        self.starts = np.array(node_starts + own_rows * np.asarray(clique_starts), np.int64)
        before = np.repeat(self.starts[:-1] - node_starts[:-1], self.lengths)
        self.node_rows = before + np.arange(len(before))
        self.clique_rows = np.delete(np.arange(self.starts[-1]), self.node_rows)

    def inference(self) -> JunctionTree:
        return make_tree(self._layout, self.n_labels, self._scored)

    def as_graphs(self) -> "Graphs":
        return self

    def true_q(self, problem: Problem) -> Pool:
        return (true_masses if problem.decomposes else true_labellings)(problem, self.inference())

    def balance(self, *arguments: Any) -> None:
        pass
