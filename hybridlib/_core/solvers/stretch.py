"""On separable data the hinge's gap is mostly margins that fall just short of 1.

Weights that are scaled up a little then have a far lower P.
"""

import numpy as np

_STRETCHES = 1 + np.geomspace(1e-8, 1, 40)
_LEAST_SAVING = 0.1  # of the loss, for a stretch to be worth measuring


def stretch(losses: np.ndarray, sample_weight: np.ndarray, penalty: float) -> float:
    """Return a factor that should lower P, for weights with these hinges and this penalty, or 1."""
    c = sample_weight[losses > 0]
    margins = 1 - losses[losses > 0] / c
    forecast = _STRETCHES**2 * penalty + np.maximum(1 - np.outer(_STRETCHES, margins), 0) @ c
    is_worthwhile = penalty + losses.sum() - forecast.min() > _LEAST_SAVING * losses.sum()
    return _STRETCHES[forecast.argmin()] if is_worthwhile else 1.0
