"""A fitted model's token scores, computed from the estimator's attributes as they now are."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core.models.gram import kernel_scores
from .._core.models.kernel_functions import Kernel, make_kernel
from .._input.arrays import Matrix, SparseInput, canonical
from .._input.parameters import check_parameters
from .._storage.parts import Part
from .products import sparse_product


class Fitted(Protocol):
    """What scoring needs from an estimator, besides the attributes of its parts."""

    intercept_: np.ndarray
    cache_size: float


class LinearScorer(NamedTuple):
    """Scores are X @ coef + intercept."""

    coef: Matrix  # features by labels
    intercept: np.ndarray

    def scores(self, X: Matrix | SparseInput) -> np.ndarray:
        """Return a new table, tokens by labels. The caller checks it for overflow."""
        # Users may edit the fitted arrays, and compiled code would read past a short one.
        if self.coef.shape[:-1] != X.shape[1:]:
            raise ValueError(f"coef_ has shape {self.coef.shape[::-1]}, for {X.shape[1]} features.")
        if not isinstance(X, np.ndarray):
            return sparse_product(X, self.coef, self.intercept)
        with np.errstate(over="ignore", invalid="ignore"):
            return X @ self.coef + self.intercept


class KernelScorer(NamedTuple):
    """Scores are k(X, support) @ coef + intercept: the slides' representation."""

    coef: np.ndarray  # support vectors by labels
    intercept: np.ndarray
    kernel: Kernel
    support: Matrix
    cache_size: float

    def scores(self, X: Matrix | SparseInput) -> np.ndarray:
        """Return a new table, tokens by labels. The caller checks it for overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            products = kernel_scores(
                self.kernel, canonical(X), self.support, self.coef, self.cache_size
            )
            return products + self.intercept


def scorer_of(model: Fitted, prefix: str = "") -> Any:
    """Return a fitted estimator's scorer for one part. The cliques' leaves out `transitions_`."""
    part, intercept = Part(vars(model), prefix), np.zeros(1) if prefix else model.intercept_
    if part.get("_kernel") is None:
        return LinearScorer(part.weights(), intercept)
    check_parameters(cache_size=model.cache_size)  # It may have been set since the fit.
    kernel = make_kernel(*part.get("_kernel"))
    support = kernel.operand(part.get("support_vectors_"), part.get("support_"))
    coef = part.get("dual_coef_").T
    return KernelScorer(coef, intercept, kernel, support, float(model.cache_size))
