"""Solve one training problem: choose the model, the starting point and the solver."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from hybridlib._core.models.kernel import KernelModel
from hybridlib._core.models.kernel_functions import Kernel
from hybridlib._core.models.linear import LinearModel
from hybridlib._core.models.protocol import Model, Weights
from hybridlib._core.monitor import Monitor
from hybridlib._core.numerics.simd import padded_zeros
from hybridlib._core.problem import Loss, Objective, TrainingSet, make_loss
from hybridlib._core.solvers.ascent import ascend
from hybridlib._core.solvers.blend import Solved, Start, Trail
from hybridlib._core.solvers.dual import Dual, residual, start_dual
from hybridlib._core.solvers.primal import descend
from hybridlib._core.solvers.proximal import Damping, Iterate, ProximalIterate

_PRIMAL = ("cg", "lbfgs")
SOLVERS = ("auto", "block", "smo", *_PRIMAL)


class State(NamedTuple):
    """What a later solve can start from."""

    loss: Loss
    shape: tuple[str, int]  # the kind of model, and its number of features
    scale: float  # the typical ‖x‖²
    dual: Dual | None
    weights: Weights
    objective: float


class Solution(NamedTuple):
    """A fitted model, as in ``Weights``, and its certificate."""

    weights: np.ndarray
    intercept: np.ndarray
    transitions: np.ndarray
    objective: float
    duality_gap: float
    history: np.ndarray  # P, D and seconds after each pass
    state: State


def score_model(
    data: TrainingSet, kernel: Kernel | None, fit_intercept: bool, cache_size: float
) -> Model:
    """Prepare a training set for any number of solves. No kernel means a linear model."""
    if kernel is None:
        return LinearModel(data, fit_intercept)
    return KernelModel(data, kernel, fit_intercept, cache_size)


def _fits(start: State, loss: Loss, shape: tuple[str, int], scale: float) -> bool:
    """Whether a state is feasible here, and near enough to help. Weights, α and λ may differ."""
    old = start.loss
    return (
        (start.shape, old.hamming, old.n_labels) == (shape, loss.hamming, loss.n_labels)
        and scale / 10 <= start.scale <= scale * 10
        and np.array_equal(old.starts, loss.starts)
        and np.array_equal(old.y, loss.y)
    )


def _resume(model: Model, loss: Loss, solver: str, state: State) -> Start:
    usable = state.dual and solver not in _PRIMAL
    dual = start_dual(loss, solver == "smo", state.dual) if usable else None
    return Start(dual, partial(model.to_table, state.weights), state.objective)


def _starting_iterate(
    model: Model, objective: Objective, loss: Loss, dual: Dual, start: Start | None
) -> Iterate:
    table = model.expand(*residual(loss, dual)) if start else _zeros(model)
    lam, damping = float(objective.lam), Damping(model, objective)
    if not damping.needed:
        return Iterate(model, lam, table)
    start = start or Start(None, partial(_zeros, model), damping.tokens / 16)
    return ProximalIterate(model, lam, table, damping, start.table(), start.objective)


def _zeros(model: Model) -> np.ndarray:
    return padded_zeros(len(model.metric), model.data.n_labels)


def solve(
    model: Model,
    objective: Objective,
    *,
    solver: str,
    tol: float,
    max_iter: int,
    seed: int,
    verbose: bool,
    earlier: State | Trail | None = None,
) -> Solution:
    """Minimise P to a relative duality gap of ``tol``, or warn.

    An ``earlier`` state is left unchanged. A trail gains the solution.
    """
    loss, K = make_loss(model.data, objective), model.data.n_labels
    shape = (type(model).__name__, model.data.X.shape[1])
    scale = model.stiffness.sum() / loss.weights.sum()
    tokens = loss.weights @ np.diff(loss.starts) if K > 1 else 0.0  # One label loses exactly 0.
    with closing(Monitor(tol, max_iter, verbose, tokens)) as monitor, np.errstate(all="ignore"):
        start, pairwise = None, solver == "smo"
        if isinstance(earlier, Trail):
            start = earlier.start(loss, objective.lam, pairwise)
        elif earlier and _fits(earlier, loss, shape, scale):
            start = _resume(model, loss, solver, earlier)
        if solver in _PRIMAL:
            table = start.table() if start else _zeros(model)
            dual, table = None, descend(solver, model, loss, objective.lam, table, monitor)
        else:  # "auto" is "block", which no other solver has beaten by enough to matter.
            dual = start.dual if start and start.dual else start_dual(loss, pairwise, None)
            iterate = _starting_iterate(model, objective, loss, dual, start)
            dual = ascend(pairwise, loss, dual, iterate, monitor, seed)
            table = iterate.best
            del iterate, start  # Free their tables before the weights are copied out.
    monitor.warn_if_short()
    if isinstance(earlier, Trail):
        earlier.add(Solved(loss.alpha, objective.lam, monitor.primal, table, dual))
    weights = model.from_table(table)
    if not len(weights.transitions):
        weights = weights._replace(transitions=np.zeros((K, K)))  # Untouched pages cost nothing.
    state = State(loss, shape, scale, dual, weights, monitor.primal)
    return Solution(*weights, monitor.primal, monitor.gap, np.array(monitor.history), state)
