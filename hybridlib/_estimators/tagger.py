"""The estimator for sequences of labels."""

from collections.abc import Collection, Mapping
from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.structures.chain import Chains
from .._core.training import TrainingSet
from .._input.arrays import Matrix, as_weights
from .._input.features import Encoder, learn_features, warn_if_labels_leak
from .._input.labels import (
    check_labels,
    checked_indices,
    label_array,
    label_indices,
    warn_if_wordlike,
)
from .._input.parameters import COUNT, check_values
from .._input.sequences import Layout, PerSequence, Sequences, read_sequences, split
from ..tags import Span
from .base import HybridEstimator
from .constraints import forbidden_by, warn_if_broken, warn_if_unreachable
from .lattice import Lattice
from .spans import best_spans
from .training import Training
from .weight_table import WeightTable


class HybridTagger(HybridEstimator):
    """Sequence tagger that mixes the linear-chain CRF with the max-margin Markov network.

    A labelling scores the sum of its tokens' scores and of its transitions' weights. With
    sequence weights c, `fit` minimises::

        lam/2 |w|^2 + sum_i c_i [alpha * log_loss_i + (1 - alpha) * hinge_loss_i]

    X is a list of sequences. A sequence is a 2-D array or sparse matrix, tokens by features, or
    a list of tokens, each a python-crfsuite feature dict or a list of feature strings. y holds a
    list of labels, strings or numbers, for each sequence.

    Parameters
    ----------
    alpha : float, default=0.5
        The share of the log loss: 1 is the CRF and 0 is the max-margin network.
    lam : float, default=1.0
        The strength of the L2 penalty: twice CRFsuite's c2.
    kernel : {"linear", "rbf", "poly"} or callable, default="linear"
        The kernel between tokens, as in `sklearn.svm.SVC`.
    gamma : {"scale", "auto"} or float, default="scale"
        The coefficient of the "rbf" and "poly" kernels.
    degree : int, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1.0
        The constant term of the "poly" kernel.
    cache_size : float, default=1024
        The most megabytes of kernel values to hold at once.
    fit_intercept : bool, default=True
        Whether to give every token a constant feature, which is penalised like the others.
    cost : {"hamming", "zero_one"}, default="hamming"
        The margin that the hinge asks over a wrong labelling: its number of wrong labels, or 1.
    min_freq : int, default=1
        Keep the named features that occur in at least this many tokens.
    constraints : {"bio", "iobes", "bilou", "bmes"} or collection of (from, to) pairs, optional
        A tagging scheme that every prediction must obey, or transitions that none may hold.
        Training ignores them, so they can be set on a fitted tagger.
    solver : {"auto", "smo", "block", "cg", "lbfgs"}, default="auto"
        "smo" and "block" work in the dual. "cg" and "lbfgs" work in the primal and need alpha=1.
    tol : float, default=1e-3
        Stop once the duality gap is at most this fraction of the objective.
    max_iter : int, default=1000
        The most passes over the data. Running out gives a ConvergenceWarning.
    warm_start : bool, default=False
        Whether to start from the previous fit's dual variables.
    random_state : int, RandomState or None, default=0
        Seeds the order in which sequences are visited.
    verbose : bool, default=False
        Whether to show a progress bar with the gap.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The labels, sorted.
    coef_ : ndarray of shape (n_labels, n_features)
        The state weights of a linear model.
    dual_coef_ : ndarray of shape (n_labels, n_support)
        A kernel model's weight on each support vector.
    support_, support_vectors_
        A kernel model's support vectors: their positions among all the tokens, and their features.
    intercept_ : ndarray of shape (n_labels,)
        The constant added to each label's score.
    transitions_ : ndarray of shape (n_labels, n_labels)
        The weight of each transition, from row to column.
    vocabulary_ : dict
        The column of each feature, if features have names.
    n_features_in_ : int
        The number of features.
    objective_ : float
        The value that the objective reached.
    duality_gap_ : float
        An upper bound on how far `objective_` is above the optimum.
    n_iter_ : int
        The number of passes made.
    history_ : ndarray of shape (n_iter_, 3)
        The primal value, the dual value and the seconds elapsed after each pass.

    Examples
    --------
    >>> X = [[{"word": "dogs"}, {"word": "bark"}], [{"word": "bark"}]]
    >>> tagger = HybridTagger().fit(X, [["NOUN", "VERB"], ["VERB"]])
    >>> tagger.predict([[{"word": "dogs"}, {"word": "sleep"}]])
    [['NOUN', 'VERB']]
    """

    __module__ = "hybridlib"  # The name that pickles record.
    transitions_: np.ndarray

    def __init__(
        self,
        alpha: float = 0.5,
        lam: float = 1.0,
        *,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        cache_size: float = 1024,
        fit_intercept: bool = True,
        cost: str = "hamming",
        min_freq: int = 1,
        constraints: str | Collection[tuple[Any, Any]] | None = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.lam = lam
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.cache_size = cache_size
        self.fit_intercept = fit_intercept
        self.cost = cost
        self.min_freq = min_freq
        self.constraints = constraints
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any, known: Any = None) -> list[list[Any]]:
        """Return the best labelling of each sequence.

        Parameters
        ----------
        X : list of sequences
        known : list of lists, optional
            Labels to hold fixed, laid out like y, with None at the free positions.

        Returns
        -------
        list of lists of labels
        """
        lattice = self._lattice(X, known)
        return split(self.classes_[lattice.best()].tolist(), lattice.starts)

    def predict_proba(self, X: Any, known: Any = None) -> list[np.ndarray]:
        """Return each token's marginal distribution over the labels.

        A labelling's probability is proportional to the exponential of its score. Only alpha=1
        trains the scores for that purpose.

        Parameters
        ----------
        X : list of sequences
        known : list of lists, optional
            Labels to condition on, as in `predict`.

        Returns
        -------
        list of ndarrays of shape (n_tokens, n_labels)
            The columns follow `classes_`.
        """
        lattice = self._lattice(X, known)
        return split(lattice.marginals()[0], lattice.starts)

    def predict_nbest(
        self, X: Any, n: int, known: Any = None
    ) -> list[list[tuple[list[Any], float]]]:
        """Return the n most probable labellings of each sequence.

        Parameters
        ----------
        X : list of sequences
        n : int
            The most to return. A sequence may have fewer labellings that are allowed.
        known : list of lists, optional
            Labels to condition on, as in `predict`.

        Returns
        -------
        list of lists of (labels, probability)
            For each sequence, from the most probable down.
        """
        check_values(COUNT, n=n)
        return PerSequence(
            list(zip(self.classes_[paths].tolist(), probabilities.tolist(), strict=True))
            for paths, probabilities in self._lattice(X, known).nbest(int(n))
        )

    def predict_spans(self, X: Any, known: Any = None) -> list[list[Span]]:
        """Return the entities or chunks of each sequence's best labelling.

        A span's probability is the total over all allowed labellings in which
        `hybridlib.metrics.span_f1` would find that very span.

        Parameters
        ----------
        X : list of sequences
        known : list of lists, optional
            Labels to condition on, as in `predict`.

        Returns
        -------
        list of lists of Span(type, start, stop, probability)
            From left to right. `stop` is exclusive.
        """
        return best_spans(self._lattice(X, known), self.classes_)

    def log_probability(self, X: Any, y: Any) -> np.ndarray:
        """Return the natural logarithm of the probability of each labelling.

        Parameters
        ----------
        X : list of sequences
        y : list of lists of labels
            None leaves a position free, and sums over its labels.

        Returns
        -------
        ndarray of shape (n_sequences,)
            It is -inf where the labelling is forbidden or has a label that training never saw.
        """
        return self._lattice(X).log_probability(y, self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of tokens that `predict` labels correctly.

        Parameters
        ----------
        X : list of sequences
        y : list of lists of labels
            A label that training never saw counts as wrong.
        sample_weight : array-like of shape (n_sequences,), optional
            The weight of each sequence's tokens.

        Returns
        -------
        float
        """
        lattice = self._lattice(X)
        correct = lattice.best() == self._read_labels(y, lattice.starts)
        lengths = np.diff(lattice.starts)
        weights = np.repeat(as_weights(sample_weight, len(lengths), "sequence"), lengths)
        if not weights.any():
            raise ValueError("X has no tokens to score.")
        return float(np.average(correct, weights=weights))

    def predict_single(self, xseq: Any) -> list[Any]:
        """Return the best labelling of one sequence, as sklearn-crfsuite does.

        Parameters
        ----------
        xseq : sequence

        Returns
        -------
        list of labels
        """
        return self.predict([xseq])[0]

    def predict_marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        """Return `predict_proba` with a dict for each token, as sklearn-crfsuite does.

        Parameters
        ----------
        X : list of sequences

        Returns
        -------
        list of lists of {label: probability}
        """
        tables = self.predict_proba(X)
        labels = self.classes_.tolist()
        return PerSequence(
            [dict(zip(labels, row, strict=True)) for row in table.tolist()] for table in tables
        )

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        """Return `predict_marginals` for one sequence, as sklearn-crfsuite does.

        Parameters
        ----------
        xseq : sequence

        Returns
        -------
        list of {label: probability}
        """
        return self.predict_marginals([xseq])[0]

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each feature, if features have names."""
        check_is_fitted(self)
        if self._encoder is None:
            raise AttributeError("Only a tagger trained on named features has a vocabulary_.")
        return self._encoder.vocabulary

    @property
    def state_features_(self) -> Mapping[tuple[str, Any], float]:
        """A linear model's `coef_`, as a read-only mapping {(feature, label): weight}."""
        check_is_fitted(self)
        if self._kernel is not None:
            raise AttributeError("Only a model with kernel='linear' has state_features_.")
        features = getattr(self, "vocabulary_", None) or _positions(self._feature_names())
        return WeightTable(features, _positions(self.classes_.tolist()), self.coef_.T)

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        """`transitions_`, as a dict {(from, to): weight}."""
        check_is_fitted(self)
        labels = _positions(self.classes_.tolist())
        return dict(WeightTable(labels, labels, self.transitions_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.kernel == "precomputed":
            raise ValueError("kernel='precomputed' is for HybridClassifier. Pass a callable.")

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        given = read_sequences(X)
        labels = given.layout.align(y)
        check_labels(labels, given.layout.place)
        weights = as_weights(sample_weight, len(given.items), "sequence")
        token_weights = np.repeat(weights, np.diff(given.layout.starts))
        rows = np.flatnonzero(token_weights)
        if len(rows) == 0:
            raise ValueError("X has no tokens to train on: its sequences are empty or weigh 0.")

        sequences = given.only(weights > 0)
        labels = list(compress(labels, token_weights.tolist()))
        classes = label_array(sorted(dict.fromkeys(labels)))
        features, encoder = self._learn_features(sequences, labels, token_weights[rows])
        starts = np.unique(sequences.layout.starts)
        indices = label_indices(labels, classes)
        warn_if_wordlike(indices, classes)
        forbidden = forbidden_by(self.constraints, classes)
        if isinstance(self.constraints, str):
            warn_if_broken(self.constraints, forbidden, indices, starts, sequences.layout.place)
        data = TrainingSet(
            features, Chains(starts, len(classes)), indices, weights[sequences.filled]
        )
        attributes = {"classes_": classes, "_encoder": encoder, "n_features_in_": features.shape[1]}
        return Training(data, rows, attributes)

    def _learn_features(
        self, sequences: Sequences, labels: list[Any], weights: np.ndarray
    ) -> tuple[Matrix, Encoder | None]:
        if sequences.named:
            tokens, place = sequences.tokens(), sequences.layout.place
            learnt = learn_features(tokens, weights, self.min_freq, place)
            warn_if_labels_leak(tokens, labels)
            return learnt
        if self.min_freq > 1:
            raise ValueError("min_freq applies to named features, but X holds numeric arrays.")
        return sequences.stack(), None

    def _shared_attributes(self, A: np.ndarray) -> dict[str, Any]:
        # Without two tokens in a row there was no table. Untouched pages of zeros cost nothing.
        return {"transitions_": A if len(A) else np.zeros((A.shape[1],) * 2)}

    def _read(self, X: Any) -> tuple[Matrix, np.ndarray]:
        sequences = read_sequences(X)
        starts, place = sequences.layout.starts, sequences.layout.place
        sequences.expect(None if self._encoder else self.n_features_in_)
        if self._encoder:
            return self._encoder.encode(sequences.tokens(), place), starts
        return (sequences.stack() if starts[-1] else np.empty((0, self.n_features_in_))), starts

    def _lattice(self, X: Any, known: Any = None) -> Lattice:
        scores, starts = self._scores(X)
        forbidden = forbidden_by(self.constraints, self.classes_)
        if isinstance(self.constraints, str):
            warn_if_unreachable(self.constraints, forbidden, self.classes_)
        lattice = Lattice(scores, starts, self.transitions_, forbidden)
        if known is not None:
            lattice.pin(known, self.classes_)
        return lattice

    def _read_labels(self, y: Any, starts: np.ndarray) -> np.ndarray:
        layout = Layout(starts)
        return checked_indices(layout.align(y), self.classes_, layout.place)


def _positions(items: list[Any]) -> dict[Any, int]:
    return {item: i for i, item in enumerate(items)}
