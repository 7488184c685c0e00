# mypy: disable-error-code="empty-body"
"""The hinge's dual variables q, which are sparse: short lists of masses in one shared pool."""

from typing import NamedTuple, Self

import numpy as np

from ...labelled import Targets
from ...numerics.jit import generic, inlined, jit
from ...structures.protocol import Inference, Scores, Structure
from ...structures.regions import Pair, Region
from ...structures.shared import Shared
from ..cycles import Cycles

SOURCE, TARGET, NEXT = 0, 1, 2
END = -1
FIRST_SPARE, N_SPARE = 0, 1


class Pool(NamedTuple):
    """Example i's list number b starts at ``heads[starts[i] + b]``.

    A subclass says what the slots mean, and registers the functions below.
    """

    heads: np.ndarray
    links: np.ndarray  # each slot's SOURCE, TARGET and NEXT slot
    mass: np.ndarray
    spare: np.ndarray  # the first unused slot, and how many there are
    values: np.ndarray  # The rest is scratch space: for each slot,
    least: np.ndarray  # for each state of a bag,
    slots: np.ndarray  # and for each side of a pair and each bag.

    @classmethod
    def of(cls, structure: Structure, lists: tuple[np.ndarray, ...] = ()) -> Self:
        """Return a copy of saved lists, or else empty ones."""
        heads = np.full(structure.starts[-1], END, np.int32)
        empty = heads, np.zeros((0, 3), np.int32), np.zeros(0), np.array([END, 0])
        heads, links, mass, spare = (array.copy() for array in lists or empty)
        slots = np.zeros((2, structure.lengths.max()), np.int32)
        scratch = np.empty(len(mass)), np.zeros(structure.most_states), slots
        return cls(heads, links, mass, spare, *scratch)

    @property
    def lists(self) -> tuple[np.ndarray, ...]:
        """All but the scratch space."""
        return self.heads, self.links, self.mass, self.spare

    def reserve(self, n_slots: int) -> Self:
        """Return the same lists with room for at least ``n_slots`` more slots."""
        (first, n_spare), size = self.spare, len(self.mass)
        if n_spare >= n_slots:
            return self
        extra = np.zeros((max(n_slots, size // 2), 3), np.int32)
        extra[:, NEXT] = np.append(np.arange(size + 1, size + len(extra)), first)
        return self._replace(
            links=np.vstack([self.links, extra]),
            mass=np.append(self.mass, np.zeros(len(extra))),
            spare=np.array([size, n_spare + len(extra)]),
            values=np.empty(size + len(extra)),
        )


@inlined
def add_mass(pool: Pool, row: int, source: int, target: int, amount: float) -> None:
    """Change a slot's mass, adding the slot to its list or removing it as needed."""
    heads, links, mass, spare = pool[:4]
    previous, slot = END, heads[row]
    while slot != END and (links[slot, SOURCE] != source or links[slot, TARGET] != target):
        previous, slot = slot, links[slot, NEXT]
    if slot == END:
        previous, slot = END, spare[FIRST_SPARE]
        spare[FIRST_SPARE] = links[slot, NEXT]
        spare[N_SPARE] -= 1
        links[slot, SOURCE], links[slot, TARGET], links[slot, NEXT] = source, target, heads[row]
        heads[row] = slot
    mass[slot] += amount
    if mass[slot] == 0.0:
        if previous == END:
            heads[row] = links[slot, NEXT]
        else:
            links[previous, NEXT] = links[slot, NEXT]
        links[slot, NEXT], spare[FIRST_SPARE] = spare[FIRST_SPARE], slot
        spare[N_SPARE] += 1


@jit
def prune(pool: Pool) -> None:
    """Remove the slots that have no mass."""
    for row in range(len(pool.heads)):
        slot = pool.heads[row]
        while slot != END:
            following = pool.links[slot, NEXT]
            if pool.mass[slot] == 0.0:
                add_mass(pool, row, pool.links[slot, SOURCE], pool.links[slot, TARGET], 0.0)
            slot = following


class Example(NamedTuple):
    """The example in hand, and scratch space for it."""

    targets: Targets
    inference: Inference
    number: int
    pair: Pair


@generic
def place(q: Pool, example: Example) -> None:
    """Give an example's empty lists the whole mass, on the labelling UP."""


@generic
def expected_value(q: Pool, example: Example, S: Scores, A: Shared) -> float:
    """Return E_q (f + Δ)."""


@generic
def count_expected(q: Pool, example: Example, amount: float, own: Scores, shared: Shared) -> None:
    """As ``count``, on average over q."""


@generic
def weakest(q: Pool, example: Example, S: Scores, A: Shared) -> tuple[float, float]:
    """Make DOWN the labelling of least f + Δ that has mass. Return that value, and E_q (f + Δ)."""


@generic
def next_shift(q: Pool, example: Example, start: int) -> tuple[Region, float, float]:
    """Return the first region from ``start``, Δ(up) - Δ(down) there, and the mass that can move."""


@generic
def move_mass(q: Pool, example: Example, region: Region, mass: float) -> None:
    """Move mass from DOWN to UP in a region."""


@generic
def list_cycles(q: Pool, example: Example, cycles: Cycles, n: int) -> tuple[int, bool]:
    """Add a basis of an example's cycles to n others. Return the count, and whether all fitted."""
