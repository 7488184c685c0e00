"""The block step: move one example's whole p towards the model's own distribution.

This is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), which Le Priol, Piché
and Lacoste-Julien (2018) brought to CRFs. A closed-form step takes the place of their line search.
"""

from typing import Any, NamedTuple

import numpy as np

from ...labelled import Targets
from ...numerics.jit import inlined
from ...numerics.rows import prefetch_all
from ...numerics.simd import padded_zeros
from ...numerics.tables import add, dot
from ...structures.protocol import Scores, Structure, marginalise
from ...structures.shared import Counts, dot_counts
from ...visit import Visit, probe_all, shift_all
from .marginals import Marginals, improve_p, own_of


class Block(NamedTuple):
    """See ``Method``. It needs no more of p than the marginals."""

    shared: Counts  # scratch space
    most_times: int  # that a clique counts

    @classmethod
    def on_truth(cls, structure: Structure, targets: Targets) -> "Block":
        shape = targets.free.counts_shape(structure.shared_rows, targets.n_labels)
        return cls(padded_zeros(*shape), structure.most_times)

    @property
    def variables(self) -> tuple[np.ndarray, ...]:
        return ()


class Direction(NamedTuple):
    """The model's distribution less an example's p."""

    own: Scores
    shared: Counts
    entropy: float
    gap: float


@inlined
def aim(method: Any, p: Marginals, visit: Visit, S: Scores, own: Scores) -> Direction:
    """Return the way from p to the distribution that S and A give. ``own`` is scratch space."""
    targets, i, A, shared = visit.targets, visit.example, visit.batch.shared, method.shared
    old_own, old_shared = own_of(p, targets, i), p.shared[i]
    prefetch_all(old_own)
    prefetch_all(old_shared)
    log_z = marginalise(visit.work.inference, i, S, A, own, shared)
    entropy = log_z - dot(S, own) - dot_counts(targets.free, A, shared) - p.entropy[i]
    add(own, -1.0, old_own)
    add(shared, -1.0, old_shared)
    gap = dot(S, own) + dot_counts(targets.free, A, shared) + entropy
    # Near the optimum the gap drowns in rounding, but it is at least ‖p - model‖₁² / 2 (Pinsker).
    gap = max(gap, dot(own, own) / (len(S) * method.most_times**2))
    return Direction(own, shared, entropy, gap)


@inlined
def share_for(gap: float, rate: float) -> float:
    """Return how far to go in a direction d, where the rate is weight·‖d‖²/λ.

    A lower bound on D is highest at gap/rate. A little less disturbs the other examples less, and
    saves passes.
    """
    return 1.0 if gap >= 2 * rate else gap / (rate + gap / 2)


@inlined
def mix(p: Marginals, targets: Targets, i: int, direction: Direction, share: float) -> None:
    """Move p. Mixing the entropies likewise keeps a lower bound, as H is concave."""
    add(own_of(p, targets, i), share, direction.own)
    add(p.shared[i], share, direction.shared)
    p.entropy[i] += share * direction.entropy


@improve_p.register(Block)
def _mix_with_model(method: Block, p: Marginals, weight: float, visit: Visit) -> float:
    work, T = visit.work, visit.height
    direction = aim(method, p, visit, work.initial[:T], work.spare[:T])
    own, shared, _, gap = direction
    share = share_for(gap, weight * probe_all(visit, own, shared))
    mix(p, visit.targets, visit.example, direction, share)
    shift_all(visit, own, shared, weight * share)
    return gap
