"""Proximal steps, which keep dual ascent quick when λ is small or the features are unscaled.

Dual ascent takes steps of about λ/‖x‖², which can be hopelessly short. The sweeps then work on
P(w) + ½ (w - centre)ᵀ M (w - centre), with M = ρ·diag(metric), and the centre follows w with
momentum, as in accelerated proximal SDCA (Shalev-Shwartz and Zhang, 2016). The table is
centre + (λ + M)⁻¹ (Σ residual·φ - λ·centre) instead of v, so the gap gains some slack.

On a column of scale 10⁵ the slack stays large long after w is right. It is then *polished* away:
the centre stays put while ρ falls, which moves the dual point just enough to agree with the centre.

The constants here were chosen for speed. No choice of them can make the gap wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ..certificate import assemble_bounds
from ..models.protocol import Model, zero_table
from ..numerics.jit import jit
from ..numerics.simd import LANES, Table, load, splat, store, total
from ..numerics.tables import move_rows
from ..penalty import Penalty
from .iterate import Iterate

# The loss for each token: a typical one, a guess before the first pass, and the most that counts.
_TYPICAL_LOSS, _FIRST_LOSS, _LARGEST_LOSS = 1 / 30, 1 / 16, 0.2
_UNBALANCED_LIMIT = 0.1  # A loss with kinks wants this limit instead of 1, unless it is balanced.
_SMOOTH_AIM = 0.5  # Once damping is needed, a smooth loss does best at this share of the limit.
_LOG_RHO_RANGE, _LOG_RHO_ERROR = 700, 0.05

# Damping is mild if the loss is smooth and M shortens the steps by less than this factor. The
# centre moves after this many passes, or after each while it is mild and the gaps keep falling.
_PASSES_PER_CENTRE, _MILD_DAMPING = 2, 50
_RHO_TOLERANCE = 1.5  # ρ changes only by more than this factor, since new steps take time to set.
_STRONG_DAMPING, _FASTEST_FALL = 10, 10  # While M is this many times λ, ρ falls by this at most.
_DRIFTING_DAMPING = 1e3  # Rounding in the table counts M/λ times over in the dual point's weights.
# A P that is not convex may swing for ever, so each rise by this factor strengthens the damping.
_RISE, _TIGHTENING = 1.001, 1.2

_SLACK_TO_POLISH = 30  # times the gap that is allowed
_POLISHING_FALL, _MOST_POLISHING_PASSES = 2, 60
_PATIENCE = 1.3  # After polishing in vain, the passes must grow by this factor before the next try.


class Damping:
    """The rule for ρ: hold (loss per token) · mean xᵀ(λ + M)⁻¹x at a limit.

    The first factor stands for the loss's second derivative, so the product is about the number of
    passes that a proximal problem needs.
    """

    def __init__(self, model: Model, smoothness: float, lam: float) -> None:
        c = model.data.sample_weight
        self.tokens, self._lam = c @ model.data.lengths, lam
        self._smoothness = smoothness
        kinked = 0.0 if model.holds_weights else 1 - smoothness
        limit = (1 - kinked) + kinked * _UNBALANCED_LIMIT
        self._aim = limit * _SMOOTH_AIM**smoothness
        if not np.isfinite(model.curvature.sum()):
            raise ValueError("The features' squares overflow. Scale them or their weights down.")
        # Rows whose metrics are within a factor of 2 are pooled.
        exponents = np.frexp(model.metric)[1]
        pool = exponents - exponents.min(initial=0)
        # An example of weight c moves the scores c times as far.
        self._curvature = np.bincount(pool, model.curvature) * np.average(c, weights=c)
        self._metric = np.bincount(pool, model.metric) / np.maximum(np.bincount(pool), 1)
        self.needed = _TYPICAL_LOSS * self._response(0.0) > limit

    def _response(self, rho: float) -> float:
        return np.sum(self._curvature / (self._lam + rho * self._metric)) / self.tokens

    def tighten(self) -> None:
        """Shorten the steps from now on."""
        self._aim /= _TIGHTENING

    def is_mild(self, rho: float) -> bool:
        """Return whether a single pass makes enough headway on each proximal problem."""
        return self._smoothness == 1 and self._response(0.0) < _MILD_DAMPING * self._response(rho)

    def rho(self, primal: float) -> float:
        """Return ρ for a problem whose objective is about ``primal``: 0 if none is needed."""

        def excess(log_rho: float) -> float:
            loss = min(primal / self.tokens, _LARGEST_LOSS)
            return loss * self._response(np.exp(log_rho)) - self._aim

        if not excess(-_LOG_RHO_RANGE) > 0:
            return 0.0
        return np.exp(brentq(excess, -_LOG_RHO_RANGE, _LOG_RHO_RANGE, xtol=_LOG_RHO_ERROR))


class _Reading(NamedTuple):
    """What a measurement says of the weights in hand."""

    primal: float
    gaps: float  # the examples' part of their gap
    slack: float  # the rest of it


class ProximalIterate(Iterate):
    """The weights of the proximal problem, and the best bounds on the true one so far."""

    def __init__(
        self,
        model: Model,
        penalty: Penalty,
        residual: Table,
        damping: Damping,
        centre: Table,
        guess: float | None,
    ) -> None:
        """Begin about a centre, where the objective is roughly ``guess``."""
        self._damping, self._centre, self._lam = damping, centre, penalty.lam
        self._rho = damping.rho(_FIRST_LOSS * damping.tokens if guess is None else guess)
        self._spare, self._gaps_have_fallen = zero_table(model), True
        self._reading: _Reading | None = None  # if this pass was measured
        self._passes = self._momentum = self._polishing_passes = 0
        self._next_polish, self._previous_primal = 0.0, np.inf
        super().__init__(model, penalty, residual)

    def _restart(self, residual: Table) -> None:
        self._use_rho(self._rho)
        if self._passes:  # A kernel model's centre holds scores, which drift too.
            self._centre = self.model.to_table(self.model.from_table(self._centre))
        self.table[:] = residual
        move_rows(self.table, self._pull, self._centre)
        self.table /= (self._lam + self._pull)[:, None]
        self._previous = self._centre.copy()

    def _offset(self, table: Table) -> Table:
        return np.subtract(table, self._centre, out=self._spare)

    def _true_v(self) -> Table:
        """Return Σ residual·φ / λ, in the spare table."""
        _extrapolate(self.table, self._centre, 1 + self._pull / self._lam, self._spare)
        return self._spare

    def steady(self) -> None:
        self._gaps_have_fallen = False

    def wants_measuring(self, gaps: float, allowed: float) -> bool:
        """Strong damping steers by every pass's P, and wary momentum by the one before a move."""
        will_move = (self._passes + 1) % _PASSES_PER_CENTRE == 0
        is_wary = will_move and not self._gaps_have_fallen
        if self._polishing_passes or is_wary or not self._is_mild:
            return True
        if gaps > allowed:
            return False
        slack = self.penalty.slack(self.model, self.update_weights(), self._true_v())
        return not gaps + slack > allowed

    def account(self, losses: float, gaps: float) -> float:
        model, w = self.model, self.weights
        latest = assemble_bounds(model, self.penalty, w, losses, gaps, self._true_v())
        self._reading = _Reading(latest.primal, gaps, latest.primal - gaps - latest.dual)
        if model.data.allowed is not None:  # P is not convex, so no earlier D holds here.
            if latest.primal > _RISE * self.bounds.primal:
                self._damping.tighten()
            self.best, self.bounds = w, latest
            return latest.primal
        dual = np.maximum(self.bounds.dual, latest.dual)  # Unlike max, it keeps a NaN.
        if self.best is w or latest.primal < self.bounds.primal:
            self._keep(w)
            self.bounds = latest
        self.bounds = self.bounds._replace(dual=dual)
        return latest.primal

    def _keep(self, w: Table) -> None:
        """Make these the best weights. A copy is needed only if later ones may be much worse."""
        if not self._polishing_passes and (self._is_mild or self._passes < _PASSES_PER_CENTRE):
            self.best = w
        elif self.best is w:
            self.best = w.copy()
        else:
            self.best[:] = w

    def advance(self, tol: float) -> None:
        self._passes += 1
        reading, self._reading = self._reading, None
        if reading and self._polish(reading, tol * self.bounds.primal):
            return
        if (self._is_mild and self._gaps_have_fallen) or self._passes % _PASSES_PER_CENTRE == 0:
            self._follow(reading)
            self._adapt_rho()

    def _polish(self, reading: _Reading, allowed: float) -> bool:
        """Start polishing, go on with it or give it up. Return False if it is none of these."""
        shortfall = self.bounds.primal - (reading.primal - reading.gaps)  # the gap, but for slack
        if not self._polishing_passes:
            is_worthwhile = reading.slack > _SLACK_TO_POLISH * allowed
            if not (is_worthwhile and self._passes > self._next_polish):
                return False
            offset = self._offset(self.weights)
            proximal_term = self.model.inner(offset, offset, self._pull) / 2
            if not abs(shortfall) + proximal_term < allowed / 2:
                return False
            self._polishing_passes, self.best = 1, self.best.copy()
            self._move_centre(self.best)
        elif self._polishing_passes > _MOST_POLISHING_PASSES or shortfall > max(
            allowed, reading.slack
        ):
            self._polishing_passes, self._momentum = 0, 0
            self._next_polish = _PATIENCE * self._passes
            self._previous[:] = self._centre
            self._set_rho(self._damping.rho(self.bounds.primal))
        else:
            self._polishing_passes += 1
            self._set_rho(self._rho / _POLISHING_FALL)
        return True

    def _follow(self, reading: _Reading | None) -> None:
        """Move the centre to the weights and a little beyond. Momentum restarts if it misled."""
        w, centre, previous, pull = self.update_weights(), self._centre, self._previous, self._pull
        has_misled = False
        if reading:
            has_misled = reading.primal > self._previous_primal
            self._previous_primal = reading.primal
        if not self.model.holds_weights:  # The trip below would multiply the wrong rows.
            has_misled |= self.model.inner(w - centre, w - previous, pull) < 0
        self._momentum = 0 if has_misled else self._momentum + 1
        # Nesterov's schedule, up to the constant that suits each row's strong convexity.
        beyond = max(self._momentum - 1, 0) / (self._momentum + 2)
        root = np.sqrt(self._lam * self.steps)
        factors = np.minimum(beyond, (1 - root) / (1 + root))
        product = _lead(w, previous, centre, self.table, factors, pull, self._lam)
        if self.model.holds_weights and product < 0:
            self._momentum = 0
            self._move_centre(previous)

    def _move_centre(self, target: Table) -> None:
        move_rows(self.table, self._pull / (self._lam + self._pull), self._offset(target))
        self._centre[:] = target

    def _adapt_rho(self) -> None:
        rho = self._damping.rho(self.bounds.primal)
        if self._pull.max() > _STRONG_DAMPING * self._lam:  # A sudden fall would throw w far.
            rho = max(rho, self._rho / _FASTEST_FALL)
        if not self._rho / _RHO_TOLERANCE <= rho <= self._rho * _RHO_TOLERANCE:
            self._set_rho(rho)

    def _set_rho(self, rho: float) -> None:
        """Change ρ, and the weights with it: the dual variables and the centre stay."""
        before = self._lam + self._pull
        self._use_rho(rho)
        _extrapolate(self.table, self._centre, before / (self._lam + self._pull), self.table)

    def _use_rho(self, rho: float) -> None:
        self._rho, self._pull = rho, rho * self.model.metric  # M's diagonal
        self._is_mild = self._damping.is_mild(rho)
        self.may_drift |= bool(np.any(self._pull > _DRIFTING_DAMPING * self._lam))
        self._set_steps(1 / (self._lam + self._pull))


@jit
def _extrapolate(table: Table, origin: Table, factors: np.ndarray, out: Table) -> None:
    """Set out = origin + factor·(table - origin), with a factor for each row."""
    for t, factor in enumerate(factors):
        for k in range(0, table.shape[1], LANES):
            start = load(origin, t, k)
            store(out, t, k, start + factor * (load(table, t, k) - start))


@jit
def _lead(
    w: Table,
    previous: Table,
    centre: Table,
    table: Table,
    factors: np.ndarray,
    pull: np.ndarray,
    lam: float,
) -> float:
    """Move the centre to w + factor·(w - previous), and the table with it, in one trip.

    Return (w - centre)ᵀ M (w - previous) as it was. ``previous`` becomes w, which may be the table.
    """
    products = splat(0.0)
    for t, factor in enumerate(factors):
        for k in range(0, table.shape[1], LANES):
            weights, old = load(w, t, k), load(centre, t, k)
            offset, move = weights - old, weights - load(previous, t, k)
            products += pull[t] * offset * move
            shift = offset + factor * move
            store(previous, t, k, weights)
            store(centre, t, k, old + shift)
            store(table, t, k, load(table, t, k) + pull[t] / (lam + pull[t]) * shift)
    return total(products)
