"""The primal and the dual, written out over every labelling and solved by cvxpy.

This is the yardstick for the fast solvers, so it shares no inference, kernel or objective code
with them. It suits only small problems.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .._estimators.base import HybridEstimator
from .._estimators.training import prepare
from ..graphs import Graph, cover
from ._problem import Cliques, write_out
from ._programs import dual, primal, run

__all__ = ["Solution", "solve"]

_ACCURACY = 1e-8

# Interior-point methods can stall on exponential cones; shorter steps get past that.
_STEP_FRACTIONS = (0.9, 0.7, 0.99, 0.5)


@dataclass(frozen=True)
class Solution:
    """The optimum of a training problem.

    Attributes
    ----------
    objective : float
        The primal objective P at the primal program's solution: an upper bound on the optimum.
    dual_objective : float
        The dual objective D at the dual program's solution: a lower bound on the optimum.
    scores : ndarray of shape (n_tokens, n_classes)
        The optimal score of each training row or token for each label, the labels being sorted.
    transitions : ndarray of shape (n_classes, n_classes)
        The optimal transition weights, indexed [from, to]. All zero for a classifier. For graphs
        there is an axis for each node of a clique and, if cliques have features, a first axis
        over the cliques.
    p, q : list of ndarray
        For each example, the dual's distributions for the log loss and for the hinge, over the
        labellings in the order of ``itertools.product(classes, repeat=length)``. The objective
        does not depend on ``p`` at ``alpha=0``, nor on ``q`` at ``alpha=1``: that one is uniform.
        A relaxed graph has one for each subgraph of its cover.

    Notes
    -----
    Examples that are empty or have zero weight are left out, as are those with no label at all.
    """

    objective: float
    dual_objective: float
    scores: np.ndarray
    transitions: np.ndarray
    p: list[np.ndarray]
    q: list[np.ndarray]


def solve(
    estimator: HybridEstimator,
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None = None,
    *,
    covers: Sequence[Sequence[Any]] | None = None,
) -> Solution:
    """Find the exact optimum of the problem that ``estimator.fit(X, y)`` would solve.

    The primal and the dual are solved as separate programs. Their values enclose the optimum,
    and agree to a relative 1e-8 unless a ``ConvergenceWarning`` says otherwise.

    Parameters
    ----------
    estimator : HybridClassifier, HybridTagger or HybridGraphTagger
        Only its parameters are read. It need not be fitted, and is not changed.
    X, y, sample_weight
        As for the estimator's ``fit``.
    covers : list, optional
        Solve the relaxed problem with these covers. Each example that is not left out has a list
        of subgraphs, and each subgraph lists the positions of its cliques. The default is what
        `hybridlib.graphs.cover` gives for the estimator's `max_width`, if it has one.

    Returns
    -------
    Solution
        Both objectives, and the variables of both programs.

    Raises
    ------
    ValueError
        If a label is None or a set, which makes the problem non-convex.
        If the examples have more than 20,000 labellings in all, if X has more than ten million
        entries, or if rows x rank x labels exceeds 500,000 for the nodes or for the cliques. The
        rank is the number of rows or, for a linear model, the number of features if that is
        smaller. With ``l1`` or ``pairs="seen"`` it is always the number of features.
    """
    if not isinstance(estimator, HybridEstimator):
        raise TypeError(f"solve needs one of hybridlib's estimators, not {estimator!r}.")
    settings = estimator.get_params()
    if (max_width := settings.get("max_width")) is not None:
        estimator = clone(estimator).set_params(max_width=None)  # to get the graphs as they are
    training = prepare(estimator, X, y, sample_weight)
    data, classes = training.data, training.attributes["classes_"].tolist()
    if data.allowed is not None:
        raise ValueError(
            "y has incomplete labels, None or a set. Their objective is not convex, so cvxpy "
            "cannot solve it. Give every token one label."
        )
    truths = np.split(data.y, np.cumsum(data.lengths)[:-1])
    nodes = [np.arange(len(truth))[:, None] for truth in truths]
    if training.graphs:
        starts, members = training.graphs
        cliques = Cliques(np.split(members, starts[1:-1]), data.clique_X)
    else:
        cliques = Cliques([np.hstack([t[:-1], t[1:]]) for t in nodes], None)
    if covers is None and max_width is not None:
        covers = [cover(Graph(*graph), max_width) for graph in zip(nodes, cliques.members)]
    elif covers is None:
        covers = [[range(len(own))] for own in cliques.members]
    if len(covers) != len(truths):
        raise ValueError(f"There are {len(truths)} examples to train on, but {len(covers)} covers.")
    parts = Cliques(nodes, data.X), cliques
    problem = write_out(settings, classes, truths, data.sample_weight, parts, covers)

    programs = primal(problem), dual(problem)
    primals: list[tuple] = []
    duals: list[tuple] = []
    for fraction in _STEP_FRACTIONS:
        for (program, read), found in zip(programs, (primals, duals), strict=True):
            if run(program, fraction):
                found.append(read())
        if primals and duals:
            objective, scores, transitions = min(primals, key=lambda point: point[0])
            dual_objective, p, q = max(duals, key=lambda point: point[0])
            if objective - dual_objective <= _ACCURACY * objective + 1e-14:
                break
    else:
        if not (primals and duals):
            raise RuntimeError("cvxpy could not solve this problem. Try scaling the features.")
        warnings.warn(
            f"cvxpy could only place the optimum between {dual_objective!r} and {objective!r}. "
            "Try scaling the features, or a larger lam.",
            ConvergenceWarning,
            stacklevel=2,
        )
    shape = (len(classes),) * cliques.members[0].shape[1]
    transitions = transitions.reshape(shape if cliques.X is None else (-1, *shape))
    return Solution(objective, dual_objective, scores, transitions, p, q)
