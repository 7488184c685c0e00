"""A matrix of weights, seen as a mapping from pairs of names."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np


class WeightTable(Mapping[tuple[Any, Any], float]):
    """A read-only {(row, column): weight}. As a dict, a large model's would take gigabytes."""

    def __init__(self, rows: dict[Any, int], columns: dict[Any, int], weights: np.ndarray) -> None:
        self._rows, self._columns, self._weights = rows, columns, weights

    def __getitem__(self, key: tuple[Any, Any]) -> float:
        if isinstance(key, tuple) and len(key) == 2:
            row, column = self._rows.get(key[0]), self._columns.get(key[1])
            if row is not None and column is not None:
                return self._weights.item(row, column)
        raise KeyError(key)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return product(self._rows, self._columns)

    def __len__(self) -> int:
        return self._weights.size

    def __repr__(self) -> str:
        return f"<mapping of {len(self._rows)} features x {len(self._columns)} labels to weights>"
