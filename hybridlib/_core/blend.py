"""A start for one more setting of α and λ, blended from the solutions at others.

A neighbour's own dual point is a poor start, since w(p, q) scales as 1/λ. But D is concave, and any
blend of earlier points with the truth is feasible, so a small quadratic programme finds a good one.
With sₖ ≥ 0 as the share of solution k,

    α p = Σ sₖ αₖ pₖ + rest · truth        (1-α) q = Σ sₖ (1-αₖ) qₖ + rest · truth
    λ w = Σ sₖ λₖ wₖ                       D ≥ -λ/2 ‖w‖² + Σ sₖ (Dₖ + λₖ/2 ‖wₖ‖²)

The shares take each solution to be exact. That can cost passes, but cannot make the gap wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from .dual import Dual, mix_duals
from .model import Model
from .problem import Loss

_MOST_KEPT = 10


class Start(NamedTuple):
    """Where a solve begins. It may change the arrays."""

    dual: Dual | None
    table: np.ndarray  # weights near the optimum
    objective: float  # roughly P there


class Solved(NamedTuple):
    """A solution, which nothing may change."""

    alpha: float
    lam: float
    objective: float
    table: np.ndarray
    dual: Dual | None


class Trail:
    """The latest solutions on one model by one solver, and the inner products of their weights."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.solved: list[Solved] = []
        self._gram = np.zeros((0, 0))

    def add(self, solved: Solved) -> None:
        """Remember a solution, and forget the oldest if need be."""
        self.solved = [*self.solved, solved][-_MOST_KEPT:]
        n, ones = len(self.solved), np.ones(len(solved.table))
        gram, first = np.empty((n, n)), len(self._gram) + 1 - n
        gram[:-1, :-1] = self._gram[first:, first:]
        for k, other in enumerate(self.solved):
            gram[k, -1] = gram[-1, k] = self._model.inner(other.table, solved.table, ones)
        self._gram = gram

    def start(self, loss: Loss, lam: float, pairwise: bool) -> Start | None:
        """Return the best blend for a new setting. A primal solver gets the latest weights."""
        if not self.solved:
            return None
        duals, latest = [s.dual for s in self.solved if s.dual], self.solved[-1]
        if not duals:
            return Start(None, latest.table.copy(), latest.objective)
        alphas, lams, objectives = np.array([s[:3] for s in self.solved]).T
        linear = objectives + lams / 2 * self._gram.diagonal()
        quadratic = self._gram * np.outer(lams, lams) / lam
        uses, room = np.array([alphas, 1 - alphas]), np.array([loss.alpha, 1 - loss.alpha])
        shares = _maximise(linear, quadratic, uses, room)
        p, q = shares * uses / np.where(room, room, 1.0)[:, None]
        table = np.zeros_like(latest.table)
        for k in np.flatnonzero(shares):
            table += shares[k] * lams[k] / lam * self.solved[k].table
        bound = linear @ shares - shares @ quadratic @ shares / 2
        return Start(mix_duals(loss, pairwise, duals, p, q), table, bound)


def _maximise(b: np.ndarray, Q: np.ndarray, uses: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Return about the best s ≥ 0 for bᵀs - ½ sᵀQs. Whatever SLSQP does, uses @ s ≤ room."""
    total = b.max()
    most = np.where(uses > 0, room[:, None] / uses, np.inf).min(axis=0)
    units = np.fmin(np.sqrt(total / Q.diagonal()), most)
    Q, b = Q * np.outer(units, units) / total, b * units / total
    if not np.isfinite(Q.sum() + b.sum()):
        return np.zeros(len(b))
    x = minimize(
        lambda x: (x @ Q @ x / 2 - b @ x, Q @ x - b),
        np.zeros(len(b)),
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * len(b),
        constraints=LinearConstraint(uses * units, ub=room),
        options={"ftol": 1e-10},
    ).x
    shares = np.where(x > 1e-6, x * units, 0.0)
    return shares / np.fmax.reduce(uses @ shares / room, initial=1.0)
