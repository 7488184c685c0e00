"""What the estimators share: fitting, scoring, inspecting and saving."""

import os
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._input.arrays import LARGEST_SCORE, Matrix, SparseInput, first_outside, segment_of
from .._input.features import Encoder
from .._input.parameters import COUNT, check_values
from .._storage.archive import write_archive
from .._storage.parts import Part, parts_of
from .._storage.schema import describe
from .announcer import announcing_compilation
from .scorers import scorer_of
from .temperature import LogLikelihood, fit_temperature
from .training import Trainable, prepare
from .weights import Numbered, strongest, weights_of


class HybridEstimator(Trainable):
    """A model under the hybrid loss. Subclasses read their own forms of input, and decode."""

    classes_: np.ndarray
    intercept_: np.ndarray
    n_features_in_: int
    temperature_: float

    _kernel: tuple[Any, ...] | None = None  # The fields of the fitted `Kernel`.
    _encoder: Encoder | None = None  # None unless features have names.

    @cached_property
    def coef_(self) -> np.ndarray:
        """A linear model's weights, labels by features. If most are 0, asking makes this array."""
        return self._dense_coef("")

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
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
        self._check_parameters()
        if self.alpha == 1 and not isinstance(self.cost, str):
            raise ValueError(
                "cost has no effect at alpha=1, where there is no hinge. Set alpha below 1, as in "
                "alpha=0.5, or go back to cost='hamming'."
            )
        with announcing_compilation(self.verbose):
            prepare(self, X, y, sample_weight).fit(self)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit `temperature_`, which divides the scores in every probability, by likelihood.

        No prediction changes. If none is wrong, the likelihood has no maximum, and the temperature
        is the one that gave an even chance of that.

        Parameters
        ----------
        X, y
            Examples that `fit` did not see, in the same form. A label that training never saw is
            left out, as is a labelling that a tagger's constraints forbid. Its None and its sets
            of labels are summed over.

        Returns
        -------
        self
        """
        self.temperature_ = fit_temperature(self._log_likelihood(X, y))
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
        names, rows = self._feature_names(), strongest(weights_of(self), int(n))
        return {
            label: [(names[j], weight) for j, weight in zip(*row, strict=True)]
            for label, row in zip(self.classes_.tolist(), rows, strict=True)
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

    def __dir__(self) -> list[str]:
        """Leave out dense weights not yet made, as a notebook's display reads every name."""
        unmade = {part.key("coef_") for part in parts_of(vars(self))} - vars(self).keys()
        return [name for name in object.__dir__(self) if name not in unmade and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        """Return plain values, so that a pickle depends on no private name."""
        state = dict(super().__getstate__())
        if not self.warm_start:
            state.pop("_state", None)  # The dual variables can be far larger than the model.
        for part in parts_of(state):
            if encoder := part.get("_encoder"):
                part.update(_encoder=(encoder.names(), encoder.vectors, encoder.pruned))
            if part.get("coef_") is not None:
                part.set_weights(part.weights())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "classes_" in state:  # Versions before 0.3.0 had no temperature.
            self.__dict__.setdefault("temperature_", 1.0)
        for part in parts_of(vars(self)):
            if isinstance(encoder := part.get("_encoder"), tuple):
                part.update(_encoder=Encoder(*encoder))
        if isinstance(self._state, tuple):  # Version 0.1.0 held the dual in another form.
            del self._state

    @abstractmethod
    def _log_likelihood(self, X: Any, y: Any) -> LogLikelihood:
        """Check and score held-out input, leaving out the labels that are not in `classes_`."""

    def _require_a_fit(self) -> None:
        if "classes_" not in vars(self):  # scikit-learn's test is slow beside a short prediction.
            check_is_fitted(self)

    def _scores(self, X: Matrix | SparseInput, starts: np.ndarray, prefix: str = "") -> np.ndarray:
        """Return a new table of scores for one part's rows, given where each example's start."""
        scores = np.ascontiguousarray(scorer_of(self, prefix).scores(X), dtype=np.float64)
        if (row := first_outside(scores, -LARGEST_SCORE, LARGEST_SCORE)) >= 0:
            i = segment_of(starts, row)
            raise ValueError(f"The scores of X[{i}] overflow: its features are too large.")
        return scores

    def _dense_coef(self, prefix: str) -> np.ndarray:
        weights = Part(vars(self), prefix).get("_sparse_coef")
        if weights is None:
            raise AttributeError(f"Only a fitted linear model has a {prefix}coef_.")
        return weights.toarray().T

    def _feature_names(self) -> Numbered | list[str]:
        names = self._encoder.names() if self._encoder else getattr(self, "feature_names_in_", None)
        return Numbered(self.n_features_in_) if names is None else list(names)
