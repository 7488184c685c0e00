"""What chains do beyond the contract of every structure."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from hybridlib._core.labelled import make_targets
from hybridlib._core.losses.hinge.pool import Example
from hybridlib._core.losses.hinge.smo import worst_rival
from hybridlib._core.numerics import simd
from hybridlib._core.numerics.simd import exp, load, padded_copy, store
from hybridlib._core.structures import decoding
from hybridlib._core.structures.chain import Chains
from hybridlib._core.structures.chain.inference import make_trellis
from hybridlib._core.structures.chain.nbest import nbest
from hybridlib._core.structures.protocol import decode_other
from hybridlib._core.structures.regions import make_pair
from hybridlib._core.training import TrainingSet

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@st.composite
def chains(draw, forbid=False):
    """Scores from flat to far beyond the range of exp, with or without ties."""
    K = draw(st.sampled_from([1, 2, 3, 5, 8, 9, 17]))
    T = draw(st.integers(1, 5 if K < 8 else 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scales = st.sampled_from([0.0, 1.0, 30.0, 60.0, 400.0, 1e4])
    S, A = draw(scales) * rng.normal(size=(T, K)), draw(scales) * rng.normal(size=(K, K))
    if draw(st.booleans()):
        S, A = S.round(), A.round()
    if forbid:
        S[rng.random(S.shape) < 0.3] = A[rng.random(A.shape) < 0.3] = -np.inf
    return S, A, rng.integers(K, size=T).astype(np.int32)


def score(S, A, paths):
    paths = np.atleast_2d(paths)
    return S[np.arange(len(S)), paths].sum(axis=1) + A[paths[:, :-1], paths[:, 1:]].sum(axis=1)


def enumerate_paths(S, A):
    paths = np.array(list(itertools.product(range(len(A)), repeat=len(S))))
    return paths, score(S, A, paths)


@njit
def run_viterbis(problem, S, A, work, pair, other):
    rival = worst_rival(Example(problem, work, 0, pair), S, A, S.copy())
    return rival, decode_other(work, 0, S, A, problem.y, other)


@njit
def run_exp(table):
    for t in range(len(table)):
        store(table, t, 0, exp(load(table, t, 0)))


def test_vector_exp_is_right_to_rounding():
    x = np.linspace(-699.9, 699.9, 10_000 * simd.LANES).reshape(-1, simd.LANES)
    x[0, :3] = -np.inf, -1e300, -750
    table = x.copy()
    run_exp(table)
    assert_allclose(table, np.exp(x), rtol=1e-15)


@seeded
@given(chains(), st.booleans())
def test_cost_augmented_and_best_other_labellings(chain, y_is_best):
    S, A, y = chain
    paths, f = enumerate_paths(S, A)
    y = paths[f.argmax()].astype(np.int32) if y_is_best else y
    wrong = (paths != y).sum(axis=1)
    tables = padded_copy(S), padded_copy(A)
    structure = Chains([0, len(y)], len(A))
    problem = make_targets(TrainingSet(None, structure, y, np.ones(1)), "hamming")
    pair = make_pair(structure)
    augmented, other = pair.labels
    values = run_viterbis(problem, *tables, make_trellis(*S.shape), pair, other)

    best_other = f[wrong > 0].max(initial=-np.inf)
    assert values == pytest.approx(((f + wrong).max(), best_other), abs=1e-9)
    assert score(S, A, augmented)[0] + (augmented != y).sum() == pytest.approx(values[0], abs=1e-9)
    if len(paths) > 1:
        assert (other != y).any()
        assert score(S, A, other)[0] == pytest.approx(best_other, abs=1e-9)
    margin = decoding.margins(structure, S, A, y)
    assert margin == pytest.approx(score(S, A, y) - best_other, abs=1e-9)


@seeded
@given(chains() | chains(forbid=True), st.integers(1, 40))
def test_decoding_with_and_without_forbidden_labels(chain, n):
    S, A, _ = chain
    structure, (paths, f) = Chains([0, 0, len(S)], len(A)), enumerate_paths(S, A)
    labels, best = decoding.best(structure, S, A)
    nodes, log_z = decoding.marginals(structure, S, A)
    top, scores = nbest(S, A, n)
    assert best == pytest.approx([0, f.max()], abs=1e-9)
    assert log_z == pytest.approx([0, logsumexp(f)], abs=1e-9)
    assert scores == pytest.approx(np.sort(f[f > -np.inf])[::-1][:n], abs=1e-9)
    if f.max() > -np.inf:
        assert_allclose(nodes, np.tensordot(softmax(f), np.eye(len(A))[paths], 1), atol=1e-10)
        assert score(S, A, top) == pytest.approx(scores, abs=1e-9)
        assert len(np.unique(top, axis=0)) == len(top)
        assert top[0].tolist() == labels.tolist()


@pytest.mark.parametrize("stay", [2.0, 900.0])
def test_a_long_chain_matches_its_closed_form(stay):
    T, K = 100_000, 3
    nodes, log_z = decoding.marginals(Chains([0, T], K), np.full((T, K), 1e3), stay * np.eye(K))
    expected = 1e3 * T + np.log(K) + (T - 1) * np.logaddexp(stay, np.log(K - 1))
    assert log_z[0] == pytest.approx(expected, rel=1e-10)
    assert_allclose(nodes, 1 / K, atol=1e-10)


def test_one_huge_score_does_not_swallow_the_rest():
    S, chain = np.array([[1e200, -1e200], [0.0, 1.0]]), Chains([0, 2], 2)
    assert decoding.best(chain, S, np.zeros((2, 2)))[0].tolist() == [0, 1]
    assert_allclose(decoding.marginals(chain, S, np.zeros((2, 2)))[0], [[1, 0], softmax([0, 1])])


@pytest.mark.parametrize("seen", [None, np.eye(9, dtype=bool)])
@pytest.mark.parametrize("spread", [3, 100, 249])
def test_scaled_messages_match_logs_on_a_chain_that_drifts(spread, seen):
    rng = np.random.default_rng(0)
    S, A = spread * rng.normal(size=(500, 9)), spread * np.diag(np.linspace(-0.5, 0.5, 9))
    forward = S[0]
    for row in S[1:]:
        forward = row + logsumexp(forward[:, None] + A, axis=0)
    nodes, log_z = decoding.marginals(Chains([0, 500], 9, seen), S, A)
    assert log_z[0] == pytest.approx(logsumexp(forward), rel=1e-13)
    assert_allclose(nodes[-1], softmax(forward), atol=1e-9)
    assert_allclose(nodes.sum(axis=1), 1)


def test_a_message_too_small_to_scale_can_still_carry_the_sum():
    """The middle token's e⁻⁷²⁰ underflows, yet its labelling avoids two transitions of -600."""
    S, A = np.array([[0, -1e4], [0, -720], [0, -1e4]]), -600 * np.eye(2)
    nodes, log_z = decoding.marginals(Chains([0, 3], 2), S, A)
    assert log_z[0] == pytest.approx(-720)
    assert_allclose(nodes, [[1, 0], [0, 1], [1, 0]], atol=1e-12)
