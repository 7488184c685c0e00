"""The training examples, packed end to end."""

from typing import Any, NamedTuple

import numpy as np

from .structures.protocol import Structure


class Part(NamedTuple):
    """The nodes, or the cliques: items with features, which have weights of their own."""

    X: Any
    rows: np.ndarray  # each item's rows of the scores: one for a node, Kʳ⁻¹ for a clique
    examples: np.ndarray  # each item's


class TrainingSet(NamedTuple):
    """Checked examples. The core trusts them: none is empty, and every weight is positive."""

    X: Any  # nodes by features, as an array or a CSR array; or a Gram matrix
    structure: Structure
    y: np.ndarray  # each node's label, from 0
    sample_weight: np.ndarray  # cᵢ
    clique_X: Any = None  # cliques by features, if they have any; there is then at least one

    @property
    def lengths(self) -> np.ndarray:
        """Each example's number of nodes."""
        return self.structure.lengths

    @property
    def heights(self) -> np.ndarray:
        """Each example's number of rows of scores."""
        return np.diff(self.structure.starts)

    @property
    def inputs(self) -> list[Any]:
        """The features of each part."""
        return [X for X in (self.X, self.clique_X) if X is not None]

    def parts(self) -> list[Part]:
        """Return the parts that have features."""
        structure, examples = self.structure, np.arange(len(self.lengths)).repeat(self.heights)
        indices = structure.node_rows, structure.clique_rows
        rows = (np.arange(len(examples))[index] for index in indices)
        return [
            Part(X, own.reshape(X.shape[0], -1), examples[own[:: len(own) // X.shape[0]]])
            for X, own in zip(self.inputs, rows)
        ]
