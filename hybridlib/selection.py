"""Choosing alpha and lam by cross-validation, faster than a grid of separate fits."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed

from hybridlib._estimators.announcer import announcing_compilation
from hybridlib._estimators.base import HybridEstimator
from hybridlib._estimators.training import prepare
from hybridlib._input.lazy import rereadable

__all__ = ["HybridPath", "hybrid_path"]


@dataclass(frozen=True, eq=False)
class HybridPath:
    """The cross-validated scores of a grid, as `hybrid_path` returns them.

    Attributes
    ----------
    alphas, lams : ndarray
        The grid, in the order given.
    scores : ndarray of shape (n_alphas, n_lams, n_folds)
        The score on each held-out fold. Higher is better.
    """

    alphas: np.ndarray
    lams: np.ndarray
    scores: np.ndarray

    @property
    def best_params(self) -> dict[str, float]:
        """The `alpha` and `lam` with the best mean score, for `set_params`. The first tie wins."""
        means = self.scores.mean(axis=2)
        if np.isnan(means).all():
            raise ValueError("Every mean score is NaN, so there are no best parameters.")
        i, j = np.unravel_index(np.nanargmax(means), means.shape)
        return {"alpha": float(self.alphas[i]), "lam": float(self.lams[j])}


def hybrid_path(
    estimator: HybridEstimator,
    X: Any,
    y: Any,
    alphas: Iterable[float],
    lams: Iterable[float],
    cv: Any = 5,
    n_jobs: int | None = None,
    *,
    scoring: Any = None,
    groups: Any = None,
    verbose: bool = False,
) -> HybridPath:
    """Cross-validate every pair of alpha and lam.

    The scores are `GridSearchCV`'s, within the estimator's `tol`. Each fold encodes its training
    part and prepares its kernel once, and each fit starts from its neighbour's dual solution.

    Parameters
    ----------
    estimator : HybridClassifier, HybridTagger or HybridGraphTagger
        Supplies every other parameter. It is not changed.
    X, y
        As for the estimator's `fit`.
    alphas, lams : iterable of float
        The grid, in any order.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn. A number of folds is stratified for the classifier.
    n_jobs : int, optional
        How many folds joblib runs at once. Inside ``joblib.parallel_config(backend="dask")``
        they run on the Dask cluster.
    scoring : str or callable, optional
        A scikit-learn scorer, such as `hybridlib.metrics.span_f1_scorer`. The default is the
        estimator's `score`.
    groups : array-like, optional
        Passed to the splitter.
    verbose : bool, default=False
        Whether to show a progress bar. The estimator's own `verbose` shows it too.

    Returns
    -------
    HybridPath
        With `scores` and `best_params`. Nothing is refitted.
    """
    from tqdm.auto import tqdm

    if not isinstance(estimator, HybridEstimator):
        raise TypeError(
            "hybrid_path needs a HybridClassifier, HybridTagger or HybridGraphTagger; "
            f"got {estimator!r}."
        )
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer: a name or a callable; got {scoring!r}.")
    verbose = verbose or estimator.verbose
    estimator = clone(estimator).set_params(verbose=False)
    alphas, lams = _check_grid(estimator, alphas, lams)
    X, y = rereadable(X), rereadable(y)
    prepare(estimator, X, y)  # So that an error names a place in the whole of X, not in a fold.
    X, y, groups = indexable(X, y, groups)
    folds = list(check_cv(cv, y, classifier=is_classifier(estimator)).split(X, y, groups))
    if not folds:
        raise ValueError("cv gave no folds. An iterator of folds can be used only once.")

    n_points = len(alphas) * len(lams)
    job = partial(delayed(_score_fold), estimator, X, y, alphas, lams)
    scorer = check_scoring(estimator, scoring)
    if isinstance(scoring, str) and not is_classifier(estimator):
        scorer = partial(_score_sequences, scoring, scorer)
    backend, default_jobs = get_active_backend()
    # joblib's own effective_n_jobs believes n_jobs=1, which Dask ignores.
    is_serial = backend.effective_n_jobs(default_jobs if n_jobs is None else n_jobs) == 1
    can_stream = backend.supports_return_generator
    tables: list[np.ndarray] = []
    bar = tqdm(total=n_points * len(folds), unit="fit", disable=not verbose)
    with bar, announcing_compilation(verbose):
        # Other processes cannot reach the bar, which then moves a fold at a time.
        tick = bar.update if is_serial else None
        jobs = (job(fold, scorer, tick) for fold in folds)
        for table in Parallel(n_jobs, return_as="generator" if can_stream else "list")(jobs):
            tables.append(table)
            bar.update(n_points * len(tables) - bar.n)
    return HybridPath(alphas, lams, np.stack(tables, axis=2))


def _check_grid(estimator: HybridEstimator, alphas: Any, lams: Any) -> list[np.ndarray]:
    axes = []
    for name, given in (("alpha", alphas), ("lam", lams)):
        values = list(given) if np.iterable(given) else []
        if not values:
            raise ValueError(f"{name}s must be a list of at least one number; got {given!r}.")
        for value in values:
            estimator.set_params(**{name: value})._check_parameters()
        axes.append(np.array(values, dtype=np.float64))
    return axes


def _score_sequences(name: str, scorer: Callable[..., float], *arguments: Any) -> float:
    """Say what to pass when one of scikit-learn's named scorers fails on a tagger."""
    try:
        return scorer(*arguments)
    except (ValueError, AttributeError) as error:
        raise ValueError(
            f"scoring={name!r} cannot score sequences. Pass None for token accuracy, "
            "hybridlib.metrics.span_f1_scorer for span F1, or, for the negative log loss, "
            "lambda tagger, X, y: tagger.log_probability(X, y).mean()"
        ) from error


def _score_fold(
    estimator: HybridEstimator,
    X: Any,
    y: Any,
    alphas: np.ndarray,
    lams: np.ndarray,
    fold: tuple[Any, Any],
    scorer: Callable[..., float],
    tick: Callable[[], Any] | None,
) -> np.ndarray:
    """Return one fold's scores, alphas by lams."""
    estimator = clone(estimator).set_params(warm_start=True)
    X_train, X_test, y_train, y_test = (_safe_indexing(a, rows) for a in (X, y) for rows in fold)
    if get_tags(estimator).input_tags.pairwise:
        X_train, X_test = (np.asarray(part)[:, fold[0]] for part in (X_train, X_test))
    training = prepare(estimator, X_train, y_train)
    table = np.empty((len(alphas), len(lams)))
    for i, j in _route(alphas, lams):
        training.fit(estimator.set_params(alpha=float(alphas[i]), lam=float(lams[j])))
        table[i, j] = scorer(estimator, X_test, y_test)
        if tick is not None:
            tick()
    return table


def _route(alphas: np.ndarray, lams: np.ndarray) -> Iterator[tuple[int, int]]:
    """Go down the lams, and to and fro along the alphas, so that each step is short."""
    for turn, j in enumerate(np.argsort(-lams)):
        for i in np.argsort(alphas)[:: 1 if turn % 2 else -1]:
            yield i, j
