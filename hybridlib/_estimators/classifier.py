"""The estimator for single labels."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from .._core.structures.chain import Chains
from .._core.training import TrainingSet
from .._input.arrays import (
    Matrix,
    as_matrix,
    check_finite,
    check_gram,
    check_storage,
)
from .._input.labels import check_labels, checked_indices, label_array, require_a_class
from .._input.lazy import settled
from .._input.weights import as_weights
from .base import HybridEstimator
from .temperature import LogLikelihood
from .training import PreparedFit


@dataclass(eq=False, repr=False, kw_only=True)
class HybridClassifier(ClassifierMixin, HybridEstimator):
    """Multiclass classifier that mixes logistic regression with the Crammer-Singer SVM.

    With scores f(x, y) = <w, phi(x, y)> and sample weights c, `fit` minimises::

        lam/2 |w|^2 + l1 |w|_1 + sum_i c_i [alpha * log_loss_i + (1 - alpha) * hinge_loss_i]

    X is an array, sparse matrix or DataFrame of shape (n_samples, n_features), and y holds a
    string or an integer for each sample.

    Parameters
    ----------
    alpha : float, default=1.0
        The share of the log loss: 1 is logistic regression and 0 is the SVM.
    lam : float, default=1.0
        The strength of the L2 penalty. The loss is summed, so this is scikit-learn's 1/C, or 2/C
        with two classes, where scikit-learn keeps one row of weights and this keeps two.
    l1 : float, default=0.0
        The strength of the L1 penalty of a linear model. It sets weights to 0.
    pairs : {"all", "seen"}, default="all"
        Which (feature, class) pairs of a linear model have a weight: all, or those that occur in
        training. "seen" suits sparse features with many classes.
    kernel : {"linear", "rbf", "poly", "precomputed"} or callable, default="linear"
        As in `sklearn.svm.SVC`. A callable maps two matrices to their matrix of kernel values.
    gamma, degree, coef0, cache_size, fit_intercept
        As for `HybridTagger`. The intercept is penalised like the other weights.
    cost : {"hamming", "zero_one"}, dict or array, default="hamming"
        The margin that the hinge asks over a wrong class. Both names mean 1. Otherwise it is a dict
        {(true, predicted): cost}, in which other wrong pairs cost 1, or a matrix in the order of
        `classes_`. A dict or matrix needs alpha below 1.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's samples.
    solver, tol, max_iter, warm_start, random_state, n_jobs, verbose
        As for `HybridTagger`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features)
        The weights of a linear model. Two classes have two rows.
    dual_coef_ : ndarray of shape (n_classes, n_support)
        A kernel model's weight on each support vector.
    support_, support_vectors_
        A kernel model's support vectors: their row numbers in X and, unless the kernel is
        precomputed, the rows themselves.
    intercept_ : ndarray of shape (n_classes,)
        The constant added to each class's score.
    temperature_, objective_, duality_gap_, n_iter_, history_
        As for `HybridTagger`.
    n_features_in_, feature_names_in_
        The number of columns of X and, for a DataFrame, their names.

    Examples
    --------
    >>> model = HybridClassifier(lam=0.1).fit([[-2.0], [-1.0], [1.0], [2.0]], list("aabb"))
    >>> model.predict([[-3.0], [3.0]]).tolist()
    ['a', 'b']
    """

    __module__ = "hybridlib"  # The name that pickles record.

    pairs: str = "all"
    class_weight: Mapping[Any, float] | str | None = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            With two classes, the score of `classes_[1]` less that of `classes_[0]`.
        """
        scores = self._scores(*self._read(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the highest score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        scores = self._scores(*self._read(X))
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the softmax of the scores over `temperature_`, which `calibrate` fits.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        scores = self._scores(*self._read(X))
        probabilities = softmax(scores / self.temperature_, axis=1)
        # Rounding can tie two classes whose scores differ: the predicted one must stay ahead.
        best = scores.argmax(axis=1)
        tied = np.flatnonzero(probabilities.argmax(axis=1) != best)
        probabilities[tied, best[tied]] = np.nextafter(probabilities[tied].max(axis=1), 1)
        return probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of samples that `predict` labels correctly.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        return super().score(X, _without_string_dtype(y), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> PreparedFit:
        blank = copy.copy(self)  # scikit-learn notes the columns on the estimator that it is given.
        is_gram = self.kernel == "precomputed"
        X, y = blank._read_matrix(X, reset=True, dense=is_gram), _training_labels(y)
        check_consistent_length(X, y)
        weights = self._weigh_classes(y, as_weights(sample_weight, len(y), "sample"))
        rows = np.flatnonzero(weights)
        if is_gram:
            check_gram(X)
        if len(rows) < len(y):
            X = X[np.ix_(rows, rows)] if is_gram else X[rows]
        classes, indices = np.unique(y[rows], return_inverse=True)
        data = TrainingSet(
            X, Chains(np.arange(len(rows) + 1), len(classes)), indices, weights[rows]
        )
        columns = {k: v for k, v in vars(blank).items() if k.endswith("_in_")}
        return PreparedFit(data, [rows], columns | {"classes_": classes})

    def _log_likelihood(self, X: Any, y: Any) -> LogLikelihood:
        X, starts = self._read(X)
        labels = self._read_labels(y, starts)
        require_a_class(labels)
        scores, labels = self._scores(X, starts)[labels >= 0], labels[labels >= 0]
        cells = np.arange(len(labels)), labels
        return lambda temperature: log_softmax(scores / temperature, axis=1)[cells]

    def _read(self, X: Any) -> tuple[Matrix, np.ndarray]:
        self._require_a_fit()
        X = self._read_matrix(X, reset=False, dense="precomputed" in (self._kernel or ()))
        return X, np.arange(X.shape[0] + 1, dtype=np.int64)

    def _read_labels(self, y: Any, starts: np.ndarray) -> np.ndarray:
        labels = np.asarray(y, dtype=object).ravel().tolist()
        check_consistent_length(starts[1:], labels)
        return checked_indices(labels, self.classes_, "sample {}".format)

    def _read_matrix(self, X: Any, *, reset: bool, dense: bool) -> Matrix:
        X = settled(X)
        check_storage(X, "X")
        X = validate_data(self, X, reset=reset, accept_sparse=not dense, ensure_all_finite=False)
        X = as_matrix(X.astype(np.float64) if X.dtype == object else X, "X")
        check_finite(X, "sample {}".format)
        return X

    def _weigh_classes(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.class_weight is None:
            return weights
        rows = np.flatnonzero(weights)
        classes, indices = np.unique(y[rows], return_inverse=True)
        if self.class_weight == "balanced":
            totals = np.bincount(indices, weights[rows])
            factors = totals.mean() / totals
        else:
            factors = _class_factors(self.class_weight, classes.tolist())
        weights[rows] *= factors[indices]
        if not (weights.any() and np.isfinite(weights).all()):
            raise ValueError("class_weight leaves every weight zero, or some weight infinite.")
        return weights


def _class_factors(class_weight: Any, classes: list[Any]) -> np.ndarray:
    # scikit-learn's compute_class_weight would look the label "1" up as the integer 1.
    unknown = [label for label in class_weight if label not in classes]
    # A fold may lack a class, so an unknown label is a mistake only if some class has no weight.
    if unknown and not all(label in class_weight for label in classes):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not a label in y.")
    return np.array([class_weight.get(label, 1) for label in classes], dtype=np.float64)


def _training_labels(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("HybridClassifier requires y to be passed, but the target y is None.")
    check_storage(y, "y")
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)  # Left to itself, NumPy would read NaN as the string "nan".
    elif hasattr(y, "isna") and not isinstance(getattr(y, "dtype", None), np.dtype):
        y = np.asarray(y.astype(object))  # pandas's nullable integers would become floats.
    y = column_or_1d(_without_string_dtype(y), warn=True)
    if y.dtype.kind in "fO":
        labels = list(y)
        check_labels(labels, "sample {}".format)
        y = label_array(labels)
    check_classification_targets(y)
    return y


def _without_string_dtype(y: Any) -> Any:
    """Return NumPy's variable-width strings as objects, which scikit-learn can read."""
    return y.astype(object) if isinstance(y, np.ndarray) and y.dtype.kind == "T" else y
