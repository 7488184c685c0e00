"""The solvers against cvxpy and against other libraries."""

import itertools
import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn_crfsuite import CRF

from hybridlib import HybridClassifier, HybridTagger, reference
from hybridlib._core import solve
from hybridlib._core.solvers.proximal import ProximalIterate
from hybridlib.datasets import make_hmm

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

GRID = list(itertools.product([0, 0.3, 1], ["single", "hamming", "zero_one"], ["linear", "rbf"]))


def small_problem(cost, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(20) % 3)
    X = scale * (np.eye(3)[y] + rng.normal(size=(20, 3)))
    if cost == "single":
        return HybridClassifier(0.5, 0.5, gamma=0.4), X, y, rng.uniform(0.2, 3, 20)
    cuts = np.cumsum([1, 2, 3, 4, 4, 3, 2])
    tagger = HybridTagger(0.5, 0.5, gamma=0.4, cost=cost)
    return tagger, np.split(X, cuts), np.split(y, cuts), rng.uniform(0.2, 3, 8)


@cache
def solved(alpha, cost, kernel, scale=1.0):
    estimator, *data = small_problem(cost, scale=scale)
    estimator.set_params(alpha=alpha, kernel=kernel)
    return estimator, data, reference.solve(estimator, *data).objective


@pytest.mark.parametrize("solver", ["smo", "block"])
@pytest.mark.parametrize(("alpha", "cost", "kernel"), GRID)
def test_dual_solvers_reach_cvxpy(alpha, cost, kernel, solver):
    estimator, data, optimum = solved(alpha, cost, kernel)
    fit = clone(estimator).set_params(solver=solver, tol=5e-7, max_iter=20_000).fit(*data)
    assert fit.objective_ == pytest.approx(optimum, rel=1e-6)
    primal, dual, _ = fit.history_.T
    assert np.all(primal >= optimum * (1 - 1e-8)) and np.all(dual <= optimum * (1 + 1e-8))


@pytest.mark.parametrize("solver", ["cg", "lbfgs"])
@pytest.mark.parametrize("cost", ["single", "hamming"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_primal_solvers_reach_cvxpy(cost, kernel, solver):
    estimator, data, optimum = solved(1, cost, kernel)
    fit = clone(estimator).set_params(solver=solver, tol=5e-7, max_iter=20_000).fit(*data)
    assert fit.objective_ == pytest.approx(optimum, rel=1e-6)
    assert np.all(fit.history_[:, 1] <= optimum * (1 + 1e-8))


@pytest.mark.parametrize("solver", ["smo", "block"])
@pytest.mark.parametrize("tol", [0.5, 0.05])
@pytest.mark.parametrize(("alpha", "cost", "kernel"), GRID)
def test_a_loose_gap_covers_the_distance_to_the_optimum(alpha, cost, kernel, tol, solver):
    estimator, data, optimum = solved(alpha, cost, kernel)
    fit = clone(estimator).set_params(solver=solver, tol=tol).fit(*data)
    assert 0 < fit.objective_ - optimum <= fit.duality_gap_ <= tol * fit.objective_


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("cost", ["single", "hamming"])
def test_the_gap_holds_through_proximal_steps_and_polishing(alpha, cost, monkeypatch):
    def noted(iterate, *arguments, polish=ProximalIterate._polish):
        polished.append(polish(iterate, *arguments))
        return polished[-1]

    polished = []
    monkeypatch.setattr(ProximalIterate, "_polish", noted)
    estimator, data, optimum = solved(alpha, cost, "linear", 300.0)
    fit = clone(estimator).set_params(tol=1e-4, max_iter=20_000).fit(*data)
    assert sum(polished) > 1 or (alpha, cost) == (0, "single")  # That one ends before it has to.
    assert np.all(fit.history_[:, 1] <= optimum * (1 + 1e-7))
    assert fit.objective_ >= optimum * (1 - 1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("alpha", "lam"), [(0, 1e-3), (0, 5), (0.5, 1e-3), (1, 5)])
def test_the_objective_is_that_of_the_returned_weights(alpha, lam, kernel):
    X, y = datasets.load_wine(return_X_y=True)
    fit = HybridClassifier(alpha, lam, kernel=kernel, tol=0.2).fit(X, y)
    f = fit.decision_function(X)
    if kernel == "linear":
        norm = np.sum(fit.coef_**2) + np.sum(fit.intercept_**2)
    else:
        norm = np.sum(fit.dual_coef_.T * f[fit.support_])
    log_z, hinge = np.logaddexp.reduce(f, axis=1), (f + 1 - np.eye(3)[y]).max(axis=1)
    losses = alpha * log_z + (1 - alpha) * hinge - f[np.arange(len(y)), y]
    assert fit.objective_ == pytest.approx(lam / 2 * norm + losses.sum(), rel=1e-7)


def logistic_regression(X, y, C):
    """C goes in as the samples' weight, which means the same in every version of scikit-learn."""
    return LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-12).fit(X, y, C)


def test_alpha_1_is_logistic_regression():
    X, y = datasets.load_iris(return_X_y=True)
    ours = HybridClassifier(1, 2, fit_intercept=False, tol=1e-12).fit(X, y)
    peer = logistic_regression(X, y, 1 / 2)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-5)


def test_two_classes_take_lam_as_two_over_c():
    X, y = datasets.load_iris(return_X_y=True)
    ours = HybridClassifier(1, 2 / 0.3, fit_intercept=False, tol=1e-11).fit(X[50:], y[50:])
    peer = logistic_regression(X[50:], y[50:], 0.3)
    assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("solver", ["smo", "block"])
@pytest.mark.parametrize("cost", ["hamming", "zero_one"])
@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("K", [8, 9, 17])
def test_sparse_words_with_more_labels_than_lanes_reach_cvxpy(K, alpha, cost, solver):
    rng = np.random.default_rng(K)
    y = [[k % K for k in row] for row in np.array_split(rng.permutation(18), 12)]
    X = [[[f"w{(k + rng.integers(2)) // 2}", f"own{rng.random()}"] for k in row] for row in y]
    fit = HybridTagger(alpha, 0.5, cost=cost, solver=solver, tol=1e-6, max_iter=20_000).fit(X, y)
    optimum = reference.solve(fit, X, y).objective
    assert fit.objective_ == pytest.approx(optimum, rel=2e-6)
    assert fit.history_[:, 1].max() <= optimum


def test_alpha_0_is_the_crammer_singer_svm():
    X, y = datasets.load_iris(return_X_y=True)
    ours = HybridClassifier(0, 2, fit_intercept=False, tol=1e-8).fit(X, y)
    settings = {"fit_intercept": False, "tol": 1e-9, "max_iter": 10**6, "random_state": 0}
    peer = LinearSVC(multi_class="crammer_singer", C=1 / 2, **settings).fit(X, y)
    f = X @ peer.coef_.T
    hinge = (f + 1 - np.eye(3)[y]).max(axis=1) - f[np.arange(len(y)), y]
    assert ours.objective_ == pytest.approx(np.sum(peer.coef_**2) + hinge.sum(), rel=1e-6)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-3)


def test_alpha_1_is_crfsuite():
    chains = make_hmm(30, 8)
    X = [[{"u": u, "v": v, "side": str(u > 0)} for u, v in x.tolist()] for x in chains.X]
    y = [[str(label) for label in labels] for labels in chains.y]
    ours = HybridTagger(1, 2, fit_intercept=False, tol=1e-12).fit(X, y)
    dense = {"all_possible_states": True, "all_possible_transitions": True, "min_freq": -1e18}
    peer = CRF(c2=1, epsilon=1e-9, delta=1e-12, **dense).fit(X, y)
    assert ours.objective_ == pytest.approx(peer.training_log_.last_iteration["loss"], rel=1e-7)
    assert ours.state_features_ == pytest.approx(peer.state_features_, abs=1e-4)
    assert ours.transition_features_ == pytest.approx(peer.transition_features_, abs=1e-4)


def badly_scaled():
    X, y = datasets.make_classification(500, 12, n_informative=8, n_classes=3, random_state=0)
    return (X + 1) * np.logspace(0, 5, 12), y


RAW = {
    name: getattr(datasets, f"load_{name}")(return_X_y=True)
    for name in ("iris", "wine", "breast_cancer", "digits")
} | {"scales": badly_scaled()}


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize("name", RAW)
def test_defaults_converge_on_raw_data(name, alpha):
    X, y = RAW[name]
    cuts = range(10, len(y), 10)
    classifier = HybridClassifier(alpha).fit(X, y)
    tagger = HybridTagger(alpha).fit(np.split(X, cuts), np.split(y, cuts))
    for fit in (classifier, tagger):
        assert fit.duality_gap_ <= 1e-3 * fit.objective_


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_one_long_sequence_converges(alpha):
    chain = make_hmm(1, 20_000)
    assert HybridTagger(alpha).fit(chain.X, chain.y).score(chain.X, chain.y) > 0.95


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_300_labels(alpha):
    y = np.random.default_rng(0).permutation(np.arange(600) % 300).reshape(-1, 6).tolist()
    X = [[[f"word{label}"] for label in labels] for labels in y]
    assert HybridTagger(alpha, tol=0.05).fit(X, y).predict(X) == y


def test_wide_sparse_input_is_never_densified():
    n, d = 20_000, 1_000_000  # 160 GB if dense
    y = np.arange(n) % 2
    columns = np.column_stack([y, np.random.default_rng(0).integers(2, d, n)]).ravel()
    X = sparse.csr_array((np.ones(2 * n), columns, 2 * np.arange(n + 1)), shape=(n, d))
    assert HybridClassifier(0.5, tol=0.1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("solvers", list(itertools.permutations(["smo", "block", "lbfgs"], 2)))
def test_a_warm_start_from_any_other_problem_is_valid(solvers, kernel):
    estimator, (X, y, weights), optimum = solved(1, "hamming", kernel)
    fit = clone(estimator).set_params(warm_start=True, lam=0.02, solver=solvers[0], tol=0.1)
    fit.set_params(alpha=1 if solvers[0] == "lbfgs" else 0.3).fit([2 * x for x in X], y)
    fit.set_params(alpha=1, lam=0.5, solver=solvers[1], tol=5e-7).fit(X, y, weights)
    assert fit.objective_ == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("alpha", "cost", "kernel"), GRID)
def test_a_warm_start_carries_the_dual_across_alpha(alpha, cost, kernel):
    estimator, data, optimum = solved(alpha, cost, kernel)
    fit = clone(estimator).set_params(warm_start=True, alpha=1 if alpha == 0.3 else 0).fit(*data)
    fit.set_params(alpha=alpha, tol=1e-5, max_iter=20_000).fit(*data)
    assert fit.objective_ - fit.duality_gap_ <= optimum * (1 + 1e-8) <= fit.objective_ * (1 + 2e-8)


@pytest.mark.parametrize("solver", ["smo", "block", "cg", "lbfgs"])
def test_stopping_early_warns_with_a_valid_gap(solver):
    estimator, data, optimum = solved(1, "hamming", "linear")
    with pytest.warns(ConvergenceWarning, match="duality gap of .* Raise max_iter") as caught:
        fit = clone(estimator).set_params(solver=solver, max_iter=1, tol=1e-9).fit(*data)
    assert caught[0].filename == __file__
    assert fit.n_iter_ == 1
    assert 0 < fit.objective_ - optimum <= fit.duality_gap_


@pytest.mark.parametrize("solver", ["smo", "block", "lbfgs"])
@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e150, 1e300])
def test_extreme_features_give_a_valid_gap_or_a_clear_error(scale, solver):
    estimator, X, y, _ = small_problem("hamming", scale=scale)
    estimator.set_params(alpha=1 if solver == "lbfgs" else 0.5, solver=solver, max_iter=30)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            estimator.fit(X, y)
        except ValueError as error:
            assert scale > 1 and "overflow" in str(error)
        else:
            # No optimum is above P at w = 0, and tiny features leave that of none at all.
            ceiling = sum(len(row) for row in y) * (estimator.alpha * (np.log(3) - 1) + 1)
            if scale < 1:
                ceiling = reference.solve(estimator, [0 * x for x in X], y).objective
                assert estimator.objective_ >= ceiling * (1 - 1e-8)
            assert estimator.objective_ - estimator.duality_gap_ <= ceiling < np.inf


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_scaling_the_weights_and_lam_together_scales_the_objective(alpha, factor):
    X, y = RAW["wine"]
    plain = HybridClassifier(alpha).fit(X, y)
    scaled = HybridClassifier(alpha, factor).fit(X, y, np.full(len(y), factor))
    assert scaled.objective_ == pytest.approx(factor * plain.objective_, rel=1e-3)


@pytest.mark.parametrize("lam", [1e-6, 1e-9, 1e-12])
def test_the_certificate_survives_a_tiny_lam(lam):
    X, y = RAW["digits"][0][:30], RAW["digits"][1][:30]
    # The data is separable, so below some lam the optimum is lam times a constant.
    hard_margin = reference.solve(HybridClassifier(0, 1e-2, kernel="rbf"), X, y).objective / 1e-2
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = HybridClassifier(0, lam, kernel="rbf").fit(X, y)
    f = fit.decision_function(X)
    hinges = (f + 1 - np.eye(10)[y]).max(axis=1) - f[np.arange(30), y]
    primal = lam / 2 * np.sum(fit.dual_coef_.T * f[fit.support_]) + hinges.sum()
    assert fit.objective_ == pytest.approx(primal, rel=1e-6, abs=1e-13)
    assert fit.objective_ - fit.duality_gap_ <= lam * hard_margin * (1 + 1e-7)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_large_values_on_a_few_tokens_converge(alpha):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=(40, 10))
    X = [[{"word": str(label + rng.integers(2))} for label in row] for row in y]
    for sequence in X:
        for token in sequence[::5]:
            token["start"] = rng.uniform(1e4, 1e5)
            token["end"] = token["start"] + rng.uniform(1, 9)
    fit = HybridTagger(alpha).fit(X, y)
    assert fit.duality_gap_ <= 1e-3 * fit.objective_


def test_a_warm_start_on_rescaled_features_starts_cold():
    X, y = RAW["wine"]
    warm = HybridClassifier(0.5, warm_start=True).fit(X / X.std(axis=0) / 10, y).fit(X, y)
    assert np.array_equal(warm.coef_, HybridClassifier(0.5).fit(X, y).coef_)


def test_no_features_at_all():
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = HybridTagger(1, fit_intercept=False).fit([[{}], [{}]], [["a"], ["b"]])
    assert fit.objective_ == pytest.approx(2 * np.log(2))


@pytest.mark.parametrize("solver", ["block", "smo", "lbfgs"])
@pytest.mark.parametrize("scale", [1, 30])
def test_features_that_occur_once_get_their_own_weights(scale, solver):
    _, X, y, weights = small_problem("single")
    rng = np.random.default_rng(1)
    once = np.zeros((20, 60))
    once[rng.integers(15, size=60), np.arange(60)] = scale * rng.normal(size=60)
    X = sparse.csr_array(np.hstack([once[:, :30], X, once[:, 30:], np.zeros((20, 1))]))
    X.data[0] = 0.0
    fit = HybridClassifier(1, 0.5, fit_intercept=False, solver=solver, tol=1e-9, max_iter=20_000)
    peer = logistic_regression(X, y, 2 * weights)
    assert_allclose(fit.fit(X, y, weights).coef_, peer.coef_, atol=2e-4)
    optimum = fit.objective_
    fit.set_params(warm_start=True).fit(X, y, weights)
    assert fit.history_[0, 0] == pytest.approx(optimum, rel=1e-9)


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_documents_with_many_words_of_their_own_converge_quickly(alpha):
    rng = np.random.default_rng(0)
    y, words = rng.integers(3, size=400), rng.zipf(1.15, (400, 150))
    columns = np.unique(words, return_inverse=True)[1].ravel()
    X = sparse.csr_array((np.ones(words.size), (np.arange(400).repeat(150), columns)))
    assert HybridClassifier(alpha).fit(X, y).n_iter_ < 60


def test_huge_features_that_occur_once_are_refused():
    X = np.zeros((200, 2))
    X[0] = 1.7e308
    with pytest.raises(ValueError, match="overflow"):
        HybridClassifier(0.5).fit(X, np.arange(200) % 2)


@pytest.mark.parametrize(("flips", "lam", "hands_over"), [(0.2, 1, False), (0, 1e-7, True)])
def test_auto_tries_lbfgs_on_tall_data_and_hands_over(flips, lam, hands_over, monkeypatch):
    rng, ascend, calls = np.random.default_rng(0), solve.ascend_in_pieces, []
    X = rng.normal(size=(2000, 3))
    y = (X[:, 0] > 0) ^ (rng.random(2000) < flips)
    monkeypatch.setattr(solve, "ascend_in_pieces", lambda *given: calls.append(1) or ascend(*given))
    monkeypatch.setattr(solve, "_QUICK_STEPS", 10)
    fit = HybridClassifier(1, lam, fit_intercept=False).fit(X, y)
    w = logistic_regression(X, y, 2 / lam).coef_[0]
    optimum = lam / 4 * w @ w + np.logaddexp(0, (1 - 2 * y) * (X @ w)).sum()
    assert bool(calls) == hands_over
    assert fit.history_[:, 1].max() <= optimum <= fit.objective_ * (1 + 1e-9)
