"""Exact optima of the hybrid objective, by cvxpy, when the inputs are drawn from a short list.

An inconsistent minimiser fails by giving several labels the same score. An iterative solver stops a
little short of that, and what is left over would break the tie one way or another.
"""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import orth

__all__ = ["basis", "excess_error", "learn", "linear"]

TIE = 1e-4  # Scores closer than this are equal, as far as the solver can tell.


def learn(
    weights: np.ndarray, features: np.ndarray, alpha: float, lam: float = 0.0, cost: Any = None
) -> np.ndarray:
    """Return the scores f[x, y] at the optimum. The default cost is 0/1.

    `weights[x, y]` is how often input x has label y, and `features[x, y]` is φ(x, y).
    """
    n, k, _ = features.shape
    cost = 1 - np.eye(k) if cost is None else cost
    w = cp.Variable(features.shape[2])
    f = cp.reshape(features.reshape(n * k, -1) @ w, (n, k), order="C")
    hinges = cp.max(f[np.repeat(range(n), k)] + np.tile(cost, (n, 1)), axis=1)
    loss = alpha * weights.sum(axis=1) @ cp.log_sum_exp(f, axis=1)
    loss += weights.ravel() @ ((1 - alpha) * hinges - cp.vec(f, order="C"))
    problem = cp.Problem(cp.Minimize((lam / 2 * cp.sum_squares(w) + loss) / weights.sum()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # Still far inside TIE.
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, max_step_fraction=0.8)
    return np.asarray(f.value)


def excess_error(scores: np.ndarray, D: np.ndarray) -> float:
    """Return the 0/1 error less the Bayes error, for equally likely inputs. A tie is a guess."""
    predicted = scores > scores.max(axis=1, keepdims=True) - TIE
    return float(np.mean(D.max(axis=1) - np.average(D, axis=1, weights=predicted)))


def basis(features: np.ndarray) -> np.ndarray:
    """Return orthonormal features that span the same differences of scores.

    Without a regulariser only that span matters, and this basis of it suits the solver best.
    """
    n, k, d = features.shape
    centred = features - features.mean(axis=1, keepdims=True)
    return orth(centred.reshape(n * k, d)).reshape(n, k, -1)


def linear(inputs: np.ndarray, k: int) -> np.ndarray:
    """Return the `basis` of a linear model with an intercept and k labels."""
    return basis(np.array([np.kron(np.eye(k), np.append(x, 1)) for x in inputs]))
