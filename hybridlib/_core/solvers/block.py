"""The block solver: move one example's whole p towards the model's own distribution."""

from hybridlib._core.numerics.jit import jit, step
from hybridlib._core.numerics.tables import add, clear, dot, gather, scatter
from hybridlib._core.problem import Loss
from hybridlib._core.solvers.dual import Dual
from hybridlib._core.structures.chain.hinge import improve_q
from hybridlib._core.structures.chain.inference import forward_backward
from hybridlib._core.visit import Batch, Visit, Workspace, begin, finish


@step
def _improve_p(loss: Loss, dual: Dual, batch: Batch, visit: Visit, work: Workspace) -> None:
    """Mix p with the model's distribution, by a share that raises a lower bound on D.

    With g the example's gap, d the change in its expected features and r = cα‖d‖²/λ, the bound is
    highest at g/r. A little less, min(1, g / (r + g/2)), disturbs the other examples less and saves
    passes. Mixing the entropies likewise keeps a lower bound, as H is concave.
    """
    i, T, A = visit.example, visit.length, batch.transitions
    S, nodes, edges = work.initial[:T], work.spare[:T], work.spare_edges
    old_nodes, old_edges = dual.nodes[visit.first : visit.first + T], dual.edges[i]
    entropy = forward_backward(S, A, work.trellis, nodes, edges)[1] - dual.entropy[i]
    add(nodes, -1.0, old_nodes)
    add(edges, -1.0, old_edges)
    gap = dot(S, nodes) + dot(A, edges) + entropy

    probe, response = work.probe[: visit.n_slots], work.scores[:T]
    scatter(batch.to_slots.write, visit.row, nodes, probe)
    gather(batch.to_slots.read, visit.row, probe, response)
    weight = loss.weights[i] * loss.alpha
    rate = weight * (dot(nodes, response) + batch.edge_step * dot(edges, edges))
    # Near the optimum the gap drowns in rounding, but it is at least ‖p - model‖₁² / 2 (Pinsker).
    gap = max(gap, dot(nodes, nodes) / T)
    share = 1.0 if gap >= 2 * rate else gap / (rate + gap / 2)

    add(old_nodes, share, nodes)
    add(old_edges, share, edges)
    dual.entropy[i] += share * entropy
    add(work.change, -weight * share, nodes)
    add(work.slots, -weight * share, probe)
    add(A, -weight * share * batch.edge_step, edges)
    clear(probe)


@jit
def sweep(
    loss: Loss, dual: Dual, batch: Batch, start: int, stop: int, work: Workspace, rounds: int
) -> None:
    """Visit a stretch of a batch's examples, in order."""
    for index in range(start, stop):
        visit = begin(loss, batch, index, work)
        if loss.alpha > 0:
            _improve_p(loss, dual, batch, visit, work)
        if loss.alpha < 1:
            improve_q(loss, dual.flow, batch, visit, work, rounds)
        finish(batch, visit, work)
