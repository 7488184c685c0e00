"""Long chains are swept in pieces, but the optimum and the gap are those of the whole chains."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.base import clone

from hybridlib import HybridTagger
from hybridlib._core import footprint
from hybridlib._core.solvers import pins
from hybridlib.selection import hybrid_path

K, WEIGHTS = 3, [2, 0.5, 1]


@cache
def documents(seed=0, lengths=(200, 1, 150)):
    """Every tenth token is a full stop, which is always 0. The rest are noisy."""
    rng, X, y = np.random.default_rng(seed), [], []
    for length in lengths:
        is_stop = np.arange(length) % 10 == 9
        labels = np.where(is_stop, 0, rng.integers(K, size=length // 2 + 1).repeat(2)[:length])
        words = np.where(rng.random(length) < 0.6, labels, rng.integers(K, size=length))
        words[(words == 2) & (labels == 1)] = 1
        X.append(np.column_stack([np.eye(K)[words], 6.0 * is_stop]))
        y.append(labels.tolist())
    return X, y


def objective(tagger, X, y):
    """P of a fitted tagger, by the textbook recursions."""
    parts = tagger.coef_, tagger.intercept_, tagger.transitions_
    w, A = np.concatenate([part.ravel() for part in parts]), tagger.transitions_

    def fold(S, combine):
        message = S[0]
        for row in S[1:]:
            message = row + combine(message[:, None] + A, axis=0)
        return combine(message)

    result = tagger.lam / 2 * w @ w + tagger.l1 * abs(w).sum()
    for x, labels, c in zip(X, y, WEIGHTS):
        S = x @ tagger.coef_.T + tagger.intercept_
        allowed = np.array([[label in (k, None) for k in range(K)] for label in labels])
        loss = tagger.alpha * fold(S, logsumexp) + (1 - tagger.alpha) * fold(S + ~allowed, np.max)
        result += c * (loss - fold(np.where(allowed, S, -np.inf), logsumexp))
    return result


@cache
def optimum(alpha=1, lam=1, l1=0, pairs="all"):
    """The same recursions as constraints, solved by cvxpy."""
    (X, y), W, A = documents(), cp.Variable((5, K)), cp.Variable((K, K))
    X, cost, constraints = [np.column_stack([x, np.ones(len(x))]) for x in X], 0, []
    for x, labels, c in zip(X, y, WEIGHTS):
        S, truth, T = x @ W, np.eye(K)[labels], len(x)
        cost -= c * (
            cp.sum(cp.multiply(S, truth)) + cp.sum(cp.multiply(A, truth[:-1].T @ truth[1:]))
        )
        for share, scores, combine in [
            (alpha, S, cp.log_sum_exp),
            (1 - alpha, S + 1 - truth, cp.max),
        ]:
            if not share:
                continue
            messages = cp.Variable((T, K))
            constraints.append(messages[0] >= scores[0])
            for k in range(K if T > 1 else 0):
                arriving = combine(messages[:-1] + np.ones((T - 1, 1)) @ A[:, k : k + 1].T, axis=1)
                constraints.append(messages[1:, k] >= scores[1:, k] + arriving)
            cost += c * share * combine(messages[-1])
    if pairs == "seen":
        unseen = np.vstack(X).T @ np.eye(K)[np.concatenate(y)] == 0
        assert unseen.any()
        constraints.append(W[unseen] == 0)
    w = cp.vstack([W, A])
    cost += lam / 2 * cp.sum_squares(w) + l1 * cp.sum(cp.abs(w))
    program = cp.Problem(cp.Minimize(cost), constraints)
    return program.solve(cp.CLARABEL, canon_backend="SCIPY", max_step_fraction=0.8)


@pytest.fixture
def badly_pinned(monkeypatch):
    """Pin the least sure tokens, whatever they cost. Return a list with an entry for each join."""
    surest, joined, joins = pins._surest, pins._joined, []
    monkeypatch.setattr(pins, "_DEAR", np.inf)
    monkeypatch.setattr(pins, "_surest", lambda data, sureness: surest(data, 2 - sureness))
    monkeypatch.setattr(pins, "_joined", lambda *given: joins.append(1) or joined(*given))
    return joins


def assert_certified(tagger, best):
    assert tagger.objective_ == pytest.approx(objective(tagger, *documents()), rel=1e-9)
    assert tagger.history_[:, 1].max() <= best * (1 + 1e-7)
    assert tagger.history_[:, 0].min() >= best * (1 - 1e-7)
    assert tagger.objective_ - tagger.duality_gap_ <= best * (1 + 1e-7)


SETTINGS = [{}, {"lam": 0.05}, {"alpha": 0.5}, {"l1": 2}, {"pairs": "seen"}]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_sure_pins_reach_the_optimum_alone(settings):
    tagger = HybridTagger(**settings).fit(*documents(), WEIGHTS)
    assert len(tagger._state["pins"]) >= 10
    assert tagger.duality_gap_ <= 1e-3 * tagger.objective_
    assert_certified(tagger, optimum(**settings))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_bad_pins_are_joined_and_the_optimum_is_the_same(settings, badly_pinned):
    tagger = HybridTagger(tol=1e-5, max_iter=5000, **settings).fit(*documents(), WEIGHTS)
    assert badly_pinned and tagger.duality_gap_ <= 1e-5 * tagger.objective_
    assert_certified(tagger, optimum(**settings))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [1, 0.5])
@pytest.mark.parametrize("passes", [1, 3, 8, 20, 40])
def test_the_gap_of_bad_pins_is_true_after_any_pass(passes, alpha, badly_pinned):
    tagger = HybridTagger(alpha, max_iter=passes).fit(*documents(), WEIGHTS)
    assert tagger.n_iter_ <= passes
    assert_certified(tagger, optimum(alpha=alpha))


def test_pieces_count_the_transitions_that_were_seen(badly_pinned):
    rng = np.random.default_rng(0)
    y = [(np.cumsum(rng.integers(2, size=300)) % 24).tolist()]  # Few enough for sparse inference.
    X = [[[f"w{label + rng.integers(3)}"] for label in y[0]]]
    tagger = HybridTagger(pairs="seen", tol=1e-6, max_iter=5000).fit(X, y)
    w = np.concatenate([tagger.coef_.ravel(), tagger.intercept_, tagger.transitions_.ravel()])
    assert badly_pinned and np.count_nonzero(tagger.transitions_) <= 48
    assert tagger.objective_ == pytest.approx(w @ w / 2 - tagger.log_probability(X, y).sum())
    assert tagger.history_[:, 1].max() <= tagger.objective_


@pytest.mark.parametrize("are_bad", [False, True])
def test_incomplete_labels_reach_the_same_stationary_point(are_bad, request):
    joins = request.getfixturevalue("badly_pinned") if are_bad else []
    (X, y), rng = documents(), np.random.default_rng(1)
    y = [
        [None if t % 10 in range(1, 9) and rng.random() < 0.4 else k for t, k in enumerate(row)]
        for row in y
    ]
    tagger = HybridTagger().fit(X, y, WEIGHTS)
    assert joins or "pins" in tagger._state
    assert tagger.objective_ == pytest.approx(objective(tagger, X, y))
    best = HybridTagger(solver="lbfgs", tol=1e-8).fit(X, y, WEIGHTS).objective_
    assert tagger.objective_ == pytest.approx(best, rel=2e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("passes", [1, 5, 1000])
def test_a_chain_is_incomplete_even_if_its_first_piece_is_not(passes, badly_pinned):
    X, y = documents()
    y = [[None if t > 100 and t % 3 else k for t, k in enumerate(row)] for row in y]
    tagger = HybridTagger(max_iter=passes).fit(X, y, WEIGHTS)
    assert tagger.objective_ == pytest.approx(objective(tagger, X, y))


def test_chains_stay_whole_if_their_pieces_would_not_fit(monkeypatch):
    monkeypatch.setattr(footprint, "memory_limit", lambda: 1e4)
    tagger = HybridTagger().fit(*documents(), WEIGHTS)
    assert "pins" not in tagger._state
    assert_certified(tagger, optimum())


def test_a_warm_start_resumes_pieces_or_joins_them():
    tagger = HybridTagger(0.5, warm_start=True).fit(*documents(), WEIGHTS)
    assert tagger.fit(*documents(), WEIGHTS).n_iter_ <= clone(tagger).fit(*documents()).n_iter_ / 3
    for alpha in (1, 0.5, 0, 0.5):
        assert_certified(tagger.set_params(alpha=alpha).fit(*documents(), WEIGHTS), optimum(alpha))


def test_a_path_gives_the_objectives_of_separate_fits():
    (X, y), alphas, lams = documents(), [0, 0.5, 1], [0.3, 100]
    path = hybrid_path(
        HybridTagger(), X * 2, y * 2, alphas, lams, cv=2, scoring=lambda fit, X, y: fit.objective_
    )
    fits = [[HybridTagger(a, b).fit(X, y).objective_ for b in lams] for a in alphas]
    np.testing.assert_allclose(path.scores[..., 0], fits, rtol=2e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(16))
def test_the_gap_is_true_on_long_chains_at_any_scale(seed, monkeypatch):
    monkeypatch.setattr(pins, "_DEAR", np.inf)
    rng = np.random.default_rng(seed)
    X, y = documents(seed, tuple(rng.integers(130, 300, 3).tolist()))
    X = [x * 10.0 ** rng.integers(-1, 4, 4) + rng.choice([0, 100]) for x in X]
    tagger = HybridTagger(rng.choice([0.5, 1]), 10 ** rng.uniform(-2, 2))
    fits = [clone(tagger).set_params(max_iter=n).fit(X, y, WEIGHTS) for n in (2, 10, 300)]
    values = [objective(fit, X, y) for fit in fits]
    for fit, value in zip(fits, values):
        assert fit.objective_ == pytest.approx(value, rel=1e-6)
        assert fit.history_[:, 1].max() <= min(values)
        assert value - fit.duality_gap_ <= min(values)


def test_a_noisy_signal_is_left_whole():
    X, y = documents()
    assert "pins" not in HybridTagger().fit([x[:, :K] for x in X], y)._state
