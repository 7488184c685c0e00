"""Dual ascent, pass by pass: choose examples, sweep over them, measure the gap."""

from collections.abc import Iterator

import numpy as np

from . import block, smo
from .dual import Dual
from .flow import reserve
from .objective import measure
from .problem import Loss, longest, pieces
from .simd import padded
from .visit import make_workspace

ROUNDS = 3
UNIFORM = 0.2
POWER = 0.5

def _choose(gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n, roots = len(gaps), np.maximum(gaps, 0.0) ** POWER
    shares = UNIFORM + (1 - UNIFORM) * roots / roots.mean() if roots.any() else np.ones(n)
    visits = np.diff(np.floor(np.cumsum(shares) + rng.random()), prepend=0).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(n), visits))


class Ascent:
    def __init__(self, model, loss: Loss, dual: Dual, solver: str, seed: int) -> None:
        self.model, self.loss, self.dual = model, loss, dual
        self.sweep = {"block": block.sweep, "smo": smo.sweep}[solver]
        self.rng = np.random.default_rng(seed)
        self.work = make_workspace(loss, model.max_slots)
        self.losses, self.gaps = np.zeros((2, len(loss.weights)))
        self.lengths = np.diff(loss.starts)

    def run(self):
        model, loss = self.model, self.loss
        rounds = ROUNDS if longest(loss.starts) > 1 else loss.n_labels
        if loss.alpha < 1:
            pass
        for batch in model.batches(_choose(self.gaps, self.rng), loss, self):
            if loss.alpha < 1:
                self.dual = self.dual._replace(flow=reserve(self.dual.flow, rounds * self.lengths[batch.examples].sum()))
            self.sweep(loss, self.dual, batch, self.work, rounds)

    def measure(self):
        model, loss, work = self.model, self.loss, self.work
        scratch = (work.trellis, work.scores, work.paths[0])
        for examples in pieces(np.arange(len(self.gaps)), model.work, 2e7 / padded(loss.n_labels)):
            measure(loss, self.dual, model.read, model.table, model.transitions, examples, scratch, self.losses, self.gaps)
        penalty, slack = model.penalty()
        return penalty + self.losses.sum(), self.gaps.sum(), slack
