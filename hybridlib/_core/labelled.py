"""The true labels, the examples' weights and the cost Δ, in the form that jitted code takes."""

from typing import NamedTuple

import numpy as np

from .numerics.jit import accessor, inlined
from .numerics.simd import LANES, Table, load, padded_copy, store
from .structures.protocol import Labels, Scores
from .structures.shared import FreeCells
from .training import TrainingSet

COSTS = ("hamming", "zero_one")


class Targets(NamedTuple):
    """Example i has rows starts[i] to starts[i + 1] of all the scores. Its nodes' come first."""

    n_labels: int
    starts: np.ndarray
    lengths: np.ndarray  # each example's number of nodes
    y: np.ndarray  # for each row of the scores; -1 where that is not a node's
    sample_weight: np.ndarray
    free: FreeCells
    decomposes: bool  # whether Δ is a sum over nodes, or is 1 for any wrong labelling
    costs: Table  # of each true label and each given one; with no rows, 1 for any wrong label


def make_targets(data: TrainingSet, cost: str | np.ndarray) -> Targets:
    """``cost`` is one of COSTS, or has an entry for each true and each predicted label."""
    structure = data.structure
    y = np.full(structure.starts[-1], -1, np.int32)
    y[structure.node_rows] = data.y
    if isinstance(cost, str):  # On a single node the two named costs are the same.
        decomposes, costs = cost == "hamming" or bool(data.lengths.max() == 1), np.zeros((0, 1))
    else:
        decomposes, costs = True, cost
    return Targets(
        n_labels=int(structure.n_labels),
        starts=structure.starts,
        lengths=structure.lengths,
        y=y,
        sample_weight=np.array(data.sample_weight, np.float64),
        free=structure.free,
        decomposes=decomposes,
        costs=padded_copy(costs),
    )


@accessor
def truth_of(targets: Targets, i: int) -> Labels:
    """Return an example's true labelling."""
    return targets.y[targets.starts[i] : targets.starts[i] + targets.lengths[i]]


@inlined
def label_cost(targets: Targets, i: int, node: int, label: int) -> float:
    """Return what a node's label adds to a Δ that decomposes."""
    truth = targets.y[targets.starts[i] + node]
    if len(targets.costs):
        return targets.costs[truth, label]
    return 0.0 if label == truth else 1.0


@inlined
def add_costs(targets: Targets, i: int, S: Scores) -> None:
    """Add a Δ that decomposes to an example's scores, so that they give f + Δ."""
    for node, truth in enumerate(truth_of(targets, i)):
        true_score = S[node, truth]
        for k in range(0, S.shape[1], LANES):
            if len(targets.costs):
                store(S, node, k, load(S, node, k) + load(targets.costs, truth, k))
            else:
                store(S, node, k, load(S, node, k) + 1.0)
        S[node, truth] = true_score
