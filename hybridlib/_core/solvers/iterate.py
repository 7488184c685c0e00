"""The weights that dual ascent carries along, and the bounds that they give."""

import numpy as np

from ..certificate import Bounds, Gauge, assemble_bounds
from ..losses.protocol import Loss
from ..models.protocol import Model, zero_table
from ..numerics.simd import Table
from ..penalty import Penalty, shrink_rows


class Iterate:
    """A dual point's v, which the sweeps update in ``table``, and the ``weights`` that it gives.

    With a smooth penalty the two are one array.
    """

    may_drift = False  # whether rounding may have parted the table from the dual variables

    def __init__(self, model: Model, penalty: Penalty, residual: Table) -> None:
        """Begin from the table of Σ residual·φ, and take it over."""
        self.model, self.penalty, self.table = model, penalty, residual
        self.weights = residual if penalty.is_smooth else zero_table(model)
        self.best = self.weights  # the weights that ``bounds`` speaks of
        self.bounds = Bounds(np.inf, 0.0, 0.0)
        self._restart(residual)

    def _restart(self, residual: Table) -> None:
        np.divide(residual, self.penalty.lam, out=self.table)
        self._set_steps(np.full(len(residual), 1 / self.penalty.lam))

    def _set_steps(self, steps: np.ndarray) -> None:
        self.steps, self.cuts = steps, self.penalty.cuts(self.model, steps)
        self.model.set_steps(self.steps, self.cuts)

    def update_weights(self) -> Table:
        """Bring the weights up to date after a sweep, and return them."""
        if len(self.cuts):
            shrink_rows(self.table, self.cuts, self.weights)
        return self.weights

    def steady(self) -> None:
        """Take fewer risks from now on, since the gaps that the visits find have grown."""

    def wants_measuring(self, gaps: float, allowed: float) -> bool:
        """Return whether the gap may be within what is allowed, if the examples' sum to this."""
        return not gaps > allowed

    def account(self, losses: float, gaps: float) -> float:
        """Update the bounds from the total loss and gap at the weights. Return their P."""
        self.best = self.weights
        self.bounds = assemble_bounds(self.model, self.penalty, self.weights, losses, gaps)
        return self.bounds.primal

    def offer(self, weights: Table, gauge: Gauge, loss: Loss) -> None:
        """Keep other weights if they are the best so far."""
        losses, gaps = gauge.measure(loss, weights).sum(axis=1)
        offered = assemble_bounds(self.model, self.penalty, weights, losses, gaps)
        if offered.primal < self.bounds.primal:
            self.best, self.bounds = weights, offered._replace(dual=self.bounds.dual)

    def audit(self, gauge: Gauge, loss: Loss) -> None:
        """Recompute P from the model to be returned, and D and the table from the dual point."""
        model, residual = self.model, gauge.residual(loss)
        self.best = model.to_table(model.from_table(self.best))
        losses, gaps = gauge.measure(loss, self.best).sum(axis=1)
        v = residual / self.penalty.lam
        self.bounds = assemble_bounds(model, self.penalty, self.best, losses, gaps, v)
        self._restart(residual)

    def advance(self, tol: float) -> None:
        """Prepare the next pass."""
