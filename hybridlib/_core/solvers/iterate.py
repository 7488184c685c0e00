"""The weights that dual ascent carries along, and the bounds that they give."""

import numpy as np

from ..certificate import Bounds, Gauge, certify
from ..dual_point import Dual
from ..models.protocol import Model, zero_table
from ..numerics.simd import Table
from ..penalty import Penalty


class Iterate:
    """A dual point's v, which the sweeps update in ``table``, and the ``weights`` that it gives.

    Without an L1 penalty the two are one array.
    """

    may_drift = False  # whether rounding may have parted the table from the dual variables

    def __init__(self, model: Model, penalty: Penalty, residual: Table) -> None:
        """Begin from the table of Σ residual·φ, and take it over."""
        self.model, self.penalty, self.table = model, penalty, residual
        self.weights = zero_table(model) if penalty.l1 else residual
        self.best = self.weights  # the weights that ``bounds`` speaks of
        self.bounds = self.latest = Bounds(np.inf, 0.0, 0.0)
        self._restart(residual)

    def _restart(self, residual: Table) -> None:
        np.divide(residual, self.penalty.lam, out=self.table)
        self._set_steps(np.full(len(residual), 1 / self.penalty.lam))

    def _set_steps(self, steps: np.ndarray) -> None:
        self._steps = steps
        self.model.set_steps(steps, self.penalty.l1)

    def update_weights(self) -> Table:
        """Bring the weights up to date after a sweep, and return them."""
        return self.penalty.weights(self.table, self._steps, self.weights)

    def account(self, losses: float, gaps: float) -> None:
        """Update the bounds, from the sums of the examples' losses and gaps at the weights."""
        self.best = self.weights
        self.bounds = self.latest = certify(self.model, self.penalty, self.weights, losses, gaps)

    def offer(self, table: Table, losses: float, gaps: float) -> None:
        """Keep other weights if they are the best so far."""
        offered = certify(self.model, self.penalty, table, losses, gaps)
        if offered.primal < self.bounds.primal:
            self.best, self.bounds = table, offered._replace(dual=self.bounds.dual)

    def audit(self, residual: Table, gauge: Gauge, dual: Dual) -> None:
        """Recompute P from the model to be returned, and D and the table from the dual point."""
        model, v = self.model, residual / self.penalty.lam
        self.best = model.to_table(model.from_table(self.best))
        losses, gaps = gauge.measure(dual, self.best).sum(axis=1)
        self.bounds = certify(model, self.penalty, self.best, losses, gaps, v)
        self._restart(residual)

    def advance(self, tol: float) -> None:
        """Prepare the next pass."""
