"""The training examples, packed end to end."""

from typing import Any, NamedTuple

import numpy as np

from .structures.protocol import Structure


class TrainingSet(NamedTuple):
    """Checked examples. The core trusts them: none is empty, and every weight is positive."""

    X: Any  # tokens by features, as an array or a CSR array; or a Gram matrix
    structure: Structure
    y: np.ndarray  # each token's label, from 0
    sample_weight: np.ndarray  # cᵢ

    @property
    def lengths(self) -> np.ndarray:
        """Each example's number of tokens."""
        return np.diff(self.structure.starts)
