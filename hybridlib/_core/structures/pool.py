"""Short lists of masses in one shared pool: how every structure stores the hinge's sparse q."""

from typing import NamedTuple, Self

import numpy as np

from ..numerics.jit import jit, step
from .protocol import Problem

SOURCE, TARGET, NEXT = 0, 1, 2
END = -1


class Pool(NamedTuple):
    """A linked list for each row of the scores. A subclass says what its entries mean."""

    heads: np.ndarray  # each list's first entry
    links: np.ndarray  # each entry's SOURCE, TARGET and NEXT entry
    mass: np.ndarray
    spare: np.ndarray  # the first unused entry, and how many there are

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        """Return empty lists with room for one labelling, or none if the loss has no hinge."""
        y = problem.y[: len(problem.y) * (problem.alpha < 1)]
        heads, links = np.full(len(y), END, np.int32), np.zeros((0, 3), np.int32)
        return cls(heads, links, np.zeros(0), np.array([END, 0])).reserve(int(np.sum(y >= 0)))

    def reserve(self, n_entries: int) -> Self:
        """Return the same lists with room for at least ``n_entries`` more entries."""
        (first, count), size = self.spare, len(self.mass)
        if count >= n_entries:
            return self
        extra = np.zeros((max(n_entries, size // 2), 3), np.int32)
        extra[:, NEXT] = np.append(np.arange(size + 1, size + len(extra)), first)
        links, mass = np.vstack([self.links, extra]), np.append(self.mass, np.zeros(len(extra)))
        return type(self)(self.heads, links, mass, np.array([size, count + len(extra)]))


@step
def add_mass(pool: Pool, row: int, source: int, target: int, amount: float) -> None:
    """Change an entry's mass, adding the entry to its list or removing it as needed."""
    heads, links, mass, spare = pool
    previous, entry = END, heads[row]
    while entry != END and (links[entry, SOURCE] != source or links[entry, TARGET] != target):
        previous, entry = entry, links[entry, NEXT]
    if entry == END:
        entry = spare[0]
        spare[0], spare[1] = links[entry, NEXT], spare[1] - 1
        links[entry, SOURCE], links[entry, TARGET], links[entry, NEXT] = source, target, heads[row]
        heads[row] = entry
    mass[entry] += amount
    if mass[entry] == 0.0:
        if previous == END:
            heads[row] = links[entry, NEXT]
        else:
            links[previous, NEXT] = links[entry, NEXT]
        links[entry, NEXT] = spare[0]
        spare[0], spare[1] = entry, spare[1] + 1


@jit
def prune(pool: Pool) -> None:
    """Remove the entries that have no mass."""
    for row in range(len(pool.heads)):
        entry = pool.heads[row]
        while entry != END:
            following = pool.links[entry, NEXT]
            if pool.mass[entry] == 0.0:
                add_mass(pool, row, pool.links[entry, SOURCE], pool.links[entry, TARGET], 0.0)
            entry = following
