"""The two bounds on the optimum. Every gap that a solver reports is assembled here.

    P(w) = penalty(w) + Σᵢ cᵢ lossᵢ(w)                                    the paper's eq. (4)
    D(p, q) = -λ/2 ‖w(p, q)‖² + Σᵢ cᵢ [α H(p) + (1-α) E_q Δ]              at α = 1, the slides' dual

For any weights and any dual point, P - D is the penalty's slack plus the examples' gaps, which each
loss measures. None of them is negative.
"""

from typing import NamedTuple

import numpy as np

from .labelled import Targets
from .losses.protocol import Loss, add_residual, measure
from .models.coupling import Coupling, read_scores
from .models.protocol import Model, shared_of
from .numerics.jit import jit
from .numerics.simd import Table, padded_zeros
from .numerics.threads import short_calls
from .penalty import Penalty
from .structures.shared import Shared
from .visit import Workspace, make_workspace

# Allowances for rounding, besides the model's: a share of P, and an amount for each token's loss.
_ROUNDING_OF_P, _ROUNDING_PER_TOKEN = 1e-14, 1e-15


class Bounds(NamedTuple):
    """The optimum is at least ``dual``, and the weights' P is ``primal`` ± ``rounding``."""

    primal: float
    dual: float
    rounding: float

    @property
    def gap(self) -> float:
        """How far the weights can be above the optimum, which is never below 0."""
        return float(self.primal + self.rounding - max(self.dual, 0.0))


def assemble_bounds(
    model: Model, penalty: Penalty, w: Table, losses: float, gaps: float, v: Table | None = None
) -> Bounds:
    """Return the bounds, from the sums of the examples' losses and gaps at the table w.

    ``v``, which is overwritten, is Σ residual·φ / λ. It is needed unless w is the dual point's own.
    """
    data, primal = model.data, penalty.value(model, w) + losses
    # With one label every loss is exactly 0.
    tokens = data.sample_weight @ data.lengths if data.structure.n_labels > 1 else 0.0
    rounding = _ROUNDING_OF_P * abs(primal) + _ROUNDING_PER_TOKEN * tokens
    rounding += model.rounding(w, penalty.lam)
    dual = primal - gaps - rounding
    if v is not None:
        dual -= penalty.slack(model, w, v)
        dual -= model.rounding(v, penalty.lam)
    return Bounds(max(primal, 0.0), dual, rounding)


class Gauge:
    """Goes over all the examples, and changes nothing."""

    excess = 0.0  # the part of the last measurement's gaps that no step on these examples can close

    def __init__(self, model: Model, targets: Targets) -> None:
        self.model, self.targets, self.work = model, targets, make_workspace(model)

    def measure(self, loss: Loss, w: Table) -> np.ndarray:
        """Return two rows: each example's loss at the table w and its gap, both times cᵢ."""
        model, targets, work = self.model, self.targets, self.work
        out, A = np.zeros((2, len(targets.lengths))), shared_of(model, w)
        for run in short_calls(model.effort, targets.n_labels):
            _measure(loss, targets, model.coupling, w, A, work, run.start, run.stop, out)
        return out

    def residual(self, loss: Loss) -> Table:
        """Return the table of Σ residual·φ = λv: with a kernel, the slides' representation of w."""
        model, targets, work = self.model, self.targets, self.work
        own = padded_zeros(len(targets.y), targets.n_labels)
        shared = padded_zeros(model.data.structure.shared_rows, targets.n_labels)
        _add_residuals(loss, targets, own, shared, work)
        return model.expand(own, shared)


@jit
def _measure(
    loss: Loss,
    targets: Targets,
    coupling: Coupling,
    w: Table,
    A: Shared,
    work: Workspace,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    for i in range(start, stop):
        S = work.initial[: targets.starts[i + 1] - targets.starts[i]]
        read_scores(coupling, targets.starts[i], w, S)
        value, gap = measure(loss, targets, i, S, A, work)
        out[0, i], out[1, i] = targets.sample_weight[i] * value, targets.sample_weight[i] * gap


@jit
def _add_residuals(
    loss: Loss, targets: Targets, own: Table, shared: Shared, work: Workspace
) -> None:
    for i in range(len(targets.lengths)):
        add_residual(loss, targets, i, own[targets.starts[i] : targets.starts[i + 1]], shared, work)
