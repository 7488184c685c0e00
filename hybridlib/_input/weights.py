"""Checking sample weights. `metrics` needs this, so it loads no Numba."""

import numpy as np
from numpy.typing import ArrayLike


def as_weights(sample_weight: ArrayLike | None, n: int | None, unit: str) -> np.ndarray:
    """Return one finite, non-negative weight for each of n examples, or of any number for None."""
    if sample_weight is None:
        return np.ones(n or 0)
    if np.ma.isMaskedArray(sample_weight) and np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight has masked values. Fill them in first.")
    expected = f"sample_weight must hold one number for each {unit}"
    try:
        weights = np.asarray(sample_weight)
        if weights.dtype.kind not in "biufO":
            raise ValueError(f"it has dtype {weights.dtype}")
        weights = weights.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{expected}: {error}") from None
    n = weights.size if n is None else n
    if weights.shape not in ((), (n,)):
        raise ValueError(f"{expected}; got shape {weights.shape} for {n} {unit}s.")
    weights = np.full(n, weights)
    for i in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0))):
        raise ValueError(
            f"sample_weight must be finite and not negative; {unit} {i} has {weights[i]}."
        )
    if n and not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to train on.")
    return weights
