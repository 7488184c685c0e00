"""SciPy's conjugate gradient and L-BFGS on the primal, for α = 1: the slides' baseline.

The model's own marginals are a dual point at which no example has a gap, so P - D = ‖∇P‖² / 2λ.
"""

from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from ..certificate import Bounds, certify
from ..models.protocol import Model, Weights, require_tables, shared_of, zero_table
from ..monitor import Monitor
from ..numerics.jit import jit
from ..numerics.simd import Table, padded_zeros
from ..numerics.tables import add, clear, multiply
from ..numerics.threads import short_calls
from ..penalty import Penalty
from ..structures.protocol import Problem, count, marginalise, score


def descend(
    method: str,
    options: dict[str, Any],
    model: Model,
    problem: Problem,
    penalty: Penalty,
    start: dict[str, Any],
    monitor: Monitor,
    seed: int,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Minimise P until the monitor says to stop. Return the weights' table, and no dual point."""
    require_tables(model, 44, 0)  # L-BFGS remembers ten steps and ten gradients.
    primal = _Primal(model, problem, penalty)
    table = model.to_table(Weights(*start["weights"])) if start else zero_table(model)

    def report(intermediate_result: OptimizeResult) -> None:
        if monitor.record(primal.bounds(intermediate_result.x)):
            raise StopIteration

    x = minimize(
        primal.evaluate,
        model.variables(table, penalty.lam).ravel(),
        jac=True,
        method=method,
        callback=report,
        options={"gtol": 0.0, "maxiter": monitor.max_iter, **options},
    ).x
    if (bounds := primal.bounds(x)).primal != monitor.bounds.primal or not monitor.history:
        del monitor.history[monitor.max_iter - 1 :]
        monitor.record(bounds)
    return primal.table, {}


class _Primal:
    """P as a function of a model's free variables, with the last evaluation kept."""

    def __init__(self, model: Model, problem: Problem, penalty: Penalty) -> None:
        self._model, self._problem, self._penalty = model, problem, penalty
        structure, K = model.data.structure, problem.n_labels
        own, shared = (
            padded_zeros(n, K) for n in (model.data.heights.max(), structure.shared_rows)
        )
        self._scratch = structure.inference(), own, shared
        self._parts = [np.arange(s.start, s.stop) for s in short_calls(model.effort, K)]
        self._x = np.zeros(0)

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return P and its gradient."""
        model, problem, penalty = self._model, self._problem, self._penalty
        K, height = problem.n_labels, model.data.structure.shared_rows
        w = model.from_variables(x.reshape(-1, K), penalty.lam)
        own, shared, A = (
            padded_zeros(len(problem.y), K),
            padded_zeros(height, K),
            shared_of(model, w),
        )
        multiply(model.coupling.read, w, own, False)
        losses = sum(_log_loss(problem, A, i, self._scratch, own, shared) for i in self._parts)
        residual = model.expand(own, shared)
        gradient = model.gradient(penalty.gradient(w) - residual, penalty.lam)
        self._x, self.table = x.copy(), w
        self._bounds = certify(model, penalty, w, losses, 0.0, residual / penalty.lam)
        return self._bounds.primal, gradient.ravel()

    def bounds(self, x: np.ndarray) -> Bounds:
        """Return the bounds at x."""
        if not np.array_equal(x, self._x):
            self.evaluate(x)
        return self._bounds


@jit
def _log_loss(
    problem: Problem,
    A: Table,
    examples: np.ndarray,
    scratch: tuple[Any, np.ndarray, np.ndarray],
    scores: Table,
    shared_residual: Table,
) -> float:
    """Return the examples' log loss, and replace their scores by cᵢ [truth - marginals]."""
    inference, own, shared = scratch
    result = 0.0
    for i in examples:
        rows, c = slice(problem.starts[i], problem.starts[i + 1]), problem.sample_weight[i]
        S, y = scores[rows], problem.y[rows]
        log_z = marginalise(inference, i, S, A, own[: len(S)], shared)
        result += c * (log_z - score(inference, i, S, A, y))
        clear(S)
        add(S, -c, own[: len(S)])
        add(shared_residual, -c, shared)
        count(inference, i, y, c, S, shared_residual)
    return result
