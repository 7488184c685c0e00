"""The cycles of a flow: the ways to move mass among the labellings that q already uses.

Where two paths of a flow part and meet again they form a *cycle*, which spans some tokens.
A shift of mass round it, from the DOWN path to the UP path, concerns two labels at each token.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.jit import jit, step
from ..pool import END, NEXT, SOURCE, TARGET
from ..protocol import DOWN, UP, Problem
from .flow import Flow, cost_of, label_of

# The columns of a cycle's row for one token. The first three are pairs, for UP and DOWN.
EDGE, LABEL, BEFORE, TOKEN = 0, 2, 4, 6
_MEAN_LENGTH = 16  # A memory budget. Cycles beyond it are left to the sweeps.


class Cycles(NamedTuple):
    """Cycle n is ``rows[starts[n] : starts[n + 1]]``."""

    starts: np.ndarray
    rows: np.ndarray
    costs: np.ndarray  # Δ(up) - Δ(down)
    weights: np.ndarray  # cᵢ (1-α)

    def select(self, span: slice) -> "Cycles":
        """Return a run of the cycles, which shares these arrays."""
        starts = self.starts[span.start : span.stop + 1]
        return Cycles(starts, self.rows, self.costs[span], self.weights[span])


def find_cycles(problem: Problem, flow: Flow, examples: np.ndarray) -> Cycles:
    """Return a basis of the examples' cycles, in their order, as far as the budget goes."""
    # Each token needs one edge, and every further edge closes one cycle at most.
    n = len(flow.mass) - flow.spare[1] - len(flow.heads)
    rows = np.empty((_MEAN_LENGTH * n, TOKEN + 1), np.int32)
    cycles = Cycles(np.zeros(n + 1, np.int64), rows, np.zeros(n), np.zeros(n))
    heaviest = np.empty((np.diff(problem.starts).max(), problem.n_labels + 1), np.int32)
    n = _find(problem, flow, examples, heaviest, cycles)
    return cycles._replace(rows=rows[: cycles.starts[n]]).select(slice(0, n))


@jit
def _find(
    problem: Problem, flow: Flow, examples: np.ndarray, heaviest: np.ndarray, cycles: Cycles
) -> int:
    """Fill the cycles and count them.

    The heaviest edges into each state form a tree, in which each other edge closes a cycle. The
    paths through the last token's states meet beyond its end.
    """
    n = 0
    for i in examples:
        first, length = problem.starts[i], problem.starts[i + 1] - problem.starts[i]
        for t in range(length):
            top = _mark_heaviest(flow, first + t, heaviest[t])
            edge = flow.heads[first + t]
            while edge != END:
                other = heaviest[t, flow.links[edge, TARGET]]
                if other == edge and t == length - 1:
                    other = top
                if other != edge:
                    if not _add(problem, flow, heaviest, cycles, n, i, t, edge, other):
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
    problem: Problem,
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
    for size in range(cycles.starts[n], len(cycles.rows)):
        token, row = problem.starts[example] + t, cycles.rows[size]
        is_last = token + 1 == problem.starts[example + 1]
        for side, edge, sign in ((UP, up, 1.0), (DOWN, down, -1.0)):
            source, target = flow.links[edge, SOURCE], flow.links[edge, TARGET]
            cycles.costs[n] += sign * cost_of(problem, token, is_last, target)
            row[EDGE + side], row[TOKEN] = edge, token
            row[LABEL + side] = label_of(problem, token, target)
            row[BEFORE + side] = label_of(problem, token - 1, source) if t else END
        if flow.links[up, SOURCE] == flow.links[down, SOURCE]:
            cycles.starts[n + 1] = size + 1
            cycles.weights[n] = problem.sample_weight[example] * (1 - problem.alpha)
            return True
        t -= 1
        up, down = heaviest[t, flow.links[up, SOURCE]], heaviest[t, flow.links[down, SOURCE]]
    return False
