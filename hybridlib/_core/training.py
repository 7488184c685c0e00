"""The training examples, packed end to end."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .structures.protocol import Structure

Matrix: TypeAlias = np.ndarray | sparse.csr_array


class Items(NamedTuple):
    """The nodes, or the cliques: things with features, which have weights of their own."""

    X: Matrix
    rows: np.ndarray  # each item's rows of the scores: one for a node, Kʳ⁻¹ for a clique
    examples: np.ndarray  # each item's
    times: int  # the most times that an item's score counts


class TrainingSet(NamedTuple):
    """Checked examples. The core trusts them: none is empty, and every weight is positive."""

    X: Matrix  # nodes by features; or a Gram matrix
    structure: Structure
    y: np.ndarray  # each node's label, from 0
    sample_weight: np.ndarray  # cᵢ
    clique_X: Matrix | None = None  # cliques by features, if they have any; one at least
    n_private: int = 0  # The last columns of X, which tie a relaxed graph's copies, take no L1.
    # Nodes by labels, if some node has a choice of labels. y then holds any one of them.
    allowed: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        """Each example's number of nodes."""
        return self.structure.lengths

    @property
    def heights(self) -> np.ndarray:
        """Each example's number of rows of scores."""
        return np.diff(self.structure.starts)

    @property
    def inputs(self) -> list[Matrix]:
        """The features of the nodes, and of the cliques if they have any."""
        return [X for X in (self.X, self.clique_X) if X is not None]

    def ruled_out(self) -> np.ndarray:
        """Return a mask of the cells of all the scores that incomplete labels do not allow."""
        assert self.allowed is not None
        mask = np.zeros((self.structure.starts[-1], self.structure.n_labels), bool)
        mask[self.structure.node_rows] = ~self.allowed
        return mask

    def parts(self) -> list[Items]:
        """Return the items that go with each of `inputs`."""
        structure, examples = self.structure, np.arange(len(self.lengths)).repeat(self.heights)
        kinds = [(structure.node_rows, 1), (structure.clique_rows, structure.most_times)]
        parts = []
        for X, (index, times) in zip(self.inputs, kinds):
            rows = np.arange(len(examples))[index].reshape(X.shape[0], -1)
            parts.append(Items(X, rows, examples[rows[:, 0]], times))
        return parts
