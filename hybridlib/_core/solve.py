"""Solve one training problem: choose the solver and its starting point, and collect the result."""

from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import joblib
import numpy as np

from .loss import Loss
from .models.protocol import Model, Weights
from .monitor import Monitor
from .penalty import Penalty
from .solvers.ascent import ascend
from .solvers.block import Block
from .solvers.primal import descend
from .solvers.smo import Smo
from .structures.protocol import Problem

_LBFGS = {"ftol": 0.0, "maxfun": np.inf}
# With this many tokens for each weight P is nearly quadratic, and a few steps of L-BFGS solve it.
_TOKENS_PER_WEIGHT, _QUICK_STEPS = 100, 40


def _automatic(
    model: Model,
    problem: Problem,
    penalty: Penalty,
    start: dict[str, Any],
    monitor: Monitor,
    seed: int,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Run the block solver. On a smooth problem with few weights, let L-BFGS try first."""
    is_tall = len(model.data.y) >= _TOKENS_PER_WEIGHT * max(len(model.metric), 1) * problem.n_labels
    is_smooth = problem.alpha == 1 and not penalty.l1 and model.has_gradient
    if is_tall and is_smooth and monitor.max_iter > 2 * _QUICK_STEPS:
        options = _LBFGS | {"maxiter": _QUICK_STEPS}
        table, state = descend("L-BFGS-B", options, model, problem, penalty, start, monitor, seed)
        if monitor.would_stop(monitor.bounds):
            return table, state
        start = {"weights": model.from_table(table), "objective": monitor.bounds.primal}
    return ascend(Block, model, problem, penalty, start, monitor, seed)


SOLVERS: dict[str, Any] = {
    "auto": _automatic,
    "block": partial(ascend, Block),
    "smo": partial(ascend, Smo),
    "cg": partial(descend, "CG", {}),
    "lbfgs": partial(descend, "L-BFGS-B", _LBFGS),
}
_STATE_VERSION = 2  # Raise it when the dual's arrays change meaning, as pickles hold them.


class Solution(NamedTuple):
    """A fitted model and its certificate."""

    weights: Weights
    objective: float
    duality_gap: float
    history: np.ndarray  # P, D and seconds after each pass
    state: dict[str, Any]  # what a later solve can start from, in plain tuples and arrays


def solve(
    model: Model,
    loss: Loss,
    penalty: Penalty,
    *,
    solver: str,
    tol: float,
    max_iter: int,
    seed: int,
    verbose: bool,
    start: dict[str, Any] | None = None,
) -> Solution:
    """Minimise P to a relative duality gap of ``tol``, or warn.

    ``start`` is an earlier solution's state, which is left unchanged. It is used if it is feasible
    here and near enough to help. Weights, α and λ may differ.
    """
    data, problem = model.data, loss.on(model.data)
    shapes = type(model).__name__, [X.shape[1] for X in data.inputs], data.structure
    key = joblib.hash((_STATE_VERSION, shapes, problem.decomposes, problem.y))
    scale = float(model.curvature.sum() / data.sample_weight.sum())  # the typical ‖x‖²
    if not (start and start["key"] == key and scale / 10 <= start["scale"] <= scale * 10):
        start = {}
    with closing(Monitor(tol, max_iter, verbose)) as monitor, np.errstate(all="ignore"):
        table, state = SOLVERS[solver](model, problem, penalty, start, monitor, seed)
    monitor.warn_if_short()
    weights, objective = model.from_table(table), float(monitor.bounds.primal)
    state |= {"key": key, "scale": scale, "weights": tuple(weights), "objective": objective}
    return Solution(weights, objective, monitor.bounds.gap, np.array(monitor.history), state)
