"""Stopping, history, progress and warnings, for every solver."""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import TqdmWarning


class Monitor:
    """Follows one solve. A solver reports to ``record`` after each pass."""

    def __init__(self, tol: float, max_iter: int, verbose: bool, tokens: float) -> None:
        """``tokens`` is the weighted count of scores that the losses are differences of."""
        self.tol, self.max_iter, self._tokens = tol, max_iter, tokens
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

    def _gap(self, primal: float, dual: float) -> float:
        """Return P - D, but never less than their rounding. D above P is rounding too."""
        return float(max(abs(primal - max(dual, 0.0)), 1e-14 * primal, 1e-15 * self._tokens))

    def would_stop(self, primal: float, dual: float) -> bool:
        """Return whether recording these bounds would end the solve."""
        last = len(self.history) + 1 >= self.max_iter
        return last or self._gap(primal, dual) <= self.tol * primal

    def record(self, primal: float, dual: float) -> bool:
        """Note a pass's bounds on the optimum, and return whether to stop."""
        if not np.isfinite(primal - dual):
            raise ValueError(
                "The objective overflowed. Scale the features or the sample weights down, "
                "or raise lam."
            )
        self.primal = max(float(primal), 0.0)
        self.gap = self._gap(self.primal, dual)
        self.history.append(
            (self.primal, self.primal - self.gap, time.perf_counter() - self._began)
        )
        if self._bar is not None:
            self._bar.set_postfix_str(f"gap={self._relative_gap:.1e}, tol={self.tol:g}", False)
            self._bar.update()
        return self.converged or len(self.history) >= self.max_iter

    @property
    def passes_left(self) -> float:
        """How many passes like the latest would reach just below ``tol``: infinity if unknown."""
        gaps = [primal - dual for primal, dual, _ in self.history[-2:]]
        if len(gaps) < 2 or not 0 < gaps[1] < gaps[0] or not self.tol:
            return np.inf
        return float(np.log(1.15 * self._relative_gap / self.tol) / np.log(gaps[0] / gaps[1]))

    @property
    def _relative_gap(self) -> float:
        return self.gap / self.primal if self.primal else float(self.gap > 0)

    def close(self) -> None:
        """Finish the progress bar."""
        if self._bar is not None:
            self._bar.close()

    def warn_if_short(self) -> None:
        """Warn if the solve stopped before the tolerance."""
        if self.converged:
            return
        if self._relative_gap > 0.1 and len(self.history) > 100:
            advice = "Scale the features or the kernel down, or raise lam."
        elif len(self.history) >= self.max_iter:
            advice = "Raise max_iter, tol or lam, or scale the features."
        else:
            advice = 'This solver can get no closer: use solver="auto", or raise tol.'
        warnings.warn(
            f"The fit stopped after {len(self.history)} passes with a relative duality gap of "
            f"{self._relative_gap:.2g}, above tol={self.tol:g}. {advice}",
            ConvergenceWarning,
            stacklevel=5,
        )
