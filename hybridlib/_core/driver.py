"""The one loop that owns stopping, history, progress and warnings for every solver."""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .ascent import Ascent
from .dual import start_dual
from .kernel_model import KernelModel
from .kernels import Kernel
from .linear_model import LinearModel
from .problem import Objective, TrainingSet, make_loss

SOLVERS = ("auto", "block", "smo", "cg", "lbfgs")


class Solution(NamedTuple):
    weights: np.ndarray
    intercept: np.ndarray
    transitions: np.ndarray
    objective: float
    duality_gap: float
    history: np.ndarray
    state: Any


def score_model(data: TrainingSet, kernel: Kernel | None, fit_intercept: bool, cache_size: float) -> Any:
    if kernel is None:
        return LinearModel(data, fit_intercept)
    return KernelModel(data, kernel, fit_intercept, cache_size)


def solve(model: Any, objective: Objective, *, solver: str, tol: float, max_iter: int, seed: int, verbose: bool, start: Any = None) -> Solution:
    began = time.perf_counter()
    loss = make_loss(model.data, objective)
    solver = "smo" if solver == "smo" else "block"
    dual = start_dual(loss, solver == "smo", None)
    model.start(float(objective.lam), loss, dual, None)
    ascent = Ascent(model, loss, dual, solver, seed)
    history = []
    for _ in range(max_iter):
        ascent.run()
        primal, gap, slack = ascent.measure()
        gap = max(gap + slack, 0.0)
        history.append((primal, primal - gap, time.perf_counter() - began))
        if gap <= tol * primal:
            break
    else:
        warnings.warn(f"The relative duality gap is {gap / primal:.2g}", ConvergenceWarning, stacklevel=2)
    weights, intercept, transitions = model.weights()
    if not len(transitions):
        transitions = np.zeros((loss.n_labels,) * 2)
    return Solution(weights, intercept, transitions, primal, gap, np.array(history), None)
