"""A sparse matrix that grows by batches of rows."""

import numpy as np

from .._core.numerics.rows import Rows


def ones(n: int) -> np.ndarray:
    """Return read-only ones that take no memory."""
    return np.broadcast_to(1.0, n)


class Stack:
    """Batches end to end: a lone batch is not copied, and values are not held if all are 1."""

    def __init__(self) -> None:
        self.n_rows = self.n_entries = 0
        self._first: Rows | None = None
        # These grow in place, where joining a list of arrays would need twice the memory.
        self._values, self._columns, self._starts = bytearray(), bytearray(), bytearray(8)

    def add(self, batch: Rows, all_ones: bool) -> None:
        """Take over a batch, whose `starts` count from the first entry of the whole matrix."""
        if self._first:
            self._store(self._first, bool((self._first.values == 1).all()))
            self._first = None
        if self.n_rows:
            self._store(batch, all_ones)
        else:
            self._first = batch
        self.n_rows += len(batch.starts) - 1
        self.n_entries += len(batch.columns)

    def whole(self) -> Rows:
        """Return all the rows. No more may be added."""
        return self._first or Rows(
            np.frombuffer(self._starts, np.int64),
            np.frombuffer(self._columns, np.int32),
            np.frombuffer(self._values, np.float64) if self._values else ones(self.n_entries),
        )

    def _store(self, batch: Rows, all_ones: bool) -> None:
        if self._values or not all_ones:
            if not self._values:
                self._values += np.ones(batch.starts[0]).data
            self._values += batch.values.data
        self._columns += batch.columns.data
        self._starts += batch.starts[1:].data
