"""What the two taggers share. A token is a position in a sequence, or a node of a graph."""

from abc import abstractmethod
from collections.abc import Mapping
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Tags

from .._core.numerics.memory import require_memory
from .._input.arrays import Matrix, first_outside
from .._input.labels import (
    Labelled,
    check_labels,
    checked_indices,
    label_array,
    label_indices,
    refuse_missing_marks,
    require_a_class,
    require_an_outside,
    warn_if_wordlike,
)
from .._input.leaks import warn_if_labels_leak
from .._input.sequences import Layout, Nouns, PerSequence, Reader, split
from .._input.weights import as_weights
from .._storage.parts import Part, parts_of
from .base import HybridEstimator
from .lattice import Lattice
from .temperature import LogLikelihood
from .weights import Numbered, WeightTable, weights_of


class Tokens(NamedTuple):
    """What training takes from the tokens and their labels."""

    features: Matrix  # Of the tokens in examples that have a weight and some label.
    labels: np.ndarray  # Theirs, as positions in `classes_`. See `TrainingSet`, also for the next.
    allowed: np.ndarray | None
    weights: np.ndarray  # Every example's.
    attributes: dict[str, Any]


class StructuredEstimator(HybridEstimator):
    """A model of examples that each have many labels."""

    transitions_: np.ndarray
    min_freq: int
    _nouns: Nouns

    def predict(self, X: Any, known: Any = None) -> list[list[Any]]:
        """Return the best labelling of each example.

        Parameters
        ----------
        X : list of sequences or graphs
        known : list of lists, optional
            Labels to hold fixed, laid out like y, with None at the free positions. A set of labels
            allows any one of them.

        Returns
        -------
        list of lists of labels
        """
        lattice = self._pinned(X, known)
        return split(self.classes_.take(lattice.best()).tolist(), lattice.starts)

    def predict_proba(self, X: Any, known: Any = None) -> list[np.ndarray]:
        """Return each token's marginal distribution over the labels.

        A labelling's probability is proportional to the exponential of its score over
        `temperature_`, which `calibrate` fits.

        Parameters
        ----------
        X : list of sequences or graphs
        known : list of lists, optional
            Labels to condition on, as in `predict`.

        Returns
        -------
        list of ndarrays of shape (n_tokens, n_labels)
            The columns follow `classes_`.
        """
        lattice = self._pinned(X, known)
        return split(lattice.marginals()[0], lattice.starts)

    def log_probability(self, X: Any, y: Any) -> np.ndarray:
        """Return the natural logarithm of the probability of each labelling.

        Parameters
        ----------
        X : list of sequences or graphs
        y : list of lists of labels
            None sums over all of a position's labels, and a set over those that it holds.

        Returns
        -------
        ndarray of shape (n_examples,)
            It is -inf where the labelling is forbidden or has a label that training never saw.
        """
        lattice = self._pinned(X)
        given, labels = self._labelled(y, lattice.layout)
        return lattice.log_likelihood(given.rows, labels)(self.temperature_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of labelled tokens that `predict` labels correctly.

        Parameters
        ----------
        X : list of sequences or graphs
        y : list of lists of labels
            A label that training never saw counts as wrong. None and sets do not count.
        sample_weight : array-like of shape (n_examples,), optional
            The weight of each example's tokens.

        Returns
        -------
        float
        """
        lattice = self._pinned(X)
        given, labels = self._labelled(y, lattice.layout)
        tokens, labels = given.rows[given.is_alone], labels[given.is_alone]
        lengths = np.diff(lattice.starts)
        weights = np.repeat(as_weights(sample_weight, len(lengths), self._nouns.example), lengths)
        if not weights[tokens].any():
            raise ValueError(
                f"X has no {self._nouns.row}s to score that have a label and a weight."
            )
        return float(np.average(lattice.best()[tokens] == labels, weights=weights[tokens]))

    def predict_single(self, xseq: Any) -> list[Any]:
        """Return the best labelling of one example, as sklearn-crfsuite does.

        Parameters
        ----------
        xseq : sequence or graph

        Returns
        -------
        list of labels
        """
        return self.predict([xseq])[0]

    def predict_marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        """Return `predict_proba` with a dict for each token, as sklearn-crfsuite does.

        Parameters
        ----------
        X : list of sequences or graphs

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
        """Return `predict_marginals` for one example, as sklearn-crfsuite does.

        Parameters
        ----------
        xseq : sequence or graph

        Returns
        -------
        list of {label: probability}
        """
        return self.predict_marginals([xseq])[0]

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each feature, if features have names."""
        return self._vocabulary("")

    @property
    def state_features_(self) -> Mapping[tuple[str, Any], float]:
        """A linear model's non-zero `coef_`, as a read-only mapping {(feature, label): weight}."""
        self._require_a_fit()
        if self._kernel is not None:
            raise AttributeError("Only a model with kernel='linear' has state_features_.")
        columns = self.vocabulary_ if self._encoder else Numbered(self.n_features_in_)
        return WeightTable(columns, self.classes_.tolist(), weights_of(self))

    @property
    def transition_features_(self) -> dict[tuple[Any, ...], float]:
        """`transitions_`, as a dict from tuples of labels, such as {(from, to): weight}."""
        self._require_a_fit()
        table = np.asarray(self.transitions_)
        keys = product(self.classes_.tolist(), repeat=table.ndim)
        return dict(zip(keys, table.ravel().tolist(), strict=True))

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

    @abstractmethod
    def _lattice(self, X: Any) -> Lattice:
        """Check input to predict on, and score it."""

    def _pinned(self, X: Any, known: Any = None) -> Lattice:
        self._require_a_fit()
        lattice = self._lattice(X)
        lattice.temperature = self.temperature_
        if known is not None:
            lattice.pin(known, self.classes_)
        return lattice

    def _log_likelihood(self, X: Any, y: Any) -> LogLikelihood:
        lattice = self._pinned(X)
        given, labels = self._labelled(y, lattice.layout)
        require_a_class(labels)
        return lattice.log_likelihood(given.rows[labels >= 0], labels[labels >= 0])

    def _checked_transitions(self, scores: np.ndarray, size: int) -> np.ndarray:
        """Return a copy of `transitions_`, for cliques of this many nodes with these scores."""
        table = np.array(self.transitions_, dtype=np.float64, order="C")
        # Users may edit the fitted arrays, and compiled code would read past a short one.
        if not (table.shape == (len(self.classes_),) * size and scores.shape[1] == len(table)):
            raise ValueError("The shapes of transitions_ and the weights must match classes_.")
        if first_outside(table.reshape(-1, len(table)), -np.inf, np.inf) >= 0:
            raise ValueError("transitions_ holds NaN or +inf.")
        return table

    def _labelled(self, y: Any, layout: Layout) -> tuple[Labelled, np.ndarray]:
        """Return the labels that y names, and the position of each in `classes_`, or else -1."""
        given = layout.labelled(y)
        indices = checked_indices(given.labels, self.classes_, given.place)
        refuse_missing_marks(given.labels, given.place, self.classes_.tolist())
        return given, indices

    def _vocabulary(self, prefix: str) -> dict[str, int]:
        self._require_a_fit()
        if encoder := Part(vars(self), prefix).get("_encoder"):
            return encoder.vocabulary
        raise AttributeError(f"Only a tagger trained on named features has a {prefix}vocabulary_.")

    def _dropped(self, sample_weight: Any) -> set[int]:
        """Return the examples of weight 0, before the number of examples is known."""
        weights = as_weights(sample_weight, None, self._nouns.example)
        return set(np.flatnonzero(weights == 0).tolist())

    def _learn_tokens(self, tokens: Reader, sample_weight: Any, size: int) -> Tokens:
        """Join the tokens that were read to their labels, for cliques of this many nodes."""
        (example, unit), lengths = self._nouns, np.diff(tokens.given.starts)
        weights = as_weights(sample_weight, len(lengths), example)
        rows, labels, _, place = tokens.labelled()
        check_labels(labels, place)
        refuse_missing_marks(labels, place)
        has_weight = np.repeat(weights > 0, lengths)
        has_none = not np.bincount(rows, minlength=len(has_weight))[has_weight].all()
        features, encoder = tokens.learnt(weights)
        if not features.shape[0]:
            raise ValueError(
                f"X has no {unit}s to train on: its {example}s are empty, unlabelled or weigh 0."
            )
        is_kept = has_weight[rows]
        rows, labels = tokens.positions().searchsorted(rows[is_kept]), [*compress(labels, is_kept)]
        classes = label_array(sorted(dict.fromkeys(labels)))
        indices = label_indices(labels, classes)
        if has_none:
            require_an_outside(classes.tolist())
        first = rows[: rows.searchsorted(len(tokens.first_tokens))]
        warn_if_labels_leak([tokens.first_tokens[row] for row in first], labels[: len(first)])
        warn_if_wordlike(indices, classes)
        require_memory(
            10 * len(classes) ** size,  # Each has a weight, and two bytes of masks.
            f"The transitions between {len(classes)} labels",
            "Use fewer labels, and check that y holds the labels and not the words.",
        )
        attributes = {
            "classes_": classes,
            "_encoder": encoder,
            "n_features_in_": features.shape[1],
            "transitions_": np.zeros((len(classes),) * size),  # Untouched pages cost nothing.
        }
        return Tokens(features, *_truth(rows, indices, features.shape[0]), weights, attributes)

    def _check_min_freq(self, attributes: dict[str, Any]) -> None:
        if self.min_freq > 1 and not any(part.get("_encoder") for part in parts_of(attributes)):
            raise ValueError("min_freq applies to named features, but X holds numeric arrays.")


def _truth(rows: np.ndarray, labels: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `TrainingSet`'s y and `allowed` for n tokens, given the labels that they name."""
    if np.array_equal(rows, np.arange(n)):
        return labels, None
    allowed = np.zeros((n, labels.max() + 1), bool)
    allowed[rows, labels] = True
    allowed[~allowed.any(axis=1)] = True
    if allowed.all() and allowed.shape[1] > 1:
        raise ValueError("y allows every label at every position, so there is nothing to learn.")
    return allowed.argmax(axis=1).astype(labels.dtype), allowed
