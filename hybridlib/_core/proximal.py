"""Proximal steps, which keep dual ascent quick when λ is small or the features are unscaled.

Dual ascent takes steps of about λ/‖x‖², which can be hopelessly short. So the sweeps work on
P(w) + ½ (w - centre)ᵀ M (w - centre), with M = ρ·diag(energy), and the centre follows w with
momentum. The weights are then centre + (λ + M)⁻¹ (Σ residual·φ - λ·centre) instead of w(p, q),
and the true gap P(w) - D(p, q) has one more term, the *slack* ‖M (w - centre)‖² / 2λ.

On a column of scale 10⁵ the slack stays large long after w is right. It is then *polished* away:
the centre stays put while ρ falls, which moves (p, q) just enough to agree with the centre.
"""

import numpy as np
from scipy.optimize import brentq

from .model import Model
from .problem import Objective
from .simd import padded_copy

MIX = 0.0
GATE = 30
C0, C1 = 0.1, 0.9

class Iterate:
    """The weights that the sweeps update, and the bounds on the optimum found so far."""

    def __init__(
        self, model: Model, objective: Objective, table: np.ndarray, warm: tuple | None
    ) -> None:
        """Begin from the table of Σ residual·φ, centred on ``warm``'s model and objective."""
        self.model, self.lam, self.table = model, float(objective.lam), table
        self.primal, self.dual, self.best = np.inf, 0.0, table
        self._mass = model.data.weights @ np.diff(model.data.starts)
        # The most that (loss per token)·xᵀ(λ + M)⁻¹x may average: the hinge needs longer steps.
        self._limit = C0 + C1 * objective.alpha
        self._rho, self._metric = 0.0, np.zeros(len(table))
        self._pull = model.energy + MIX * model.coupling
        self._centre = self._previous = None
        self._momentum = self._polished = self._passes = self._next_polish = 0
        table /= self.lam
        if self._ideal_rho(self._mass / GATE * self._limit / self._limit) > 0:
            self._centre = model.to_table(warm[0]) if warm else np.zeros_like(table)
            self._previous, self.best = self._centre, table.copy()
            self._set_rho(self._ideal_rho(warm[1] if warm else self._mass))
        else:
            model.set_steps(np.full(len(table), 1 / self.lam))

    def _ideal_rho(self, primal: float) -> float:
        def excess(log_rho: float) -> float:
            stiffness = np.sum(self._pull / (self.lam + np.exp(log_rho) * self.model.energy))
            return primal * stiffness / self._mass**2 - self._limit

        return np.exp(brentq(excess, -80, 80, xtol=0.1)) if excess(-80) > 0 else 0.0

    def _set_rho(self, rho: float) -> None:
        metric = rho * self.model.energy
        self.table -= self._centre
        self.table *= ((self.lam + self._metric) / (self.lam + metric))[:, None]
        self.table += self._centre
        self._rho, self._metric = rho, metric
        self.model.set_steps(1 / (self.lam + metric))

    def _recentre(self, centre: np.ndarray) -> None:
        self.table += (self._metric / (self.lam + self._metric))[:, None] * (centre - self._centre)
        self._centre = centre

    def account(self, losses: float, gaps: float) -> None:
        """Update the bounds from the examples' losses and gaps at the present weights."""
        model, table = self.model, self.table
        self._norm = model.inner(table, table, np.ones(len(table)))
        primal = self.lam / 2 * self._norm + losses
        if self._centre is None:
            self.primal, self.dual = primal, primal - gaps
            return
        offset = table - self._centre
        self._slack = model.inner(offset, offset, self._metric**2) / (2 * self.lam)
        self._stride = model.inner(offset, offset, self._metric) / 2
        self._inner_dual = primal - gaps
        if primal < self.primal:
            self.primal, self.best[:] = primal, table
        self.dual = max(self.dual, primal - gaps - self._slack)

    def advance(self, tol: float) -> None:
        """Choose the next pass's centre and ρ."""
        if self._centre is None:
            return
        self._passes += 1
        allowed, shortfall = tol * self.primal, self.primal - self._inner_dual
        if self._polished:
            self._polished += 1
            if (shortfall > allowed and self._slack < shortfall) or self._polished > 60:
                self._polished, self._momentum, self._previous = 0, 0, self._centre
                self._next_polish = 1.3 * self._passes
                self._set_rho(self._ideal_rho(self.primal))
            else:
                self._set_rho(self._rho / 2)
        elif (abs(shortfall) + self._stride < allowed / 2 and self._slack > 30 * allowed
            and self._passes > self._next_polish):
            self._polished = 1
            self._recentre(self.best.copy())
        elif self._passes % 2 == 0:
            weights = self.table.copy()
            move = weights - self._previous
            overshot = self.model.inner(self._centre - weights, move, self._metric) > 0
            self._momentum = 0 if overshot else self._momentum + 1
            move *= max(self._momentum - 1, 0) / (self._momentum + 2)
            self._recentre(weights + move)
            self._previous = weights
            rho = self._ideal_rho(self.primal)
            if not self._rho / 1.5 <= rho <= self._rho * 1.5:
                self._set_rho(rho)
