"""Stopping, history, progress and warnings, for every solver."""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import TqdmWarning

from .certificate import Bounds

_NOTABLE_ROUNDING = 0.01  # of the gap
_STALLED_GAP, _STALLED_PASSES = 0.1, 100  # More passes would not rescue such a fit.


class Monitor:
    """Follows one solve. A solver reports to ``record`` after each pass."""

    def __init__(self, tol: float, max_iter: int, verbose: bool) -> None:
        self.tol, self.max_iter = tol, max_iter
        self.history: list[tuple[float, float, float]] = []
        self.bounds = Bounds(np.inf, 0.0, 0.0)
        self.has_stopped = False
        self._crossed = False  # whether D has passed P
        self._began = time.perf_counter()
        self._bar = None
        if verbose:
            with warnings.catch_warnings(action="ignore", category=TqdmWarning):
                from tqdm.auto import tqdm  # Without ipywidgets this warns, and draws text.
            self._bar = tqdm(desc="Fitting", unit=" passes")

    def would_stop(self, bounds: Bounds) -> bool:
        """Return whether recording these bounds would end the solve."""
        return len(self.history) + 1 >= self.max_iter or bounds.gap <= self.tol * bounds.primal

    def record(self, bounds: Bounds) -> bool:
        """Note a pass's bounds on the optimum, and return whether to stop."""
        if not np.isfinite(bounds).all():
            raise ValueError(
                "Precision was lost: the objective overflowed. Scale the features or the sample "
                "weights down, or raise lam."
            )
        self.has_stopped = self.would_stop(bounds)
        if bounds.gap < 0:  # Exact arithmetic rules this out, so no D of this solve is trusted.
            self._crossed, bounds = True, bounds._replace(dual=0.0)
            self.history = [(primal, 0.0, seconds) for primal, _, seconds in self.history]
        self.bounds = bounds
        self.history.append(
            (bounds.primal, max(bounds.dual, 0.0), time.perf_counter() - self._began)
        )
        if self._bar is not None:
            self._bar.set_postfix_str(f"gap={self._relative_gap:.1e}, tol={self.tol:g}", False)
            self._bar.update()
        return self.has_stopped

    def revise(self, audited: Bounds) -> None:
        """Let no earlier row claim more than an audit confirms: rounding may have misled it."""
        dual = max(audited.dual, 0.0)
        self.history = [(max(p, audited.primal), min(d, dual), t) for p, d, t in self.history]

    @property
    def _relative_gap(self) -> float:
        primal, gap = self.bounds.primal, self.bounds.gap
        return gap / primal if primal else float(gap > 0)

    def close(self) -> None:
        """Finish the progress bar."""
        if self._bar is not None:
            self._bar.close()

    def warn_if_short(self) -> None:
        """Warn if the solve stopped before the tolerance."""
        allowed = self.tol * self.bounds.primal
        if self.bounds.gap <= allowed and not self._crossed:
            return
        rounding = 2 * self.bounds.rounding  # It is in both bounds.
        if self._crossed or rounding > max(allowed, _NOTABLE_ROUNDING * self.bounds.gap):
            advice = (
                "Precision was lost to rounding. Centre and scale the features, compute any kernel "
                "of your own from those in float64, or raise lam or tol."
            )
        elif self._relative_gap > _STALLED_GAP and len(self.history) > _STALLED_PASSES:
            advice = "Scale the features or the kernel down, or raise lam."
        elif len(self.history) >= self.max_iter:
            advice = "Raise max_iter, tol or lam, or scale the features."
        else:
            advice = 'This solver can get no closer: use solver="auto", or raise tol.'
        warnings.warn(
            f"The fit stopped after {len(self.history)} passes with a relative duality gap of "
            f"{self._relative_gap:.2g}, above tol={self.tol:g}. {advice}",
            ConvergenceWarning,
            stacklevel=6,
        )
