"""When minimising the expected hybrid loss picks a most probable class.

Everything here concerns one input with the label distribution ``D``, scores that are free to take
any value, and the 0/1 cost. It does not carry over to linear or chain-factored scores, nor to the
Hamming cost. The proofs are in ``notebooks/05_threshold.ipynb``.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from hybridlib._input.parameters import as_alpha

__all__ = ["is_consistent", "minimizer", "threshold"]

# The answers jump at ties and at the threshold, so rounding error must not decide the side.
_TIE = 1e-12


def threshold(D: ArrayLike) -> float:
    """Return the weight of the log loss above which the hybrid loss is consistent for ``D``.

    With D₁ > D₂ ≥ … and Sᵣ = D₁ + … + Dᵣ, the threshold is::

        τ = max(0, 1 − min {(r D₁ − Sᵣ) / (r − 1 − r D₁) : r − 1 − r D₁ > 0})

    If n classes tie for the top it is 1 − n (D₁ − Dₙ₊₁), and if all of them do it is 0.
    Probabilities within 1e-12 of each other count as tied.

    Parameters
    ----------
    D : array-like of shape (n_classes,)
        The probability of each class, in any order.

    Returns
    -------
    float
        τ, in [0, 1). It is 0 whenever a class has probability ½ or more.

    Examples
    --------
    >>> round(threshold([0.4, 0.3, 0.3]), 6)
    0.75
    """
    ranked = np.sort(_distribution(D))[::-1]
    top, n_top = ranked[0], _on_top(ranked).sum()
    if n_top == len(ranked):
        return 0.0
    if n_top > 1:
        slack = n_top * (top - ranked[n_top])
    else:
        r = np.arange(1, len(ranked) + 1)
        lead, room = np.cumsum(top - ranked), r - 1 - r * top
        slack = np.min(lead[room > 0] / room[room > 0], initial=1.0)
    return float(1 - slack) if slack < 1 - _TIE else 0.0


def is_consistent(D: ArrayLike, alpha: float) -> bool:
    """Tell whether every minimiser of the expected hybrid loss predicts a most probable class.

    That is so when ``alpha > threshold(D)``, and at ``alpha=0`` when one class has more than half
    of the probability or all classes are equally likely.

    Parameters
    ----------
    D : array-like of shape (n_classes,)
        The probability of each class, in any order.
    alpha : float
        The weight of the log loss, in [0, 1].

    Returns
    -------
    bool
        Whether every class with the top score has the top probability.

    Examples
    --------
    >>> is_consistent([0.4, 0.3, 0.3], 0.75), is_consistent([0.4, 0.3, 0.3], 0.76)
    (False, True)
    """
    D, alpha = _distribution(D), as_alpha(alpha)
    if alpha == 0:
        return bool(D.max() > 0.5 + _TIE or _on_top(D).all())
    tau = threshold(D)
    return tau == 0 or alpha == 1 or alpha > tau + _TIE


def minimizer(D: ArrayLike, alpha: float) -> np.ndarray:
    """Return the scores that minimise the expected hybrid loss under ``D``.

    Parameters
    ----------
    D : array-like of shape (n_classes,)
        The probability of each class, in any order.
    alpha : float
        The weight of the log loss, in [0, 1].

    Returns
    -------
    ndarray of shape (n_classes,)
        The scores in the order of ``D``, shifted so that the largest is 0. For ``alpha > 0`` they
        are unique, and a class of probability 0 gets ``-inf``. At ``alpha=0`` there may be many
        minimisers, and this is the one whose scores lie closest together. In general their softmax
        equals ``D`` only at ``alpha=1``.

    Examples
    --------
    >>> minimizer([0.1, 0.6, 0.3], 0)
    array([-1.,  0., -1.])
    """
    D, alpha = _distribution(D), as_alpha(alpha)
    ranked = np.sort(D)[::-1]
    if alpha == 0:
        return np.where(_on_top(D) | (ranked[0] <= 0.5 + _TIE), 0.0, -1.0)

    tails = np.append(np.cumsum(ranked[:0:-1])[::-1], 0.0)  # 1 − Sᵣ, without cancellation
    contested = _on_top(D).sum() > 1 or not is_consistent(D, alpha)
    margin = 0.0 if contested else _clipped_margin(ranked[0], tails, alpha)
    # α times the top class's softmax, which makes the softmax sum to one at this margin.
    top = np.max((alpha - tails) / (1 + np.arange(len(D)) * math.exp(-margin)))
    with np.errstate(divide="ignore"):
        scores = np.minimum(np.log(D) - np.log(top), -margin)
    scores[_on_top(D) | (contested & (scores > -_TIE))] = 0.0
    return scores


def _clipped_margin(top: float, tails: np.ndarray, alpha: float) -> float:
    """Return min(M, 1) for the minimiser's margin M, given that M is positive.

    While 0 < M < 1, α times the softmax is u for the top class and min(Dⱼ, t) for the others, so
    that M = ln(u / t).
    """
    u = (2 * top - 1) + alpha * (1 - top)
    rest = (1 - 2 * top) + alpha * top
    t = np.max((rest - tails[1:]) / np.arange(1, len(tails)), initial=0.0)
    return 1.0 if u >= math.e * t else math.log(max(u / t, 1.0))


def _on_top(D: np.ndarray) -> np.ndarray:
    return D.max() - D <= _TIE


def _distribution(D: ArrayLike) -> np.ndarray:
    """Check that D is a distribution, and remove the rounding error from its sum."""
    try:
        values = np.asarray(D)
        if values.dtype.kind not in "biufO":
            raise TypeError(f"it holds values of type {values.dtype}")
        values = values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"D must be a list of probabilities, but {error}.") from None
    if values.ndim != 1 or not values.size:
        raise ValueError(f"D must hold one probability per class, but has shape {values.shape}.")
    if (bad := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
        raise ValueError(f"D[{bad[0]}] is {values[bad[0]]}, which is not a probability.")
    total = math.fsum(values)
    if abs(total - 1) > 1e-6:
        raise ValueError(f"D must sum to 1, but sums to {total:.8g}. Divide counts by their sum.")
    return values / total
