"""A batch of score tables under constraints and pinned labels, and what can be decoded from it."""

import copy
import reprlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.structures import decoding
from .._core.structures.chain.nbest import nbest
from .._core.structures.protocol import Structure
from .._input.labels import label_indices
from .._input.sequences import Layout
from .temperature import LogLikelihood


class Lattice:
    """Scores for every labelling of some examples, with -inf on whatever is ruled out.

    It takes ownership of the tables. `cliques` holds the cliques' own scores, if they have any.
    Only probabilities use `temperature`, so that not even its rounding can change a prediction.
    """

    temperature = 1.0

    def __init__(
        self,
        structure: Structure,
        layout: Layout,
        scores: np.ndarray,
        transitions: np.ndarray,
        cliques: np.ndarray | None = None,
    ) -> None:
        self.structure, self.layout, self.starts = structure, layout, layout.starts
        self.scores, self.transitions, self.cliques = scores, transitions, cliques

    def pin(self, known: Any, classes: np.ndarray) -> None:
        """Rule out every label but the known ones, wherever there are any."""
        tokens, labels, _, place = self.layout.labelled(known, "known")
        pinned = label_indices([label if np.isscalar(label) else None for label in labels], classes)
        if (pinned < 0).any():
            i = int(pinned.argmin())
            raise ValueError(
                f"known has {reprlib.repr(labels[i])} at {place(i)}, which is "
                "not one of classes_. Mark a free position with None."
            )
        self._keep_only(tokens, pinned)

    def best(self) -> np.ndarray:
        """Return each token's label in the best labelling of its sequence."""
        labels, totals = decoding.best(self.structure, self.scores, self.transitions, self.cliques)
        self._require_a_labelling(totals)
        return labels

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each token's distribution over labels, and each sequence's log-partition."""
        table, log_partitions = self._sum(self.temperature)
        self._require_a_labelling(log_partitions)
        return table, log_partitions

    def nbest(self, n: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each chain's n best labellings, and their probabilities."""
        self._centre()
        log_partitions = self.marginals()[1]
        for (start, end), log_z in zip(pairwise(self.starts), log_partitions, strict=True):
            paths, totals = nbest(self.scores[start:end], self.transitions, n)
            yield paths, np.exp(np.minimum(totals / self.temperature - log_z, 0))

    def log_likelihood(self, tokens: np.ndarray, labels: np.ndarray) -> LogLikelihood:
        """Return how probable it is in each example that these tokens have these labels."""
        self._centre()
        pinned = copy.copy(self)
        pinned.scores = self.scores.copy()
        pinned._keep_only(tokens, labels)
        return lambda T: np.minimum(pinned._sum(T)[1] - self._sum(T)[1], 0)

    def _sum(self, temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """Return `marginals` at any temperature, even if an example has no labelling."""
        scores, transitions = self.scores / temperature, self.transitions / temperature
        cliques = None if self.cliques is None else self.cliques / temperature
        return decoding.marginals(self.structure, scores, transitions, cliques)

    def _require_a_labelling(self, totals: np.ndarray) -> None:
        if -np.inf in totals.tolist():
            raise ValueError(
                f"The constraints forbid every labelling of {self.layout.nouns.example} "
                f"{totals.argmin()} that agrees with its known labels, if it has any."
            )

    def _keep_only(self, tokens: np.ndarray, labels: np.ndarray) -> None:
        """Rule out all but these labels at these tokens, which may repeat. -1 is no label."""
        cells = tokens[labels >= 0], labels[labels >= 0]
        kept = self.scores[cells]
        self.scores[tokens] = -np.inf
        self.scores[cells] = kept

    def _centre(self) -> None:
        """Shift the best labelling's token scores to 0.

        No probability changes, but one huge score no longer swamps the others in a total.
        """
        self.scores -= np.take_along_axis(self.scores, self.best()[:, None], axis=1)
