"""A start for one more setting of α and λ, blended from the solutions at others.

A neighbour's own dual point is a poor start, since w(p, q) scales as 1/λ. But D is concave, and any
blend of earlier points with the truth is feasible, so a small quadratic programme finds a good one.
With sₖ ≥ 0 as the share of solution k,

    α p = Σ sₖ αₖ pₖ + rest · truth        (1-α) q = Σ sₖ (1-αₖ) qₖ + rest · truth
    λ w = Σ sₖ λₖ wₖ                       D ≥ -λ/2 ‖w‖² + Σ sₖ (Dₖ + λₖ/2 ‖wₖ‖²)

The shares take each solution to be exact. That can cost passes, but cannot make the gap wrong.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from hybridlib._core.models.protocol import Model
from hybridlib._core.numerics.tables import move_rows
from hybridlib._core.problem import Loss
from hybridlib._core.solvers.dual import Dual, mix_duals

# Ten solutions span two values of λ on a usual grid. Fewer are kept if they are large.
_MOST_KEPT, _MOST_BYTES = 10, 2**29


class Start(NamedTuple):
    """Where a solve begins. It may change the arrays."""

    dual: Dual | None
    table: Callable[[], np.ndarray]  # makes weights near the optimum, which few solves need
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
        self._solved: list[Solved] = []
        self._gram = np.zeros((0, 0))

    def add(self, solved: Solved) -> None:
        """Remember a solution, and forget others if need be."""
        ones = np.ones(len(solved.table))
        self._solved.append(solved)
        self._gram = np.pad(self._gram, (0, 1))
        self._gram[-1] = self._gram[:, -1] = [
            self._model.inner(other.table, solved.table, ones) for other in self._solved
        ]
        arrays = (*solved.dual[:4], *solved.dual.flow) if solved.dual else ()
        size = solved.table.nbytes + sum(array.nbytes for array in arrays)
        while len(self._solved) > np.clip(_MOST_BYTES // max(size, 1), 3, _MOST_KEPT):
            self._forget()

    def _forget(self) -> None:
        """Drop the oldest, but keep the latest at each end of α: the next there needs it."""
        latest = {solved.alpha: k for k, solved in enumerate(self._solved)}
        k = min({0, 1, 2} - {latest[min(latest)], latest[max(latest)]})
        del self._solved[k]
        self._gram = np.delete(np.delete(self._gram, k, 0), k, 1)

    def start(self, loss: Loss, lam: float, pairwise: bool) -> Start | None:
        """Return the best blend for a new setting. A primal solver gets the latest weights."""
        if not self._solved:
            return None
        duals, latest = [s.dual for s in self._solved if s.dual], self._solved[-1]
        if not duals:
            return Start(None, latest.table.copy, latest.objective)
        alphas, lams, objectives = np.array([s[:3] for s in self._solved]).T
        linear = objectives + lams / 2 * self._gram.diagonal()
        quadratic = self._gram * np.outer(lams, lams) / lam
        uses, room = np.array([alphas, 1 - alphas]), np.array([loss.alpha, 1 - loss.alpha])
        shares = _maximise(linear, quadratic, uses, room)
        p, q = shares * uses / np.where(room, room, 1.0)[:, None]
        # The blend's own weights grow as 1/λ wherever it is inexact, so an average is safer.
        pull = shares * lams if shares.any() else np.eye(len(lams))[-1]
        pull /= pull.sum()
        objective = float(pull @ objectives)
        if loss.alpha == 1 and np.count_nonzero(alphas == 1) > 1:
            pull = _extrapolate(lams, np.flatnonzero(alphas == 1), lam)
        return Start(mix_duals(loss, pairwise, duals, p, q), partial(self._sum, pull), objective)

    def _sum(self, factors: np.ndarray) -> np.ndarray:
        table = np.zeros_like(self._solved[-1].table)
        for k in np.flatnonzero(factors):
            move_rows(table, np.full(len(table), factors[k]), self._solved[k].table)
        return table


def _extrapolate(lams: np.ndarray, among: np.ndarray, lam: float) -> np.ndarray:
    """Return factors that carry the last two solutions on in log λ, by one step at most.

    The log loss's weights are close to linear in log λ.
    """
    *_, older, newer = among
    ahead = np.fmin(np.log(lam / lams[newer]) / np.log(lams[newer] / lams[older]), 1.0).clip(0)
    factors = np.zeros(len(lams))
    factors[older], factors[newer] = -ahead, 1 + ahead
    return factors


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
    # The last digits depend on BLAS's number of threads, and the scores must not.
    shares = np.fmax(x.round(6), 0.0) * units
    return shares / np.fmax.reduce(uses @ shares / room, initial=1.0)
