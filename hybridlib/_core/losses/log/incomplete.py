"""The log loss of incomplete labels: log Z - log Z̃, where Z̃ sums over the allowed labellings.

This marginal likelihood (Tsuboi et al., 2008) is not convex. But log Z̃ ≥ E_r f + H(r) for any
distribution r over those labellings, so putting r in the truth's place gives a convex problem that
lies above P. An example's gap has two parts: p's in that problem, and r's shortfall from log Z̃.
Both are 0 only at a stationary point, and they say nothing of other stationary points.

For any one allowed y, the loss is log Z - f(y) less log Z̃ - f(y). So it is two log losses, of which
the second has a weight of -1 and sees scores that rule the other labellings out.
"""

from typing import NamedTuple

import numpy as np

from ...labelled import Targets
from ...models.protocol import Model
from ...numerics.jit import inlined, jit
from ...numerics.simd import LOWEST
from ...numerics.tables import add, assign, clear
from ...structures.protocol import Scores, marginalise
from ...structures.shared import Counts, Shared
from ...visit import Visit, Workspace, make_workspace, probe_all, shift_all
from ..protocol import Method, State, add_residual, improve, measure
from . import LogLoss, improve_log_loss, measure_log_loss
from .block import aim, mix, share_for
from .marginals import own_of

_LEAST_GAIN = 0.1  # of p's gap: a step that r's would cancel is still taken this far


class IncompleteLoss(NamedTuple):
    """See ``Loss``. Its method must be `Block`."""

    free: LogLoss = LogLoss(1.0)  # holds p
    bound: LogLoss = LogLoss(-1.0)  # holds r
    ruled_out: np.ndarray = None  # type: ignore[assignment]  # `start` sets these three.
    is_complete: np.ndarray = None  # type: ignore[assignment]
    difference: Counts = None  # type: ignore[assignment]  # scratch space

    @property
    def smoothness(self) -> float:
        return 1.0

    def start(
        self, model: Model, targets: Targets, method: type[Method], saved: State
    ) -> "IncompleteLoss":
        """Without saved variables, p and r are both uniform on the allowed labellings."""
        ruled_out = model.data.ruled_out()
        choices = np.where(targets.y < 0, 1, (~ruled_out).sum(axis=1))
        is_complete = np.maximum.reduceat(choices, targets.starts[:-1]) == 1
        free = self.free.start(model, targets, method, saved)
        bound = self.bound.start(model, targets, method, {"p": saved.get("r", ())})
        loss = IncompleteLoss(free, bound, ruled_out, is_complete, np.zeros_like(free.p.shared[0]))
        if "r" not in saved:
            _spread_evenly(loss, targets, make_workspace(model))
            for array, values in zip(free.p, bound.p):
                array[:] = values
        return loss

    def saved(self) -> State:
        return {**self.free.saved(), "r": self.bound.saved()["p"]}


@inlined
def _restricted(loss: IncompleteLoss, targets: Targets, i: int, S: Scores, out: Scores) -> None:
    """Copy S, with LOWEST for what is ruled out. Unlike -inf, that is 0 under a marginal of 0."""
    assign(out, 1.0, S)
    ruled_out = loss.ruled_out[targets.starts[i] :]
    for node in range(targets.lengths[i]):
        for k in range(targets.n_labels):
            out[node, k] = LOWEST if ruled_out[node, k] else out[node, k]


@jit
def _spread_evenly(loss: IncompleteLoss, targets: Targets, work: Workspace) -> None:
    r, A = loss.bound.p, work.shared_probe
    for i in range(len(targets.lengths)):
        own = own_of(r, targets, i)
        clear(own)
        S = work.scores[: len(own)]
        _restricted(loss, targets, i, own, S)
        r.entropy[i] = marginalise(work.inference, i, S, A, own, r.shared[i])


@measure.register(IncompleteLoss)
def _measure(
    loss: IncompleteLoss, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> tuple[float, float]:
    value, gap = measure_log_loss(loss.free, targets, i, S, A, work)
    if loss.is_complete[i]:
        return value, gap
    restricted = work.scores[: len(S)]
    _restricted(loss, targets, i, S, restricted)
    less, negated_gap = measure_log_loss(loss.bound, targets, i, restricted, A, work)
    return value + less, gap - negated_gap


@improve.register(IncompleteLoss)
def _improve(loss: IncompleteLoss, visit: Visit) -> float:
    """Move p and r by one share, each towards the model's distribution on its own labellings.

    Where nothing is known the two moves cancel in the weights, so together they can be far longer
    than either alone. This is a form of dual-free SDCA (Shalev-Shwartz, 2016).
    """
    targets, work, i, T = visit.targets, visit.work, visit.example, visit.height
    if loss.is_complete[i]:
        return improve_log_loss(loss.free, visit)
    p, r, weight = loss.free.p, loss.bound.p, targets.sample_weight[i]
    S, restricted = work.initial[:T], work.scores[:T]
    _restricted(loss, targets, i, S, restricted)
    to_p = aim(loss.free.method, p, visit, S, work.spare[:T])
    to_r = aim(loss.bound.method, r, visit, restricted, work.change[:T])
    own, shared = restricted, loss.difference
    assign(own, 1.0, to_p.own)
    assign(shared, 1.0, to_p.shared)
    add(own, -1.0, to_r.own)
    add(shared, -1.0, to_r.shared)
    gain = max(to_p.gap - to_r.gap, _LEAST_GAIN * to_p.gap)
    share = share_for(gain, weight * probe_all(visit, own, shared))
    mix(p, targets, i, to_p, share)
    mix(r, targets, i, to_r, share)
    shift_all(visit, own, shared, weight * share)
    return to_p.gap + to_r.gap


@add_residual.register(IncompleteLoss)
def _add_residual(
    loss: IncompleteLoss, targets: Targets, i: int, own: Scores, shared: Shared, work: Workspace
) -> None:
    add_residual(loss.free, targets, i, own, shared, work)
    add_residual(loss.bound, targets, i, own, shared, work)
