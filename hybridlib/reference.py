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
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.class_weight import compute_class_weight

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
        The optimal transition weights, from x to. All zero for a classifier.
    p, q : list of ndarray
        For each example, the dual's distributions for the log loss and for the hinge, over the
        labellings in the order of ``itertools.product(classes, repeat=length)``. The objective
        does not depend on ``p`` at ``alpha=0``, nor on ``q`` at ``alpha=1``: that one is uniform.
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


def solve(estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Solution:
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
        If the examples have more than 20,000 labellings in all, or if tokens x features x labels
        exceeds 500,000. A kernel counts as one feature per token.
    """
    tokens, labels, lengths, weights = _pack(estimator, X, y, sample_weight)
    n_classes = int(labels.max()) + 1
    _check_size(lengths, n_classes, tokens.shape[1] if estimator.kernel == "linear" else None)
    features = _features(estimator, tokens, np.repeat(weights, lengths))
    truths = np.split(labels, np.cumsum(lengths)[:-1])
    states, pairs, costs, rows = _enumerate(truths, n_classes, getattr(estimator, "cost", None))
    problem = _Problem(
        estimator.alpha, estimator.lam, features, states, pairs, costs, weights, rows
    )

    programs = _primal(problem), _dual(problem)
    primals, duals = [], []
    for fraction in _STEP_FRACTIONS:
        for (program, read), found in zip(programs, (primals, duals), strict=True):
            if _run(program, fraction):
                found.append(read())
        if primals and duals:
            objective, scores, transitions = min(primals, key=lambda point: point[0])
            dual_objective, p, q = max(duals, key=lambda point: point[0])
            if objective - dual_objective <= _ACCURACY * objective:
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


def _pack(estimator, X, y, sample_weight):
    if hasattr(estimator, "cost"):
        lengths = np.array([len(labels) for labels in y])
        tokens = sparse.vstack(X) if sparse.issparse(X[0]) else np.vstack(X)
        y = np.concatenate(y)
    else:
        lengths, tokens = np.ones(len(y), int), X if sparse.issparse(X) else np.asarray(X, float)
    classes, labels = np.unique(y, return_inverse=True)
    weights = np.ones(len(lengths)) if sample_weight is None else np.asarray(sample_weight, float)
    if getattr(estimator, "class_weight", None) is not None:
        by_class = compute_class_weight(
            estimator.class_weight, classes=classes, y=y, sample_weight=weights
        )
        weights = weights * by_class[labels]
    return tokens, labels, lengths, weights


def _check_size(lengths: np.ndarray, n_classes: int, n_features: int | None) -> None:
    digits = logsumexp(lengths * math.log(n_classes)) / math.log(10)
    if digits > 15 or round(10**digits) > _MAX_LABELLINGS:
        count = f"about 10^{digits:.0f}" if digits > 9 else f"{10**digits:,.0f}"
        raise ValueError(
            f"This problem is too large to enumerate: it has {count} labellings, and the limit is "
            f"{_MAX_LABELLINGS:,}. Use fewer or shorter examples, or fewer labels."
        )
    n_tokens = int(lengths.sum())
    width = n_tokens if n_features is None else n_features
    if n_tokens * width * n_classes > _MAX_COEFFICIENTS:
        raise ValueError(
            f"This problem is too large for cvxpy: {n_tokens:,} tokens x {width:,} features x "
            f"{n_classes} labels exceeds {_MAX_COEFFICIENTS:,} (a kernel counts as one feature per "
            "token). Use fewer examples."
        )


def _features(estimator: Any, tokens: Any, weights: np.ndarray) -> np.ndarray:
    """Return explicit features of full column rank whose inner products are the model's kernel."""
    tokens = np.asarray(tokens.toarray() if sparse.issparse(tokens) else tokens, dtype=float)
    if estimator.kernel == "linear":
        if estimator.fit_intercept:
            tokens = np.column_stack([tokens, np.ones(len(tokens))])
        vectors, lengths, _ = np.linalg.svd(tokens, full_matrices=False)
    else:
        values, vectors = np.linalg.eigh(_gram(estimator, tokens, weights))
        if values[0] < -1e-6 * abs(values[-1]):
            raise ValueError(
                f"The kernel is not positive semidefinite: it has the eigenvalue {values[0]:.3g}."
            )
        lengths = np.sqrt(np.where(values > 1e-15 * values[-1], values, 0.0))
    return (vectors * lengths)[:, lengths >= 1e-14 * lengths.max()]


def _gram(estimator: Any, tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if callable(estimator.kernel):
        gram = estimator.kernel(tokens, tokens)
    else:
        gamma = estimator.gamma
        if gamma == "scale":
            mean = np.average(tokens.mean(axis=1), weights=weights)
            variance = np.average(((tokens - mean) ** 2).mean(axis=1), weights=weights)
            gamma = 1 / (tokens.shape[1] * variance) if variance > 0 else 1.0
        elif gamma == "auto":
            gamma = 1 / tokens.shape[1]
        settings = {"gamma": gamma, "degree": estimator.degree, "coef0": estimator.coef0}
        gram = pairwise_kernels(tokens, metric=estimator.kernel, filter_params=True, **settings)
    return np.asarray(gram, dtype=float) + bool(estimator.fit_intercept)


def _enumerate(
    truths: list[np.ndarray], n_classes: int, cost: str | None
) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray, list[slice]]:
    """List every labelling of every example: the last four array fields of `_Problem`."""
    states, pairs, costs, rows = [], [], [], []
    one_hot, start = np.eye(n_classes), 0
    for truth in truths:
        labellings = np.array(list(itertools.product(range(n_classes), repeat=len(truth))), int)
        chosen, true = one_hot[labellings], one_hot[truth]
        counts = np.einsum("nta,ntb->nab", chosen[:, :-1], chosen[:, 1:]) - true[:-1].T @ true[1:]
        states.append(sparse.csr_array((chosen - true).reshape(len(labellings), -1)))
        pairs.append(sparse.csr_array(counts.reshape(len(labellings), -1)))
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
    constraints = [S == features @ W]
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
    constraints = [R == residuals] + [member.T @ v == 1 for v in free]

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
