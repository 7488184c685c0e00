"""A fit in two steps, for `fit` and for the modules that fit many times or in their own way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._core.loss import Loss
from .._core.models.kernel import KernelModel
from .._core.models.kernel_functions import Kernel, make_kernel
from .._core.models.linear import LinearModel
from .._core.models.protocol import Model, Weights
from .._core.penalty import Penalty
from .._core.solve import solve
from .._core.training import TrainingSet
from .._input.arrays import Matrix, canonical, weighted_variance


@dataclass
class Training:
    """Training input, checked and packed for the core."""

    data: TrainingSet  # Without the examples that are empty or weigh nothing.
    positions: np.ndarray  # Of each row of data.X among the caller's samples or tokens.
    attributes: dict[str, Any]  # Fitted attributes that the input alone decides, such as classes_.
    kernel: Kernel | None = None  # With gamma resolved; None for a linear model.
    _model: Model | None = None

    def with_features_of(self, fitted: Any, X: Matrix) -> "Training":
        """Take over a fitted tagger's vocabulary, if it has one. X is the input as it reads it."""
        if not self.attributes.get("_encoder"):
            return self
        attributes = {name: getattr(fitted, name) for name in self.attributes}
        return replace(self, data=self.data._replace(X=X[self.positions]), attributes=attributes)

    def fit(self, estimator: Any) -> None:
        """Fit the estimator that this was prepared for, whose alpha and lam may have changed."""
        self._model = self._model or self._score_model(estimator)
        solution = solve(
            self._model,
            # The costs agree on single labels, so the classifier has no such parameter.
            Loss(float(estimator.alpha), getattr(estimator, "cost", "hamming")),
            Penalty(float(estimator.lam)),
            solver=estimator.solver,
            tol=float(estimator.tol),
            max_iter=int(estimator.max_iter),
            seed=int(check_random_state(estimator.random_state).randint(2**31 - 1)),
            verbose=bool(estimator.verbose),
            start=estimator._state if estimator.warm_start else None,
        )
        fitted = {
            **self.attributes,
            **self._scorer_attributes(solution.weights),
            **estimator._shared_attributes(solution.weights.shared),
            "objective_": solution.objective,
            "duality_gap_": solution.duality_gap,
            "history_": solution.history,
            "n_iter_": len(solution.history),
            "_state": solution.state,
        }
        # One assignment replaces any earlier fit, so Ctrl-C cannot split it.
        settings = {name: value for name, value in vars(estimator).items() if name[-1] != "_"}
        estimator.__dict__ = settings | fitted

    def _score_model(self, estimator: Any) -> Model:
        fit_intercept = bool(estimator.fit_intercept)
        if self.kernel is None:
            return LinearModel(self.data, fit_intercept)
        return KernelModel(self.data, [self.kernel], fit_intercept, float(estimator.cache_size))

    def _scorer_attributes(self, weights: Weights) -> dict[str, Any]:
        coef, intercept = weights.parts[0]
        fitted = {"intercept_": intercept}
        if self.kernel is None:
            return fitted | {"_kernel": None, "coef_": coef.T}
        support = np.flatnonzero(coef.any(axis=1))
        if self.kernel.has_vectors:
            fitted["support_vectors_"] = self.data.X[support]
        return fitted | {
            "_kernel": tuple(vars(self.kernel).values()),
            "dual_coef_": coef[support].T,
            "support_": self.positions[support],
        }


def prepare(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Training:
    """Check the parameters and the input of a fit, leaving the estimator as it is."""
    estimator._check_parameters()
    training = estimator._read_training(X, y, sample_weight)
    if estimator.kernel == "linear":
        return training
    data = training.data._replace(X=canonical(training.data.X))
    gamma = _gamma(estimator, data.X, np.repeat(data.sample_weight, data.lengths))
    kernel = make_kernel(estimator.kernel, gamma, int(estimator.degree), float(estimator.coef0))
    return replace(training, data=data, kernel=kernel)


def read_labelled(fitted: Any, X: Any, y: Any) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Return input in a fitted model's terms: its rows, where each example starts, and labels.

    A label is its position in `classes_`, or -1 if it has none.
    """
    features, starts = fitted._read(X)
    return canonical(features), starts, fitted._read_labels(y, starts)


def _gamma(estimator: Any, X: Matrix, row_weights: np.ndarray) -> float:
    if not isinstance(estimator.gamma, str):
        return float(estimator.gamma)
    if estimator.kernel not in ("rbf", "poly") or X.shape[1] == 0:
        return 1.0
    if estimator.gamma == "auto":
        return 1 / X.shape[1]
    with np.errstate(all="ignore"):
        variance = weighted_variance(X, row_weights)
    gamma = 1 / (X.shape[1] * variance) if variance else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError("The variance of X overflows in gamma='scale'. Rescale the features.")
    return gamma
