"""SMO for the log loss, as in the slides: shift p's mass from one labelling to another.

It follows notebook 02: choose the pair by g(y) = log p(y) - f(y), shift, and measure the entropy.
p is held as its marginals μ on a junction tree's bags. A bag's row is a state of the nodes that it
shares with its parent, and `before` is that state's marginal. So log p(y) = Σ log(μ / before).
"""

from typing import NamedTuple

import numpy as np

from ...labelled import Targets
from ...numerics.jit import ZERO, inlined, jit
from ...numerics.simd import LANES, Table, exp, keep, load, maximum, padded, splat, store, total
from ...numerics.tables import clear, row_maximum
from ...structures.graph.inference import (
    JunctionTree,
    bags_of,
    child_state,
    count_tables,
    fill_tables,
    max_product,
)
from ...structures.protocol import Scores, Structure, log_partition
from ...structures.regions import DOWN, UP, Pair, next_region, set_states
from ...structures.shared import Shared, take_counts
from ...visit import Visit, probe, refresh, shift
from .line_search import KEPT, TOP, line_search, log_add, log_subtract
from .marginals import Marginals, free_energy, improve_p, own_of

_MOST_ROUNDS = 32  # of shifts of p in one visit
_LEFT_OVER = 0.1  # A visit ends once this share of its violation is left.
_NO_VIOLATION, _NO_SHIFT = 1e-10, 1e-12  # Less is rounding, in an example and in a region.
# SMO needs p > 0 everywhere. It starts from the truth with this log mass on each other label,
# which is too little to show in the weights.
_LOG_TRACE = -80.0
_LOG, _SCRATCH = 0, 1  # the rows of `Smo.before`


class Smo(NamedTuple):
    """See ``Method``."""

    tree: JunctionTree
    starts: np.ndarray  # each example's first row of log_mu
    log_mu: Table  # state × label, bag after bag
    before: np.ndarray  # for each row of the example in hand: its _LOG, and _SCRATCH space
    kept: np.ndarray  # a `KEPT` for each bag of the region in hand, and each side

    @classmethod
    def on_truth(cls, structure: Structure, targets: Targets) -> "Smo":
        graphs = structure.as_graphs()
        starts = np.append(0, np.cumsum(graphs.effort))
        shape = starts[-1], padded(targets.n_labels)
        tree, kept = graphs.inference(), np.zeros((structure.lengths.max(), 2), KEPT)
        assert isinstance(tree, JunctionTree)
        smo = cls(tree, starts, np.full(shape, _LOG_TRACE), np.zeros_like(tree.messages), kept)
        _place_on_truth(smo, targets)
        return smo

    @property
    def variables(self) -> tuple[np.ndarray, ...]:
        return (self.log_mu,)


@jit
def _place_on_truth(smo: Smo, targets: Targets) -> None:
    """Give the true label all of each row. A visit first scales the rows to their marginals."""
    for i in range(len(smo.starts) - 1):
        for bag in bags_of(smo.tree, i):
            for row in range(bag.row, bag.row + bag.height):
                smo.log_mu[smo.starts[i] + row, targets.y[targets.starts[i] + bag.node]] = 0.0


@inlined
def _log_row_sum(table: np.ndarray, j: int, n_labels: int) -> float:
    peak, sums = row_maximum(table, j, n_labels), splat(0.0)
    for k in range(0, n_labels, LANES):
        sums += keep(exp(load(table, j, k) - peak), n_labels - k, 0.0)
    return peak + np.log(total(sums))


@inlined
def _normalise(tree: JunctionTree, bags: np.ndarray, log_mu: Table, before: np.ndarray) -> None:
    """Fill `before` by a log-sum-exp over each bag's parent, and make the bag's rows sum to it.

    Rounding would otherwise leave small masses out of balance, and stall the choice of pairs.
    """
    K = tree.n_labels
    for bag in bags:
        rows = range(bag.row, bag.row + bag.height)
        above, height = bags[bag.parent].row, bags[bag.parent].height if bag.parent >= 0 else 0
        for row in rows:  # A root's one row sums to 1.
            before[_LOG, row], before[_SCRATCH, row] = (-np.inf, 0.0) if height else (0.0, 1.0)
        for state in range(height):
            for k in range(0, K, LANES):
                at = bag.row + child_state(tree, bag, state, k)
                cells = keep(load(log_mu, above + state, k), K - k, -np.inf)
                store(before, _LOG, at, maximum(load(before, _LOG, at), cells))
        for state in range(height):
            for k in range(0, K, LANES):
                at = bag.row + child_state(tree, bag, state, k)
                cells = exp(load(log_mu, above + state, k) - load(before, _LOG, at))
                store(before, _SCRATCH, at, load(before, _SCRATCH, at) + keep(cells, K - k, 0.0))
        for row in rows:
            before[_LOG, row] += np.log(before[_SCRATCH, row])
            excess = _log_row_sum(log_mu, row, K) - before[_LOG, row]
            for k in range(0, K, LANES):
                store(log_mu, row, k, load(log_mu, row, k) - excess)


@inlined
def _choose_pair(smo: Smo, i: int, log_mu: Table, S: Scores, A: Shared, pair: Pair) -> float:
    """Make UP the labelling of least g and DOWN that of greatest g. Return g(down) - g(up)."""
    tree, bags, violation = smo.tree, bags_of(smo.tree, i), 0.0
    for side, sign in ((UP, -1.0), (DOWN, 1.0)):
        fill_tables(tree, i, S, A)  # with f
        for row in range(len(log_mu)):
            for k in range(0, log_mu.shape[1], LANES):
                g = load(log_mu, row, k) - smo.before[_LOG, row] - load(tree.tables, row, k)
                store(tree.tables, row, k, sign * g)
        violation += max_product(tree, bags, pair.labels[side])
        set_states(tree, i, len(bags), pair, side)
    return violation


@inlined
def _cell(bags: np.ndarray, m: int, pair: Pair, side: int) -> tuple[int, int]:
    return bags[m].row + pair.states[side, m], pair.labels[side, bags[m].node]


@inlined
def _pair_step(
    smo: Smo, bags: np.ndarray, log_mu: Table, pair: Pair, size: int, a: float, b: float
) -> float:
    """Take μ(up) += s and μ(down) -= s in each bag of the pair's region, and return that best s."""
    members, kept, log_limit, violation = pair.members[:size], smo.kept[:size], 0.0, -b
    for m in members:  # s stops at the limit, where the least μ(down) runs out.
        log_limit = min(log_limit, log_mu[_cell(bags, m, pair, DOWN)])
    # Note the part of each cell that s cannot move, and sum g(down) - g(up), the slope at s = 0.
    # Both sides have one state in the top bag, so its `before` cancels.
    for n, m in enumerate(members):
        for side, sign in ((UP, -1.0), (DOWN, 1.0)):
            row, k = _cell(bags, m, pair, side)
            cell = log_mu[row, k]
            kept[n, side].mu = cell if side == UP else log_subtract(cell, log_limit)
            violation += sign * cell
            if n > TOP:
                log_mu[row, k] = -np.inf  # Sum the rest of the row: subtracting would lose digits.
                others = _log_row_sum(log_mu, row, smo.tree.n_labels)
                log_mu[row, k] = cell
                kept[n, side].before = log_add(kept[n, side].mu, others)[0]
                violation -= sign * log_add(cell, others)[0]
    if not violation > _NO_SHIFT:
        return 0.0
    log_s, log_left = line_search(kept, log_limit, a, b, violation)
    for n, m in enumerate(members):
        log_mu[_cell(bags, m, pair, UP)] = log_add(kept[n, UP].mu, log_s)[0]
        log_mu[_cell(bags, m, pair, DOWN)] = log_add(kept[n, DOWN].mu, log_left)[0]
    return np.exp(log_s)


@inlined
def _summarise(smo: Smo, i: int, log_mu: Table, own: Scores, shared: Shared) -> float:
    """Fill the marginals that the gap is computed from, and return H = -Σ μ log(μ / before)."""
    K, entropy = smo.tree.n_labels, splat(0.0)
    for row in range(len(log_mu)):
        for k in range(0, K, LANES):
            mass = keep(exp(load(log_mu, row, k)), K - k, 0.0)
            entropy += mass * (smo.before[_LOG, row] - load(log_mu, row, k))
            store(smo.tree.tables, row, k, mass)
    count_tables(smo.tree, i, own, shared)
    return total(entropy)


@improve_p.register(Smo)
def _shift_pairs(smo: Smo, p: Marginals, weight: float, visit: Visit) -> float:
    """Shift pairs in one example, whose weight is α·cᵢ. Return its old gap."""
    targets, batch, work = visit.targets, visit.batch, visit.work
    i, tree, pair, A = visit.example, smo.tree, work.pair, batch.shared
    bags, log_mu = bags_of(tree, i), smo.log_mu[smo.starts[i] : smo.starts[i + 1]]
    initial, enough = work.initial[: visit.height], _NO_VIOLATION
    gap = log_partition(tree, i, initial, A) - free_energy(p, targets, i, initial, A)
    _normalise(tree, bags, log_mu, smo.before)
    for _ in range(min(2 * tree.n_labels, _MOST_ROUNDS)):  # A pair mends two labels at a node.
        refresh(visit)
        violation = _choose_pair(smo, i, log_mu, work.scores, A, pair)
        if not violation > enough:  # The KKT conditions: g is the same for every labelling.
            break
        enough = max(enough, _LEFT_OVER * min(violation, 1.0))
        region = next_region(tree, i, len(bags), pair, ZERO)
        while region.size:  # One shift between whole labellings would stall.
            gain, rate = probe(visit, region)
            s = _pair_step(smo, bags, log_mu, pair, region.size, a=weight * rate / 2, b=-gain)
            shift(visit, region, weight * s)
            region = next_region(tree, i, len(bags), pair, region.top + 1)
        _normalise(tree, bags, log_mu, smo.before)
    p.entropy[i] = _summarise(smo, i, log_mu, own_of(p, targets, i), work.shared_probe)
    take_counts(targets.free, work.shared_probe, p.shared[i])
    clear(work.shared_probe)
    return gap
