"""The estimator for sequences of labels."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.structures.chain import Chains
from .._core.training import TrainingSet
from .._input.arrays import Matrix, SparseInput, canonical
from .._input.labels import checked_indices
from .._input.lists import iterate
from .._input.parameters import COUNT, check_values, is_number
from .._input.sequences import Layout, Nouns, PerSequence, Reader
from ..tags import Span
from .constraints import forbidden_by, warn_if_broken, warn_if_unreachable
from .explanation import explain_lead
from .lattice import Lattice
from .spans import find_spans
from .structured import StructuredEstimator
from .training import PreparedFit

_MANY = 64  # From this many labels and tokens, skipping transitions of 0 repays listing the rest.
_THRESHOLD = (lambda v: is_number(v) and 0 < v <= 1, "None, or a number above 0 and at most 1")


@dataclass(eq=False, repr=False, kw_only=True)
class HybridTagger(StructuredEstimator):
    """Sequence tagger that mixes the linear-chain CRF with the max-margin Markov network.

    A labelling scores the sum of its tokens' scores and of its transitions' weights. With
    sequence weights c, `fit` minimises::

        lam/2 |w|^2 + l1 |w|_1 + sum_i c_i [alpha * log_loss_i + (1 - alpha) * hinge_loss_i]

    X is a list or generator of sequences. Each is a 2-D array or sparse matrix, tokens by features,
    or a list of tokens, each a python-crfsuite feature dict or a list of feature strings. y holds a
    list of labels, strings or numbers, for each sequence. A set of labels means one of them, and
    None means any.

    With such incomplete labels, the log loss sums over the labellings that y allows. That is not
    convex, so the gap certifies a stationary point, and not the global optimum. For alpha below 1
    or solver="smo", that fit fills the labels in, and the objective is the completed problem's.

    Parameters
    ----------
    alpha : float, default=1.0
        The share of the log loss: 1 is the CRF and 0 is the max-margin network.
    lam : float, default=1.0
        The strength of the L2 penalty: twice CRFsuite's c2.
    l1 : float, default=0.0
        The strength of the L1 penalty of a linear model: CRFsuite's c1. It sets weights to 0.
    pairs : {"all", "seen"}, default="all"
        Which (feature, label) and (label, label) pairs of a linear model have a weight: all, or
        those that occur in training, as in CRFsuite. "seen" suits many features or labels.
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
    cost : {"hamming", "zero_one"}, dict or array, default="hamming"
        The margin that the hinge asks over a wrong labelling: its number of wrong labels, or 1.
        A dict {(true, predicted): cost}, in which other wrong pairs cost 1, or a matrix in the
        order of `classes_`, is summed over the tokens. Either needs alpha below 1.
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
    n_jobs : int, optional
        The threads that a kernel fit may use; a linear fit ignores it. The default is up to 2,
        and -1 is every core; inside a joblib job or a Dask task, both mean 1. So does the default
        if OMP_NUM_THREADS is 1.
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
    temperature_ : float
        What scores are divided by in every probability: 1, until `calibrate` fits it.
    objective_ : float
        The value that the objective reached.
    duality_gap_ : float
        An upper bound on how far `objective_` is above the optimum. If the fit summed over
        incomplete labels, it measures only how far the weights are from a stationary point.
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
    _nouns = Nouns()

    pairs: str = "all"
    min_freq: int = 1
    constraints: str | Collection[tuple[Any, Any]] | None = None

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
            for paths, probabilities in self._pinned(X, known).nbest(int(n))
        )

    def predict_spans(
        self, X: Any, known: Any = None, *, threshold: float | None = None
    ) -> list[list[Span]]:
        """Return the entities or chunks of each sequence's best labelling, or all that are likely.

        A span's probability is the total over all allowed labellings in which
        `hybridlib.metrics.span_f1` would find that very span.

        Parameters
        ----------
        X : list of sequences
        known : list of lists, optional
            Labels to condition on, as in `predict`.
        threshold : float, optional
            Return every span that is at least this probable, whatever the best labelling holds.
            Lower it for more recall. At 0.5 and below, spans may overlap.

        Returns
        -------
        list of lists of Span(type, start, stop, probability)
            From left to right. `stop` is exclusive.
        """
        if threshold is not None:
            check_values(_THRESHOLD, threshold=threshold)
        return find_spans(self._pinned(X, known), self.classes_, threshold)

    def explain(self, x: Any, position: int, against: Any = None) -> list[tuple[int, str, float]]:
        """Split a linear model's reason for one label into features, intercepts and transitions.

        The best labelling is set against a rival, which may differ at other positions too.
        Both obey the constraints.

        Parameters
        ----------
        x : sequence
        position : int
            The token to explain, counted from 0.
        against : label, optional
            The rival is the best labelling with this label there. By default, with any other.

        Returns
        -------
        list of (position, name, amount)
            The terms that are not 0, largest in size first. They sum to the best labelling's score
            less the rival's, which `temperature_` does not scale. A vector in a dict is one term,
            named by its key. A transition has the position that it leads to.
        """
        self._require_a_fit()
        if self._kernel is not None:
            raise ValueError("explain needs kernel='linear', which has a weight for each feature.")
        features, starts = self._read([x])
        lattice = self._lattice_of(features, starts)
        return explain_lead(self, canonical(features), lattice, position, against)

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> PreparedFit:
        tokens, dropped = Reader(self._nouns, None, self.min_freq, y), self._dropped(sample_weight)
        for i, sequence in enumerate(iterate(X, "X", "a list of sequences")):
            tokens.add(sequence, i in dropped)
        features, labels, allowed, weights, attributes = self._learn_tokens(
            tokens, sample_weight, 2
        )
        self._check_min_freq(attributes)

        classes, kept = attributes["classes_"], np.diff(tokens.kept.starts) > 0
        chains = Chains(np.unique(tokens.kept.starts), len(classes))
        data = TrainingSet(features, chains, labels, weights[kept], allowed=allowed)
        forbidden = forbidden_by(self.constraints, classes)
        if forbidden and isinstance(self.constraints, str):
            warn_if_broken(self.constraints, forbidden, data, tokens.kept)
        return PreparedFit(data, [tokens.positions()], attributes)

    def _read(self, X: Any) -> tuple[Matrix | SparseInput, np.ndarray]:
        """Check input to predict on. Return a row per token, and where each sequence starts."""
        tokens = Reader(self._nouns, self._encoder or self.n_features_in_)
        for sequence in iterate(X, "X", "a list of sequences"):
            tokens.add(sequence)
        return tokens.rows(), np.array(tokens.given.starts)

    def _read_labels(self, y: Any, starts: np.ndarray) -> np.ndarray:
        return checked_indices(Layout(starts).align(y), self.classes_, Layout(starts).place)

    def _lattice(self, X: Any) -> Lattice:
        return self._lattice_of(*self._read(X))

    def _lattice_of(self, features: Matrix | SparseInput, starts: np.ndarray) -> Lattice:
        scores = self._scores(features, starts)
        transitions = self._checked_transitions(scores, 2)
        if forbidden := forbidden_by(self.constraints, self.classes_):
            warn_if_unreachable(self.constraints, forbidden)
            forbidden.rule_out(scores, starts, transitions)
        seen = None
        if min(scores.shape) >= _MANY and np.count_nonzero(transitions) < transitions.size / 8:
            seen = transitions != 0
        return Lattice(Chains(starts, len(transitions), seen), Layout(starts), scores, transitions)
