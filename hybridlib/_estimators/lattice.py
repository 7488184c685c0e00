"""A batch of score tables under constraints and pinned labels, and what can be decoded from it."""

import reprlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.structures import decoding
from .._core.structures.chain import Chains
from .._core.structures.chain.nbest import nbest
from .._input.labels import label_indices
from .._input.sequences import Layout
from .constraints import Forbidden


class Lattice:
    """Scores for every labelling of some sequences, with -inf on whatever is ruled out.

    It takes ownership of `scores`.
    """

    def __init__(
        self, scores: np.ndarray, starts: np.ndarray, transitions: Any, forbidden: Forbidden
    ) -> None:
        transitions = np.array(transitions, dtype=np.float64, order="C")
        # Users may edit the fitted arrays, and compiled code would read past a short one.
        if not transitions.shape == forbidden.pairs.shape == (scores.shape[1],) * 2:
            raise ValueError("The shapes of transitions_ and the weights must match classes_.")
        if not (transitions < np.inf).all():
            raise ValueError("transitions_ holds NaN or +inf.")
        transitions[forbidden.pairs] = -np.inf
        scores[np.ix_(starts[:-1][np.diff(starts) > 0], forbidden.first)] = -np.inf
        self.scores, self.starts, self.transitions = scores, starts, transitions
        self.layout, self.structure = Layout(starts), Chains(starts, len(transitions))

    def pin(self, known: Any, classes: np.ndarray) -> None:
        """Rule out every label but the known one, wherever there is one."""
        labels = self.layout.align(known, "known", optional=True)
        tokens = [t for t, label in enumerate(labels) if label is not None]
        pinned = label_indices(
            [labels[t] if np.isscalar(labels[t]) else None for t in tokens], classes
        )
        if (pinned < 0).any():
            token = tokens[pinned.argmin()]
            raise ValueError(
                f"known has {reprlib.repr(labels[token])} at {self.layout.place(token)}, which is "
                "not one of classes_. Mark a free position with None."
            )
        kept = self.scores[tokens, pinned]
        self.scores[tokens] = -np.inf
        self.scores[tokens, pinned] = kept

    def best(self) -> np.ndarray:
        """Return each token's label in the best labelling of its sequence."""
        labels, totals = decoding.best(self.structure, self.scores, self.transitions)
        _require_a_labelling(totals)
        return labels

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each token's distribution over labels, and each sequence's log-partition."""
        table, log_partitions = decoding.marginals(self.structure, self.scores, self.transitions)
        _require_a_labelling(log_partitions)
        return table, log_partitions

    def nbest(self, n: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each sequence's n best labellings, and their probabilities."""
        log_partitions = self._centre()
        for (start, end), log_z in zip(pairwise(self.starts), log_partitions, strict=True):
            paths, totals = nbest(self.scores[start:end], self.transitions, n)
            yield paths, np.exp(np.minimum(totals - log_z, 0))

    def log_probability(self, labels: np.ndarray) -> np.ndarray:
        """Return the log-probability of each sequence's labels, where -1 is an impossible one."""
        log_partitions = self._centre()
        self.scores[labels < 0] = -np.inf
        totals = decoding.scores(self.structure, self.scores, self.transitions, labels.clip(0))
        return np.minimum(totals - log_partitions, 0)

    def _centre(self) -> np.ndarray:
        """Shift the best labelling's token scores to 0, and return the log-partitions.

        No probability changes, but one huge score no longer swamps the others in a total.
        """
        self.scores -= np.take_along_axis(self.scores, self.best()[:, None], axis=1)
        return self.marginals()[1]


def _require_a_labelling(totals: np.ndarray) -> None:
    if np.isneginf(totals).any():
        raise ValueError(
            f"The constraints forbid every labelling of sequence {totals.argmin()} that agrees "
            "with its known labels, if it has any."
        )
