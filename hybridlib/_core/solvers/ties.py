"""Tying a relaxed graph's copies where private weights cannot.

Private weights are minimised over, together with the rest. But log Z̃ enters the loss with a minus
sign, so its bound needs a δ that is found apart, for each value of the weights.
"""

import numpy as np

from ..agreement import Agreement
from ..numerics.simd import Table
from ..relaxation import STIFFNESS, Relaxation
from ..structures.decoding import unpadded
from ..structures.shared import Shared


class Tilt:
    """One bound's δ. Each search for it starts from the last."""

    def __init__(self, relaxation: Relaxation, piece_weights: np.ndarray, tolerance: float) -> None:
        self._relaxation, self._tolerance = relaxation, tolerance
        self._weights = np.zeros(len(relaxation.n_copies))  # each example's cᵢ/M
        self._weights[relaxation.examples] = piece_weights
        self._u = np.zeros((len(relaxation.tied), relaxation.structure.n_labels))

    def apply(self, scores: Table, A: Shared) -> tuple[float, float]:
        """Add δ to the pieces' scores. Return its penalty, and how much a better δ could save."""
        relaxation, structure = self._relaxation, self._relaxation.structure
        agreement = Agreement(relaxation, *relaxation.gathered(*unpadded(structure, scores, A)))
        self._u, gaps = agreement.settle(self._u, self._tolerance)
        scores[structure.node_rows, : structure.n_labels] += relaxation.ties @ self._u
        squares = self._weights[relaxation.tie_owners] @ (self._u**2).sum(axis=1)
        return squares / (2 * STIFFNESS), self._weights @ gaps
