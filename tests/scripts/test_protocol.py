import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from hybridlib import HybridClassifier
from protocol import advantage, beats_both, climb, interval, overall, search


@pytest.mark.parametrize("peak", [0.001, 0.3, 1.0, 3.0, 300.0])
def test_the_best_lam_ends_inside_the_grid(peak):
    scores = climb(lambda lams: -abs(np.log(np.divide(lams, peak))), [3, 0.3])
    assert scores.index[0] > scores.idxmax() == peak > scores.index[-1]


def test_a_flat_score_ends_the_search_and_a_tie_goes_to_the_larger_lam():
    scores = climb(lambda lams: -np.maximum(lams, 0.03), [3, 1])
    assert list(scores.index) == [3, 1, 0.3, 0.1, 0.03, 0.01]
    assert scores.idxmax() == 0.03


def test_a_second_peak_is_climbed_though_it_starts_below_the_first():
    curve = {10: 0.1, 3: 0.8, 1: 0.5, 0.3: 0.6, 0.1: 0.9, 0.03: 0.7}
    assert climb(lambda lams: map(curve.get, lams), [10, 0.3]).idxmax() == 0.1


def test_the_search_gives_cross_validated_scores():
    X, y = load_iris(return_X_y=True)
    model = HybridClassifier(alpha=1, tol=1e-8)
    for lam, score in search(model, X, y, 3, [30, 10]).items():
        assert score == pytest.approx(cross_val_score(model.set_params(lam=lam), X, y, cv=3).mean())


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
