"""What the classifier and the tagger share: fitting, scoring, inspecting and saving."""

import os
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hybridlib._core import (
    Kernel,
    Objective,
    Solution,
    TrainingSet,
    kernel_scores,
    score_model,
    solve,
)
from hybridlib._input.arrays import LARGEST_SCORE, Matrix, canonical, segment_of, weighted_variance
from hybridlib._input.parameters import COUNT, check_parameters, check_values
from hybridlib._storage.saving import save


class Problem(NamedTuple):
    """Training input, checked and packed for the core."""

    data: TrainingSet  # Without the sequences that are empty or weigh nothing.
    rows: np.ndarray  # The position of each row of data.X among the caller's samples or tokens.
    attributes: dict[str, Any]  # Fitted attributes that the input alone decides, such as classes_.
    kernel: Kernel | None = None  # With gamma resolved; None for a linear model.


def kernel_support(kernel: Kernel, vectors: Matrix, positions: np.ndarray) -> Matrix:
    """Return training rows as `kernel_scores` takes them: by position, if it is precomputed."""
    return positions if kernel.function == "precomputed" else vectors


class HybridEstimator(BaseEstimator, ABC):
    """A chain model under the hybrid loss. A classifier's chains have length 1."""

    alpha: float
    lam: float
    kernel: Any
    gamma: float | str
    degree: int
    coef0: float
    cache_size: float
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int
    warm_start: bool
    random_state: Any
    verbose: bool

    classes_: np.ndarray
    n_features_in_: int
    coef_: np.ndarray
    dual_coef_: np.ndarray
    support_: np.ndarray
    support_vectors_: Matrix
    intercept_: np.ndarray
    objective_: float
    duality_gap_: float
    n_iter_: int
    history_: np.ndarray

    _kernel: Kernel | None
    _state: Any = None  # The dual variables, for a warm start.
    _scored: tuple[Any, np.ndarray, np.ndarray] | None = None  # (X, products, starts), if known.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the hybrid objective. A fit that fails or is interrupted changes nothing.

        Parameters
        ----------
        X, y
            The samples or sequences, and their labels, in a form that the class describes.
        sample_weight : array-like of shape (len(X),), optional
            A weight of n counts an example n times, and a weight of 0 drops it.

        Returns
        -------
        self
        """
        problem = self._pack(X, y, sample_weight)
        earlier = self._state if self.warm_start else None
        self._adopt(problem, self._solve(self._score_model(problem), earlier))
        return self

    def top_features(self, n: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """List the features that speak most strongly for each label of a linear model.

        Parameters
        ----------
        n : int, default=10
            How many to list for each label.

        Returns
        -------
        dict
            For each label, (feature, weight) pairs from the largest weight down. Columns that
            have no name are called "x0", "x1" and so on.
        """
        check_is_fitted(self)
        if self._kernel is not None:
            raise ValueError("Only a model with kernel='linear' has a weight for each feature.")
        check_values(COUNT, n=n)
        names = self._feature_names()
        return {
            label: [(names[j], float(row[j])) for j in np.argsort(-row, kind="stable")[:n]]
            for label, row in zip(self.classes_.tolist(), self.coef_, strict=True)
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `hybridlib.load` reads.

        The file holds arrays and JSON, and no pickle. If writing fails, a file that was
        already there stays whole.

        Parameters
        ----------
        path : str or path-like
            Where to write. No suffix is added.
        """
        check_is_fitted(self)
        self._check_parameters()
        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_scored", None)
        if not self.warm_start:
            state.pop("_state", None)  # The dual variables can be far larger than the model.
        return state

    @abstractmethod
    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        """Check and pack training input, leaving the estimator as it is."""

    @abstractmethod
    def _read(self, X: Any) -> tuple[Matrix, np.ndarray]:
        """Check input to predict on. Return a row per token, and where each sequence starts."""

    def _check_parameters(self) -> None:
        check_parameters(**self.get_params(deep=False))

    def _pack(self, X: Any, y: Any, sample_weight: Any = None) -> Problem:
        """Return the problem that `fit` would solve, leaving the estimator as it is."""
        self._check_parameters()
        problem = self._read_training(X, y, sample_weight)
        if self.kernel == "linear":
            return problem
        data = problem.data._replace(X=canonical(problem.data.X))
        kernel = Kernel(self.kernel, self._resolve_gamma(data), int(self.degree), float(self.coef0))
        return problem._replace(data=data, kernel=kernel)

    def _resolve_gamma(self, data: TrainingSet) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.kernel not in ("rbf", "poly") or data.X.shape[1] == 0:
            return 1.0
        if self.gamma == "auto":
            return 1 / data.X.shape[1]
        with np.errstate(all="ignore"):
            variance = weighted_variance(data.X, np.repeat(data.weights, np.diff(data.starts)))
        gamma = 1 / (data.X.shape[1] * variance) if variance else 1.0
        if not 0 < gamma < np.inf:
            raise ValueError("The variance of X overflows in gamma='scale'. Rescale the features.")
        return gamma

    def _objective(self) -> Objective:
        # The two costs agree on single labels, so the classifier has no such parameter.
        return Objective(float(self.alpha), float(self.lam), getattr(self, "cost", "hamming"))

    def _score_model(self, problem: Problem) -> Any:
        return score_model(
            problem.data, problem.kernel, bool(self.fit_intercept), float(self.cache_size)
        )

    def _solve(self, model: Any, earlier: Any) -> Solution:
        return solve(
            model,
            self._objective(),
            solver=self.solver,
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            verbose=bool(self.verbose),
            earlier=earlier,
        )

    def _fitted_attributes(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        fitted = problem.attributes | {
            "intercept_": solution.intercept,
            "objective_": float(solution.objective),
            "duality_gap_": float(solution.duality_gap),
            "history_": np.asarray(solution.history, dtype=np.float64).reshape(-1, 3),
            "n_iter_": len(solution.history),
            "_kernel": problem.kernel,
            "_state": solution.state,
            "_scored": None,
        }
        if problem.kernel is None:
            return fitted | {"coef_": np.ascontiguousarray(solution.weights).T}
        support = np.flatnonzero(solution.weights.any(axis=1))
        fitted |= {"dual_coef_": solution.weights[support].T, "support_": problem.rows[support]}
        if problem.kernel.function != "precomputed":
            fitted["support_vectors_"] = problem.data.X[support]
        return fitted

    def _adopt(self, problem: Problem, solution: Solution) -> None:
        """Replace any earlier fit in a single assignment, which Ctrl-C cannot split."""
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = settings | self._fitted_attributes(problem, solution)

    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a new table of scores, tokens by labels, and where each sequence starts."""
        check_is_fitted(self)
        if self._scored is not None and self._scored[0] is X:
            return self._finish_scores(*self._scored[1:])
        features, starts = self._read(X)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._finish_scores(self._products(features), starts)

    def _products(self, features: Matrix) -> np.ndarray:
        if self._kernel is None:
            return features @ self.coef_.T
        if features.shape[0] == 0 or len(self.support_) == 0:
            return np.zeros((features.shape[0], len(self.classes_)))
        check_parameters(cache_size=self.cache_size)
        support, weights = self._support(), self.dual_coef_.T
        return kernel_scores(
            self._kernel, canonical(features), support, weights, float(self.cache_size)
        )

    def _support(self) -> Matrix:
        """Return a fitted kernel model's `kernel_support`."""
        return getattr(self, "support_vectors_", self.support_)

    def _finish_scores(
        self, products: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = np.ascontiguousarray(products + self.intercept_, dtype=np.float64)
        in_range = np.abs(scores) < LARGEST_SCORE
        if not in_range.all():
            i = segment_of(starts, int(in_range.all(axis=1).argmin()))
            raise ValueError(f"The scores of X[{i}] overflow: its features are too large.")
        return scores, starts

    def _feature_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)
