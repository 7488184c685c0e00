"""The estimator for labels on the nodes of any graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.relaxation import Relaxation, find_covers
from .._core.structures.graph import Graphs, TooWide
from .._core.training import TrainingSet
from .._input.graphs import CLIQUES, NODES, GraphReader
from .._input.parameters import check_parameters
from .._input.sequences import Layout, Reader
from .._storage.parts import Part
from .lattice import Lattice
from .relaxed import RelaxedFit, RelaxedLattice
from .structured import StructuredEstimator
from .training import PreparedFit

Shapes = tuple[np.ndarray, np.ndarray, np.ndarray, int, bool]  # the arguments of `Graphs`


@dataclass(eq=False, repr=False, kw_only=True)
class HybridGraphTagger(StructuredEstimator):
    """`HybridTagger` for trees, grids, sets of labels and other graphs.

    A labelling scores the sum of its nodes' scores and its cliques' scores. All nodes share one
    set of weights, and all cliques another. Inference is belief propagation on a junction tree,
    whose cost is exponential in the graph's width, so a graph that is too wide is refused unless
    `max_width` is set.

    X is a list or generator of `hybridlib.graphs.Graph`, or of plain tuples (nodes, cliques) or
    (nodes, cliques, clique_features). Every clique has the same number r of nodes, and either all
    have features or none has. y holds a list of labels for each graph, one for each node. A
    set or None is an incomplete label, as for `HybridTagger`: the fit sums over the labellings
    that y allows, and its gap certifies only a stationary point.

    Parameters
    ----------
    alpha, lam, l1, cost, solver, tol, max_iter, warm_start, random_state, n_jobs, verbose
        As for `HybridTagger`.
    kernel, gamma, degree, coef0, cache_size, fit_intercept, min_freq
        As for `HybridTagger`. They apply to the cliques' features as to the nodes', and
        gamma="scale" is resolved for each apart.
    max_width : int, optional
        A graph that is no wider stays exact. A wider one is *relaxed*, in training and in
        prediction: it is covered by subgraphs of this width, which are made to agree. Its loss and
        its log Z are then upper bounds, and its labels and marginals are approximate. Training on
        a relaxed graph needs kernel="linear". The default, None, relaxes nothing.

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
    n_features_in_, temperature_, objective_, duality_gap_, n_iter_, history_
        As for `HybridTagger`. If a graph was relaxed, the gap is that of the relaxed problem. With
        complete labels, `objective_` is then at least the exact objective of the fitted weights.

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

    min_freq: int = 1
    max_width: int | None = None

    @cached_property
    def clique_coef_(self) -> np.ndarray:
        """A linear model's weights on clique features. If most are 0, asking makes this array."""
        return self._dense_coef("clique_")

    @property
    def clique_vocabulary_(self) -> dict[str, int]:
        """The column of each clique feature, if they have names."""
        return self._vocabulary("clique_")

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> PreparedFit:
        nodes = Reader(NODES, None, self.min_freq, y)
        cliques = Reader(CLIQUES, None, self.min_freq)
        reader = GraphReader(nodes, cliques)
        clique_starts, members = reader.read(X, self._dropped(sample_weight))
        features, labels, allowed, weights, attributes = self._learn_tokens(
            nodes, sample_weight, members.shape[1]
        )
        clique_X, positions = None, [nodes.positions()]
        if reader.scored and len(members):
            clique_X, encoder = cliques.learnt(weights)
            Part(attributes, "clique_").update(_encoder=encoder, n_features_in_=clique_X.shape[1])
            positions.append(cliques.positions())
        self._check_min_freq(attributes)

        node_starts = np.array(nodes.kept.starts)
        kept = np.flatnonzero(np.diff(node_starts))
        node_starts, clique_starts = (np.take(s, [*kept, -1]) for s in (node_starts, clique_starts))
        shapes = node_starts, clique_starts, members, len(attributes["classes_"])
        split = not (isinstance(self.cost, str) and self.cost == "zero_one")  # no sum over nodes
        structure = self._structure(kept.tolist(), (*shapes, clique_X is not None), split)
        if isinstance(structure, Graphs):
            data = TrainingSet(
                features, structure, labels, weights[kept], clique_X, allowed=allowed
            )
            return PreparedFit(data, positions, attributes, graphs=(clique_starts, members))
        if self.kernel != "linear":
            raise ValueError(
                f"Example {kept[np.argmax(structure.n_copies > 1)]} is wider than max_width="
                f"{self.max_width}, and training on a relaxed graph needs kernel='linear'. Map the "
                "features with sklearn.kernel_approximation.Nystroem instead, or raise max_width."
            )
        tie = partial(structure.training_set, features, weights[kept], clique_X)
        lam, truth = float(self.lam), (labels, allowed)
        return RelaxedFit(
            tie(*truth, lam),
            positions,
            attributes,
            relaxation=structure,
            tie=tie,
            truth=truth,
            lam=lam,
        )

    def _lattice(self, X: Any) -> Lattice:
        trained_on = Part(vars(self), "clique_").trained_on()
        nodes, cliques = Reader(NODES, Part(vars(self)).trained_on()), Reader(CLIQUES, trained_on)
        size, scored = max(np.ndim(self.transitions_), 2), trained_on is not None
        clique_starts, members = GraphReader(nodes, cliques, size, scored).read(X)
        starts, n_labels = np.array(nodes.given.starts), len(self.classes_)
        shapes = starts, clique_starts, members, n_labels, scored
        structure = self._structure(range(len(starts)), shapes, split=True)

        scores = self._scores(nodes.rows(), starts)
        table = self._checked_transitions(scores, size).reshape(-1, n_labels)
        layout, own = Layout(starts, NODES), None
        if scored:
            own = self._scores(cliques.rows(), clique_starts, "clique_") + table.ravel()
            table = table[:0]
        if isinstance(structure, Graphs):
            return Lattice(structure, layout, scores, table, own)
        return RelaxedLattice(structure, layout, scores, table, own)

    def _structure(
        self, examples: Sequence[int], shapes: Shapes, split: bool
    ) -> Graphs | Relaxation:
        """Build the junction trees of a batch, whose graphs the caller knows by these numbers."""
        check_parameters(max_width=self.max_width)
        covers = [] if self.max_width is None else find_covers(*shapes[:3], self.max_width)
        try:
            if all(len(cover) == 1 for cover in covers):
                return Graphs(*shapes)
            return Relaxation(covers, *shapes, split)
        except TooWide as error:
            raise ValueError(f"Example {examples[error.example]}: {error}") from None
