"""The weights that dual ascent carries along, and the bounds that they give."""

import numpy as np

from ..certificate import Bounds, Gauge, certify
from ..dual_point import Dual
from ..models.protocol import Model
from ..numerics.simd import Table
from ..penalty import Penalty


class Iterate:
    """The weights w(p, q), which the sweeps update in ``table``."""

    may_drift = False  # whether rounding may have parted the table from the dual variables

    def __init__(self, model: Model, penalty: Penalty, residual: Table) -> None:
        """Begin from the table of Σ residual·φ, and take it over."""
        self.model, self.penalty, self.table = model, penalty, residual
        self.best = self.table  # the weights that ``bounds`` speaks of
        self.bounds = self.latest = Bounds(np.inf, 0.0, 0.0)
        self._restart(residual)

    def _restart(self, residual: Table) -> None:
        np.divide(residual, self.penalty.lam, out=self.table)
        self.model.set_steps(np.full(len(residual), 1 / self.penalty.lam))

    def account(self, losses: float, gaps: float) -> None:
        """Update the bounds, from the sums of the examples' losses and gaps at the table."""
        self.best = self.table
        self.bounds = self.latest = certify(self.model, self.penalty, self.table, losses, gaps)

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
