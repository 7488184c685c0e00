"""Block steps on long chains, a short piece at a time.

A block step has one share for a whole example, so a long one takes many times the passes. But a
dual point of its `Pieces` is also one of the whole chain, with the same D: it merely gives no mass
to labellings that break a pin. So the sweeps work on pieces, while P is measured on whole chains.

The gap is true whichever tokens are pinned. It closes if the model is sure of them anyway. If they
cost too much, the pieces are joined, and the sweeps go on with whole chains.
"""

import copy

import numpy as np

from ..certificate import Gauge
from ..footprint import has_room_for_examples
from ..labelled import Targets, truth_of
from ..losses.hinge.pool import END, NEXT, SOURCE
from ..losses.log.block import Block
from ..losses.log.incomplete import IncompleteLoss
from ..losses.protocol import Loss, Method, State
from ..models.coupling import Coupling, read_scores
from ..models.features import FeatureModel
from ..models.protocol import Weights, shared_of
from ..monitor import Monitor
from ..numerics.jit import jit
from ..numerics.simd import Table, padded_zeros
from ..structures.chain import Chains
from ..structures.chain.pieces import NO_PIN, Pieces
from ..structures.protocol import marginalise
from ..structures.shared import Counts, Shared
from ..training import TrainingSet
from ..visit import Workspace
from .ascent import ascend
from .protocol import Objective

_STRETCH = 32  # tokens, of which one is pinned
_LONG = 128  # Pins pay once the average token lies in a chain of this length.
_DEAR = 2e-3  # Pins that seem to cost this share of P would leave most of the work to whole steps.
_DUAL = "p", "r", "q"


def ascend_in_pieces(
    method: type[Method], objective: Objective, start: State, monitor: Monitor, seed: int
) -> tuple[Weights, State]:
    """As `ascend`, on pieces for as long as they serve. The state then holds their "pins"."""
    if method is Block and _has_long_chains(objective):
        start = start if "pins" in start else _with_pins(objective, start, monitor.tol, seed)
        if "pins" in start:
            pieces = _cut(objective, start["pins"])
            gauge = _WholeGauge(pieces, objective)
            table, dual = ascend(Block, pieces, start, monitor, seed, gauge)
            weights, dual = pieces.model.from_table(table), {**dual, "pins": start["pins"]}
            if monitor.has_stopped:
                return weights, dual
            start = {**dual, "weights": weights, "objective": monitor.bounds.primal}
            del pieces, gauge, table, dual
    if "pins" in start:
        start = _joined(objective.model.data, start)
    table, dual = ascend(method, objective, start, monitor, seed)
    return objective.model.from_table(table), dual


def _has_long_chains(objective: Objective) -> bool:
    """Whole steps are quick with few weights, and for the hinge alone, which shifts by regions."""
    model, targets, loss, *_ = objective
    if not (isinstance(model, FeatureModel) and isinstance(model.data.structure, Chains)):
        return False
    is_long = np.average(targets.lengths, weights=targets.lengths) >= _LONG
    is_slow = is_long and loss.smoothness > 0 and not objective.is_tall
    n_pieces = len(targets.y) // _STRETCH + len(targets.lengths)
    return is_slow and targets.decomposes and has_room_for_examples(objective, n_pieces)


def _cut(objective: Objective, pins: np.ndarray) -> Objective:
    """Return the objective of the pieces."""
    model, targets, *_ = objective
    assert isinstance(model, FeatureModel)
    pieces = Pieces(model.data.structure, targets.y, pins)
    c = targets.sample_weight[targets.starts.searchsorted(pieces.starts[:-1], side="right") - 1]
    targets = targets._replace(starts=pieces.starts, lengths=pieces.lengths, sample_weight=c)
    return objective._replace(model=model.with_examples(pieces, c), targets=targets)


class _WholeGauge(Gauge):
    """Adds what the pins cost, which is the whole chains' loss less the pieces', to every gap."""

    def __init__(self, pieces: Objective, whole: Objective) -> None:
        super().__init__(pieces.model, pieces.targets)
        self._whole = _uncut_gauge(pieces, whole)

    def measure(self, loss: Loss, w: Table) -> np.ndarray:
        measured = super().measure(loss, w)
        if isinstance(loss, IncompleteLoss):  # A complete piece does not make a complete chain.
            loss = loss._replace(is_complete=np.zeros_like(loss.is_complete))
        # The dual variables are the pieces', so the whole chains' gaps mean nothing.
        self.excess = self._whole.measure(loss, w)[0].sum() - measured[0].sum()
        return measured + self.excess / measured.shape[1]


def _uncut_gauge(pieces: Objective, whole: Objective) -> Gauge:
    """Return a gauge that reads the pieces' tables. With no pins, it shares their compiled code."""
    model, data = copy.copy(pieces.model), whole.model.data
    model.data = data._replace(structure=Pieces(data.structure, data.y, np.zeros(0, np.int64)))
    model.effort, model.local_rows = whole.model.effort, 0
    return Gauge(model, whole.targets)


def _with_pins(objective: Objective, start: State, tol: float, seed: int) -> State:
    """Return a cold dual start with the surest tokens pinned, or else this start.

    Sureness is judged by the start's weights, or by those of one pass with pins chosen blindly.
    """
    data, c = objective.model.data, objective.targets.sample_weight
    pilot = _cut(objective, _surest(data, np.ones(len(data.y))))
    if start:
        table, primal = pilot.model.to_table(Weights(*start["weights"])), start["objective"]
    else:
        monitor = Monitor(tol, max_iter=1, verbose=False)
        table, primal = ascend(Block, pilot, {}, monitor, seed)[0], monitor.bounds.primal
    gauge, sureness = _uncut_gauge(pilot, objective), np.zeros(len(data.y))
    counts = padded_zeros(*gauge.targets.free.counts_shape(*[data.structure.n_labels] * 2))
    A = shared_of(gauge.model, table)
    _fill_sureness(gauge.targets, gauge.model.coupling, table, A, gauge.work, counts, sureness)
    pins = _surest(data, sureness)
    cost = c.repeat(data.lengths)[pins] @ -np.log(sureness[pins])
    # A dual point of the whole chains is worth giving up only if pieces can do all of the work.
    if not (len(pins) and cost < (min(tol, _DEAR) if "p" in start else _DEAR) * primal):
        return start
    return {name: start[name] for name in start if name not in _DUAL} | {"pins": pins}


def _surest(data: TrainingSet, sureness: np.ndarray) -> np.ndarray:
    """Return the surest token of each stretch, among those that have one label and end no chain."""
    starts, sureness = data.structure.starts, sureness.copy()
    sureness[starts[1:] - 1] = 0.0
    if data.allowed is not None:
        sureness[data.allowed.sum(axis=1) > 1] = 0.0
    stretches = np.pad(sureness, (0, -len(sureness) % _STRETCH)).reshape(-1, _STRETCH)
    pins = _STRETCH * np.arange(len(stretches)) + stretches.argmax(axis=1)
    return pins[sureness[pins] > 0]


@jit
def _fill_sureness(
    targets: Targets,
    coupling: Coupling,
    w: Table,
    A: Shared,
    work: Workspace,
    counts: Counts,
    out: np.ndarray,
) -> None:
    """Fill the probability of each token's true label."""
    for i, length in enumerate(targets.lengths):
        S, marginals = work.initial[:length], work.spare[:length]
        read_scores(coupling, targets.starts[i], w, S)
        marginalise(work.inference, i, S, A, marginals, counts)
        for t, label in enumerate(truth_of(targets, i)):
            out[targets.starts[i] + t] = marginals[t, label]


def _joined(data: TrainingSet, state: State) -> State:
    """Return the dual point of the whole chains that is the product of their pieces'."""
    pieces, joined = Pieces(data.structure, data.y, state["pins"]), dict(state)
    del joined["pins"]
    firsts = pieces.starts.searchsorted(data.structure.starts[:-1])
    for name in {"p", "r"} & state.keys():
        own, *totals = state[name]  # The counts of the transitions add up, and so do the entropies.
        joined[name] = own, *(np.add.reduceat(total, firsts) for total in totals)
    if "q" in state:  # A piece's first token gains a state, which is the label of the pin before.
        heads, links, *masses = state["q"]
        links, is_inner = links.copy(), pieces.before != NO_PIN
        for entry, label in zip(heads[pieces.starts[:-1][is_inner]], pieces.before[is_inner]):
            while entry != END:
                links[entry, SOURCE], entry = label, links[entry, NEXT]
        joined["q"] = heads, links, *masses
    return joined
