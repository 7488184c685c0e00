"""The hinge, max (f + Δ) - f(yᵢ). Its R is E_q Δ, and its step is in `smo`."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ...labelled import Targets, truth_of
from ...models.protocol import Model
from ...numerics.jit import ZERO, jit
from ...structures.protocol import Inference, Scores, count, score
from ...structures.regions import UP, Pair, make_pair
from ...structures.shared import Shared
from ...visit import Visit, Workspace
from ..cycles import Cycles
from ..protocol import Method, State, add_residual, improve, measure
from .labellings import Labellings
from .masses import Masses
from .pool import N_SPARE, Example, Pool, count_expected, expected_value, list_cycles, place, prune
from .smo import shift_pairs, worst_rival

_MOST_ROUNDS = 16  # of a visit to a single node, which gets one for each label
_SAVED_AS = {Masses: "q", Labellings: "labellings"}


class Hinge(NamedTuple):
    """See ``Loss`` and ``Sparse``."""

    weight: float = 1.0
    q: Pool = None  # type: ignore[assignment]  # `start` sets this and the next.
    rounds: int = 0  # the most pairs of labellings in a visit

    @property
    def smoothness(self) -> float:
        return 0.0

    def start(self, model: Model, targets: Targets, method: type[Method], saved: State) -> Self:
        structure, kind = model.data.structure, Masses if targets.decomposes else Labellings
        lists = saved.get(_SAVED_AS[kind], ())
        if lists and len(lists[0]) == len(targets.y):
            q = kind.of(structure, lists)
        else:
            q = kind.of(structure).reserve(targets.lengths.sum())
            _place_on_truth(q, targets, structure.inference(), make_pair(structure))
        rounds = model.rounds if targets.lengths.max() > 1 else min(targets.n_labels, _MOST_ROUNDS)
        return self._replace(q=q, rounds=rounds)

    def saved(self) -> State:
        return {_SAVED_AS[type(self.q)]: self.q.lists}

    def reserve(self, n_nodes: int) -> Self:
        """Each round adds at most one slot for each node."""
        return self._replace(q=self.q.reserve(self.rounds * n_nodes))

    def balance(
        self, targets: Targets, work: Workspace, order: np.ndarray, solver: Callable[[Cycles], None]
    ) -> None:
        # Each node needs one slot, and every further slot closes one cycle at most.
        q = self.q
        most = len(q.mass) - q.spare[N_SPARE] - targets.lengths.sum()
        cycles = Cycles.empty(q.mass, most, work.pair)
        n = _find_cycles(q, self.weight, targets, work, order, cycles)
        solver(cycles.select(slice(0, n)))
        prune(q)


@jit
def _place_on_truth(q: Pool, targets: Targets, inference: Inference, pair: Pair) -> None:
    for i in range(len(targets.lengths)):
        for node, label in enumerate(truth_of(targets, i)):
            pair.labels[UP, node] = label
        place(q, Example(targets, inference, i, pair))


@jit
def _find_cycles(
    q: Pool, weight: float, targets: Targets, work: Workspace, order: np.ndarray, cycles: Cycles
) -> int:
    n = ZERO
    for i in order:
        first = n
        n, all_fitted = list_cycles(q, Example(targets, work.inference, i, work.pair), cycles, n)
        for cycle in range(first, n):
            cycles.weights[cycle] = targets.sample_weight[i] * weight
        if not all_fitted:
            break
    return n


@measure.register(Hinge)
def _measure(
    loss: Hinge, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> tuple[float, float]:
    example = Example(targets, work.inference, i, work.pair)
    worst = worst_rival(example, S, A, work.spare)
    value = worst - score(work.inference, i, S, A, truth_of(targets, i))
    gap = worst - expected_value(loss.q, example, S, A)
    return loss.weight * value, loss.weight * gap


@improve.register(Hinge)
def _improve(loss: Hinge, visit: Visit) -> float:
    weight = visit.targets.sample_weight[visit.example] * loss.weight
    return loss.weight * shift_pairs(loss.q, loss.rounds, weight, visit)


@add_residual.register(Hinge)
def _add_residual(
    loss: Hinge, targets: Targets, i: int, own: Scores, shared: Shared, work: Workspace
) -> None:
    weight = targets.sample_weight[i] * loss.weight
    count(work.inference, i, truth_of(targets, i), weight, own, shared)
    count_expected(loss.q, Example(targets, work.inference, i, work.pair), -weight, own, shared)
