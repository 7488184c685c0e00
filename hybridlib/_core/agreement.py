"""Inference on a `Relaxation`: with the scores fixed, find the δ that gives the least bound

    log Z ≤ 1/M Σ_m [log Z_m + ‖δ_m‖² / 2η].

As in ``decoding``, S has a row for each node of the batch, and B, if any, one for each clique.
"""

import warnings
from collections import deque
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .local_search import LocalSearch
from .relaxation import STIFFNESS, Relaxation
from .structures import decoding

_TOLERANCE = 1e-6  # how far a bound may be above the least, for each node
_MAX_STEPS = 1000
_ROUGH_TOLERANCE, _ROUGH_STEPS = 1e-3, 15  # the same, for labels that a search will improve
# The range of a clique's scores when labels are proposed. Less blurs them, and more takes longer.
_SPREAD = 8.0
_MEMORY = 4  # of L-BFGS, in steps; more saves next to none


class _Point(NamedTuple):
    """Some δ = ties @ u, and what the copies make of it."""

    u: np.ndarray
    gradient: np.ndarray
    marginals: np.ndarray  # of each of the pieces' nodes
    value: np.ndarray  # M times each example's bound


class _Step(NamedTuple):
    """What L-BFGS remembers."""

    move: np.ndarray  # of u
    change: np.ndarray  # of the gradient
    inverse: np.ndarray  # of their product in each example, or 0 if that stood still


class Agreement:
    """L-BFGS on u. Each example takes its own steps, so none depends on the rest of its batch."""

    def __init__(
        self, relaxation: Relaxation, S: np.ndarray, A: np.ndarray, B: np.ndarray | None
    ) -> None:
        self._relaxation, self._A = relaxation, A
        self._S, self._B = S[relaxation.nodes], None if B is None else B[relaxation.cliques]
        self._n_examples = len(relaxation.n_copies)

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of the copies' marginals, and each example's bound on log Z."""
        point, unsettled = self._minimise(_TOLERANCE, _MAX_STEPS)
        if unsettled.any():
            warnings.warn(
                f"Relaxed inference on example {unsettled.argmax()} stopped after {_MAX_STEPS} "
                "steps, before its copies had settled. Its probabilities are rougher than usual. "
                "Scale the features down, or refit with a larger lam or max_width.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self._relaxation.means @ point.marginals, point.value / self._relaxation.n_copies

    def proposals(self) -> np.ndarray:
        """Return labellings of the batch: each node's likeliest label, and then each copy's best.

        An example that has run out of copies repeats the first of these.
        """
        relaxation, point = self._relaxation, self._minimise(_ROUGH_TOLERANCE, _ROUGH_STEPS)[0]
        likeliest = (relaxation.means @ point.marginals).argmax(axis=1)
        labels = np.tile(likeliest, (1 + relaxation.n_copies.max(), 1))
        best = decoding.best(relaxation.structure, self._tilted(point.u), self._A, self._B)[0]
        labels[1 + relaxation.copies, relaxation.nodes] = best
        return labels

    def settle(self, u: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Improve on a u. Return it, and how far M times each bound may be above the least."""
        point = self._minimise(tolerance, _MAX_STEPS, u)[0]
        return point.u, self._gaps(point)

    def _gaps(self, point: _Point) -> np.ndarray:
        return STIFFNESS / 2 * self._dot(point.gradient, point.gradient)  # by strong convexity

    def _minimise(
        self, tolerance: float, max_steps: int, u: np.ndarray | None = None
    ) -> tuple[_Point, np.ndarray]:
        """Return the last point, and a mask of the examples that had not settled."""
        relaxation = self._relaxation
        point = self._at(np.zeros((len(relaxation.tied), self._S.shape[1])) if u is None else u)
        allowed = tolerance * np.bincount(relaxation.owners, minlength=self._n_examples)
        owners = relaxation.tie_owners, relaxation.tie_owners, relaxation.owners, slice(None)
        lengths, history = np.ones(self._n_examples), deque[_Step](maxlen=_MEMORY)
        for _ in range(max_steps):
            unsettled = (self._gaps(point) > allowed) & (point.value > -np.inf)
            if not unsettled.any():
                break
            move = self._scaled(np.where(unsettled, lengths, 0), self._direction(point, history))
            trial = self._at(point.u + move)
            change = trial.gradient - point.gradient
            curvature = self._dot(move, change)
            history.append(_Step(move, change, 1 / np.where(curvature > 0, curvature, np.inf)))
            # The slope still tells of progress when the values have drowned in rounding.
            fell = (trial.value < point.value) | (self._dot(move, trial.gradient) <= 0)
            for new, old, owner in zip(trial, point, owners):
                new[~fell[owner]] = old[~fell[owner]]
            point, lengths = trial, np.where(fell, np.minimum(2 * lengths, 1), lengths / 2)
        return point, unsettled

    def _direction(self, point: _Point, history: deque[_Step]) -> np.ndarray:
        """The two-loop recursion, about the curvature that each node would have alone."""
        direction, shares = -point.gradient, []
        for move, change, inverse in reversed(history):
            shares.append(inverse * self._dot(move, direction))
            direction -= self._scaled(shares[-1], change)
        mean = (self._relaxation.means @ point.marginals)[self._relaxation.tied]
        curvature = mean * (1 - mean) + 1 / STIFFNESS
        direction /= curvature
        direction -= direction.mean(axis=1, keepdims=True)  # Lifting every label gains nothing.
        if history:
            _, change, inverse = history[-1]
            excess = inverse * self._dot(change, change / curvature)
            direction = self._scaled(1 / np.where(excess > 0, excess, 1), direction)
        for move, change, inverse in history:
            direction += self._scaled(shares.pop() - inverse * self._dot(change, direction), move)
        return direction

    def _at(self, u: np.ndarray) -> _Point:
        structure, ties = self._relaxation.structure, self._relaxation.ties
        marginals, log_z = decoding.marginals(structure, self._tilted(u), self._A, self._B)
        value = np.bincount(self._relaxation.examples, log_z, self._n_examples)
        value += self._dot(u, u) / (2 * STIFFNESS)
        return _Point(u, ties.T @ marginals + u / STIFFNESS, marginals, value)

    def _tilted(self, u: np.ndarray) -> np.ndarray:
        return self._S + self._relaxation.ties @ u

    def _dot(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        products = np.einsum("ij,ij->i", u, v)
        return np.bincount(self._relaxation.tie_owners, products, self._n_examples)

    def _scaled(self, factors: np.ndarray, u: np.ndarray) -> np.ndarray:
        return factors[self._relaxation.tie_owners, None] * u


def best_labels(
    relaxation: Relaxation, S: np.ndarray, A: np.ndarray, B: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return labels that no change of one node improves, and the examples where they score -inf.

    The best labelling is the same at any scale of f, but the copies' proposals are not. So each
    example's f is first brought to one scale, at which they are good.
    """
    cliques, owners = relaxation.whole_cliques(), np.zeros(len(S), np.int64)
    owners[relaxation.nodes] = relaxation.owners
    tables = A.reshape(1, -1) if B is None else B
    if B is None:
        unit = _units(tables, np.zeros(1, np.int64), 1)
        agreement = Agreement(relaxation, S / unit, A / unit, None)
    else:
        homes = owners[cliques[:, 0]]
        units = _units(tables, homes, len(relaxation.n_copies))
        agreement = Agreement(relaxation, S / units[owners], A, B / units[homes])
    search = LocalSearch(S, tables, cliques)
    labels = search.best(agreement.proposals())
    return labels, owners[search.forbidden(labels)]


def _units(tables: np.ndarray, owners: np.ndarray, n_examples: int) -> np.ndarray:
    """Return a column of divisors that make each example's tables span `_SPREAD` on average."""
    lowest = tables.min(axis=1, where=tables > -np.inf, initial=np.inf)
    spreads = np.maximum(tables.max(axis=1) - lowest, 0)
    counts = np.bincount(owners, minlength=n_examples).clip(1)
    means = np.bincount(owners, spreads, n_examples) / counts
    return np.where(means > 0, means / _SPREAD, 1)[:, None]
