"""Proximal steps, which keep dual ascent quick when λ is small or the features are unscaled.

Dual ascent takes steps of about λ/‖x‖², which can be hopelessly short. The sweeps then work on
P(w) + ½ (w - centre)ᵀ M (w - centre), with M = ρ·diag(metric), and the centre follows w with
momentum. The weights are centre + (λ + M)⁻¹ (Σ residual·φ - λ·centre) instead of w(p, q), and
the true gap P(w) - D(p, q) has one more term, the *slack* ‖M (w - centre)‖² / 2λ.

On a column of scale 10⁵ the slack stays large long after w is right. It is then *polished* away:
the centre stays put while ρ falls, which moves (p, q) just enough to agree with the centre.

The constants here were chosen for speed. No choice of them can make the gap wrong.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from hybridlib._core.models.linear import LinearModel
from hybridlib._core.models.protocol import Model
from hybridlib._core.numerics.memory import require_memory
from hybridlib._core.numerics.tables import move_rows
from hybridlib._core.problem import Objective


class Iterate:
    """The weights w(p, q), which the sweeps update in ``table``, and the bounds that they give."""

    def __init__(self, model: Model, lam: float, table: np.ndarray) -> None:
        """Begin from the table of Σ residual·φ."""
        self.model, self.lam, self.table = model, lam, table
        table /= lam
        self.primal, self.dual = np.inf, 0.0
        self.best = table  # the weights at which P is ``primal``
        self.penalty = 0.0  # λ/2 ‖w‖² for the weights in ``table``
        self._ones = np.ones(len(table))
        self.model.set_steps(self._ones / lam)

    def account(self, losses: float, gaps: float) -> None:
        """Update the bounds, from the sums of the examples' losses and gaps."""
        self.penalty = self.lam / 2 * self.model.inner(self.table, self.table, self._ones)
        self.primal, self.best = self.penalty + losses, self.table
        self.dual = self.primal - gaps

    def offer(self, table: np.ndarray, primal: float) -> None:
        """Keep other weights if they are the best so far."""
        if primal < self.primal:
            self.primal, self.best = primal, table

    def advance(self, tol: float) -> None:
        """Prepare the next pass."""


class Damping:
    """The rule for ρ: hold (loss per token) · mean xᵀ(λ + M)⁻¹x at a limit.

    The first factor stands for the loss's curvature, so the product is about the number of passes
    that a proximal problem needs.
    """

    def __init__(self, model: Model, objective: Objective) -> None:
        self.tokens = model.data.weights @ np.diff(model.data.starts)
        # The hinge wants a lower limit, unless passes over its cycles share the work.
        self._limit = 1 if isinstance(model, LinearModel) else 0.1 + 0.9 * objective.alpha
        self._lam = objective.lam
        if not np.isfinite(model.stiffness.sum()):
            raise ValueError("The features' squares overflow. Scale them or their weights down.")
        # Rows whose metrics are within a factor of 2 are pooled.
        exponents = np.frexp(model.metric)[1]
        pool = exponents - exponents.min(initial=0)
        # An example of weight c moves the scores c times as far.
        weights = model.data.weights
        self._stiffness = np.bincount(pool, model.stiffness) * np.average(weights, weights=weights)
        self._metric = np.bincount(pool, model.metric) / np.maximum(np.bincount(pool), 1)

    def rho(self, primal: float) -> float:
        """Return ρ for a problem whose objective is about ``primal``: 0 if none is needed."""

        curvature = min(primal / self.tokens, 0.2)

        def excess(log_rho: float) -> float:
            stiffness = np.sum(self._stiffness / (self._lam + np.exp(log_rho) * self._metric))
            return curvature * stiffness / self.tokens - self._limit

        return np.exp(brentq(excess, -700, 700, xtol=0.05)) if excess(-700) > 0 else 0.0

    @property
    def needed(self) -> bool:
        """Whether proximal steps pay for themselves at a typical loss."""
        return self.rho(self.tokens / 30) > 0


class ProximalIterate(Iterate):
    """The weights of the proximal problem, and the best bounds on the true one so far."""

    may_drift = False  # whether rounding may have parted the table from the dual variables

    def __init__(
        self,
        model: Model,
        lam: float,
        table: np.ndarray,
        damping: Damping,
        centre: np.ndarray,
        guess: float,
    ) -> None:
        """Begin about a centre, where the objective is roughly ``guess``."""
        require_memory(6 * table.nbytes, "Proximal steps", "Use fewer features, or raise lam.")
        self.model, self.lam, self.table, self._damping = model, lam, table, damping
        self.primal, self.dual, self.best = np.inf, 0.0, centre.copy()
        self._ones = np.ones(len(table))
        self._passes = self._momentum = self._polishing_passes = 0
        self._next_polish, self._previous_value = 0.0, np.inf
        self._use_rho(damping.rho(guess))
        self._place(table, centre)

    def _place(self, residual: np.ndarray, centre: np.ndarray) -> None:
        """Set the weights from the table of Σ residual·φ and a centre."""
        self.table[:] = residual
        move_rows(self.table, self._metric, centre)
        self.table /= (self.lam + self._metric)[:, None]
        self._centre, self._previous, self._offset = centre, centre.copy(), self.table - centre

    def audit(self, residual: np.ndarray, linear: float, losses: Callable[..., float]) -> None:
        """Recompute P from the model to be returned, and D and the table from the dual variables.

        ``linear`` is Σ cᵢ [α H(p) + (1-α) E_q Δ], and ``losses`` sums the losses at a table.
        """
        model, ones = self.model, self._ones
        self.best, centre = (model.to_table(model.from_table(t)) for t in (self.best, self._centre))
        self.primal = self.lam / 2 * model.inner(self.best, self.best, ones) + losses(self.best)
        self.dual = linear - model.inner(residual, residual, ones) / (2 * self.lam)
        self._place(residual, centre)

    def account(self, losses: float, gaps: float) -> None:
        inner, offset = self.model.inner, np.subtract(self.table, self._centre, out=self._offset)
        self.penalty = self.lam / 2 * inner(self.table, self.table, self._ones)
        self._value, self._gaps = self.penalty + losses, gaps
        self._slack = inner(offset, offset, self._metric**2) / (2 * self.lam)
        self._stride = inner(offset, offset, self._metric) / 2
        if self._value < self.primal:
            self.primal, self.best[:] = self._value, self.table
        # Far from the optimum, D is a difference of huge terms. The margin covers their rounding.
        dual = self._value - gaps - self._slack - 1e-6 * (abs(gaps) + abs(self._slack))
        self.dual = np.maximum(self.dual, dual)  # Unlike max, this lets a NaN through.

    def advance(self, tol: float) -> None:
        """Give up polishing, go on with it or start it; otherwise follow w every second pass."""
        self._passes += 1
        # The shortfall is what would be left of the gap if the slack were gone.
        allowed, shortfall = tol * self.primal, self.primal - (self._value - self._gaps)
        settled = abs(shortfall) + self._stride < allowed / 2 and self._passes > self._next_polish
        fruitless = self._polishing_passes > 60 or shortfall > max(allowed, self._slack)
        if self._polishing_passes and fruitless:
            self._polishing_passes, self._momentum, self._next_polish = 0, 0, 1.3 * self._passes
            self._previous[:] = self._centre
            self._set_rho(self._damping.rho(self.primal))
        elif self._polishing_passes:
            self._polishing_passes += 1
            self._set_rho(self._rho / 2)
        elif settled and self._slack > 30 * allowed:
            self._polishing_passes = 1
            self._move_centre(np.subtract(self.best, self._centre, out=self._offset))
        elif self._passes % 2 == 0:
            self._follow()
            rho = self._damping.rho(self.primal)
            if self._metric.max() > 10 * self.lam:  # A sudden fall would throw the weights far.
                rho = max(rho, self._rho / 10)
            if not self._rho / 1.5 <= rho <= self._rho * 1.5:
                self._set_rho(rho)

    def _follow(self) -> None:
        """Move the centre to the weights and a little beyond. Momentum restarts if it misled."""
        move = np.subtract(self.table, self._previous, out=self._previous)
        overshot = self.model.inner(self._offset, move, self._metric) < 0
        self._momentum = 0 if overshot or self._value > self._previous_value else self._momentum + 1
        move_rows(
            self._offset, self._ones * max(self._momentum - 1, 0) / (self._momentum + 2), move
        )
        self._previous[:], self._previous_value = self.table, self._value
        self._move_centre(self._offset)

    def _move_centre(self, shift: np.ndarray) -> None:
        self._centre += shift
        move_rows(self.table, self._metric / (self.lam + self._metric), shift)

    def _set_rho(self, rho: float) -> None:
        """Change ρ, and the weights with it: the dual variables and the centre stay."""
        before = self.lam + self._metric
        self._use_rho(rho)
        offset = np.subtract(self.table, self._centre, out=self._offset)
        self.table[:] = self._centre
        move_rows(self.table, before / (self.lam + self._metric), offset)

    def _use_rho(self, rho: float) -> None:
        self._rho, self._metric = rho, rho * self.model.metric
        # Rounding in the table counts M/λ times over in w(p, q).
        self.may_drift |= bool(np.any(self._metric > 1e3 * self.lam))
        self.model.set_steps(1 / (self.lam + self._metric))
