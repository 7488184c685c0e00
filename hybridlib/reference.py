"""The primal and the dual, written out over every labelling and solved by cvxpy.

This is the yardstick for the fast solvers, so it shares no inference, kernel or objective code
with them. It suits only small problems.
"""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from hybridlib._estimators.base import HybridEstimator
from hybridlib._estimators.training import prepare

try:
    import cvxpy as cp
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'hybridlib.reference needs cvxpy: run pip install ".[reference]" in the checkout.',
        name="cvxpy",
    ) from error

__all__ = ["Solution", "solve"]

_MAX_LABELLINGS = 20_000
_MAX_COEFFICIENTS = 500_000
_MAX_DENSE_ENTRIES = 10_000_000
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
        The optimal transition weights, indexed [from, to]. All zero for a classifier.
    p, q : list of ndarray
        For each example, the dual's distributions for the log loss and for the hinge, over the
        labellings in the order of ``itertools.product(classes, repeat=length)``. The objective
        does not depend on ``p`` at ``alpha=0``, nor on ``q`` at ``alpha=1``: that one is uniform.

    Notes
    -----
    Examples that are empty or have zero weight are left out.
    """

    objective: float
    dual_objective: float
    scores: np.ndarray
    transitions: np.ndarray
    p: list[np.ndarray]
    q: list[np.ndarray]


class _Problem(NamedTuple):
    """A training problem with one row for each pair of an example and a labelling."""

    alpha: float
    lam: float
    features: np.ndarray  # tokens x rank; their inner products are the kernel's
    states: sparse.csr_array  # row's (token, label) indicators, less the true labelling's
    pairs: sparse.csr_array  # row's (label, label) counts, less the true labelling's
    costs: np.ndarray
    weights: np.ndarray  # of the examples
    rows: list[slice]  # of the examples


def solve(
    estimator: HybridEstimator, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> Solution:
    """Find the exact optimum of the problem that ``estimator.fit(X, y)`` would solve.

    The primal and the dual are solved as separate programs. Their values enclose the optimum,
    and agree to a relative 1e-8 unless a ``ConvergenceWarning`` says otherwise.

    Parameters
    ----------
    estimator : HybridClassifier or HybridTagger
        Only its parameters are read. It need not be fitted, and is not changed.
    X, y, sample_weight
        As for the estimator's ``fit``.

    Returns
    -------
    Solution
        Both objectives, and the variables of both programs.

    Raises
    ------
    ValueError
        If the examples have more than 20,000 labellings in all, if X has more than ten million
        entries, or if tokens x rank x labels exceeds 500,000. The rank is the number of tokens or,
        for a linear model, the number of features if that is smaller.
    """
    if not isinstance(estimator, HybridEstimator):
        raise TypeError(f"solve needs a HybridClassifier or a HybridTagger, not {estimator!r}.")
    tokens, structure, labels, weights = prepare(estimator, X, y, sample_weight).data
    starts, n_classes = structure.starts, structure.n_labels
    lengths = np.diff(starts)
    _check_size(lengths, n_classes, tokens.shape[1], linear=estimator.kernel == "linear")
    features = _features(estimator, tokens, np.repeat(weights, lengths))
    truths = np.split(labels, starts[1:-1])
    states, pairs, costs, rows = _enumerate(truths, n_classes, getattr(estimator, "cost", None))
    problem = _Problem(
        estimator.alpha, estimator.lam, features, states, pairs, costs, weights, rows
    )

    programs = _primal(problem), _dual(problem)
    primals: list[tuple] = []
    duals: list[tuple] = []
    for fraction in _STEP_FRACTIONS:
        for (program, read), found in zip(programs, (primals, duals), strict=True):
            if _run(program, fraction):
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
    return Solution(objective, dual_objective, scores, transitions, p, q)


def _check_size(lengths: np.ndarray, n_classes: int, n_features: int, linear: bool) -> None:
    digits = logsumexp(lengths * math.log(n_classes)) / math.log(10)
    if digits > 15 or round(10**digits) > _MAX_LABELLINGS:
        count = f"about 10^{digits:.0f}" if digits > 9 else f"{10**digits:,.0f}"
        raise ValueError(
            f"This problem is too large to enumerate: it has {count} labellings, and the limit is "
            f"{_MAX_LABELLINGS:,}. Use fewer or shorter examples, or fewer labels."
        )
    n_tokens = int(lengths.sum())
    rank = min(n_tokens, n_features) if linear else n_tokens
    if n_tokens * rank * n_classes > _MAX_COEFFICIENTS:
        raise ValueError(
            f"This problem is too large for cvxpy: {n_tokens:,} tokens x rank {rank:,} x "
            f"{n_classes} labels exceeds {_MAX_COEFFICIENTS:,}. Use fewer examples."
        )
    if n_tokens * n_features > _MAX_DENSE_ENTRIES:
        raise ValueError(
            f"This problem is too large to hold densely: {n_tokens:,} tokens x {n_features:,} "
            f"features exceeds {_MAX_DENSE_ENTRIES:,}. Use fewer examples or features."
        )


def _features(estimator: HybridEstimator, tokens: Any, weights: np.ndarray) -> np.ndarray:
    """Return orthogonal features whose inner products are the model's kernel."""
    if estimator.kernel == "linear":
        constant = np.full(tokens.shape[0], float(estimator.fit_intercept))
        explicit = np.column_stack([_dense(tokens), constant])
        vectors, norms, _ = np.linalg.svd(explicit, full_matrices=False)
    else:
        values, vectors = np.linalg.eigh(_gram(estimator, tokens, weights))
        if values[0] < -1e-6 * abs(values[-1]):
            raise ValueError(
                f"The kernel is not positive semidefinite: it has the eigenvalue {values[0]:.3g}."
            )
        norms = np.sqrt(np.where(values > 1e-15 * values[-1], values, 0.0))
    return (vectors * norms)[:, norms >= 1e-14 * norms.max()]


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def _gram(estimator: HybridEstimator, tokens: Any, weights: np.ndarray) -> np.ndarray:
    if callable(estimator.kernel):
        gram = estimator.kernel(tokens, tokens)
    else:
        tokens, gamma = _dense(tokens), estimator.gamma
        if gamma == "scale":
            mean = np.average(tokens.mean(axis=1), weights=weights)
            variance = np.average(((tokens - mean) ** 2).mean(axis=1), weights=weights)
            gamma = 1 / (tokens.shape[1] * variance) if variance > 0 else 1.0
        elif gamma == "auto":
            gamma = 1 / tokens.shape[1]
        settings = {"gamma": gamma, "degree": estimator.degree, "coef0": estimator.coef0}
        if estimator.kernel == "rbf":  # scikit-learn's loses its digits far from the origin.
            gram = np.exp(-gamma * cdist(tokens, tokens, "sqeuclidean"))
        else:
            gram = pairwise_kernels(tokens, metric=estimator.kernel, filter_params=True, **settings)
    return _dense(gram) + bool(estimator.fit_intercept)


def _enumerate(
    truths: list[np.ndarray], n_classes: int, cost: str | None
) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray, list[slice]]:
    """List every labelling of every example, as the states, pairs, costs and rows of `_Problem`."""
    states, pairs, costs, rows = [], [], [], []
    K, start = n_classes, 0
    for truth in truths:
        labellings = np.array(list(itertools.product(range(K), repeat=len(truth))))
        true = np.broadcast_to(truth, labellings.shape)
        nodes = [_count(np.arange(len(truth)) * K + y, len(truth) * K) for y in (labellings, true)]
        edges = [_count(y[:, :-1] * K + y[:, 1:], K * K) for y in (labellings, true)]
        states.append(nodes[0] - nodes[1])
        pairs.append(edges[0] - edges[1])
        mistakes = (labellings != truth).sum(axis=1)
        costs.append(mistakes if cost == "hamming" else mistakes > 0)
        rows.append(slice(start, start + len(labellings)))
        start += len(labellings)
    return (
        sparse.block_diag(states, format="csr"),
        sparse.vstack(pairs, format="csr"),
        np.concatenate(costs).astype(float),
        rows,
    )


def _count(codes: np.ndarray, n_codes: int) -> sparse.csr_array:
    """Count how often each code occurs in each row."""
    rows = np.indices(codes.shape)[0].ravel()
    return sparse.csr_array((np.ones(codes.size), (rows, codes.ravel())), (len(codes), n_codes))


def _membership(problem: _Problem) -> sparse.csr_array:
    """Return the rows x examples matrix that marks whose labelling each row is."""
    columns = [sparse.csr_array(np.ones((rows.stop - rows.start, 1))) for rows in problem.rows]
    return sparse.block_diag(columns, format="csr")


def _primal(problem: _Problem) -> tuple[cp.Problem, Callable[[], tuple]]:
    """Return the primal program, and a function that reads (P, scores, transitions) from it."""
    alpha, lam, features, states, pairs, costs, weights, rows = problem
    n_classes, member = math.isqrt(pairs.shape[1]), _membership(problem)
    W = cp.Variable((features.shape[1], n_classes))
    S = cp.Variable((len(features), n_classes))
    A = cp.Variable(n_classes**2)
    excess = states @ cp.vec(S, order="C") + pairs @ A  # f(x, y) - f(x, true labelling)

    objective = lam / 2 * (cp.sum_squares(W) + cp.sum_squares(A))
    constraints = [features @ W == S]
    if alpha > 0:
        log_loss = cp.Variable(len(rows))
        objective += alpha * weights @ log_loss
        constraints.append(member.T @ cp.exp(excess - member @ log_loss) <= 1)
    if alpha < 1:
        hinge = cp.Variable(len(rows))
        objective += (1 - alpha) * weights @ hinge
        constraints.append(excess + costs <= member @ hinge)

    def read() -> tuple:
        w, a = np.asarray(W.value), np.asarray(A.value)
        f = states @ (features @ w).ravel() + pairs @ a
        losses = [alpha * logsumexp(f[r]) + (1 - alpha) * np.max(f[r] + costs[r]) for r in rows]
        value = lam / 2 * (np.sum(w**2) + a @ a) + weights @ losses
        return float(value), features @ w, a.reshape(n_classes, n_classes)

    return cp.Problem(cp.Minimize(objective), constraints), read


def _dual(problem: _Problem) -> tuple[cp.Problem, Callable[[], tuple]]:
    """Return the dual program, and a function that reads (D, p, q) from it."""
    alpha, lam, features, states, pairs, costs, weights, rows = problem
    n_classes, member = math.isqrt(pairs.shape[1]), _membership(problem)
    c = member @ weights
    uniform = member @ (1 / member.sum(axis=0))
    p = cp.Variable(len(c)) if alpha > 0 else cp.Constant(uniform)
    q = cp.Variable(len(c), nonneg=True) if alpha < 1 else cp.Constant(uniform)
    mass = cp.multiply(c, alpha * p + (1 - alpha) * q)
    residuals = cp.reshape(states.T @ mass, (len(features), n_classes), order="C")
    R = cp.Variable(residuals.shape)

    def value(R: cp.Expression) -> cp.Expression:
        norm = cp.sum_squares(features.T @ R) + cp.sum_squares(pairs.T @ mass)
        return -norm / (2 * lam) + alpha * c @ cp.entr(p) + (1 - alpha) * (c * costs) @ q

    free = [v for v in (p, q) if isinstance(v, cp.Variable)]
    constraints = [residuals == R] + [member.T @ v == 1 for v in free]

    def read() -> tuple:
        # Only exact distributions give a true lower bound.
        for v in free:
            clipped = np.maximum(np.asarray(v.value), 0)
            v.value = clipped / (member @ (member.T @ clipped))
        by_example = ([np.asarray(v.value)[r] for r in rows] for v in (p, q))
        return float(np.asarray(value(residuals).value)), *by_example

    return cp.Problem(cp.Maximize(value(R)), constraints), read


def _run(program: cp.Problem, step_fraction: float) -> bool:
    """Run Clarabel, and tell whether it left a point; `solve` judges the point by its gap."""
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-12)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            program.solve(
                cp.CLARABEL,
                warm_start=False,
                accept_unknown=True,
                max_step_fraction=step_fraction,
                **tolerances,
            )
        except cp.SolverError:
            return False
    return program.status in cp.settings.SOLUTION_PRESENT
