"""Proximal steps, which keep dual ascent quick when λ is small or the features are unscaled.

Dual ascent takes steps of about λ/‖x‖², which can be hopelessly short. The sweeps then work on
P(w) + ½ (w - centre)ᵀ M (w - centre), with M = ρ·diag(metric), and the centre follows w with
momentum, as in accelerated proximal SDCA (Shalev-Shwartz and Zhang, 2016). The table is
centre + (λ + M)⁻¹ (Σ residual·φ - λ·centre) instead of v, so the gap gains some slack.

On a column of scale 10⁵ the slack stays large long after w is right. It is then *polished* away:
the centre stays put while ρ falls, which moves (p, q) just enough to agree with the centre.

The constants here were chosen for speed. No choice of them can make the gap wrong.
"""

import numpy as np
from scipy.optimize import brentq

from ..certificate import certify
from ..models.protocol import Model
from ..numerics.simd import Table
from ..numerics.tables import move_rows
from ..penalty import Penalty
from .iterate import Iterate


class Damping:
    """The rule for ρ: hold (loss per token) · mean xᵀ(λ + M)⁻¹x at a limit.

    The first factor stands for the loss's second derivative, so the product is about the number of
    passes that a proximal problem needs.
    """

    def __init__(self, model: Model, alpha: float, lam: float) -> None:
        c = model.data.sample_weight
        self.tokens, self._lam = c @ model.data.lengths, lam
        # The hinge wants a lower limit, unless balancing its cycles shares the work.
        self._limit = 1 if model.balances else 0.1 + 0.9 * alpha
        if not np.isfinite(model.curvature.sum()):
            raise ValueError("The features' squares overflow. Scale them or their weights down.")
        # Rows whose metrics are within a factor of 2 are pooled.
        exponents = np.frexp(model.metric)[1]
        pool = exponents - exponents.min(initial=0)
        # An example of weight c moves the scores c times as far.
        self._curvature = np.bincount(pool, model.curvature) * np.average(c, weights=c)
        self._metric = np.bincount(pool, model.metric) / np.maximum(np.bincount(pool), 1)
        self.needed = self.rho(self.tokens / 30) > 0  # at a typical loss

    def rho(self, primal: float) -> float:
        """Return ρ for a problem whose objective is about ``primal``: 0 if none is needed."""

        def excess(log_rho: float) -> float:
            curvature = np.sum(self._curvature / (self._lam + np.exp(log_rho) * self._metric))
            return min(primal / self.tokens, 0.2) * curvature / self.tokens - self._limit

        return np.exp(brentq(excess, -700, 700, xtol=0.05)) if excess(-700) > 0 else 0.0


class ProximalIterate(Iterate):
    """The weights of the proximal problem, and the best bounds on the true one so far."""

    def __init__(
        self,
        model: Model,
        penalty: Penalty,
        residual: Table,
        damping: Damping,
        centre: Table,
        guess: float,
    ) -> None:
        """Begin about a centre, where the objective is roughly ``guess``."""
        self._damping, self._centre, self._lam = damping, centre, penalty.lam
        self._rho, self._spare = damping.rho(guess), centre.copy()
        self._passes = self._momentum = self._polishing_passes = 0
        self._next_polish, self._previous_value = 0.0, np.inf
        super().__init__(model, penalty, residual)
        self.best = centre.copy()

    def _restart(self, residual: Table) -> None:
        self._use_rho(self._rho)
        if self._passes:  # A kernel model's centre holds scores, which drift too.
            self._centre = self.model.to_table(self.model.from_table(self._centre))
        self.table[:] = residual
        move_rows(self.table, self._metric, self._centre)
        self.table /= (self._lam + self._metric)[:, None]
        self._previous = self._centre.copy()

    def _offset(self, table: Table) -> np.ndarray:
        return np.subtract(table, self._centre, out=self._spare)

    def account(self, losses: float, gaps: float) -> None:
        stride = self._offset(self.weights)
        self._stride, self._gaps = self.model.inner(stride, stride, self._metric) / 2, gaps
        v = self._offset(self.table) if self.penalty.l1 else stride
        v *= (self._metric / self._lam)[:, None]
        v += self.table
        self.latest = certify(self.model, self.penalty, self.weights, losses, gaps, v)
        dual = np.maximum(self.bounds.dual, self.latest.dual)  # Unlike max, it keeps a NaN.
        if self.latest.primal < self.bounds.primal:
            self.bounds, self.best[:] = self.latest, self.weights
        self.bounds = self.bounds._replace(dual=dual)

    def advance(self, tol: float) -> None:
        """Give up polishing, go on with it or start it; otherwise follow w every second pass."""
        self._passes += 1
        primal, without_slack = self.bounds.primal, self.latest.primal - self._gaps
        slack, shortfall = without_slack - self.latest.dual, primal - without_slack
        allowed = tol * primal
        settled = abs(shortfall) + self._stride < allowed / 2 and self._passes > self._next_polish
        fruitless = self._polishing_passes > 60 or shortfall > max(allowed, slack)
        if self._polishing_passes and fruitless:
            self._polishing_passes, self._momentum, self._next_polish = 0, 0, 1.3 * self._passes
            self._previous[:] = self._centre
            self._set_rho(self._damping.rho(primal))
        elif self._polishing_passes:
            self._polish()
        elif settled and slack > 30 * allowed:
            self._polishing_passes = 1
            self._move_centre(np.subtract(self.best, self._centre, out=self._spare))
        elif self._passes % 2 == 0:
            self._follow()
            rho = self._damping.rho(primal)
            if self._metric.max() > 10 * self._lam:  # A sudden fall would throw the weights far.
                rho = max(rho, self._rho / 10)
            if not self._rho / 1.5 <= rho <= self._rho * 1.5:
                self._set_rho(rho)

    def _polish(self) -> None:
        self._polishing_passes += 1
        self._set_rho(self._rho / 2)

    def _follow(self) -> None:
        """Move the centre to the weights and a little beyond. Momentum restarts if it misled."""
        offset = self._offset(self.weights)
        move = np.subtract(self.weights, self._previous, out=self._previous)
        overshot = self.model.inner(offset, move, self._metric) < 0
        value = self.latest.primal
        self._momentum = 0 if overshot or value > self._previous_value else self._momentum + 1
        beyond = max(self._momentum - 1, 0) / (self._momentum + 2)
        move_rows(offset, np.full(len(move), beyond), move)
        self._previous[:], self._previous_value = self.weights, value
        self._move_centre(offset)

    def _move_centre(self, shift: np.ndarray) -> None:
        self._centre += shift
        move_rows(self.table, self._metric / (self._lam + self._metric), shift)

    def _set_rho(self, rho: float) -> None:
        """Change ρ, and the weights with it: the dual variables and the centre stay."""
        before, offset = self._lam + self._metric, self._offset(self.table)
        self._use_rho(rho)
        self.table[:] = self._centre
        move_rows(self.table, before / (self._lam + self._metric), offset)

    def _use_rho(self, rho: float) -> None:
        self._rho, self._metric = rho, rho * self.model.metric
        # Rounding in the table counts M/λ times over in w(p, q).
        self.may_drift |= bool(np.any(self._metric > 1e3 * self._lam))
        self._set_steps(1 / (self._lam + self._metric))
