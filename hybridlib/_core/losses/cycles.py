"""The ways to move mass among the labellings that sparse dual variables already use.

Two such labellings that differ in one region form a *cycle*. A shift round it takes mass from
slots on its DOWN side and gives it to slots on its UP side.
"""

from typing import NamedTuple

import numpy as np

from ..numerics.jit import inlined
from ..structures.regions import CELL, DOWN, UP, Pair, Region

# Masses are multiples of this, so their sums are exact and none is ever lost.
QUANTUM = 2.0**-52
# A memory budget, for each slot beyond the first of its list. Other cycles are left to the sweeps.
_MEAN_BAGS, _MEAN_CELLS = 16, 64


class Cycles(NamedTuple):
    """Cycle n has ``slots[slot_starts[n] : slot_starts[n + 1]]``, and likewise its cells."""

    mass: np.ndarray  # of each slot
    slot_starts: np.ndarray
    slots: np.ndarray  # an UP and a DOWN one for each bag
    cell_starts: np.ndarray
    cells: np.ndarray  # φ(up) - φ(down), with the rows of S counted over all examples
    costs: np.ndarray  # Δ(up) - Δ(down)
    weights: np.ndarray  # cᵢ times the loss's weight

    @classmethod
    def empty(cls, mass: np.ndarray, n: int, pair: Pair) -> "Cycles":
        """Return room for n cycles, none of which is larger than this pair can list."""
        slot_starts, cell_starts = np.zeros((2, n + 1), np.int64)
        slots = np.empty((min(_MEAN_BAGS, len(pair.members)) * n, 2), np.int32)
        cells = np.empty(min(_MEAN_CELLS, len(pair.cells)) * n, CELL)
        return cls(mass, slot_starts, slots, cell_starts, cells, np.zeros(n), np.zeros(n))

    def select(self, run: slice) -> "Cycles":
        """Return a run of the cycles, which shares these arrays."""
        starts = slice(run.start, run.stop + 1)
        return self._replace(
            slot_starts=self.slot_starts[starts],
            cell_starts=self.cell_starts[starts],
            costs=self.costs[run],
            weights=self.weights[run],
        )


@inlined
def add_cycle(
    cycles: Cycles, n: int, first_row: int, slots: np.ndarray, pair: Pair, region: Region
) -> bool:
    """Make a region cycle n, given each side's slot at each bag. Return whether it found room."""
    first_slot, first_cell = cycles.slot_starts[n], cycles.cell_starts[n]
    slot_stop, cell_stop = first_slot + region.size, first_cell + region.n_cells
    if slot_stop > len(cycles.slots) or cell_stop > len(cycles.cells):
        return False
    for at, b in enumerate(pair.members[: region.size], first_slot):
        cycles.slots[at, UP], cycles.slots[at, DOWN] = slots[UP, b], slots[DOWN, b]
    for at, cell in enumerate(pair.cells[: region.n_cells], first_cell):
        cycles.cells[at] = cell
        if not cell.is_shared:
            cycles.cells[at].row += first_row
    cycles.slot_starts[n + 1], cycles.cell_starts[n + 1] = slot_stop, cell_stop
    return True
