from itertools import pairwise, product

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_score

from hybridlib import HybridClassifier, HybridTagger

X, y = np.random.default_rng(0).normal(size=(6, 2)), list("abcabb")
COSTS, MATRIX = {("a", "b"): 4, ("c", "a"): 0.0}, np.array([[0, 4, 1], [1, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize("cost", [COSTS, MATRIX, MATRIX.tolist()])
def test_the_objective_charges_each_mistake_its_cost(cost):
    truth = np.array([0, 1, 2, 0, 1, 1])
    model = HybridClassifier(0, cost=cost, fit_intercept=False).fit(X, y)
    S = X @ model.coef_.T
    hinge = (S + MATRIX[truth]).max(axis=1) - S[range(6), truth]
    assert model.objective_ == pytest.approx((model.coef_**2).sum() / 2 + hinge.sum())

    tagger = HybridTagger(0, cost=cost, fit_intercept=False).fit([X], [y])
    S, A = X @ tagger.coef_.T, tagger.transitions_

    def value(path):
        return (S + MATRIX[truth])[range(6), path].sum() + sum(A[step] for step in pairwise(path))

    hinge = max(map(value, product(range(3), repeat=6))) - value(truth)
    assert tagger.objective_ == pytest.approx(((tagger.coef_**2).sum() + (A**2).sum()) / 2 + hinge)


def test_the_cost_has_no_effect_on_the_log_loss():
    plain, costly = (HybridClassifier(1, cost=cost).fit(X, y) for cost in ("hamming", COSTS))
    assert costly.objective_ == pytest.approx(plain.objective_, rel=1e-3)


def test_a_dict_survives_a_fold_that_lacks_a_label_and_a_matrix_says_to_use_one():
    with pytest.warns(UserWarning, match="cost names the label 'c'"):
        scores = cross_val_score(HybridClassifier(cost=COSTS), X, y, cv=LeaveOneOut())
    assert np.isfinite(scores).all()
    with pytest.raises(ValueError, match=r"3 rows, but y has 2 labels.*dict"):
        HybridClassifier(cost=MATRIX).fit(X[:2], y[:2])


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ({("a", "b"): 1, ("b", "c"): -2}, r"-2 for \('b', 'c'\)"),
        ({("a", "a"): 1}, "right label must cost 0"),
        ({("a", "b"): np.nan}, "nan for"),
        (-MATRIX, r"-4 for \(0, 1\)"),
        (MATRIX + 1, r"1 for \(0, 0\)"),
        (MATRIX[:2], "square"),
        ([[0, 1], [1]], "square"),
        ({"ab": 1}, "dict"),
        ({("a", "b"): "1"}, "dict"),
        (None, "cost must be"),
    ],
)
def test_a_bad_cost_is_named(cost, message):
    with pytest.raises(ValueError, match=message):
        HybridClassifier(cost=cost).fit(X, y)
