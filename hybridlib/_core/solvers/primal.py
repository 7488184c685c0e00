"""SciPy's conjugate gradient and L-BFGS on a smooth primal: the slides' baseline.

The loss's best distributions are a dual point at which no example has a gap, so P - D = ‖∇P‖² / 2λ.
"""

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from ..certificate import Bounds, assemble_bounds
from ..labelled import Targets, truth_of
from ..losses.log import LogLoss
from ..losses.protocol import Loss, State, differentiate
from ..models.protocol import Differentiable, Weights, scores_of, shared_of, zero_table
from ..monitor import Monitor
from ..numerics.jit import jit
from ..numerics.simd import Table
from ..numerics.tables import add, assign
from ..numerics.threads import short_calls
from ..structures.protocol import count
from ..structures.shared import Shared
from ..visit import Workspace, make_workspace
from .protocol import Objective
from .ties import Tilt

# δ is found to this share of tol for each node, lest its noise foil a line search.
_TIGHTER = 1e-6


def descend(
    method: str,
    options: dict[str, float],
    objective: Objective,
    start: State,
    monitor: Monitor,
    seed: int,
) -> tuple[Weights, State]:
    """Minimise P until the monitor says to stop. Return the weights, and no dual point."""
    model = objective.model
    primal = _Primal(objective) if objective.is_convex else _Incomplete(objective, monitor.tol)
    table = model.to_table(Weights(*start["weights"])) if start else zero_table(model)

    def report(intermediate_result: OptimizeResult) -> None:
        if monitor.record(primal.bounds(intermediate_result.x)):
            raise StopIteration

    x = minimize(
        primal.evaluate,
        primal.space.variables(table, objective.penalty.lam).ravel(),
        jac=True,
        method=method,
        callback=report,
        options={"gtol": 0.0, "maxiter": monitor.max_iter, **options},
    ).x
    if (bounds := primal.bounds(x)).primal != monitor.bounds.primal or not monitor.history:
        del monitor.history[monitor.max_iter - 1 :]
        monitor.record(bounds)
    return model.from_table(primal.table), {}


class _Primal:
    """P as a function of a model's free variables, with the last evaluation kept."""

    def __init__(self, objective: Objective) -> None:
        assert isinstance(objective.model, Differentiable)
        self.space: Differentiable = objective.model
        self._objective, self._work = objective, make_workspace(objective.model)
        self._runs = list(short_calls(objective.model.effort, objective.targets.n_labels))
        self._x = np.zeros(0)

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return P and its gradient."""
        model, targets, _, penalty, _ = self._objective
        w = self.space.from_variables(x.reshape(-1, targets.n_labels), penalty.lam)
        A = shared_of(model, w)
        own, shared = scores_of(model, w), np.zeros_like(A)
        losses, gaps = self._residuals(own, A, shared)
        residual = model.expand(own, shared)
        gradient = self.space.gradient(penalty.gradient(w) - residual, penalty.lam)
        self._x, self.table = x.copy(), w
        self._bounds = assemble_bounds(model, penalty, w, losses, gaps, residual / penalty.lam)
        return self._bounds.primal, gradient.ravel()

    def _residuals(self, own: Table, A: Shared, shared: Shared) -> tuple[float, float]:
        """Replace the scores by the residuals, and add A's. Return the total loss and gap."""
        _, targets, loss, *_ = self._objective
        losses = sum(
            _differentiate(loss, targets, A, run.start, run.stop, self._work, own, shared)
            for run in self._runs
        )
        return losses, 0.0

    def bounds(self, x: np.ndarray) -> Bounds:
        """Return the bounds at x."""
        if not np.array_equal(x, self._x):
            self.evaluate(x)
        return self._bounds


class _Incomplete(_Primal):
    """The log loss less that of the allowed labellings alone: see ``losses.log.incomplete``.

    On a relaxed graph each is a bound with a δ of its own, which every evaluation solves for.
    """

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective._replace(loss=LogLoss()))
        self._ruled_out = np.nonzero(objective.model.data.ruled_out())
        if relaxation := objective.relaxation:
            weights = objective.targets.sample_weight
            self._tilts = [Tilt(relaxation, weights, tol * _TIGHTER) for _ in range(2)]

    def _residuals(self, own: Table, A: Shared, shared: Shared) -> tuple[float, float]:
        restricted, counts = own.copy(), np.zeros_like(shared)
        restricted[self._ruled_out] = -np.inf
        penalties = gaps = 0.0
        if self._objective.relaxation:
            for tilt, scores, sign in zip(self._tilts, (own, restricted), (1, -1)):
                penalty, gap = tilt.apply(scores, A)
                penalties, gaps = penalties + sign * penalty, gaps + gap
        losses = (
            super()._residuals(own, A, shared)[0] - super()._residuals(restricted, A, counts)[0]
        )
        own -= restricted
        shared -= counts
        return losses + penalties, gaps


@jit
def _differentiate(
    loss: Loss,
    targets: Targets,
    A: Shared,
    start: int,
    stop: int,
    work: Workspace,
    scores: Table,
    shared_residual: Shared,
) -> float:
    """Return some examples' loss, and replace their scores by cᵢ [truth - marginals]."""
    result = 0.0
    for i in range(start, stop):
        S, c = scores[targets.starts[i] : targets.starts[i + 1]], targets.sample_weight[i]
        own, shared = work.spare[: len(S)], work.shared_probe
        result += c * differentiate(loss, targets, i, S, A, work)
        assign(S, -c, own)
        add(shared_residual, -c, shared)
        count(work.inference, i, truth_of(targets, i), c, S, shared_residual)
    return result
