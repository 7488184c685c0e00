"""A linear model with a weight for every feature and label. Its table has a row per feature."""

import numpy as np

from ..numerics.simd import Table, padded, padded_copy
from ..penalty import NO_CUTS
from ..training import TrainingSet
from .coupling import UNIT_STEPS, RowCoupling
from .features import FeatureModel
from .protocol import Weights
from .rotation import Basis

# The variance of a label's indicator is the log loss's second derivative. A private weight ties the
# copies of one node, and matters only where that node is in doubt.
_TYPICAL_VARIANCE, _TIED_VARIANCE = 0.005, 0.05


class LinearModel(FeatureModel):
    """See ``Model`` and ``Differentiable``."""

    def __init__(self, data: TrainingSet, fit_intercept: bool, rotate: bool) -> None:
        bases, K = [], data.structure.n_labels
        for items, n_private in zip(data.parts(), (data.n_private, 0)):
            d = items.X.shape[1]
            may_rotate = rotate & (np.arange(d) < d - n_private)
            weights = data.sample_weight[items.examples]
            bases.append(Basis(items.X, weights, fit_intercept, may_rotate, np.zeros(d, bool)))
        super().__init__(data, bases)
        self.columns = padded(K)
        self.coupling = RowCoupling(self._read, self._read, UNIT_STEPS, NO_CUTS)
        self._prepare()

    def _by_feature(self, by_row: np.ndarray) -> np.ndarray:
        return by_row[: self._width]

    def to_table(self, weights: Weights) -> Table:
        K = self.data.structure.n_labels
        own = (
            basis.rotate(*part).reshape(-1, K) for basis, part in zip(self._bases, weights.parts)
        )
        return padded_copy(np.vstack([*own, weights.shared]))

    def from_table(self, table: Table) -> Weights:
        K = self.data.structure.n_labels
        *own, shared = np.split(table[:, :K], self._ends)
        parts = zip(self._bases, own, self._heights)
        return Weights(
            [basis.restore(w.reshape(-1, h * K)) for basis, w, h in parts], shared.copy()
        )

    def _units(self, lam: float) -> np.ndarray:
        """Return roughly the root of P's curvature along each row, to precondition with."""
        curvature = _TYPICAL_VARIANCE * self._squares
        curvature[self.private] = _TIED_VARIANCE * self._squares[self.private]
        return np.sqrt(lam + curvature)[:, None]

    def variables(self, table: Table, lam: float) -> np.ndarray:
        return table[:, : self.data.structure.n_labels] * self._units(lam)

    def from_variables(self, variables: np.ndarray, lam: float) -> Table:
        return padded_copy(variables / self._units(lam))

    def gradient(self, table: Table, lam: float) -> np.ndarray:
        return table[:, : self.data.structure.n_labels] / self._units(lam)
