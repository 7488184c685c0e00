"""The estimator for labels on the nodes of any graph."""

from functools import cached_property
from typing import Any

import numpy as np

from .._core.structures.graph import Graphs, TooWide
from .._core.training import TrainingSet
from .._input.graphs import CLIQUES, NODES, GraphReader
from .._input.sequences import Layout, Reader
from .._storage.parts import Part
from .lattice import Lattice
from .structured import StructuredEstimator
from .training import Training


class HybridGraphTagger(StructuredEstimator):
    """`HybridTagger` for trees, grids, sets of labels and other graphs, with exact inference.

    A labelling scores the sum of its nodes' scores and its cliques' scores. All nodes share one
    set of weights, and all cliques another. Inference is belief propagation on a junction tree,
    whose cost is exponential in the graph's width, so a graph that is too wide is refused.

    X is a list or generator of `hybridlib.graphs.Graph`, or of plain tuples (nodes, cliques) or
    (nodes, cliques, clique_features). Every clique has the same number r of nodes, and either all
    have features or none has. y holds a list of labels for each graph, one for each node.

    Parameters
    ----------
    alpha, lam, l1, cost, solver, tol, max_iter, warm_start, random_state, n_jobs, verbose
        As for `HybridTagger`. The cost has no effect at alpha=1.
    kernel, gamma, degree, coef0, cache_size, fit_intercept, min_freq
        As for `HybridTagger`. They apply to the cliques' features as to the nodes', and
        gamma="scale" is resolved for each apart.

    Attributes
    ----------
    transitions_ : ndarray of shape (n_labels,) * r
        The score of each labelling of a clique. If cliques have features, it is their intercept.
    clique_coef_ : ndarray of shape (n_labels**r, n_clique_features)
        The weights of a linear model's clique features. Rows follow ``transitions_.ravel()``.
    clique_dual_coef_, clique_support_, clique_support_vectors_
        The same for a kernel model.
    clique_vocabulary_, clique_n_features_in_
        The columns of the cliques' features.
    classes_, coef_, dual_coef_, support_, support_vectors_, intercept_, vocabulary_
        As for `HybridTagger`, with nodes for tokens.
    n_features_in_, objective_, duality_gap_, n_iter_, history_
        As for `HybridTagger`.

    Examples
    --------
    >>> star = [(0, 1), (0, 2)]
    >>> X = [([["red"], [], []], star), ([["blue"], [], []], star)]
    >>> tagger = HybridGraphTagger(lam=0.1).fit(X, [list("RRR"), list("BBB")])
    >>> tagger.predict([([[], ["red"], []], [(1, 0), (0, 2)])])
    [['R', 'R', 'R']]
    """

    __module__ = "hybridlib"  # The name that pickles record.
    _nouns = NODES

    def __init__(
        self,
        alpha: float = 0.5,
        lam: float = 1.0,
        *,
        l1: float = 0.0,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        cache_size: float = 1024,
        fit_intercept: bool = True,
        cost: Any = "hamming",
        min_freq: int = 1,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.lam = lam
        self.l1 = l1
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.cache_size = cache_size
        self.fit_intercept = fit_intercept
        self.cost = cost
        self.min_freq = min_freq
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @cached_property
    def clique_coef_(self) -> np.ndarray:
        """A linear model's weights on clique features. If most are 0, asking makes this array."""
        return self._dense_coef("clique_")

    @property
    def clique_vocabulary_(self) -> dict[str, int]:
        """The column of each clique feature, if they have names."""
        return self._vocabulary("clique_")

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        nodes, cliques = (Reader(nouns, None, self.min_freq) for nouns in (NODES, CLIQUES))
        reader = GraphReader(nodes, cliques)
        clique_starts, members = reader.read(X, self._dropped(sample_weight))
        features, labels, weights, attributes = self._learn_tokens(
            nodes, y, sample_weight, members.shape[1]
        )
        clique_X, positions = None, [nodes.positions()]
        if reader.scored and len(members):
            clique_X, encoder = cliques.learnt(weights)
            Part(attributes, "clique_").update(_encoder=encoder, n_features_in_=clique_X.shape[1])
            positions.append(cliques.positions())
        self._check_min_freq(attributes)

        kept = np.flatnonzero(np.diff(nodes.kept.starts))
        node_starts, clique_starts = (
            np.take(s, [*kept, -1]) for s in (nodes.kept.starts, clique_starts)
        )
        shapes = node_starts, clique_starts, members, len(attributes["classes_"])
        structure = _graphs(kept, *shapes, clique_X is not None)
        data = TrainingSet(features, structure, labels, weights[kept], clique_X)
        return Training(data, positions, attributes, graphs=(clique_starts, members))

    def _lattice(self, X: Any) -> Lattice:
        trained_on = Part(vars(self), "clique_").trained_on()
        nodes, cliques = Reader(NODES, Part(vars(self)).trained_on()), Reader(CLIQUES, trained_on)
        size, scored = max(np.ndim(self.transitions_), 2), trained_on is not None
        clique_starts, members = GraphReader(nodes, cliques, size, scored).read(X)
        starts, n_labels = np.array(nodes.given.starts), len(self.classes_)
        structure = _graphs(range(len(starts)), starts, clique_starts, members, n_labels, scored)

        scores = self._scores(nodes.rows(), starts)
        table = self._checked_transitions(scores, size).reshape(-1, n_labels)
        if not scored:
            return Lattice(structure, Layout(starts, NODES), scores, table)
        own = self._scores(cliques.rows(), clique_starts, "clique_") + table.ravel()
        return Lattice(structure, Layout(starts, NODES), scores, table[:0], own)


def _graphs(examples: Any, *shapes: Any) -> Graphs:
    """Build the junction trees of a batch, whose graphs the caller knows by these numbers."""
    try:
        return Graphs(*shapes)
    except TooWide as error:
        raise ValueError(f"Example {examples[error.example]}: {error}") from None
