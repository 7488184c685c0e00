"""How the notebooks compare losses: one search for λ, one paired interval, one rule for a verdict.

Every α gets the same search, on training data alone and at the tolerance of the final fit. λ takes
the values ..., 10, 3, 1, 0.3, ... The search tries all those of a first range, and then goes on
past each end for as long as the held-out score rises there. So the best λ has a worse one on either
side, or else the score is flat.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hybridlib.selection import hybrid_path

__all__ = ["advantage", "beats_both", "climb", "interval", "overall", "search"]

FLAT = 2e-4  # A step that gains less than this, in accuracy or F1, does not count as a rise.
RESAMPLES = 2000


def climb(evaluate: Callable[[list[float]], Iterable[float]], lams: Sequence[float]) -> pd.Series:
    """Return the score of each λ tried, largest λ first, so that `idxmax` breaks ties its way.

    `evaluate` scores a list of λ, and `lams` holds the two ends of the first range.
    """
    low, high = sorted(round(2 * np.log10(lam)) for lam in lams)
    steps = range(low, high + 1)
    scores = dict(zip(steps, evaluate([_lam(step) for step in steps])))
    for end, outward in ((high, 1), (low, -1)):
        while scores[end] > scores[end - outward] + FLAT:
            end += outward
            (scores[end],) = evaluate([_lam(end)])
    return pd.Series({_lam(step): scores[step] for step in sorted(scores, reverse=True)})


def _lam(step: int) -> float:
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def search(
    model: Any, X: Any, y: Any, cv: Any, lams: Sequence[float], scoring: Any = None
) -> pd.Series:
    """`climb` the mean held-out score of one of hybridlib's estimators, at its own α and `tol`."""

    def evaluate(grid: list[float]) -> np.ndarray:
        return hybrid_path(model, X, y, [model.alpha], grid, cv, scoring=scoring).scores[0].mean(1)

    return climb(evaluate, lams)


def interval(counts: Any) -> np.ndarray:
    """Return a score in percent, and the ends of its 95% bootstrap interval.

    `counts[run, example]` holds a numerator and a denominator, such as a test sentence's right
    tags and all its tags. A run's score is the ratio of their sums, and runs are averaged.
    """
    return _summarise(_resample(counts))


def advantage(first: Any, second: Any) -> np.ndarray:
    """As `interval`, for the first score less the second. Both get the same resamples."""
    return _summarise(_resample(first) - _resample(second))


def _resample(counts: Any) -> np.ndarray:
    """Score the test set itself, and then each resample of it."""
    counts = np.array(list(counts), dtype=float)
    n = counts.shape[1]
    weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    totals = np.vstack([np.ones(n), weights]) @ counts
    return 100 * np.mean(totals[..., 0] / totals[..., 1], axis=0)


def _summarise(scores: np.ndarray) -> np.ndarray:
    return np.array([scores[0], *np.percentile(scores[1:], [2.5, 97.5])])


def beats_both(*advantages: Sequence[float]) -> str:
    """Judge a hybrid by its (gain, low, high) over each end: it must lead both beyond the noise."""
    if all(low > 0 for _, low, _ in advantages):
        return "holds"
    return "fails" if any(high < 0 for *_, high in advantages) else "undecided"


def overall(verdicts: Iterable[str]) -> str:
    """Join the verdicts on one claim in several settings."""
    found = set(verdicts)
    if "holds" in found:
        return "holds" if len(found) == 1 else "holds in part"
    return "fails" if "fails" in found else "undecided"
