"""The penalty on the weights, and its part of the duality gap."""

from typing import NamedTuple

import numpy as np

from .models.protocol import Model
from .numerics.simd import Table


class Penalty(NamedTuple):
    """λ/2 ‖w‖², as in the paper's eq. (4)."""

    lam: float

    def value(self, model: Model, w: Table) -> float:
        """Return the penalty of a table."""
        return self.lam / 2 * model.inner(w, w)

    def gradient(self, w: Table) -> np.ndarray:
        """Return the table of the penalty's gradient."""
        return self.lam * w

    def slack(self, model: Model, w: Table, v: Table) -> float:
        """Return what the gap gains when w is not the dual point's own w(p, q), here ``v``.

        This is the penalty's Fenchel-Young gap. It leaves w(p, q) - w in ``v``.
        """
        v -= w
        return self.value(model, v)
