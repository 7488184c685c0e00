"""Cutting planes for the hybrid loss on chains: a rival to the package's solvers.

The objective is `HybridTagger`'s, with the Hamming cost. Inference is written out here, so that
its calls can be counted and it shares no code with the package.

A convex loss lies above each of its tangent planes. The method keeps bundles of them, minimises the
penalty plus each bundle's highest plane (the master problem), and asks inference for new planes
there. A plane of the hinge is a labelling. A plane of the log loss is a set of marginals.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

__all__ = ["Objective", "Round", "cutting_planes", "forward_backward", "viterbi"]

_MASTER_SHARE = 0.02  # of the last gap, to which the master problem is solved
_MOST_SWEEPS = 20_000  # of one master problem. Stopping early only weakens the lower bound.
_PATIENCE = 10  # rounds for which a plane may go unused


def forward_backward(S: np.ndarray, A: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return ln Z, the tokens' marginals and the expected transitions, for scores S and A."""
    forward, backward = S.copy(), np.zeros_like(S)
    for t in range(1, len(S)):
        forward[t] += np.logaddexp.reduce(forward[t - 1, :, None] + A, axis=0)
        backward[-t - 1] = np.logaddexp.reduce(A + S[-t] + backward[-t], axis=1)
    log_z = np.logaddexp.reduce(forward[-1])
    edges = forward[:-1, :, None] + A + (S + backward)[1:, None]
    return log_z, np.exp(forward + backward - log_z), np.exp(edges - log_z).sum(axis=0)


def viterbi(S: np.ndarray, A: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the highest score, and its labelling's one-hot tokens and transition counts."""
    ahead = S.copy()
    for t in range(len(S) - 2, -1, -1):
        ahead[t] += (A + ahead[t + 1]).max(axis=1)
    path = [ahead[0].argmax()]
    for row in ahead[1:]:
        path.append((A[path[-1]] + row).argmax())
    tokens = np.eye(len(A))[path]
    return ahead[0].max(), tokens, tokens[:-1].T @ tokens[1:]


class Objective:
    """P(w), for sequences of dense features X with labels y from 0 upwards, and no intercept.

    w is a flat table with a column for each label: a row for each feature, then the transitions.
    A *term* is one example's log loss or its hinge, and evaluating one is a call to inference.
    """

    def __init__(
        self, X: Sequence[np.ndarray], y: Sequence[np.ndarray], alpha: float, lam: float
    ) -> None:
        self.lam, self.calls = lam, 0
        self._n_labels = np.concatenate(y).max() + 1
        self.size = (X[0].shape[1] + self._n_labels) * self._n_labels
        self.terms = [
            (x, np.eye(self._n_labels)[labels], is_hinge, weight)
            for x, labels in zip(X, y)
            for is_hinge, weight in ((False, alpha), (True, 1 - alpha))
            if weight > 0
        ]

    def unpack(self, w: np.ndarray) -> list[np.ndarray]:
        """Return the features' weights and the transitions'."""
        return np.split(w.reshape(-1, self._n_labels), [-self._n_labels])

    def tangent(self, term: int, w: np.ndarray) -> tuple[float, np.ndarray]:
        """Return a term's value and slope at w."""
        (x, truth, is_hinge, weight), (W, A) = self.terms[term], self.unpack(w)
        S, true_moves = x @ W, truth[:-1].T @ truth[1:]
        top, tokens, moves = viterbi(S + 1 - truth, A) if is_hinge else forward_backward(S, A)
        self.calls += 1
        slope = np.vstack([x.T @ (tokens - truth), moves - true_moves]).ravel()
        return weight * (top - np.vdot(S, truth) - np.vdot(A, true_moves)), weight * slope

    def __call__(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        """Return P and its gradient, or a subgradient."""
        values, slopes = zip(*(self.tangent(term, w) for term in range(len(self.terms))))
        return self.lam / 2 * w @ w + sum(values), self.lam * w + sum(slopes)


class Round(NamedTuple):
    """Where the method stands. The optimum lies between `dual` and `primal`."""

    calls: int
    primal: float
    dual: float
    weights: np.ndarray  # the best so far, whose objective is `primal`
    planes: int  # in use, in the fullest bundle


def cutting_planes(
    objective: Objective, shared: bool = False, stride: float = 1.0
) -> Iterator[Round]:
    """Yield the state after each pass over the examples, without end.

    Each term has a bundle of its own or, if `shared`, their sum has one. New planes are taken
    `stride` of the way from the best weights so far to the master problem's: less than 1 damps the
    method's zigzag.
    """
    n_terms, lam = len(objective.terms), objective.lam
    master = _Master(1 if shared else n_terms, objective.size, lam)
    best = w = np.zeros(objective.size)
    primal = np.inf
    while True:
        tangents = [objective.tangent(term, w) for term in range(n_terms)]
        values, slopes = map(np.array, zip(*tangents))
        if (value := lam / 2 * w @ w + values.sum()) < primal:
            primal, best = value, w
        if shared:
            values, slopes = values.sum(keepdims=True), slopes.sum(axis=0, keepdims=True)
        master.add(slopes, values - slopes @ w)
        master.solve(_MASTER_SHARE * (primal - master.dual))
        yield Round(objective.calls, primal, master.dual, best, master.most_in_use())
        w = best + stride * (master.weights - best)


class _Master:
    """The master problem's dual: share one unit of mass among each bundle's planes.

    With masses m, slopes G and offsets b, w = -Gᵀm / λ, and m·b - λ‖w‖²/2 is a lower bound on P.
    Each bundle starts with the plane 0, since no loss is negative.
    """

    def __init__(self, n_bundles: int, size: int, lam: float) -> None:
        self.weights, self.dual, self._lam = np.zeros(size), 0.0, lam
        self._slopes, self._offsets = np.zeros((n_bundles, size)), np.zeros(n_bundles)
        self._bundles, self._gram = np.arange(n_bundles), np.zeros((n_bundles, n_bundles))
        self._masses, self._idle = np.ones(n_bundles), np.zeros(n_bundles)

    def add(self, slopes: np.ndarray, offsets: np.ndarray) -> None:
        """Give each bundle a plane with no mass, and drop the planes that have long had none."""
        kept, n = self._idle < _PATIENCE, len(slopes)
        self._slopes = np.vstack([self._slopes[kept], slopes])
        products = self._slopes @ slopes.T / self._lam
        self._gram = np.block([[self._gram[np.ix_(kept, kept)], products[:-n]], [products.T]])
        self._offsets = np.append(self._offsets[kept], offsets)
        self._bundles = np.append(self._bundles[kept], np.arange(n))
        self._masses = np.append(self._masses[kept], np.zeros(n))
        self._idle = np.append(self._idle[kept], np.zeros(n))

    def solve(self, gap: float) -> None:
        """Solve to within this gap, starting from the last masses."""
        heights = self._offsets - self._gram @ self._masses
        members = np.argsort(self._bundles, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(self._bundles)))
        _shift_masses(self._gram, heights, self._masses, members, starts, gap)
        self._idle = np.where(self._masses > 0, 0, self._idle + 1)
        self.weights = -self._masses @ self._slopes / self._lam
        penalty = self._lam / 2 * self.weights @ self.weights
        self.dual = float(self._masses @ self._offsets - penalty)

    def most_in_use(self) -> int:
        return int(np.bincount(self._bundles[self._masses > 0]).max())


@njit
def _shift_masses(
    gram: np.ndarray,
    heights: np.ndarray,
    masses: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    gap: float,
) -> None:
    """In each bundle in turn, move mass to the highest plane from the one that gains the most."""
    for _ in range(_MOST_SWEEPS):
        found = 0.0
        for bundle in range(len(starts) - 1):
            planes = members[starts[bundle] : starts[bundle + 1]]
            up = planes[heights[planes].argmax()]
            for j in planes:
                found += masses[j] * (heights[up] - heights[j])
            down, amount = _best_shift(gram, heights, masses, planes, up)
            if amount > 0:
                masses[up] += amount
                masses[down] -= amount
                for j in range(len(heights)):
                    heights[j] -= amount * (gram[up, j] - gram[down, j])
        if found <= gap:
            return


@njit
def _best_shift(
    gram: np.ndarray, heights: np.ndarray, masses: np.ndarray, planes: np.ndarray, up: int
) -> tuple[int, float]:
    """Return the plane whose mass gains the most by moving to `up`, and how much should move."""
    down, amount, most = up, 0.0, 0.0
    for j in planes:
        lead = heights[up] - heights[j]
        if lead > 0 and masses[j] > 0:
            curvature = gram[up, up] + gram[j, j] - 2 * gram[up, j]
            step = masses[j] if lead >= curvature * masses[j] else lead / curvature
            gain = step * (lead - curvature * step / 2)
            if gain > most:
                down, amount, most = j, step, gain
    return down, amount
