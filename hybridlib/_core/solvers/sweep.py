"""The one jitted loop of the dual solvers, which differ only in their step on p."""

from typing import Any

from ..dual_point import Dual, Marginals
from ..models.protocol import Batch
from ..numerics.jit import generic, jit
from ..structures.protocol import Problem
from .hinge import improve_q
from .visit import Visit, Workspace, begin, finish


@generic
def improve_p(
    method: Any, problem: Problem, p: Marginals, batch: Batch, visit: Visit, work: Workspace
) -> None:
    """Raise D by changing one example's p, and record the change of the residual in ``work``."""


@jit
def sweep(
    method: Any,
    problem: Problem,
    dual: Dual,
    batch: Batch,
    start: int,
    stop: int,
    work: Workspace,
    rounds: int,
) -> None:
    """Visit a stretch of a batch's examples, in order: the slides' coordinate ascent."""
    for index in range(start, stop):
        visit = begin(problem, batch, index, work)
        if problem.alpha > 0:
            improve_p(method, problem, dual.p, batch, visit, work)
        if problem.alpha < 1:
            improve_q(problem, dual.q, batch, visit, work, rounds)
        finish(batch, visit, work)
