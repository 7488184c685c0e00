"""Training and decoding for a batch of graphs of which some are wider than `max_width`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.agreement import Agreement, best_labels
from .._core.models.protocol import Weights
from .._core.relaxation import Relaxation
from .._core.training import TrainingSet
from .lattice import Lattice
from .training import PreparedFit


@dataclass(kw_only=True)
class RelaxedFit(PreparedFit):
    """`data` holds the graphs' narrow pieces, with private features whose values depend on lam."""

    relaxation: Relaxation
    tie: Callable[[np.ndarray, np.ndarray | None, float], TrainingSet]
    truth: tuple[np.ndarray, np.ndarray | None]  # the batch's y and `allowed`
    lam: float

    def fit(self, estimator: Any) -> None:
        if estimator.lam != self.lam:
            self.lam, self._model = float(estimator.lam), None
            self.data = self.tie(*self.truth, self.lam)
        super().fit(estimator)

    def _with_best_labels(self, S: np.ndarray, A: np.ndarray, B: np.ndarray | None) -> PreparedFit:
        y = best_labels(self.relaxation, *self.relaxation.gathered(S, A, B))[0]
        return replace(self, data=self.tie(y, None, self.lam), truth=(y, None), _filled_in=None)

    def _with_weights(self, weights: Weights) -> dict[str, Any]:
        (coef, intercept), *cliques = weights.parts
        public = coef[: len(coef) - self.data.n_private].copy(), intercept
        return super()._with_weights(weights._replace(parts=[public, *cliques]))


class RelaxedLattice(Lattice):
    """Its best labellings are approximate, and its log-partitions are upper bounds."""

    def __init__(self, relaxation: Relaxation, *arguments: Any) -> None:
        super().__init__(relaxation.structure, *arguments)
        self._relaxation = relaxation

    def best(self) -> np.ndarray:
        labels, failed = best_labels(self._relaxation, self.scores, self.transitions, self.cliques)
        if len(failed):
            raise ValueError(
                f"Relaxed inference found no labelling of example {failed.min()} that avoids every "
                "-inf in transitions_ and agrees with its known labels, if it has any. Use a "
                "finite penalty there."
            )
        return labels

    def _sum(self, temperature: float) -> tuple[np.ndarray, np.ndarray]:
        scores, transitions = self.scores / temperature, self.transitions / temperature
        cliques = None if self.cliques is None else self.cliques / temperature
        return Agreement(self._relaxation, scores, transitions, cliques).marginals()

    def _centre(self) -> None:
        """Shift each node's best score to 0, which needs no decoding."""
        self.scores -= self.scores.max(axis=1, keepdims=True)
