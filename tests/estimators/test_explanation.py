"""`explain` against every labelling, scored from the public weights."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import hybridlib
from hybridlib import HybridTagger

LABELS = ["B-A", "I-A", "O"]
rng = np.random.default_rng(0)
y = [["B-A", "I-A", "O"], ["O", "B-A"], ["B-A", "I-A", "I-A", "B-A"], ["O", "O"]]
X = [rng.normal(size=(len(labels), 3)) for labels in y]


def labellings(tagger, x):
    """Return (score, labels) for each allowed labelling, the best first."""
    table, scored = x @ tagger.coef_.T + tagger.intercept_, []
    for path in product(range(len(LABELS)), repeat=len(x)):
        labels = [LABELS[k] for k in path]
        if not (tagger.constraints and ("O", "I-A") in pairwise(["O", *labels])):
            moves = sum(tagger.transitions_[move] for move in pairwise(path))
            scored.append((table[range(len(x)), path].sum() + moves, labels))
    return sorted(scored, reverse=True)


def terms(tagger, x, best, rival):
    state, moves, expected = tagger.state_features_, tagger.transition_features_, {}
    intercept = dict(zip(LABELS, tagger.intercept_))
    for t, (a, b) in enumerate(zip(best, rival)):
        expected[t, f"intercept of {a}, not {b}"] = intercept[a] - intercept[b]
        for j, value in enumerate(x[t]):
            expected[t, f"x{j}"] = value * (state[f"x{j}", a] - state[f"x{j}", b])
    for t, (a, b) in enumerate(zip(pairwise(best), pairwise(rival)), 1):
        expected[t, f"transition {' -> '.join(a)}, not {' -> '.join(b)}"] = moves[a] - moves[b]
    return {key: amount for key, amount in expected.items() if amount}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constraints", [None, "bio"])
def test_the_rows_are_the_terms_of_the_lead_over_the_best_rival(constraints, form):
    tagger = HybridTagger(lam=0.1, constraints=constraints).fit(X, y)
    tagger.temperature_ = 3.0
    for seed, position, against in product(range(4), range(4), [None, *LABELS]):
        x = np.random.default_rng(seed).normal(size=(4, 3))
        (top, best), *_ = scored = labellings(tagger, x)
        wanted = {against} if against else set(LABELS) - {best[position]}
        rivals = [(score, labels) for score, labels in scored if labels[position] in wanted]
        if not rivals:
            with pytest.raises(ValueError, match="No allowed labelling has 'I-A' at position 0"):
                tagger.explain(form(x), position, against)
            continue
        (score, rival), rows = rivals[0], tagger.explain(form(x), position, against)
        amounts = [amount for _, _, amount in rows]
        assert {row[:2]: row[2] for row in rows} == pytest.approx(terms(tagger, x, best, rival))
        assert sum(amounts) == pytest.approx(top - score)
        assert amounts == sorted(amounts, key=abs, reverse=True)


@pytest.mark.parametrize("settings", [{}, {"l1": 0.2}, {"pairs": "seen"}])
def test_a_vector_is_one_row_and_unseen_features_are_none(settings, tmp_path):
    named = [[{"tag": tag.lower() * 2, "e": row} for tag, row in zip(*pair)] for pair in zip(y, X)]
    HybridTagger(lam=0.1, **settings).fit(named, y).save(tmp_path / "model")
    tagger = hybridlib.load(tmp_path / "model")
    x = [{"tag": "oo", "e": [0.1, -0.2, 0.3], "new": ["to", "it"]}]
    rows = tagger.explain(x, 0, against="I-A")
    assert sorted(name for _, name, _ in rows if "intercept" not in name) == ["e", "tag:oo"]
    best, rival = tagger.log_probability([x, x], [["O"], ["I-A"]])
    assert sum(amount for _, _, amount in rows) == pytest.approx(best - rival)


def test_a_repeated_feature_is_one_row():
    tagger = HybridTagger(fit_intercept=False).fit([[["a"]], [["b"]]], [[1], [0]])
    lead = tagger.state_features_["a", 1] - tagger.state_features_["a", 0]
    assert tagger.explain([["a", "a"]], 0, against=0) == [(0, "a", pytest.approx(2 * lead))]


def test_what_cannot_be_explained_says_why():
    tagger = HybridTagger().fit(X, y)
    for position in (-1, 3, 1.0, None):
        with pytest.raises(ValueError, match=r"position must be .* length, 3"):
            tagger.explain(X[0], position)
    with pytest.raises(ValueError, match="against='B-Z' is not one of classes_"):
        tagger.explain(X[0], 0, "B-Z")
    with pytest.raises(ValueError, match="a label other than 'O' at position 1"):
        tagger.set_params(constraints=list(product(LABELS, LABELS[:2]))).explain(X[0], 1)
    with pytest.raises(NotFittedError):
        HybridTagger().explain(X[0], 0)
    with pytest.raises(ValueError, match="needs kernel='linear'"):
        HybridTagger(kernel="rbf").fit(X, y).explain(X[0], 0)
