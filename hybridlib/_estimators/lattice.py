"""A batch of score tables under constraints and pinned labels, and what can be decoded from it."""

import reprlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.structures import decoding
from .._core.structures.chain.nbest import nbest
from .._input.labels import checked_indices, label_indices
from .._input.sequences import Layout


class Lattice:
    """Scores for every labelling of some examples, with -inf on whatever is ruled out.

    It takes ownership of the tables. `cliques` holds the cliques' own scores, if they have any.
    """

    def __init__(
        self,
        structure: Any,
        layout: Layout,
        scores: np.ndarray,
        transitions: np.ndarray,
        cliques: np.ndarray | None = None,
    ) -> None:
        self.structure, self.layout, self.starts = structure, layout, layout.starts
        self.scores, self.transitions, self.cliques = scores, transitions, cliques

    def pin(self, known: Any, classes: np.ndarray) -> None:
        """Rule out every label but the known one, wherever there is one."""
        tokens, labels = self._given(known, "known")
        pinned = label_indices([label if np.isscalar(label) else None for label in labels], classes)
        if (pinned < 0).any():
            i = pinned.argmin()
            raise ValueError(
                f"known has {reprlib.repr(labels[i])} at {self.layout.place(tokens[i])}, which is "
                "not one of classes_. Mark a free position with None."
            )
        self._keep_only(tokens, pinned)

    def best(self) -> np.ndarray:
        """Return each token's label in the best labelling of its sequence."""
        labels, totals = self._run(decoding.best)
        self._require_a_labelling(totals)
        return labels

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each token's distribution over labels, and each sequence's log-partition."""
        table, log_partitions = self._run(decoding.marginals)
        self._require_a_labelling(log_partitions)
        return table, log_partitions

    def nbest(self, n: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each chain's n best labellings, and their probabilities."""
        log_partitions = self._centre()
        for (start, end), log_z in zip(pairwise(self.starts), log_partitions, strict=True):
            paths, totals = nbest(self.scores[start:end], self.transitions, n)
            yield paths, np.exp(np.minimum(totals - log_z, 0))

    def log_probability(self, y: Any, classes: np.ndarray) -> np.ndarray:
        """Return the log-probability that each sequence has the labels of y that are not None."""
        tokens, labels = self._given(y, "y")
        indices = checked_indices(labels, classes, lambda i: self.layout.place(tokens[i]))
        log_partitions = self._centre()
        self._keep_only(tokens, indices)
        totals = self._run(decoding.marginals)[1]
        return np.minimum(totals - log_partitions, 0)

    def _run(self, inference: Any) -> tuple[np.ndarray, np.ndarray]:
        return inference(self.structure, self.scores, self.transitions, self.cliques)

    def _require_a_labelling(self, totals: np.ndarray) -> None:
        if -np.inf in totals.tolist():
            raise ValueError(
                f"The constraints forbid every labelling of {self.layout.nouns.example} "
                f"{totals.argmin()} that agrees with its known labels, if it has any."
            )

    def _given(self, y: Any, name: str) -> tuple[list[int], list[Any]]:
        """Return the tokens whose label is not None, and those labels."""
        labels = self.layout.align(y, name, optional=True)
        tokens = [t for t, label in enumerate(labels) if label is not None]
        return tokens, [labels[t] for t in tokens]

    def _keep_only(self, tokens: list[int], labels: np.ndarray) -> None:
        """Rule out all but one label at each of these tokens, or every label where it is -1."""
        kept = np.where(labels < 0, -np.inf, self.scores[tokens, labels])
        self.scores[tokens] = -np.inf
        self.scores[tokens, labels] = kept

    def _centre(self) -> np.ndarray:
        """Shift the best labelling's token scores to 0, and return the log-partitions.

        No probability changes, but one huge score no longer swamps the others in a total.
        """
        self.scores -= np.take_along_axis(self.scores, self.best()[:, None], axis=1)
        return self.marginals()[1]
