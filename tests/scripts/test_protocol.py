import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from exact import learn
from hybridlib import HybridClassifier
from protocol import (
    Entry,
    Trial,
    advantage,
    against_ends,
    beats_both,
    choices,
    climb,
    finalists,
    in_words,
    interval,
    is_behind,
    judge,
    overall,
    refit_finalists,
    right_labels,
    search,
    ties,
    together,
    tuned,
    widen,
)


@pytest.mark.parametrize("peak", [0.001, 0.3, 1.0, 3.0, 300.0])
def test_the_best_lam_ends_inside_the_grid(peak):
    scores = climb(lambda lam: Trial(-abs(np.log(lam / peak))), [3, 0.3]).held_out
    assert scores.index[0] > scores.idxmax() == peak > scores.index[-1]


def test_a_flat_score_ends_the_search_and_a_tie_goes_to_the_larger_lam():
    scores = climb(lambda lam: Trial(-max(lam, 0.03)), [3, 1]).held_out
    assert list(scores.index) == [3, 1, 0.3, 0.1, 0.03, 0.01]
    assert scores.idxmax() == 0.03


def test_a_second_peak_is_climbed_though_it_starts_below_the_first():
    curve = {10: 0.1, 3: 0.8, 1: 0.5, 0.3: 0.6, 0.1: 0.9, 0.03: 0.7}
    assert climb(lambda lam: Trial(curve[lam]), [10, 0.3]).held_out.idxmax() == 0.1


def test_a_rising_score_is_left_once_the_share_is_small_and_falling():
    shares = {10: 0.02, 3: 0.05, 1: 0.4, 0.3: 0.09}
    assert list(climb(lambda lam: Trial(-lam, shares[lam]), [10, 3]).index) == list(shares)


def test_a_score_that_rises_for_ever_ends_at_the_least_lam():
    assert climb(lambda lam: Trial(-np.log(lam)), [3, 1]).held_out.idxmax() == 1e-7


def test_the_search_gives_cross_validated_scores():
    X, y = load_iris(return_X_y=True)
    model = HybridClassifier(tol=1e-8)
    for row in search(model, X, y, 3, [30, 10], [0, 0.1, 1]).itertuples():
        model.set_params(alpha=row.alpha, lam=row.lam, max_iter=100_000)
        assert row.held_out == pytest.approx(cross_val_score(model, X, y, cv=3).mean())


def test_a_tuned_model_is_refitted_on_everything_at_the_best_lam():
    X, y = load_iris(return_X_y=True)
    fit, tied = tuned(HybridClassifier(alpha=1, tol=1e-8), X, y, 3, [30, 10])
    held_out = tied.held_out[0]
    assert held_out == pytest.approx(cross_val_score(fit, X, y, cv=3).mean())
    assert held_out > cross_val_score(HybridClassifier(alpha=1, lam=30), X, y, cv=3).mean()
    assert fit.objective_ == pytest.approx(HybridClassifier(1, fit.lam).fit(X, y).objective_, 1e-3)


def two_points(alpha, lam):
    """Return the share for x = ±1 labelled by its sign, and the margin by cvxpy."""
    X, y, both = np.array([[-1.0], [1.0]]), np.arange(2), np.arange(2)
    model = HybridClassifier(fit_intercept=False, tol=1e-9)
    trials = search(model, X, y, [(both, both)], [lam, lam / 3], [alpha])
    trials = trials[trials.alpha == alpha].set_index("lam")
    scores = learn(np.eye(2), X[:, None] * np.eye(2), alpha, lam)
    return trials.share[lam], scores[0, 0] - scores[0, 1]


def test_the_share_is_what_dropping_the_hinge_saves():
    m = np.linspace(0, 5, 500_001)  # the margin, for which |w|² = m² / 2
    without = m**2 / 4 + 2 * 0.3 * np.log1p(np.exp(-m))
    whole = without + 2 * 0.7 * np.maximum(1 - m, 0)
    assert two_points(0.3, 1)[0] == pytest.approx(1 - without.min() / whole.min(), abs=1e-6)


def test_the_share_tells_apart_two_disguises_in_which_the_hinge_is_zero():
    share, margin = two_points(0.3, 0.01)
    assert margin > 2 and share == pytest.approx(0, abs=1e-6)
    share, margin = two_points(0.003, 1)
    assert margin == pytest.approx(1, abs=1e-4) and share > 0.9


def test_a_search_sorts_its_trials_into_kinds_and_ties():
    X, y = load_iris(return_X_y=True)
    trials = search(HybridClassifier(tol=1e-6), X, y, 3, [300, 10], [0, 0.003, 0.3, 1])
    mixtures = trials[~trials.alpha.isin([0, 1])]
    hybrids = mixtures.share.between(0.1, 0.9)
    assert set(mixtures.kind[hybrids]) == {"hybrid"}
    assert set(mixtures.tied[~hybrids]) == {False} and mixtures.kind[~hybrids].isna().all()
    assert finalists(trials).held_out.to_dict() == trials.groupby("kind").held_out.max().to_dict()
    tied = ties(trials, "log loss")
    assert len(tied) > 1 and tied.held_out.is_monotonic_decreasing and 300 not in tied.lam.values


def test_a_finalist_is_the_first_of_those_that_are_level():
    rows = {"lam": [3, 1, 0.3, 0.1], "held_out": [0.5, 0.6, 0.6 + 1e-6, 0.55]}
    trials = pd.DataFrame(rows).assign(kind="hinge", tied=[False, True, True, True])
    assert list(ties(trials).lam) == [1, 0.3, 0.1]


@pytest.mark.parametrize("peak", [1e-4, 0.03, 0.5])
def test_the_best_alpha_ends_inside_the_grid(peak):
    def at(alpha):
        return pd.DataFrame(
            [{"alpha": alpha, "held_out": -abs(np.log(alpha / peak)), "share": 0.5}]
        )

    scores = widen(at(0.01), at).set_index("alpha").held_out
    assert scores.index.min() < scores.idxmax() == peak < scores.index.max()


@pytest.mark.parametrize(("lost", "won"), [(30, 20), (30, 17), (30, 16), (5, 0), (3, 0), (0, 9)])
def test_a_tie_agrees_with_a_paired_test(lost, won):
    best, other = np.ones((2, 2000, 2))
    other[:lost, 0], best[lost : lost + won, 0] = 0, 0
    p = stats.ttest_rel(best[:, 0], other[:, 0], alternative="greater").pvalue
    assert is_behind(other, best) == (p < 0.025)


def test_an_entry_is_tested_at_each_lam_that_ties():
    X, y = load_iris(return_X_y=True)
    model, train, test = HybridClassifier(tol=1e-8), (X[::2], y[::2]), (X[1::2], y[1::2])
    entry = Entry(lambda: (model, train, test, right_labels), [30, 1])
    expected = [model.set_params(lam=lam).fit(*train).score(*test) for lam in entry.ties.lam]
    assert len(set(expected)) > 1
    assert [interval(counts)[0] / 100 for counts in entry] == pytest.approx(expected)


def within_one(first, second):
    return first - second, first - second - 1, first - second + 1


@pytest.mark.parametrize(
    ("ours", "first", "second", "verdict"),
    [
        ([5, 4], [0, 2], [1], "holds"),
        ([5, 4], [0], [1, 0, 0, 3], "undecided"),
        ([5, 5, 5, 3], [0, 2], [1], "undecided"),
        ([0, 1], [5, 3], [0], "fails"),
        ([0, 1], [5, 2], [0], "undecided"),
        ([0, 1], [5, 2], [4, 3], "fails"),
        ([0, 1], [4, 3], [5, 2], "fails"),
        ([0], [5, -5], [-5], "undecided"),
    ],
)
def test_a_verdict_must_stand_for_every_tie(ours, first, second, verdict):
    assert judge(iter(ours), {"a": iter(first), "b": iter(second)}, within_one).verdict == verdict


def test_ties_are_fitted_only_while_they_can_change_the_verdict():
    fitted, settings = [], pd.DataFrame({"alpha": 1, "lam": [0, 3, 2, 1]})

    def test(alpha, lam):
        fitted.append(lam)
        return lam

    judge(choices(0, test, settings), {"a": [0]}, within_one)
    assert fitted == []
    measured, _ = judge(choices(0, test, settings), {"a": [3]}, within_one, digits=0)
    assert fitted == [3]
    assert measured.startswith("-3 [-4, -2] points on a") and measured.endswith("+0 [-1, +1] on a")


def test_runs_are_joined_rank_by_rank():
    assert list(together([[[1], [2], [3]], [[7], [8]]])) == [[1, 7], [2, 8], [3, 7]]


def test_each_finalist_is_refitted_to_its_own_optimum():
    X, y = load_iris(return_X_y=True)
    best = pd.DataFrame({"alpha": [0, 0.1, 1], "lam": [10, 3, 1]}, ["hinge", "hybrid", "log loss"])
    fits = refit_finalists(HybridClassifier(tol=1e-5), best, X, y)
    for row in best.itertuples():
        alone = HybridClassifier(row.alpha, row.lam, tol=1e-5, max_iter=100_000).fit(X, y)
        assert fits[row.Index].objective_ == pytest.approx(alone.objective_, rel=2e-5)


def test_leads_over_the_ends_in_words():
    counts = {"hinge": [[(1, 4)]], "hybrid": [[(2, 4)]], "log loss": [[(4, 4)]]}
    words = [in_words(lead, 0) for lead in against_ends(counts)]
    assert words == ["+25 [+25, +25]", "-50 [-50, -50]"]
    assert in_words([-1e-9, -0.126, 0.1]) == "+0.00 [-0.13, +0.10]"


def test_intervals_are_binomial_and_paired():
    counts = np.column_stack([np.arange(1000) < 300, np.ones(1000)])
    expected = stats.binom.ppf([0.5, 0.025, 0.975], 1000, 0.3) / 10
    assert interval([counts]) == pytest.approx(expected, abs=0.25)
    assert advantage([counts + np.array([0.01, 0])], [counts, counts]) == pytest.approx([1, 1, 1])


def test_verdicts():
    ahead, level, behind = (2, 1, 3), (1, -1, 3), (-2, -3, -1)
    verdicts = [beats_both(ahead, other) for other in (ahead, level, behind)]
    assert verdicts == ["holds", "undecided", "fails"]
    assert [overall([verdict]) for verdict in verdicts] == verdicts
    assert (overall(verdicts), overall(verdicts[1:])) == ("holds in part", "fails")
