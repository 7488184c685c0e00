"""Stopping, history, progress and warnings, for every solver."""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import TqdmWarning

# P and D are sums of rounded terms, so no smaller relative gap is ever claimed.
_ROUNDING = 1e-14


class Monitor:
    """Follows one solve. A solver reports to ``record`` after each pass."""

    def __init__(self, tol: float, max_iter: int, verbose: bool) -> None:
        self.tol, self.max_iter = tol, max_iter
        self.history: list[tuple[float, float, float]] = []
        self.primal = self.gap = np.inf
        self._began = time.perf_counter()
        self._bar = None
        if verbose:
            with warnings.catch_warnings(action="ignore", category=TqdmWarning):
                from tqdm.auto import tqdm  # Without ipywidgets this warns, and draws text.
            self._bar = tqdm(desc="Fitting", unit=" passes")

    @property
    def converged(self) -> bool:
        """Whether the relative gap is within the tolerance."""
        return self.gap <= self.tol * self.primal

    def record(self, primal: float, dual: float) -> bool:
        """Note a pass's bounds on the optimum, and return whether to stop."""
        if not np.isfinite(primal - dual):
            raise ValueError(
                "The objective overflowed. Scale the features or the sample weights down, "
                "or raise lam."
            )
        self.primal = max(float(primal), 0.0)
        self.gap = max(self.primal - max(float(dual), 0.0), _ROUNDING * self.primal)
        self.history.append(
            (self.primal, self.primal - self.gap, time.perf_counter() - self._began)
        )
        if self._bar is not None:
            self._bar.set_postfix_str(f"gap={self._relative_gap:.1e}, tol={self.tol:g}", False)
            self._bar.update()
        return self.converged or len(self.history) >= self.max_iter

    @property
    def _relative_gap(self) -> float:
        return self.gap / self.primal if self.primal else 0.0

    def close(self) -> None:
        """Finish the progress bar."""
        if self._bar is not None:
            self._bar.close()

    def warn_if_short(self) -> None:
        """Warn if the solve stopped before the tolerance."""
        if self.converged:
            return
        first = "Raise max_iter" if len(self.history) >= self.max_iter else 'Use solver="auto"'
        warnings.warn(
            f"The fit stopped after {len(self.history)} passes with a relative duality gap of "
            f"{self._relative_gap:.2g}, above tol={self.tol:g}. {first}, raise tol or lam, or "
            "scale the features.",
            ConvergenceWarning,
            stacklevel=5,
        )
