"""The block solver: move one example's whole p towards the model's own distribution.

This is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), which Le Priol, Piché
and Lacoste-Julien (2018) brought to CRFs. A closed-form step takes the place of their line search.
"""

from typing import NamedTuple

import numpy as np

from ..dual_point import Marginals
from ..models.protocol import Batch
from ..numerics.simd import Table, padded_zeros
from ..numerics.tables import add, clear, dot, gather, scatter
from ..structures.protocol import Problem, Structure, marginalise
from ..structures.shared import add_counts, dot_counts
from .sweep import improve_p
from .visit import Visit, Workspace


class Block(NamedTuple):
    """It needs no more of p than the marginals."""

    shared: Table  # scratch space

    @classmethod
    def on_truth(cls, structure: Structure, problem: Problem) -> "Block":
        """Return the solver's own arrays, for a p that sits on the truth."""
        return cls(
            padded_zeros(*problem.free.counts_shape(structure.shared_rows, problem.n_labels))
        )

    @property
    def rounds(self) -> int:
        """The most times that a visit runs inference."""
        return 1

    @property
    def variables(self) -> tuple[np.ndarray, ...]:
        """What a warm start must restore besides the marginals."""
        return ()


@improve_p.register(Block)
def _mix_with_model(
    method: Block, problem: Problem, p: Marginals, batch: Batch, visit: Visit, work: Workspace
) -> None:
    """Mix p with the model's distribution, by a share that raises a lower bound on D.

    With g the example's gap, d the change in its expected features and r = cα‖d‖²/λ, the bound is
    highest at g/r. A little less, min(1, g / (r + g/2)), disturbs the other examples less and saves
    passes. Mixing the entropies likewise keeps a lower bound, as H is concave.
    """
    i, T, A = visit.example, visit.length, batch.shared
    S, own, shared = work.initial[:T], work.spare[:T], method.shared
    old_own, old_shared = p.own[visit.first : visit.first + T], p.shared[i]
    log_z = marginalise(work.inference, i, S, A, own, shared)
    entropy = log_z - dot(S, own) - dot_counts(problem.free, A, shared) - p.entropy[i]
    add(own, -1.0, old_own)
    add(shared, -1.0, old_shared)
    gap = dot(S, own) + dot_counts(problem.free, A, shared) + entropy

    local, response = work.probe[: visit.local_rows], work.scores[:T]
    scatter(batch.to_local.write, visit.row, own, local)
    gather(batch.to_local.read, visit.row, local, response)
    weight = problem.sample_weight[i] * problem.alpha
    rate = weight * (dot(own, response) + batch.shared_step * dot(shared, shared))
    # Near the optimum the gap drowns in rounding, but it is at least ‖p - model‖₁² / 2 (Pinsker).
    gap = max(gap, dot(own, own) / T)
    share = 1.0 if gap >= 2 * rate else gap / (rate + gap / 2)

    add(old_own, share, own)
    add(old_shared, share, shared)
    p.entropy[i] += share * entropy
    add(work.change, -weight * share, own)
    add(work.local, -weight * share, local)
    add_counts(problem.free, A, -weight * share * batch.shared_step, shared)
    clear(local)
