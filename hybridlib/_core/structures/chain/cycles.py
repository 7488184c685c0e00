"""The cycles of a flow: the ways to move mass among the labellings that q already uses.

Where two paths of a flow part and meet again they form a *cycle*, with one *rung* for each token.
A shift of mass round it, from the DOWN path to the UP path, concerns two labels at each rung.
"""

from typing import NamedTuple

import numpy as np

from hybridlib._core.numerics.jit import jit, step
from hybridlib._core.problem import Loss, longest
from hybridlib._core.structures.chain.flow import END, NEXT, SOURCE, TARGET, Flow, cost_of, label_of
from hybridlib._core.visit import DOWN, UP

# The columns of a rung. The first three come in pairs, for the UP and the DOWN path.
EDGE, LABEL, BEFORE, TOKEN = 0, 2, 4, 6
_MEAN_RUNGS = 16  # A memory budget. Cycles beyond it are left to the sweeps.


class Cycles(NamedTuple):
    """Cycle n is ``rungs[starts[n] : starts[n + 1]]``."""

    starts: np.ndarray
    rungs: np.ndarray
    costs: np.ndarray  # Δ(up) - Δ(down)
    weights: np.ndarray  # cᵢ (1-α)

    def select(self, span: slice) -> "Cycles":
        """Return a run of the cycles, which shares these arrays."""
        starts = self.starts[span.start : span.stop + 1]
        return Cycles(starts, self.rungs, self.costs[span], self.weights[span])


def find_cycles(loss: Loss, flow: Flow, examples: np.ndarray) -> Cycles:
    """Return a basis of the examples' cycles, in their order, as far as the budget goes."""
    # Each token needs one edge, and every further edge closes one cycle at most.
    n = len(flow.mass) - flow.spare[1] - len(flow.heads)
    rungs = np.empty((_MEAN_RUNGS * n, TOKEN + 1), np.int32)
    cycles = Cycles(np.zeros(n + 1, np.int64), rungs, np.zeros(n), np.zeros(n))
    heaviest = np.empty((longest(loss.starts), loss.n_labels + 1), np.int32)
    n = _find(loss, flow, examples, heaviest, cycles)
    return cycles._replace(rungs=rungs[: cycles.starts[n]]).select(slice(0, n))


@jit
def _find(
    loss: Loss, flow: Flow, examples: np.ndarray, heaviest: np.ndarray, cycles: Cycles
) -> int:
    """Fill the cycles and count them.

    The heaviest edges into each state form a tree, in which each other edge closes a cycle. The
    paths through the last token's states meet beyond its end.
    """
    n = 0
    for i in examples:
        first, length = loss.starts[i], loss.starts[i + 1] - loss.starts[i]
        for t in range(length):
            top = _mark_heaviest(flow, first + t, heaviest[t])
            edge = flow.heads[first + t]
            while edge != END:
                other = heaviest[t, flow.links[edge, TARGET]]
                if other == edge and t == length - 1:
                    other = top
                if other != edge:
                    if not _add(loss, flow, heaviest, cycles, n, i, t, edge, other):
                        return n
                    n += 1
                edge = flow.links[edge, NEXT]
    return n


@step
def _mark_heaviest(flow: Flow, token: int, heaviest: np.ndarray) -> int:
    """Note the heaviest edge into each of a token's states, and return the heaviest of all."""
    edge = flow.heads[token]
    while edge != END:
        heaviest[flow.links[edge, TARGET]] = edge
        edge = flow.links[edge, NEXT]
    edge = top = flow.heads[token]
    while edge != END:
        if flow.mass[edge] > flow.mass[heaviest[flow.links[edge, TARGET]]]:
            heaviest[flow.links[edge, TARGET]] = edge
        if flow.mass[edge] > flow.mass[top]:
            top = edge
        edge = flow.links[edge, NEXT]
    return heaviest[flow.links[top, TARGET]]


@step
def _add(
    loss: Loss,
    flow: Flow,
    heaviest: np.ndarray,
    cycles: Cycles,
    n: int,
    example: int,
    t: int,
    up: int,
    down: int,
) -> bool:
    """Follow two edges back from t until their paths meet. Return whether the cycle found room."""
    for size in range(cycles.starts[n], len(cycles.rungs)):
        token, rung = loss.starts[example] + t, cycles.rungs[size]
        is_last = token + 1 == loss.starts[example + 1]
        for side, edge, sign in ((UP, up, 1.0), (DOWN, down, -1.0)):
            source, target = flow.links[edge, SOURCE], flow.links[edge, TARGET]
            cycles.costs[n] += sign * cost_of(loss, token, is_last, target)
            rung[EDGE + side], rung[TOKEN] = edge, token
            rung[LABEL + side] = label_of(loss, token, target)
            rung[BEFORE + side] = label_of(loss, token - 1, source) if t else END
        if flow.links[up, SOURCE] == flow.links[down, SOURCE]:
            cycles.starts[n + 1] = size + 1
            cycles.weights[n] = loss.weights[example] * (1 - loss.alpha)
            return True
        t -= 1
        up, down = heaviest[t, flow.links[up, SOURCE]], heaviest[t, flow.links[down, SOURCE]]
    return False
