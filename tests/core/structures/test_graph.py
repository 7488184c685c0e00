"""Junction trees against a list of every labelling."""

import itertools

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from hybridlib._core.numerics.simd import padded_copy, padded_zeros
from hybridlib._core.structures import decoding
from hybridlib._core.structures.graph import Graphs, TooWide
from hybridlib._core.structures.graph.elimination import eliminate
from hybridlib._core.structures.protocol import decode_other, marginalise


def random_graph(seed):
    """Often disconnected or loopy, with repeated cliques, and scores far beyond exp's range."""
    rng = np.random.default_rng(seed)
    K, order = rng.choice([1, 2, 3, 4, 9]), rng.choice([2, 2, 3, 4])
    n = rng.integers(order, 5 if K > 3 else 8)
    cliques = [rng.permutation(n)[:order] for _ in range(rng.integers(2 * n))]
    scale = rng.choice([0, 1, 1, 500])
    S, B = scale * rng.normal(size=(n, K)), scale * rng.normal(size=(len(cliques) + 1, K**order))
    if seed % 3 == 0:
        S[rng.random(S.shape) < 0.2] = B[rng.random(B.shape) < 0.1] = -np.inf
    return S, np.array(cliques, int).reshape(-1, order), B[0].reshape(-1, K), B[1:]


def enumerate_labellings(S, cliques, B):
    (n, K), order = S.shape, cliques.shape[1]
    every = np.array(list(itertools.product(range(K), repeat=n)))
    cells = every[:, cliques] @ K ** np.arange(order)[::-1]
    return every, cells, S[range(n), every].sum(1) + B[range(len(cliques)), cells].sum(1)


@njit
def run(tree, S, A, own, shared, given, other):
    marginalise(tree, 1, S, A, own, shared)
    return decode_other(tree, 1, S, A, given, other)


@pytest.mark.parametrize("scored", [False, True])
def test_inference_equals_enumeration(scored):
    for seed in range(300):
        S, cliques, A, B = random_graph(seed)
        (n, K), m = S.shape, len(cliques)
        A, B = (A[:0], B) if scored else (A, np.tile(A.ravel(), (m, 1)))
        graphs = Graphs(np.array([0, 0, n]), np.array([0, 0, m]), cliques, K, scored)
        every, cells, f = enumerate_labellings(S, cliques, B)
        given = B if scored else None
        labels, best = decoding.best(graphs, S, A, given)
        nodes, log_z = decoding.marginals(graphs, S, A, given)
        assert best == pytest.approx([0, f.max()], abs=1e-9)
        assert log_z == pytest.approx([0, logsumexp(f)], abs=1e-9)
        if f.max() == -np.inf:
            continue
        assert f[(every == labels).all(axis=1)] == pytest.approx(f.max(), abs=1e-9)
        assert_allclose(nodes, np.tensordot(softmax(f), np.eye(K)[every], 1), atol=1e-10)
        pick = seed % len(f)
        assert decoding.scores(graphs, S, A, every[pick], given)[1] == pytest.approx(f[pick])

        table = padded_copy(np.vstack([S, B.reshape(-1, K)]) if scored else S)
        own, shared, other = padded_zeros(len(table), K), padded_zeros(*A.shape), labels.copy()
        second = run(graphs.inference(), table, padded_copy(A), own, shared, labels, other)
        assert second == pytest.approx(np.sort([-np.inf, *f])[-2], abs=1e-9)
        if second > -np.inf:
            assert (other != labels).any()
            assert f[(every == other).all(axis=1)] == pytest.approx(second, abs=1e-9)
        expected = np.zeros(B.shape)
        np.add.at(expected, (np.arange(m), cells), softmax(f)[:, None])
        found = own[n:, :K] if scored else shared[:, :K]
        assert_allclose(found.ravel(), expected.ravel() if scored else expected.sum(0), atol=1e-10)


def grid(height, width):
    nodes = np.arange(height * width).reshape(height, width)
    sides = (nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])
    return np.vstack([np.stack(ends, axis=-1).reshape(-1, 2) for ends in sides])


@pytest.mark.parametrize("side", [1, 2, 3, 8, 12])
def test_a_grid_is_about_as_narrow_as_its_short_side(side):
    assert side <= eliminate(side * 30, grid(side, 30), 2).width <= side + (side > 3)


def test_a_wide_graph_is_refused_with_its_position():
    cliques = np.vstack([grid(1, 2), grid(60, 60)])
    with pytest.raises(TooWide, match=r"width \d+ or more.*Remove cliques") as caught:
        Graphs(np.array([0, 2, 3602]), np.array([0, 1, len(cliques)]), cliques, 2, False)
    assert caught.value.example == 1
