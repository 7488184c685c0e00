"""A linear model's local tables: a short factor of each example's own Gram matrix."""

import numpy as np

from ..numerics.jit import jit
from ..numerics.rows import Rows, value_at

_ALONE = -1


@jit
def fill_local(
    read: Rows,
    starts: np.ndarray,
    steps: np.ndarray,
    first_use: np.ndarray,
    row_of: np.ndarray,
    local: Rows,
    heights: np.ndarray,
) -> None:
    """Fill the rows through which each example reads and writes its local table, and its height.

    A feature that an example repeats gets a row of that table. Those that a token has to itself
    share one. ``first_use`` starts as -1 for each feature, and ``row_of`` is scratch space.
    """
    size = 0
    for i in range(len(heights)):
        base, heights[i] = read.starts[starts[i]], starts[i + 1] - starts[i]
        for j in range(base, read.starts[starts[i + 1]]):
            earlier = first_use[read.columns[j]] - base
            if earlier < 0:
                first_use[read.columns[j]], row_of[j - base] = j, _ALONE
                continue
            if row_of[earlier] == _ALONE:
                row_of[earlier] = heights[i]
                heights[i] += 1
            row_of[j - base] = row_of[earlier]
        for token in range(starts[i], starts[i + 1]):
            own = 0.0
            for j in range(read.starts[token], read.starts[token + 1]):
                x, step = value_at(read.values, j), value_at(steps, read.columns[j])
                if row_of[j - base] == _ALONE:
                    own += x * x * step
                else:
                    local.columns[size], local.values[size] = row_of[j - base], x * np.sqrt(step)
                    size += 1
            local.columns[size], local.values[size] = token - starts[i], np.sqrt(own)
            size += 1
            local.starts[token + 1] = size
