"""Chains: f(y) = Σₜ S[t, yₜ] + Σₜ A[yₜ₋₁, yₜ]. A classifier's examples are chains of length 1."""

import numpy as np

from ..protocol import Problem
from .balance import balance_cycles
from .flow import Flow, true_flow
from .inference import Trellis, make_trellis


class Chains:
    """See ``Structure``."""

    has_cycles, balance = True, staticmethod(balance_cycles)

    def __init__(self, starts: np.ndarray, n_labels: int) -> None:
        self.starts, self.n_labels = np.array(starts, np.int64), n_labels
        self.shared_uses = np.maximum(np.diff(self.starts) - 1, 0)
        self.shared_rows = n_labels if self.shared_uses.any() else 0
        self.effort = np.diff(self.starts) * self.shared_rows

    def inference(self) -> Trellis:
        return make_trellis(int(self.shared_uses.max(initial=0)) + 1, self.n_labels)

    def true_q(self, problem: Problem) -> Flow:
        return true_flow(problem)
