"""What the classifier and the tagger share: fitting, scoring, inspecting and saving."""

import os
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._input.arrays import LARGEST_SCORE, Matrix, segment_of
from .._input.features import Encoder
from .._input.parameters import COUNT, check_parameters, check_values
from .._storage.archive import write_archive
from .._storage.schema import describe
from .scorers import scorer_of
from .training import Training, prepare


class HybridEstimator(BaseEstimator, ABC):
    """A model under the hybrid loss. Subclasses read their own forms of input, and decode."""

    classes_: np.ndarray
    n_features_in_: int
    coef_: np.ndarray

    _kernel: tuple[Any, ...] | None  # The fields of the fitted `Kernel`.
    _encoder: Encoder | None = None  # None unless features have names.
    _state: dict[str, Any] | None = None  # For a warm start.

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
        prepare(self, X, y, sample_weight).fit(self)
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
        if type(self).__module__ != "hybridlib":
            raise ValueError(
                f"{type(self).__name__} is a subclass, which load() could not rebuild. Pickle it."
            )
        write_archive(path, *describe(type(self).__name__, self.get_params(deep=False), vars(self)))

    def __getstate__(self) -> dict[str, Any]:
        """Return plain values, so that a pickle depends on no private name."""
        state = dict(super().__getstate__())
        if not self.warm_start:
            state.pop("_state", None)  # The dual variables can be far larger than the model.
        if self._encoder:
            state["_encoder"] = self._encoder.names(), self._encoder.vectors
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(self._encoder, tuple):
            self._encoder = Encoder.of(*self._encoder)
        if isinstance(self._state, tuple):  # Version 0.1.0 held the dual in another form.
            del self._state

    @abstractmethod
    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Check and pack training input, leaving the estimator as it is."""

    @abstractmethod
    def _read(self, X: Any) -> tuple[Matrix, np.ndarray]:
        """Check input to predict on. Return a row per token, and where each example starts."""

    @abstractmethod
    def _read_labels(self, y: Any, starts: np.ndarray) -> np.ndarray:
        """Check labels for that input. Return each one's position in `classes_`, or -1."""

    def _shared_attributes(self, A: np.ndarray) -> dict[str, Any]:
        """Return the fitted attributes that hold the weights on labels alone."""
        return {}

    def _check_parameters(self) -> None:
        check_parameters(**self.get_params(deep=False))

    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a new table of scores, tokens by labels, and where each example starts."""
        check_is_fitted(self)
        features, starts = self._read(X)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.ascontiguousarray(scorer_of(self).scores(features), dtype=np.float64)
        in_range = np.abs(scores) < LARGEST_SCORE
        if not in_range.all():
            i = segment_of(starts, int(in_range.all(axis=1).argmin()))
            raise ValueError(f"The scores of X[{i}] overflow: its features are too large.")
        return scores, starts

    def _feature_names(self) -> list[str]:
        names = self._encoder.names() if self._encoder else getattr(self, "feature_names_in_", None)
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)
