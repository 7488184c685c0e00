from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from hybridlib.consistency import is_consistent, minimizer, threshold

rng = np.random.default_rng(0)
RANDOM = [rng.dirichlet(np.full(k, spread)) for k in (2, 3, 4, 7) for spread in (1, 3, 10, 30)]
TIED = [(0.4, 0.4, 0.2), (0.3, 0.05, 0.3, 0.3, 0.05), (0.35, 0.35, 0.2, 0.1)]


def cvxpy_scores(D, alpha):
    """Minimise the expected loss as the paper defines it, with no use of its structure."""
    D = np.array(D)
    f = cp.Variable(len(D))
    hinges = cp.hstack([cp.max(f + cost) for cost in 1 - np.eye(len(D))])
    risk = alpha * cp.log_sum_exp(f) + (1 - alpha) * D @ hinges - D @ f
    problem = cp.Problem(cp.Minimize(risk), [cp.sum(f) == 0])
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, max_step_fraction=0.8)
    return f.value - f.value.max()


@pytest.mark.parametrize(
    ("D", "tau"),
    [
        ((0.46, 0.27, 0.27), 12 / 31),
        ((0.3, 0.4, 0.3), 0.75),
        ((0.11, 0.44, 0.45), 0.9),
        ((0.35, 0.3, 0.2, 0.15), 5 / 6),
        ((0.4, 0.4, 0.2), 0.6),
        ((0.4, 1 - 0.4 - 0.2, 0.2), 0.6),
        ((Fraction(2, 5), Fraction(3, 10), Fraction(3, 10)), 0.75),
    ],
)
def test_thresholds_worked_by_hand_are_strict(D, tau):
    assert threshold(D) == pytest.approx(tau, abs=1e-12)
    assert not is_consistent(D, tau)
    assert is_consistent(D, tau + 1e-9)
    assert np.count_nonzero(minimizer(D, tau) == 0) > np.count_nonzero(minimizer(D, 1) == 0)


@pytest.mark.parametrize("D", RANDOM + TIED)
def test_minimizer_matches_cvxpy(D):
    for alpha in (0, 0.05, 0.3, 0.6, 0.9, 1):
        assert_allclose(minimizer(D, alpha), cvxpy_scores(D, alpha), atol=5e-4)


@pytest.mark.parametrize("D", [D for D in RANDOM + TIED if 0.01 < threshold(D) < 0.99])
def test_cvxpy_changes_its_prediction_at_the_threshold(D):
    for shift in (-0.005, 0.005):
        alpha = threshold(D) + shift
        predicted = cvxpy_scores(D, alpha) > -1e-4
        assert (np.array(D)[predicted] == max(D)).all() == is_consistent(D, alpha) == (shift > 0)


@pytest.mark.parametrize(
    ("D", "hinge_works"),
    [
        ((1,), True),
        ((1, 0, 0), True),
        ((0.51, 0.49), True),
        ((0.5, 0.5), True),
        ((1 / 3, 1 / 3, 1 / 3), True),
        ((0.5, 0.3, 0.2), False),
        ((0.5, 0.5, 0), False),
        ((1 / 3, 1 / 3, 1 / 3, 0), False),
    ],
)
def test_a_zero_threshold_leaves_only_the_pure_hinge_in_doubt(D, hinge_works):
    assert threshold(D) == 0
    assert is_consistent(D, 0) is hinge_works
    assert is_consistent(D, 1e-15) is True
    for alpha, works in [(0, hinge_works), (1e-15, True), (1, True)]:
        assert (np.array(D)[minimizer(D, alpha) == 0] == max(D)).all() == works


@pytest.mark.parametrize("D", RANDOM[4::3] + TIED)
def test_impossible_classes_change_nothing_else(D):
    padded = np.concatenate([[0], D, [0]])
    assert threshold(padded) == pytest.approx(threshold(D))
    assert_allclose(minimizer(padded, 0.7), [-np.inf, *minimizer(D, 0.7), -np.inf])


@pytest.mark.parametrize(
    "D", [(1 - 1e-20, 1e-20, 1e-300), (0.4 + 1e-11, 0.4 - 1e-11, 0.2), (1e-4,) * 10_000]
)
def test_the_log_loss_recovers_extreme_distributions(D):
    assert is_consistent(D, 1)
    assert_allclose(softmax(minimizer(D, 1)), D, rtol=1e-11)


def test_input_is_left_alone_and_may_be_single_precision():
    D = np.array([0.3, 0.4, 0.3], dtype=np.float32)
    before = D.copy()
    assert_allclose(minimizer(D, np.float32(0.9)), minimizer([0.3, 0.4, 0.3], 0.9), atol=1e-6)
    assert_array_equal(D, before)


@pytest.mark.parametrize(
    ("D", "message"),
    [
        ([], "one probability per class"),
        (1.0, "one probability per class"),
        ([[0.5, 0.5]], r"shape \(1, 2\)"),
        ([46, 27, 27], "sums to 100"),
        ([1.2, -0.2], r"D\[1\] is -0.2"),
        ([np.nan, 1], r"D\[0\] is nan"),
        ([0.5, None], r"D\[1\] is nan"),
        (["0.5", "0.5"], "list of probabilities"),
        ({"a": 1.0}, "list of probabilities"),
        ([0.5, [0.5]], "list of probabilities"),
    ],
)
def test_what_is_not_a_distribution_is_refused(D, message):
    for call in (threshold, lambda D: is_consistent(D, 0.5), lambda D: minimizer(D, 0.5)):
        with pytest.raises(ValueError, match=message):
            call(D)


@pytest.mark.parametrize("alpha", [-0.1, 1.5, np.nan, "0.5", None, [0.5], True])
@pytest.mark.parametrize("function", [is_consistent, minimizer])
def test_a_bad_alpha_is_refused(function, alpha):
    with pytest.raises(ValueError, match="alpha must be a number from 0 to 1"):
        function([0.6, 0.4], alpha)
