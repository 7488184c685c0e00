"""The slides' one-dimensional problem: maximise -as² - bs + H(s). Their Δ is our s."""

import numpy as np

from ...numerics.jit import inlined
from ...structures.regions import DOWN, UP

# The logs of what no shift can take from a cell, and from its row's sum. UP then holds that plus s,
# and DOWN that plus `left` = limit - s.
KEPT = np.dtype([("mu", float), ("before", float)])
TOP = 0  # A region's first bag has both cells in one row, so its `before` does not change.
_MOST_STEPS = 60
_ACCURACY = 0.02  # of the violation, which the slope must fall below
_LONGEST_STRIDE = 4  # in z, beyond the slope's own size


@inlined
def log_add(x: float, y: float) -> tuple[float, float]:
    """Return log(eˣ + eʸ), and eʸ's share of the sum."""
    ratio = np.exp(-abs(x - y))
    return max(x, y) + np.log1p(ratio), (1.0 if y > x else ratio) / (1 + ratio)


@inlined
def log_subtract(x: float, y: float) -> float:
    return x + np.log(-np.expm1(y - x)) if x > y else -np.inf


@inlined
def _entropy_slope(kept: np.ndarray, log_s: float, log_left: float) -> tuple[float, float, float]:
    """Return dH/ds = Σ log(μ / before) at DOWN less that at UP, and its derivative in each log."""
    slope, by_s, by_left = 0.0, 0.0, 0.0
    for n in range(len(kept)):
        up, up_share = log_add(kept[n, UP].mu, log_s)
        down, down_share = log_add(kept[n, DOWN].mu, log_left)
        slope, by_s, by_left = slope + (down - up), by_s - up_share, by_left + down_share
        if n > TOP:
            up, up_share = log_add(kept[n, UP].before, log_s)
            down, down_share = log_add(kept[n, DOWN].before, log_left)
            slope, by_s, by_left = slope - (down - up), by_s + up_share, by_left - down_share
    return slope, by_s, by_left


@inlined
def line_search(
    kept: np.ndarray, log_limit: float, a: float, b: float, violation: float
) -> tuple[float, float]:
    """Solve dH/ds - 2as - b = 0 by Newton and bisection. Return log s and log(limit - s).

    The variable is z = logit(s / limit), which is precise at both ends. At s = 0 the slope is
    ``violation``.
    """
    least_up, limit = kept[TOP, UP].mu, np.exp(log_limit)
    for n in range(TOP + 1, len(kept)):
        least_up = min(least_up, kept[n, UP].mu)
    # Start from the lesser of two answers: without the quadratic term, and without the entropy.
    # In one bag the first is s / (limit - s) = μ(up) (exp(violation) - 1) / (μ(up) + limit).
    z = log_subtract(violation, 0.0) + least_up - log_add(least_up, log_limit)[0]
    if violation < 2 * a * limit:
        z = min(z, np.log(violation / (2 * a * limit - violation)))
    low, high, log_s, log_left = -np.inf, np.inf, -np.inf, log_limit
    for _ in range(_MOST_STEPS):
        softplus, fraction = log_add(0.0, z)  # s = fraction · limit
        log_s, log_left = log_limit + z - softplus, log_limit - softplus
        slope, by_s, by_left = _entropy_slope(kept, log_s, log_left)
        slope -= 2 * a * limit * fraction + b
        if abs(slope) < _ACCURACY * min(violation, 1.0):
            break
        low, high = (z, high) if slope > 0 else (low, z)
        bend = (2 * a * limit * fraction - by_s) * (1 - fraction) + by_left * fraction  # -dslope/dz
        z += slope / max(bend, abs(slope) / (abs(slope) + _LONGEST_STRIDE))
        if not low < z < high:
            z = (low + high) / 2
    return log_s, log_left
