"""Bounds on a model's risk: the paper's formula, and a certificate that is a guarantee."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.utils import check_random_state

from hybridlib._estimators.classifier import HybridClassifier
from hybridlib._estimators.graph_tagger import HybridGraphTagger
from hybridlib._estimators.scorers import scorer_of
from hybridlib._estimators.tagger import HybridTagger
from hybridlib._estimators.training import prepare, read_labelled
from hybridlib._input.lazy import rereadable
from hybridlib._input.parameters import NONNEGATIVE, check_parameters, check_values, is_number
from hybridlib.bounds._gibbs import Examples, GibbsClassifier, GibbsTagger, count_each

__all__ = ["Certificate", "certify", "paper_bound"]

_Seed = int | np.random.RandomState | None

_LOSSES = ("zero_one", "margin", "hamming")
_SAMPLING_SHARE = 0.1  # Of δ, spent on estimating the empirical Gibbs risk.

# The priors are N(ηw₀, Σ) for each ρ and each length η‖w₀‖/√n, measured under Σ⁻¹.
_RHOS = np.array([0, 0.1, 0.3, 1, 3, 10])
_LENGTHS = np.geomspace(0.1, 32, 24)
# The posteriors are N(μw, Σ) for each ratio μ/η.
_RATIOS = np.geomspace(0.5, 2, 49)


def paper_bound(
    margins: ArrayLike,
    alpha: float,
    *,
    gamma: float = 1.0,
    delta: float = 0.05,
    kl: float = 0.0,
    log_a: float | None = None,
) -> float:
    """Evaluate Theorems 3 and 5 of Shi, Reid and Caetano as stated. This is no guarantee.

    The theorems offer this as a bound on the expected hinge, given m examples::

        mean [gamma - M]_+
        + (alpha / sqrt(m) + sqrt((kl + log_a - ln(delta (1 - e^-2))) / 2m)) / (1 - alpha)

    The expected hinge can exceed it far more often than `delta` allows, and A depends on the
    unknown distribution. The notebook on generalisation bounds has exact counterexamples. For a
    guarantee, use `certify`.

    Parameters
    ----------
    margins : array-like of shape (m,) or (n_draws, m)
        Each example's margin M: its true label's score less the best other score. For Theorem 5,
        give a row for each draw of weights from the posterior.
    alpha : float
        The share of the log loss, from 0 to below 1.
    gamma : float, default=1.0
        The margin that the hinge asks for.
    delta : float, default=0.05
        The stated probability of failure.
    kl : float, default=0.0
        ln 1/P(w) for Theorem 3, or KL(Q || P) for Theorem 5.
    log_a : float, optional
        ln A. The default is ln(m + 1), which the paper quotes for the 0/1 loss. It is not a
        bound on the hybrid loss's A.

    Returns
    -------
    float

    Examples
    --------
    >>> round(paper_bound([1.0] * 100, alpha=0.5, log_a=0), 3)
    0.351
    """
    values = np.asarray(margins, dtype=np.float64)
    if values.ndim not in (1, 2) or values.size == 0 or not np.isfinite(values).all():
        raise ValueError("margins must be a non-empty 1-D or 2-D array of finite numbers.")
    m = values.shape[-1]
    log_a = np.log(m + 1) if log_a is None else log_a
    if not (is_number(alpha) and 0 <= alpha < 1):
        raise ValueError(f"The bound divides by 1 - alpha, so needs 0 <= alpha < 1; got {alpha!r}.")
    check_values((lambda v: is_number(v) and 0 < v <= 1, "above 0 and at most 1"), delta=delta)
    check_values(NONNEGATIVE, gamma=gamma, kl=kl, log_a=log_a)
    complexity = kl + log_a - np.log(delta) - np.log1p(-np.exp(-2))
    slack = (alpha / np.sqrt(m) + np.sqrt(complexity / (2 * m))) / (1 - alpha)
    return float((gamma - values).clip(0).mean() + slack)


@dataclass(frozen=True, eq=False)
class Certificate:
    """What `certify` found. Its bounds hold together, with probability at least 1 - `delta`.

    Attributes
    ----------
    gibbs_risk : float
        The bound on the expected loss of the Gibbs predictor, which adds new Gaussian noise to
        the weights of `estimator` for each prediction.
    risk : float
        The bound on the probability that `estimator` itself errs on a sample, or anywhere in a
        sequence: twice `gibbs_risk`, up to 1. A tagger's Hamming loss gives only the trivial 1.
    loss, delta
        As given to `certify`.
    empirical_risk : float
        An upper bound on the Gibbs predictor's mean loss on the held-out examples.
    kl : float
        The divergence of the posterior from the prior.
    n_priors : int
        The number of choices that the bound pays for.
    rho, noise, shrinkage : float
        A class's noise has covariance ``noise**2 * inv(I + rho * H / lam)``. H sums p(1 - p) xx'
        over the prior's examples, where p is the probability that `prior` gives the class. (A
        tagger averages H over labels, very wide data keeps its diagonal, and a kernel keeps its
        largest terms.) The prior is the same noise around `shrinkage` times the weights of `prior`.
    held_out : ndarray
        The positions in X of the examples that `prior` has not seen.
    estimator : HybridClassifier or HybridTagger
        The certified model, fitted on both parts of the data.
    prior : HybridClassifier or HybridTagger
        The model fitted without the held-out examples.
    """

    gibbs_risk: float
    risk: float
    loss: str
    delta: float
    empirical_risk: float
    kl: float
    n_priors: int
    rho: float
    noise: float
    shrinkage: float
    held_out: np.ndarray = field(repr=False)
    estimator: Any = field(repr=False)
    prior: Any = field(repr=False)
    _gibbs: GibbsClassifier | GibbsTagger = field(repr=False)

    def gibbs_loss(self, X: Any, y: Any, random_state: _Seed = 0) -> float:
        """Estimate the Gibbs predictor's mean loss on test data, to compare with `gibbs_risk`.

        Parameters
        ----------
        X, y
            Examples and their labels, as for `fit`.
        random_state : int, RandomState or None, default=0
            Seeds the noise.

        Returns
        -------
        float
        """
        if self.estimator.kernel == "precomputed":
            raise ValueError("The noise needs k(x, x), which a precomputed test kernel lacks.")
        data = Examples(*read_labelled(self.estimator, X, y))
        if len(data.starts) == 1:
            raise ValueError("X has no examples to score.")
        chosen, t = np.arange(len(data.starts) - 1), self.rho / self.prior.lam
        return self._gibbs.sample(data, chosen, t, self.noise, self.loss, _generator(random_state))


def certify(
    estimator: HybridClassifier | HybridTagger,
    X: Any,
    y: Any,
    delta: float = 0.05,
    *,
    loss: str = "zero_one",
    prior_size: float = 0.6,
    random_state: _Seed = 0,
) -> Certificate:
    """Fit a copy of an estimator, and bound its risk by PAC-Bayes-kl with a learnt prior.

    A random part of the data trains the prior's mean, and alone decides the kernel width, the
    vocabulary and the label set. The certified model is then trained on everything, except
    examples with other labels, which count as errors. With n held-out examples and G priors::

        kl(empirical_risk || gibbs_risk) = (KL + ln(2 sqrt(n) G / (0.9 delta))) / n

    The rest of `delta` pays for estimating the empirical risk by sampling.

    Parameters
    ----------
    estimator : HybridClassifier or HybridTagger
        The settings to use; it is left unchanged. A tagger must be linear and have no constraints.
    X, y
        The examples and their labels, as for `fit`, but with no label None.
    delta : float, default=0.05
        The probability, over the data and the seed, that the certificate may be wrong.
    loss : {"zero_one", "margin", "hamming"}, default="zero_one"
        "zero_one" is 1 unless the true label, or the whole true labelling, is strictly the best.
        "margin" is the hinge 1 - M of the margin M, clipped to [0, 1]. "hamming" is the fraction
        of a sequence's tokens that are wrong; for a classifier it is "zero_one".
    prior_size : float, default=0.6
        The fraction of the examples that trains the prior.
    random_state : int, RandomState or None, default=0
        Seeds the split and the sampling.

    Returns
    -------
    Certificate

    Notes
    -----
    The guarantee rests on three things that no code can check:

    - The examples (for a tagger, whole sequences) are independent draws from the distribution
      that the model will meet. Class weights, `cost`, `l1` and `pairs` affect training, but not
      the certified loss, and the noise falls on every weight, even one that is 0.
    - The settings and any preprocessing, a precomputed kernel included, were chosen without these
      examples. To keep the best of k certificates, give each ``delta / k``.
    - A callable or precomputed kernel is positive semi-definite everywhere.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> certify(HybridClassifier(), X / 16, y).gibbs_risk < 0.18
    True
    """
    _check_request(estimator, delta, loss, prior_size)
    rng = _generator(random_state)
    X, y = rereadable(X), rereadable(y)
    prepare(estimator, X, y)  # Bad input is refused wherever it lies, not only in the prior's part.
    size = X.shape[0] if hasattr(X, "shape") else len(X)
    seen, held_out = np.split(rng.permutation(size), [int(prior_size * size)])
    prior = _fit_prior(estimator, X, y, seen, size)
    data = Examples(*read_labelled(prior, X, y))
    model = _fit_posterior(prior, X, y, data)
    is_tagger, n = isinstance(prior, HybridTagger), len(held_out)
    gibbs = (GibbsTagger if is_tagger else GibbsClassifier)(prior, model, data, seen)

    log_term = np.log(2 * np.sqrt(n)) - np.log(delta) - np.log1p(-_SAMPLING_SHARE)
    choice = _choose(gibbs, data, held_out, prior.lam, loss, log_term, rng)
    # These draws come after the choice, so the choice cannot have favoured them.
    sampled = gibbs.sample(data, held_out, choice.rho / prior.lam, choice.noise, loss, rng)
    empirical = _kl_inverse(sampled, -np.log(delta * _SAMPLING_SHARE) / (n * gibbs.draws))
    bound = float(_kl_inverse(empirical, (choice.kl + np.log(choice.n_priors) + log_term) / n))
    return Certificate(
        gibbs_risk=bound,
        risk=1.0 if is_tagger and loss == "hamming" else min(2 * bound, 1.0),
        loss=loss,
        delta=delta,
        empirical_risk=float(empirical),
        **choice._asdict(),
        held_out=np.sort(held_out),
        estimator=model,
        prior=prior,
        _gibbs=gibbs,
    )


def _check_request(estimator: object, delta: object, loss: object, prior_size: object) -> None:
    if isinstance(estimator, HybridGraphTagger):
        raise TypeError("certify has no Gibbs predictor for a HybridGraphTagger.")
    if not isinstance(estimator, HybridClassifier | HybridTagger):
        raise TypeError(
            f"certify needs a HybridClassifier or a HybridTagger; got {type(estimator).__name__}. "
            "A pipeline or a search would let the held-out examples shape the prior."
        )
    if isinstance(estimator, HybridTagger):
        if estimator.kernel != "linear":
            raise ValueError("A tagger can be certified only with kernel='linear'.")
        if estimator.constraints is not None:
            raise ValueError("A tagger can be certified only with constraints=None.")
    estimator._check_parameters()
    if estimator.kernel == "poly" and estimator.coef0 < 0:
        raise ValueError("A polynomial kernel is a covariance only with coef0 >= 0.")
    fraction = (lambda v: is_number(v) and 0 < v < 1, "above 0 and below 1")
    check_values(fraction, delta=delta, prior_size=prior_size)
    if not (isinstance(loss, str) and loss in _LOSSES):
        raise ValueError(f"loss must be one of {_LOSSES}, which lie in [0, 1]; got loss={loss!r}.")


def _generator(random_state: _Seed) -> np.random.Generator:
    check_parameters(random_state=random_state)
    # Not the stream of default_rng(random_state), which may have made or shuffled the data.
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))


def _fit_prior(estimator: Any, X: Any, y: Any, seen: np.ndarray, size: int) -> Any:
    """Fit on the examples `seen`. A weight of 0 hides the others from every part of the fit."""
    if len(seen):
        prior = clone(estimator).fit(X, y, sample_weight=np.bincount(seen, minlength=size))
        if len(prior.classes_) > 1:
            return prior
    raise ValueError(
        f"The prior's part, {len(seen)} of the {size} examples, has fewer than two labels. "
        "Give more data or a larger prior_size."
    )


def _fit_posterior(prior: Any, X: Any, y: Any, data: Examples) -> Any:
    """Fit on everything, in the prior's space of weights: its kernel, features and labels."""
    model = clone(prior)
    if prior.kernel in ("rbf", "poly"):
        model.set_params(gamma=scorer_of(prior).kernel.gamma)
    training = prepare(model, X, y, sample_weight=count_each(data.y < 0, data.starts) == 0)
    training.with_features_of(prior, data.X).fit(model)
    return model


class _Choice(NamedTuple):
    rho: float
    noise: float
    shrinkage: float
    kl: float
    n_priors: int


def _choose(
    gibbs: GibbsClassifier | GibbsTagger,
    data: Examples,
    held_out: np.ndarray,
    lam: float,
    loss: str,
    log_term: float,
    rng: np.random.Generator,
) -> _Choice:
    """Find the prior and posterior that promise the best bound. Arrays run over ρ, η and μ."""
    n = len(held_out)
    rhos = _RHOS[lam * gibbs.largest_t >= _RHOS]
    gram = gibbs.products[0] + (rhos / lam)[:, None, None] * gibbs.products[1]
    prior_square, cross, square = (gram[:, i, j, None, None] for i, j in ((0, 0), (0, 1), (1, 1)))
    eta = _LENGTHS[:, None] * np.sqrt(n / np.where(prior_square > 0, prior_square, 1))
    mu = eta * _RATIOS
    kl = (mu**2 * square - 2 * mu * eta * cross + eta**2 * prior_square).clip(0) / 2
    # Scaling the weights changes the margin loss, so there each μ is a choice of prior as well.
    n_priors = mu.size if loss == "margin" else eta.size

    rough = gibbs.survey(data, held_out, rhos / lam, 1 / eta[..., 0], loss, rng)
    lengths = np.log(np.outer(_LENGTHS, _RATIOS))
    risks = np.stack([np.interp(lengths, np.log(_LENGTHS), row) for row in rough])
    bounds = _kl_inverse(risks, (kl + np.log(n_priors) + log_term) / n)
    i, _, k = best = np.unravel_index(bounds.argmin(), bounds.shape)
    return _Choice(
        float(rhos[i]), float(1 / mu[best]), float(1 / _RATIOS[k]), float(kl[best]), n_priors
    )


def _kl_inverse(q: float | np.ndarray, budget: float | np.ndarray) -> np.ndarray:
    """Return the largest p with kl(q ‖ p) ≤ budget, rounded up. A NaN gives the trivial 1."""
    low, high = q, np.ones_like(q)
    for _ in range(40):
        p = (low + high) / 2
        too_far = rel_entr(q, p) + rel_entr(1 - q, 1 - p) > budget
        low, high = np.where(too_far, low, p), np.where(too_far, p, high)
    return high
