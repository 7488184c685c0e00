"""A fitted model's token scores, computed from the estimator's attributes as they now are."""

from typing import Any, NamedTuple

import numpy as np

from .._core.models.gram import kernel_scores
from .._core.models.kernel_functions import Kernel, make_kernel
from .._input.arrays import Matrix, canonical
from .._input.parameters import check_parameters


class LinearScorer(NamedTuple):
    """Scores are X @ coef + intercept."""

    coef: np.ndarray  # features by labels
    intercept: np.ndarray

    def scores(self, X: Matrix) -> np.ndarray:
        """Return a new table, tokens by labels."""
        return X @ self.coef + self.intercept


class KernelScorer(NamedTuple):
    """Scores are k(X, support) @ coef + intercept: the slides' representation."""

    coef: np.ndarray  # support vectors by labels
    intercept: np.ndarray
    kernel: Kernel
    support: Any
    cache_size: float

    def scores(self, X: Matrix) -> np.ndarray:
        """Return a new table, tokens by labels."""
        products = kernel_scores(
            self.kernel, canonical(X), self.support, self.coef, self.cache_size
        )
        return products + self.intercept


def scorer_of(model: Any) -> Any:
    """Return a fitted estimator's scorer."""
    if model._kernel is None:
        return LinearScorer(model.coef_.T, model.intercept_)
    check_parameters(cache_size=model.cache_size)
    kernel = make_kernel(*model._kernel)
    support = kernel.operand(getattr(model, "support_vectors_", None), model.support_)
    return KernelScorer(
        model.dual_coef_.T, model.intercept_, kernel, support, float(model.cache_size)
    )
