"""Dual ascent, pass by pass: choose examples, sweep over them, measure the gap."""

from collections.abc import Callable

import numpy as np

from .dual import Dual
from .flow import reserve
from .model import Model
from .monitor import Monitor
from .objective import measure
from .problem import Loss, longest, pieces, slice_effort, transition_rows
from .proximal import Iterate
from .visit import make_workspace

ROUNDS = 3
UNIFORM = 0.2
POWER = 0.5
REPEATS = 1

def _choose(gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a pass's visits: a fifth spread evenly, and the rest in proportion to √gap."""
    n, roots = len(gaps), np.maximum(gaps, 0.0) ** POWER
    shares = UNIFORM + (1 - UNIFORM) * roots / roots.mean() if roots.any() else np.ones(n)
    # Systematic sampling: each example gets its share, rounded up or down.
    visits = np.diff(np.floor(np.cumsum(shares) + rng.random()), prepend=0).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(n), visits))


def ascend(
    sweep: Callable[..., None], model: Model, loss: Loss, dual: Dual, iterate: Iterate, monitor: Monitor, seed: int
) -> Dual:
    """Sweep until the monitor says to stop, and return the dual point reached."""
    rng, work = np.random.default_rng(seed), make_workspace(loss, model.max_slots)
    lengths, table = np.diff(loss.starts), iterate.table
    transitions = table[len(table) - transition_rows(loss.starts, loss.n_labels) :]
    rounds = ROUNDS if longest(loss.starts) > 1 else min(loss.n_labels, 16)
    slices = list(pieces(np.arange(len(lengths)), model.effort, slice_effort(loss.n_labels)))
    losses, gaps = np.zeros((2, len(lengths)))
    scratch = (work.trellis, work.scores, work.paths[0])
    while True:
        for batch in model.batches(_choose(gaps, rng), table, REPEATS):
            if loss.alpha < 1:  # Each round adds at most one edge per token.
                dual = dual._replace(flow=reserve(dual.flow, rounds * lengths[batch.examples].sum()))
            sweep(loss, dual, batch, work, rounds)
        for examples in slices:
            measure(loss, dual, model.read, table, transitions, examples, scratch, losses, gaps)
        iterate.account(losses.sum(), gaps.sum())
        if monitor.record(iterate.primal, iterate.dual):
            return dual
        iterate.advance(monitor.tol)
