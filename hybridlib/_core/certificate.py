"""The two bounds on the optimum. Every gap that a solver reports is assembled here.

    P(w) = penalty(w) + Σᵢ cᵢ lossᵢ(w)                                    the paper's eq. (4)
    D(p, q) = -λ/2 ‖w(p, q)‖² + Σᵢ cᵢ [α H(p) + (1-α) E_q Δ]              at α = 1, the slides' dual

For any w, p and q, P - D is the penalty's slack plus the examples' gaps, none of them negative:

    gapᵢ = cᵢ [α (log Z - E_p f - H(p)) + (1-α) (max (f + Δ) - E_q (f + Δ))]
"""

from typing import Any, NamedTuple

import numpy as np

from .dual_point import Dual
from .loss import hybrid_loss
from .models.protocol import Model, shared_of
from .numerics.coupling import read_scores
from .numerics.jit import jit
from .numerics.simd import Table, padded_zeros
from .numerics.tables import dot
from .numerics.threads import in_parallel, short_calls
from .penalty import Penalty
from .structures.protocol import Problem, expected_value, score
from .structures.shared import dot_counts


class Bounds(NamedTuple):
    """The optimum is at least ``dual``, and the weights' P is ``primal`` ± ``rounding``."""

    primal: float
    dual: float
    rounding: float

    @property
    def gap(self) -> float:
        """How far the weights can be above the optimum, which is never below 0."""
        return float(self.primal + self.rounding - max(self.dual, 0.0))


def certify(
    model: Model, penalty: Penalty, w: Table, losses: float, gaps: float, v: Table | None = None
) -> Bounds:
    """Return the bounds, from the sums of the examples' losses and gaps at the table w.

    ``v``, which is overwritten, is Σ residual·φ / λ. It is needed unless w is w(p, q).
    """
    data, primal = model.data, penalty.value(model, w) + losses
    # With one label every loss is exactly 0. Otherwise each token's is rounded by itself.
    tokens = data.sample_weight @ data.lengths if data.structure.n_labels > 1 else 0.0
    rounding = 1e-14 * abs(primal) + 1e-15 * tokens + model.rounding(w, penalty.lam)
    dual = primal - gaps - rounding
    if v is not None:
        dual -= penalty.slack(model, w, v)
        dual -= model.rounding(v, penalty.lam)
    return Bounds(max(primal, 0.0), dual, rounding)


class Gauge:
    """Measures every example's loss and gap, sharing the work among threads."""

    def __init__(self, model: Model, problem: Problem) -> None:
        self._model, self._problem = model, problem
        T, K = model.data.heights.max(), problem.n_labels
        threads = model.threads if len(list(short_calls(model.effort, K))) > 1 else 1
        # Starting a thread takes time, so these calls cover more examples than a sweep's do.
        self._groups = [_share(s, model.effort, threads) for s in short_calls(model.effort / 8, K)]
        self._scratch = [
            (model.data.structure.inference(), padded_zeros(2 * T, K), np.zeros(T, np.int32))
            for _ in range(threads)
        ]

    def measure(self, dual: Dual, w: Table) -> np.ndarray:
        """Return two rows: cᵢ lossᵢ and gapᵢ."""
        out = np.zeros((2, len(self._problem.sample_weight)))
        A = shared_of(self._model, w)
        shared = (self._problem, dual, self._model.coupling, w, A, out)
        for group in self._groups:
            in_parallel(_measure, [(*shared, *part) for part in zip(group, self._scratch)])
        return out


def _share(span: slice, effort: np.ndarray, n: int) -> list[np.ndarray]:
    """Cut a run of examples into n of about equal effort."""
    done = np.cumsum(effort[span])
    cuts = np.searchsorted(done, done[-1] * np.arange(1, n) / n)
    return np.split(np.arange(span.start, span.stop), cuts)


@jit
def _measure(
    problem: Problem,
    dual: Dual,
    coupling: Any,
    w: Table,
    A: Table,
    out: np.ndarray,
    examples: np.ndarray,
    scratch: tuple[Any, np.ndarray, np.ndarray],
) -> None:
    (inference, tables, rival), (p, q), alpha = scratch, dual, problem.alpha
    for i in examples:
        first, stop, c = problem.starts[i], problem.starts[i + 1], problem.sample_weight[i]
        S, spare = tables[: stop - first], tables[stop - first :]
        read_scores(coupling, first, w, 0.0, S)
        loss = hybrid_loss(problem, inference, i, S, A, spare, rival)
        bound = -score(inference, i, S, A, problem.y[first:stop])
        if alpha > 0:
            expected = dot(S, p.own[first:stop]) + dot_counts(problem.free, A, p.shared[i])
            bound += alpha * (expected + p.entropy[i])
        if alpha < 1:
            bound += (1 - alpha) * expected_value(q, problem, inference, i, S, A)
        out[0, i], out[1, i] = c * loss, c * (loss - bound)
