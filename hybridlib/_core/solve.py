"""Solve one training problem: choose the solver and its starting point, and collect the result."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np

from .footprint import require_room_to_solve
from .labelled import make_targets
from .losses.log.block import Block
from .losses.log.smo import Smo
from .losses.protocol import Loss, State
from .models.protocol import Differentiable, Model, Weights
from .monitor import Monitor
from .penalty import Penalty
from .relaxation import Relaxation
from .solvers.pins import ascend_in_pieces
from .solvers.primal import descend
from .solvers.protocol import Objective, Solver

_LBFGS = {"ftol": 0.0, "maxfun": np.inf}
_QUICK_STEPS = 40  # of L-BFGS, which solve a tall problem
_TIED_STEPS = 150  # A relaxed graph's private weights take longer, but no longer on a larger graph.
_STATE_VERSION = 2  # Raise it when the dual's arrays change meaning, as pickles hold them.
_SIMILAR_SCALE = 10  # A start is of no help if ‖x‖² has changed by more than this factor.


def _automatic(
    objective: Objective, start: State, monitor: Monitor, seed: int
) -> tuple[Weights, State]:
    """Run the block solver. On a smooth problem with few weights, let L-BFGS try first."""
    model, _, loss, penalty, _ = objective
    steps = _TIED_STEPS if model.data.n_private else _QUICK_STEPS
    is_smooth = not _obstacle_to_a_gradient(type(model), loss, penalty)
    if objective.is_tall and is_smooth and monitor.max_iter > 2 * steps:
        options = _LBFGS | {"maxiter": steps}
        weights, state = descend("L-BFGS-B", options, objective, start, monitor, seed)
        if monitor.would_stop(monitor.bounds):
            return weights, state
        start = {**start, "weights": weights, "objective": monitor.bounds.primal}
    return ascend_in_pieces(Block, objective, start, monitor, seed)


SOLVERS = {
    "auto": Solver(_automatic, needs_gradient=False),
    "block": Solver(partial(ascend_in_pieces, Block), needs_gradient=False),
    "smo": Solver(partial(ascend_in_pieces, Smo), needs_gradient=False),
    "cg": Solver(partial(descend, "CG", {}), needs_gradient=True),
    "lbfgs": Solver(partial(descend, "L-BFGS-B", _LBFGS), needs_gradient=True),
}


def _obstacle_to_a_gradient(model: type[Model], loss: Loss, penalty: Penalty) -> str | None:
    if loss.smoothness != 1:
        return f"needs a smooth loss, which means alpha=1; got alpha={loss.smoothness}"
    if not penalty.is_smooth:
        return f"cannot take l1={penalty.l1}"
    return None if issubclass(model, Differentiable) else "cannot take pairs='seen'"


def check_support(solver: str, model: type[Model], loss: Loss, penalty: Penalty) -> None:
    """Raise ValueError unless these parts work together."""
    if not (penalty.is_smooth or model.holds_weights):
        raise ValueError(
            f"l1={penalty.l1} needs kernel='linear', since a kernel model has no weight for "
            "each feature."
        )
    if SOLVERS[solver].needs_gradient and (fault := _obstacle_to_a_gradient(model, loss, penalty)):
        raise ValueError(f"solver={solver!r} {fault}. Use solver='auto'.")


class Fit(NamedTuple):
    """A fitted model and its certificate."""

    weights: Weights
    objective: float
    duality_gap: float
    history: np.ndarray  # P, D and seconds after each pass
    state: State  # what a later solve can start from


def solve(
    model: Model,
    loss: Loss,
    penalty: Penalty,
    *,
    cost: str | np.ndarray = "hamming",
    solver: str = "auto",
    tol: float,
    max_iter: int,
    seed: int = 0,
    verbose: bool = False,
    start: State | None = None,
    relaxation: Relaxation | None = None,
) -> Fit:
    """Minimise P to a relative duality gap of ``tol``, or warn.

    ``start`` is an earlier fit's state, which is left unchanged. It is used if it is feasible
    here and near enough to help. Sample weights, the loss and the penalty may differ.
    ``relaxation`` comes with incomplete labels on relaxed graphs, which only a primal solver takes.
    """
    check_support(solver, type(model), loss, penalty)
    data, targets = model.data, make_targets(model.data, cost)
    shapes = type(model).__name__, [X.shape[1] for X in data.inputs], data.structure
    labels = targets.y if data.allowed is None else data.allowed
    key = joblib.hash((_STATE_VERSION, shapes, targets.decomposes, labels))
    scale = float(model.curvature.sum() / data.sample_weight.sum())  # the typical ‖x‖²
    lowest, highest = scale / _SIMILAR_SCALE, scale * _SIMILAR_SCALE
    if not (start and start["key"] == key and lowest <= start["scale"] <= highest):
        start = {}
    objective = Objective(model, targets, loss, penalty, relaxation)
    if relaxation and not SOLVERS[solver].needs_gradient:
        solver = "lbfgs"
    require_room_to_solve(objective, solver, bool(start))
    with closing(Monitor(tol, max_iter, verbose)) as monitor, np.errstate(all="ignore"):
        weights, dual = SOLVERS[solver].run(objective, start, monitor, seed)
    monitor.warn_if_short()
    primal = float(monitor.bounds.primal)
    state = {**dual, "key": key, "scale": scale, "weights": tuple(weights), "objective": primal}
    return Fit(weights, primal, monitor.bounds.gap, np.array(monitor.history), state)
