"""Covers against shapes known by hand, and their widths against an elimination written here."""

import time
from itertools import combinations

import numpy as np
import pytest

from hybridlib import graphs
from hybridlib._core.structures.graph.cover import _fewest_copies, find_cover
from hybridlib._core.structures.graph.elimination import _sweep


def width_from_last_to_first(n_nodes, cliques):
    joined = np.zeros((n_nodes, n_nodes), bool)
    for clique in cliques:
        joined[np.ix_(clique, clique)] = True
    for node in reversed(range(n_nodes)):
        earlier = np.flatnonzero(joined[node, :node])
        joined[np.ix_(earlier, earlier)] = True
    return np.tril(joined, -1).sum(axis=1).max()


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("spare", [0, 1, 3])
def test_the_copies_are_narrow_and_their_mean_is_the_graph(size, spare):
    for seed in range(10):
        rng, max_width = np.random.default_rng(seed), size - 1 + spare
        cliques = np.array([rng.permutation(25)[:size] for _ in range(rng.integers(100, 200))])
        cover, counted = find_cover(30, cliques, max_width), np.zeros(len(cliques))
        for places, own, times in cover:
            assert sorted(places) == list(range(30))
            assert width_from_last_to_first(30, places[cliques[own]]) <= max_width
            counted[own] += times
        assert (counted == len(cover)).all()
        assert _fewest_copies(30, np.vstack([cliques, cliques[:, ::-1]]), max_width) <= len(cover)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("shape", [(7, 9), (150, 120)])
def test_a_grid_gives_strips_of_rows_and_of_columns(width, shape):
    grid = graphs.grid(np.zeros((np.prod(shape), 1)), shape)
    for own, place in zip(
        graphs.cover(grid, width), np.divmod(grid.cliques, shape[1]), strict=True
    ):
        assert own.tolist() == np.flatnonzero(np.ptp(place // width, axis=1) == 0).tolist()


@pytest.mark.parametrize("shape", [(1, 9), (3, 30), (5, 30), (30, 5)])
def test_a_grid_is_whole_at_the_width_of_its_short_side(shape):
    assert len(graphs.cover(graphs.grid(np.zeros((np.prod(shape), 1)), shape), min(shape))) == 1


@pytest.mark.parametrize("n", [4, 6, 14])
def test_a_complete_graph_takes_the_fewest_trees_that_could_hold_it(n):
    assert len(graphs.cover((range(n), list(combinations(range(n), 2))), 1)) == n // 2


def test_a_sweep_takes_no_longer_round_a_hub_than_on_any_other_tree():
    def seconds(parents):
        edges, start = np.c_[parents, 1 : len(parents) + 1], time.process_time()
        _sweep(len(edges) + 1, edges)
        return time.process_time() - start

    n, rng = 200_000, np.random.default_rng(0)
    hub = np.r_[np.zeros(n, int), rng.integers(1, n, size=n)]  # Its neighbours differ in degree.
    assert seconds(hub) < 10 * seconds(rng.integers(np.arange(1, 2 * n + 1)))
