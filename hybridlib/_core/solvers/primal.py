"""SciPy's conjugate gradient and L-BFGS on the primal, for α = 1: the slides' baseline.

The model's own marginals are a dual point, and its gap is ‖∇P‖² / 2λ.
"""

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from hybridlib._core.models.protocol import Model
from hybridlib._core.monitor import Monitor
from hybridlib._core.numerics.memory import require_memory
from hybridlib._core.numerics.simd import padded_zeros
from hybridlib._core.numerics.tables import multiply
from hybridlib._core.objective import log_loss
from hybridlib._core.problem import Loss, longest, short_calls, transition_rows
from hybridlib._core.structures.chain.inference import make_trellis

_METHODS = {
    "cg": ("CG", {"gtol": 0.0}),
    "lbfgs": ("L-BFGS-B", {"gtol": 0.0, "ftol": 0.0, "maxfun": np.inf}),
}


def descend(
    solver: str, model: Model, loss: Loss, lam: float, table: np.ndarray, monitor: Monitor
) -> np.ndarray:
    """Minimise P from a table until the monitor says to stop, and return the table reached."""
    require_memory(
        30 * 8 * len(table) * loss.n_labels,
        f"The history that {solver} keeps of the weights",
        'Use solver="auto".',
    )
    problem = _Primal(model, loss, lam)

    def report(intermediate_result: OptimizeResult) -> None:
        if monitor.record(*problem.bounds(intermediate_result.x)):
            raise StopIteration

    method, options = _METHODS[solver]
    x = minimize(
        problem.evaluate,
        model.variables(table, lam).ravel(),
        jac=True,
        method=method,
        callback=report,
        options={**options, "maxiter": monitor.max_iter},
    ).x
    bounds = problem.bounds(x)
    if not monitor.history or bounds[0] < monitor.primal:
        del monitor.history[monitor.max_iter - 1 :]
        monitor.record(*bounds)
    return problem.table


class _Primal:
    """P as a function of a model's free variables, with the last evaluation kept."""

    def __init__(self, model: Model, loss: Loss, lam: float) -> None:
        self._model, self._loss, self._lam = model, loss, lam
        T, K = longest(loss.starts), loss.n_labels
        self._height = transition_rows(loss.starts, K)
        self._scratch = (make_trellis(T, K), padded_zeros(T, K), padded_zeros(self._height, K))
        self._slices = [np.arange(s.start, s.stop) for s in short_calls(model.effort, K)]
        self._x = np.zeros(0)

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return P and its gradient."""
        model, loss, lam, K = self._model, self._loss, self._lam, self._loss.n_labels
        table = model.from_variables(x.reshape(-1, K), lam)
        nodes, edges = padded_zeros(len(loss.y), K), padded_zeros(self._height, K)
        multiply(model.read, table, nodes, False)
        A, ones = table[len(table) - self._height :], np.ones(len(table))
        value = lam / 2 * model.inner(table, table, ones)
        value += sum(log_loss(loss, A, part, self._scratch, nodes, edges) for part in self._slices)
        gradient = lam * table - model.expand(nodes, edges)
        self._x, self.table = x.copy(), table
        self._bounds = value, value - model.inner(gradient, gradient, ones) / (2 * lam)
        return value, model.gradient(gradient, lam).ravel()

    def bounds(self, x: np.ndarray) -> tuple[float, float]:
        """Return P and D at x."""
        if not np.array_equal(x, self._x):
            self.evaluate(x)
        return self._bounds
