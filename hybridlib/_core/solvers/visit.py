"""One example's scores, kept up to date while a solver moves its dual variables.

A visit reads the scores from the model once, and writes the whole change of the residual back once.
In between it works on a small *local* table, through which the example's tokens affect each
other's scores as they would through the model. That costs time linear in the example's length.

The local table ignores that some weights are missing, or held at 0 by an L1 penalty. Either only
weakens the scores' response, so a step that raises D as the visit sees it raises the true D too.
"""

from typing import Any, NamedTuple

from ..models.protocol import Batch, Model
from ..numerics.coupling import read_scores, write_change
from ..numerics.jit import step
from ..numerics.simd import Table, padded_zeros
from ..numerics.tables import add, clear, gather, gather_cell, scatter_cell
from ..structures.protocol import Pair, Problem, Region, make_pair
from ..structures.shared import FreeCells, is_free


class Workspace(NamedTuple):
    """Scratch space for one visit."""

    inference: Any
    pair: Pair
    initial: Table  # the scores when the visit began
    scores: Table  # the scores as of the last refresh
    change: Table  # the change of the residual so far
    spare: Table
    local: Table  # the effect of that change on the local table
    probe: Table  # zero between uses: a local table for trying a direction
    shared_probe: Table  # the same for A


def make_workspace(model: Model) -> Workspace:
    """Allocate scratch space for the largest example."""
    structure = model.data.structure
    heights = [model.data.heights.max()] * 4 + [model.local_rows] * 2 + [structure.shared_rows]
    tables = (padded_zeros(height, structure.n_labels) for height in heights)
    return Workspace(structure.inference(), make_pair(structure), *tables)


class Visit(NamedTuple):
    """Where the example in hand is found."""

    example: int
    first: int  # its first row among all the scores
    length: int
    row: int  # its first row in the batch's couplings
    local_rows: int
    free: FreeCells


@step
def begin(problem: Problem, batch: Batch, index: int, work: Workspace) -> Visit:
    """Read the scores of a batch's example."""
    i = batch.examples[index]
    T = problem.starts[i + 1] - problem.starts[i]
    visit = Visit(i, problem.starts[i], T, batch.rows[index], batch.local_rows[index], problem.free)
    read_scores(batch.to_table, visit.row, batch.table, batch.l1, work.initial[:T])
    clear(work.change[:T])
    clear(work.local[: visit.local_rows])
    return visit


@step
def finish(batch: Batch, visit: Visit, work: Workspace) -> None:
    """Write the visit's change to the model."""
    write_change(batch.to_table, visit.row, work.change[: visit.length], batch.table)
    if not batch.l1:
        return
    for j in range(0 if len(visit.free.mask) else len(batch.shared)):
        for k in range(batch.shared.shape[1]):
            _shrink_shared(batch, j, k)
    for n in range(len(visit.free.cells)):
        _shrink_shared(batch, visit.free.cells[n, 0], visit.free.cells[n, 1])


@step
def _shrink_shared(batch: Batch, j: int, k: int) -> None:
    """Carry the change of one of A's weights over to its v, and shrink that again."""
    cut = batch.l1 * batch.shared_step
    v = batch.shared_v[j, k] = batch.shared[j, k] + max(min(batch.shared_v[j, k], cut), -cut)
    batch.shared[j, k] = v - max(min(v, cut), -cut)


@step
def refresh(batch: Batch, visit: Visit, work: Workspace) -> None:
    """Bring ``work.scores`` up to date."""
    S = work.scores[: visit.length]
    gather(batch.to_local.read, visit.row, work.local, S)
    add(S, 1.0, work.initial[: visit.length])


@step
def probe(batch: Batch, visit: Visit, work: Workspace, region: Region) -> tuple[float, float]:
    """Return f(up) - f(down) in a region, and the rate ‖φ(up) - φ(down)‖²/λ at which it falls.

    In the slides' -aΔ² - bΔ, they are -b and 2a.
    """
    (read, write), own, shared = batch.to_local, work.pair.own, work.pair.shared
    gain, rate = 0.0, 0.0
    for n in range(region.n_own):
        scatter_cell(write, visit.row + own[n, 0], own[n, 1], float(own[n, 2]), work.probe)
    for n in range(region.n_own):
        t, k, sign = own[n, 0], own[n, 1], own[n, 2]
        gain += sign * (work.initial[t, k] + gather_cell(read, visit.row + t, k, work.local))
        rate += sign * gather_cell(read, visit.row + t, k, work.probe)
    for n in range(region.n_own):
        for j in range(
            write.starts[visit.row + own[n, 0]], write.starts[visit.row + own[n, 0] + 1]
        ):
            work.probe[write.columns[j], own[n, 1]] = 0.0
    for n in range(region.n_shared):
        gain += shared[n, 2] * batch.shared[shared[n, 0], shared[n, 1]]
        if is_free(visit.free, shared[n, 0], shared[n, 1]):
            work.shared_probe[shared[n, 0], shared[n, 1]] += shared[n, 2]
    for n in range(region.n_shared):
        rate += batch.shared_step * work.shared_probe[shared[n, 0], shared[n, 1]] ** 2
        work.shared_probe[shared[n, 0], shared[n, 1]] = 0.0
    return gain, max(rate, 0.0)


@step
def shift(batch: Batch, visit: Visit, work: Workspace, region: Region, amount: float) -> None:
    """Record that weighted mass has moved from down to up in a region."""
    own, shared = work.pair.own, work.pair.shared
    for n in range(region.n_own):
        t, k, change = own[n, 0], own[n, 1], -amount * own[n, 2]
        work.change[t, k] += change
        scatter_cell(batch.to_local.write, visit.row + t, k, change, work.local)
    for n in range(region.n_shared):
        if is_free(visit.free, shared[n, 0], shared[n, 1]):
            batch.shared[shared[n, 0], shared[n, 1]] -= batch.shared_step * amount * shared[n, 2]
