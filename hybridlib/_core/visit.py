"""One example's scores, kept up to date while a loss moves its dual variables.

A visit reads the scores from the model once, and writes the whole change of the residual back once.
In between it works on a small *local* table, through which the example's tokens affect each
other's scores as they would through the model. That costs time linear in the example's length.

The local table ignores that some weights are missing, or held at 0 by the penalty. Either only
weakens the scores' response, so a step that raises D as the visit sees it raises the true D too.
"""

from typing import Any, NamedTuple

import numpy as np

from .labelled import Targets
from .models.coupling import read_scores, write_change
from .models.protocol import Batch, Model
from .numerics.jit import inlined
from .numerics.rows import entries_of, gather, gather_cell, scatter, scatter_cell
from .numerics.simd import Table, padded_zeros
from .numerics.tables import add, assign, clear, dot
from .penalty import shrunk_cell
from .structures.protocol import Inference, Scores
from .structures.regions import Pair, Region, make_pair
from .structures.shared import Counts, Shared, add_counts, is_free


class Workspace(NamedTuple):
    """Scratch space for one example."""

    inference: Inference
    pair: Pair
    unit: np.ndarray  # the steps of a local table: a single 1
    initial: Scores  # the scores when the visit began
    scores: Scores  # the scores as of the last refresh
    change: Scores  # the change of the residual so far
    spare: Scores
    local: Table  # the effect of that change on the local table
    probe: Table  # zero between uses: a local table for trying a direction
    shared_probe: Shared  # the same for A


def make_workspace(model: Model) -> Workspace:
    """Allocate scratch space for the largest example."""
    structure = model.data.structure
    heights = [model.data.heights.max()] * 4 + [model.local_rows] * 2 + [structure.shared_rows]
    tables = (padded_zeros(height, structure.n_labels) for height in heights)
    return Workspace(structure.inference(), make_pair(structure), np.ones(1), *tables)


class Visit(NamedTuple):
    """The example in hand."""

    targets: Targets
    batch: Batch
    work: Workspace
    example: int
    height: int  # its number of rows
    row: int  # its first row in the batch
    local_rows: int


@inlined
def begin(targets: Targets, batch: Batch, index: int, work: Workspace) -> Visit:
    """Read the scores of a batch's example."""
    i = batch.examples[index]
    T = targets.starts[i + 1] - targets.starts[i]
    visit = Visit(targets, batch, work, i, T, batch.rows[index], batch.local_rows[index])
    read_scores(batch.coupling, visit.row, batch.table, work.initial[:T])
    clear(work.change[:T])
    clear(work.local[: visit.local_rows])
    return visit


@inlined
def finish(visit: Visit) -> None:
    """Write the visit's change to the model."""
    batch, free = visit.batch, visit.targets.free
    write_change(batch.coupling, visit.row, visit.work.change[: visit.height], batch.table)
    if not batch.shared_cut:
        return
    if len(free.mask):
        for n in range(len(free.cells)):
            _shrink_shared(batch, free.cells[n, 0], free.cells[n, 1])
    else:
        for j in range(len(batch.shared)):
            for k in range(batch.shared.shape[1]):
                _shrink_shared(batch, j, k)


@inlined
def _shrink_shared(batch: Batch, j: int, k: int) -> None:
    """Carry the change of one of A's weights over to its v, and shrink that again."""
    A, v = batch.shared, batch.shared_v
    v[j, k] += A[j, k] - shrunk_cell(v[j, k], batch.shared_cut)
    A[j, k] = shrunk_cell(v[j, k], batch.shared_cut)


@inlined
def refresh(visit: Visit) -> None:
    """Bring ``work.scores`` up to date."""
    batch, work = visit.batch, visit.work
    S = work.scores[: visit.height]
    gather(batch.local.read, visit.row, work.local, S)
    add(S, 1.0, work.initial[: visit.height])


@inlined
def probe_all(visit: Visit, own: Scores, shared: Counts) -> float:
    """Return ‖d‖²/λ for a direction d with these counts. It must be the visit's first move."""
    batch, work = visit.batch, visit.work
    local = work.local[: visit.local_rows]
    scatter(batch.local.write, visit.row, work.unit, own, local)
    rate = dot(local, local) if batch.local.is_symmetric else dot(local, own)
    return rate + batch.shared_step * dot(shared, shared)


@inlined
def shift_all(visit: Visit, own: Scores, shared: Counts, amount: float) -> None:
    """Record that weighted mass has moved in the direction that `probe_all` was given."""
    batch, work = visit.batch, visit.work
    assign(work.change, -amount, own)
    assign(work.local, -amount, work.local[: visit.local_rows])
    add_counts(visit.targets.free, batch.shared, -amount * batch.shared_step, shared)


@inlined
def _write(visit: Visit, cell: Any, amount: float, local: Table, A: Shared) -> None:
    """Change a listed cell's residual."""
    batch = visit.batch
    if not cell.is_shared:
        scatter_cell(batch.local.write, visit.row + cell.row, cell.column, amount, local)
    elif is_free(visit.targets.free, cell.row, cell.column):
        A[cell.row, cell.column] += batch.shared_step * amount


@inlined
def probe(visit: Visit, region: Region) -> tuple[float, float]:
    """Return f(up) - f(down) in a region, and the rate ‖φ(up) - φ(down)‖²/λ at which it falls.

    In SMO's -as² - bs they give -b and, times the example's weight, 2a.
    """
    batch, work = visit.batch, visit.work
    (read, write, _), cells = batch.local, work.pair.cells[: region.n_cells]
    gain, rate = 0.0, 0.0
    for cell in cells:
        _write(visit, cell, float(cell.times), work.probe, work.shared_probe)
    for cell in cells:
        t, k = cell.row, cell.column
        if cell.is_shared:
            gain += cell.times * batch.shared[t, k]
            rate += cell.times * work.shared_probe[t, k]
        else:
            now = work.initial[t, k] + gather_cell(read, visit.row + t, k, work.local)
            gain += cell.times * now
            rate += cell.times * gather_cell(read, visit.row + t, k, work.probe)
    for cell in cells:
        if cell.is_shared:
            work.shared_probe[cell.row, cell.column] = 0.0
        else:
            start, stop = entries_of(write, visit.row + cell.row)
            for j in range(start, stop):
                work.probe[write.columns[j], cell.column] = 0.0
    return gain, max(rate, 0.0)


@inlined
def shift(visit: Visit, region: Region, amount: float) -> None:
    """Record that weighted mass has moved from down to up in a region."""
    batch, work = visit.batch, visit.work
    for cell in work.pair.cells[: region.n_cells]:
        _write(visit, cell, -amount * cell.times, work.local, batch.shared)
        if not cell.is_shared:
            work.change[cell.row, cell.column] -= amount * cell.times
