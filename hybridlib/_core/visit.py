"""One example's scores, kept up to date while a solver moves its dual variables.

A visit reads the scores from the model once, and writes the whole change of the residual back once.
In between it works on a small table of *slots*, through which the example's tokens affect each
other's scores as they would through the model. That costs time linear in the example's length.
"""

from typing import NamedTuple

import numpy as np

from hybridlib._core.numerics.jit import step
from hybridlib._core.numerics.simd import padded_zeros
from hybridlib._core.numerics.tables import (
    Coupling,
    add,
    clear,
    gather,
    read_difference,
    scatter,
    write_difference,
)
from hybridlib._core.problem import Loss, longest, transition_rows
from hybridlib._core.structures.chain.inference import Trellis, make_trellis


class Batch(NamedTuple):
    """Examples to visit, and the part of a model that they touch."""

    examples: np.ndarray
    rows: np.ndarray  # each example's first row in the two couplings
    n_slots: np.ndarray  # how many slots each example has
    to_table: Coupling
    to_slots: Coupling
    table: np.ndarray
    transitions: np.ndarray
    edge_step: float  # what a unit of edge residual adds to a transition


class Workspace(NamedTuple):
    """Scratch space for one visit."""

    trellis: Trellis
    initial: np.ndarray  # the scores when the visit began
    scores: np.ndarray  # the scores as of the last refresh
    change: np.ndarray  # the change of the residual so far
    slots: np.ndarray  # its effect on the slots
    probe: np.ndarray  # zero between uses: slots for trying a direction
    edge_probe: np.ndarray  # the same for the transitions
    spare: np.ndarray  # a row for each token: new marginals for block, log marginals for SMO
    spare_edges: np.ndarray
    paths: np.ndarray  # UP and DOWN: the labellings to shift mass between, then their states
    pointers: np.ndarray  # back-pointers, then the flow edges that the weakest path takes
    lowest: np.ndarray  # two rows of messages over the states
    terms: np.ndarray  # the masses in SMO's line search


UP, DOWN = 0, 1


def make_workspace(loss: Loss, n_slots: int) -> Workspace:
    """Allocate scratch space for the longest example."""
    T, K = longest(loss.starts), loss.n_labels
    height = transition_rows(loss.starts, K)
    return Workspace(
        trellis=make_trellis(T, K),
        initial=padded_zeros(T, K),
        scores=padded_zeros(T, K),
        change=padded_zeros(T, K),
        slots=padded_zeros(n_slots, K),
        probe=padded_zeros(n_slots, K),
        edge_probe=padded_zeros(height, K),
        spare=padded_zeros(T, K),
        spare_edges=padded_zeros(height, K),
        paths=np.zeros((4, T), np.int32),
        pointers=np.zeros((2, T, K + 1), np.int32),
        lowest=np.zeros((2, K + 1)),
        terms=np.zeros((T, 2, 2)),
    )


class Visit(NamedTuple):
    """Where the example in hand is found."""

    example: int
    first: int  # its first token
    length: int
    row: int
    n_slots: int


@step
def begin(loss: Loss, batch: Batch, index: int, work: Workspace) -> Visit:
    """Read the scores of a batch's example."""
    i = batch.examples[index]
    T = loss.starts[i + 1] - loss.starts[i]
    visit = Visit(i, loss.starts[i], T, batch.rows[index], batch.n_slots[index])
    gather(batch.to_table.read, visit.row, batch.table, work.initial[:T])
    clear(work.change[:T])
    clear(work.slots[: visit.n_slots])
    return visit


@step
def finish(batch: Batch, visit: Visit, work: Workspace) -> None:
    """Write the visit's change to the model."""
    scatter(batch.to_table.write, visit.row, work.change[: visit.length], batch.table)


@step
def refresh(batch: Batch, visit: Visit, work: Workspace) -> None:
    """Bring ``work.scores`` up to date."""
    S = work.scores[: visit.length]
    gather(batch.to_slots.read, visit.row, work.slots, S)
    add(S, 1.0, work.initial[: visit.length])


@step
def next_run(up: np.ndarray, down: np.ndarray, start: int, length: int) -> tuple[int, int]:
    """Return the next maximal run of positions where two paths differ. It is empty at the end."""
    while start < length and up[start] == down[start]:
        start += 1
    stop = start
    while stop < length and up[stop] != down[stop]:
        stop += 1
    return start, stop


@step
def probe_run(
    batch: Batch, visit: Visit, work: Workspace, start: int, stop: int
) -> tuple[float, float]:
    """Return f(up) - f(down) over a run, and the rate at which a shift lowers it.

    The rate is ‖φ(up) - φ(down)‖² / λ.
    """
    (read, write), A, B = batch.to_slots, batch.transitions, work.edge_probe
    up, down, edges = work.paths[UP], work.paths[DOWN], min(stop + 1, visit.length)
    gain, rate = 0.0, 0.0
    for t in range(start, stop):
        write_difference(write, visit.row + t, work.probe, up[t], down[t], 1.0)
    for t in range(start, stop):
        gain += work.initial[t, up[t]] - work.initial[t, down[t]]
        gain += read_difference(read, visit.row + t, work.slots, up[t], down[t])
        rate += read_difference(read, visit.row + t, work.probe, up[t], down[t])
    for t in range(start, stop):
        for j in range(write.starts[visit.row + t], write.starts[visit.row + t + 1]):
            work.probe[write.columns[j], up[t]] = work.probe[write.columns[j], down[t]] = 0.0
    for t in range(max(start, 1), edges):
        gain += A[up[t - 1], up[t]] - A[down[t - 1], down[t]]
        B[up[t - 1], up[t]] += 1.0
        B[down[t - 1], down[t]] -= 1.0
    for t in range(max(start, 1), edges):
        for path in (up, down):
            rate += batch.edge_step * B[path[t - 1], path[t]] ** 2
            B[path[t - 1], path[t]] = 0.0
    return gain, max(rate, 0.0)


@step
def shift_run(
    batch: Batch, visit: Visit, work: Workspace, start: int, stop: int, amount: float
) -> None:
    """Record that weighted mass has moved from down to up over a run."""
    up, down, A = work.paths[UP], work.paths[DOWN], batch.transitions
    for t in range(start, stop):
        if up[t] != down[t]:
            work.change[t, up[t]] -= amount
            work.change[t, down[t]] += amount
            write_difference(
                batch.to_slots.write, visit.row + t, work.slots, down[t], up[t], amount
            )
    for t in range(max(start, 1), min(stop + 1, visit.length)):
        A[up[t - 1], up[t]] -= batch.edge_step * amount
        A[down[t - 1], down[t]] += batch.edge_step * amount
