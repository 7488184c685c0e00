"""The penalty on the weights, its soft threshold, and its part of the duality gap.

A dual point gives v = Σ residual·φ / λ. Its weights are v, shrunk towards 0 by a *cut* of l1/λ.
Other code carries the cuts, one for each row of a table, and hands them to the functions here.
Without an L1 penalty there are none.
"""

from typing import NamedTuple, Protocol

import numpy as np

from .numerics.jit import inlined, jit
from .numerics.rows import value_at
from .numerics.simd import LANES, Table, Vector, load, maximum, minimum, splat, store, total

NO_CUTS = np.zeros(0)


class Space(Protocol):
    """What the penalty needs of a score model."""

    private: slice  # the rows of a table that take no L1

    def inner(self, left: Table, right: Table, scale: np.ndarray | None = None) -> float:
        """Return ⟨u, diag(scale) v⟩ for the points with these tables."""


class Penalty(NamedTuple):
    """λ/2 ‖w‖², as in the paper's eq. (4), plus l1·‖w‖₁."""

    lam: float
    l1: float = 0.0

    @property
    def is_smooth(self) -> bool:
        """Whether it has a gradient. The weights are then v itself."""
        return not self.l1

    def gradient(self, w: Table) -> Table:
        """Return the table of a smooth penalty's gradient."""
        return self.lam * w

    def cuts(self, space: Space, steps: np.ndarray) -> np.ndarray:
        """Return each row's cut, given what takes the place of 1/λ there."""
        if self.is_smooth:
            return NO_CUTS
        cuts = self.l1 * steps
        cuts[space.private] = 0.0
        return cuts

    def value(self, space: Space, w: Table) -> float:
        """Return the penalty of a table."""
        result = self.lam / 2 * space.inner(w, w)
        if not self.is_smooth:
            result += _sum_of_sizes(w, self.cuts(space, np.ones(len(w))))
        return result

    def slack(self, space: Space, w: Table, v: Table) -> float:
        """Return what the gap gains when w is not the dual point's own weights, u.

        This is the penalty's Fenchel-Young gap. It leaves u - w in ``v``.
        """
        kinks = 0.0
        if not self.is_smooth:
            cuts = self.cuts(space, np.full(len(v), 1 / self.lam))
            kinks = _kinks(w, v, cuts)
            shrink_rows(v, cuts, v)
        v -= w
        return self.lam * (space.inner(v, v) / 2 + kinks)


@inlined
def shrunk(v: Vector, cut: float) -> Vector:
    """Return sign(v)·max(|v| - cut, 0), the soft threshold."""
    return v - maximum(minimum(v, cut), -cut)


@inlined
def shrunk_cell(v: float, cut: float) -> float:
    """As `shrunk`, for one weight."""
    return v - max(min(v, cut), -cut)


@jit
def shrink_rows(v: Table, cuts: np.ndarray, out: Table) -> None:
    """Fill a table, which may be v, with v's weights."""
    for t in range(len(v)):
        for k in range(0, v.shape[1], LANES):
            store(out, t, k, shrunk(load(v, t, k), value_at(cuts, t)))


@jit
def _sum_of_sizes(w: Table, scale: np.ndarray) -> float:
    """Return Σ |w|, with a factor for each row."""
    sums = splat(0.0)
    for t in range(len(w)):
        for k in range(0, w.shape[1], LANES):
            sums += scale[t] * maximum(load(w, t, k), 0.0 - load(w, t, k))
    return total(sums)


@jit
def _kinks(w: Table, v: Table, cuts: np.ndarray) -> float:
    """Return Σ cut·|w| - (v - u)·w. A term is 0 where w has the sign of u, and never negative."""
    sums = splat(0.0)
    for t, cut in enumerate(cuts):
        for k in range(0, w.shape[1], LANES):
            weight, shrinkage = load(w, t, k), maximum(minimum(load(v, t, k), cut), -cut)
            sums += maximum((cut - shrinkage) * weight, (-cut - shrinkage) * weight)
    return total(sums)
