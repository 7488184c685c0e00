"""The penalty on the weights, and its part of the duality gap."""

from typing import NamedTuple

import numpy as np

from .models.protocol import Model
from .numerics.jit import jit
from .numerics.simd import LANES, Table, load, maximum, splat, total
from .numerics.tables import shrink_rows


class Penalty(NamedTuple):
    """λ/2 ‖w‖², as in the paper's eq. (4), plus l1·‖w‖₁ for a linear model that is not rotated.

    A dual point gives v = Σ residual·φ / λ. Its weights are v, shrunk towards 0 by l1/λ.
    """

    lam: float
    l1: float = 0.0

    def value(self, model: Model, w: Table) -> float:
        """Return the penalty of a table."""
        return self.lam / 2 * model.inner(w, w) + (self.l1 and self.l1 * np.abs(w).sum())

    def gradient(self, w: Table) -> np.ndarray:
        """Return the table of the penalty's gradient, which needs l1 = 0."""
        return self.lam * w

    def weights(self, v: Table, steps: np.ndarray, out: Table) -> Table:
        """Return v's weights, given what takes the place of 1/λ in each row. ``out`` may be v."""
        if not self.l1:
            return v
        shrink_rows(v, self.l1 * steps, out)
        return out

    def slack(self, model: Model, w: Table, v: Table) -> float:
        """Return what the gap gains when w is not the dual point's own weights, u.

        This is the penalty's Fenchel-Young gap. It leaves u - w in ``v``.
        """
        kinks = _kinks(w, v, self.l1 / self.lam) if self.l1 else 0.0
        self.weights(v, np.full(len(v), 1 / self.lam), v)
        v -= w
        return self.lam * (model.inner(v, v) / 2 + kinks)


@jit
def _kinks(w: Table, v: Table, cut: float) -> float:
    """Return Σ cut·|w| - (v - u)·w. A term is 0 where w has the sign of u, and never negative."""
    result = splat(0.0)
    for t in range(len(w)):
        for k in range(0, w.shape[1], LANES):
            weight = load(w, t, k)
            inside = maximum(0.0 - maximum(0.0 - load(v, t, k), -cut), -cut)
            result += maximum((cut - inside) * weight, (-cut - inside) * weight)
    return total(result)
