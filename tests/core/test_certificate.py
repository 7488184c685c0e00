"""A fit gives a true gap, or says that precision was lost."""

import decimal
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from hybridlib import HybridClassifier, HybridTagger, reference
from hybridlib._core.certificate import Bounds
from hybridlib._core.models import kernel as kernel_model
from hybridlib._core.monitor import Monitor
from hybridlib.datasets import make_hmm

exact = np.frompyfunc(decimal.Decimal, 1, 1)


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def laplace(A, B):
    return np.exp(-0.5 * cdist(dense(A), dense(B), "cityblock"))


def exact_gram(model, X):
    differences, gamma = X[:, None] - X, decimal.Decimal(model.gamma)
    if model.kernel == "rbf":
        return np.exp(-gamma * (differences**2).sum(axis=2))
    if model.kernel == "poly":
        return (gamma * X @ X.T + 1) ** model.degree
    return np.exp(-abs(differences).sum(axis=2) / 2) if callable(model.kernel) else X @ X.T


def true_objective(model, X, y):
    """P of the returned model, to 120 digits. A precomputed kernel stands for the exact X Xᵀ."""
    with decimal.localcontext(prec=120, Emin=decimal.MIN_EMIN):
        X, b = exact(X), exact(model.intercept_)
        if model.kernel == "linear":
            f, norm = X @ exact(model.coef_.T), np.sum(exact(model.coef_) ** 2)
        else:
            coef = exact(model.dual_coef_.T)
            f = exact_gram(model, X)[:, model.support_] @ coef
            norm = np.sum(coef * f[model.support_])
        f = (f + b - (f + b)[np.arange(len(y)), y][:, None]).astype(float)
    hinges = (f + 1 - np.eye(len(b))[y]).max(axis=1)
    losses = model.alpha * np.logaddexp.reduce(f, axis=1) + (1 - model.alpha) * hinges
    return model.lam / 2 * float(norm + b @ b) + losses.sum()


def fit_and_listen(model, X, y):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y)
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "precomputed", laplace])
def test_the_gap_is_true_at_any_offset_and_scale(kernel, form, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(18) % 3
    X = np.eye(3)[y] + rng.normal(size=(18, 3))
    columns = rng.choice(3, rng.integers(1, 3), replace=False)
    X[:, columns] = X[:, columns] * 1e3 ** (seed % 4) + [0, 1e2, 1e4, 1e6, 1e7, 1e9][seed // 4]
    given = X @ X.T if kernel == "precomputed" else form(X)
    alpha, lam = rng.choice([0, 0.5, 1]), 10 ** rng.uniform(-2, 3)
    solvers = ["block", "smo", "lbfgs"] if alpha == 1 else ["block", "smo"]
    models = [
        HybridClassifier(alpha, lam, kernel=kernel, gamma=0.3, degree=2, solver=s, max_iter=150)
        for s in solvers
    ]
    messages = []
    for model in models.copy():
        try:
            messages.append(fit_and_listen(model, given, y))
        except ValueError as error:
            # A fit may give up only if one rounding of a kernel value moves a score by over 1.
            assert "Precision was lost" in str(error) and kernel in ("poly", "precomputed")
            assert float(exact_gram(model, exact(X)).max()) * np.finfo(float).eps > lam
            models.remove(model)
    values = [true_objective(model, X, y) for model in models]
    # Any weights bound the optimum from above, and zero weights are among them.
    ceiling = min([*values, 18 * (alpha * np.log(3) + 1 - alpha)])
    for model, value, message in zip(models, values, messages):
        assert abs(value - model.objective_) <= model.duality_gap_
        assert value - model.duality_gap_ <= ceiling
        assert model.history_[:, 1].max() <= ceiling
        assert message or model.duality_gap_ <= 1e-3 * model.objective_
        assert "Precision was lost" in message or value == pytest.approx(model.objective_, rel=1e-3)
    if kernel in ("rbf", laplace):
        assert not messages[0]


def test_an_rbf_kernel_on_time_stamps_reaches_the_optimum():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 3))
    y = (X[:, 0] > 0).astype(int)
    X[:, 2] = 1.6e9 + rng.uniform(0, 3e8, 60)
    model = HybridClassifier(0.5, kernel="rbf", gamma=1 / 3).fit(X, y)
    optimum = reference.solve(model, X, y).objective
    assert optimum == pytest.approx(24.381, abs=1e-3)
    assert optimum <= true_objective(model, X, y) <= optimum + model.duality_gap_ < 1.002 * optimum


@pytest.mark.parametrize("tol", [0.5, 0.1, 1e-3])
def test_stretched_weights_are_the_ones_whose_objective_is_reported(tol):
    """On separable data, the hinge's best weights are a multiple of the dual point's."""
    X, y = load_digits(return_X_y=True)
    X, y = X[:300] / 16, y[:300]
    model = HybridClassifier(0, 0.01, kernel="rbf", gamma=0.1, tol=tol).fit(X, y)
    f, coef = model.decision_function(X), model.dual_coef_
    hinges = (f + 1 - np.eye(10)[y]).max(axis=1) - f[np.arange(len(y)), y]
    norm = np.trace(coef @ rbf_kernel(model.support_vectors_, gamma=0.1) @ coef.T)
    penalty = model.lam / 2 * (norm + model.intercept_ @ model.intercept_)
    assert model.objective_ == pytest.approx(penalty + hinges.sum())


def test_sparse_input_with_an_offset_gives_the_dense_fit():
    X = np.random.default_rng(0).normal(size=(80, 3))
    y, X = X[:, 0] > 0, X + np.array([0, 0, 1e7])
    fits = [
        HybridClassifier(0.5, kernel="rbf", gamma=0.5).fit(Z, y) for Z in (X, sparse.csr_array(X))
    ]
    assert fits[0].decision_function(X) == pytest.approx(fits[1].decision_function(X), abs=1e-9)


def test_a_gram_matrix_that_has_lost_its_digits_says_so():
    X = np.random.default_rng(0).normal(size=(30, 3))
    y, X = X[:, 0] > 0, X + np.array([0, 0, 1.7e9])
    with pytest.warns(ConvergenceWarning, match="Precision was lost.*Centre and scale"):
        model = HybridClassifier(0, 400, kernel="precomputed").fit(X @ X.T, y)
    assert model.history_[:, 1].max() <= 30  # P at w = 0


def test_d_above_p_is_neither_a_gap_nor_convergence():
    monitor = Monitor(0.5, 9, False)
    assert not monitor.record(Bounds(40.0, 10.0, 0.0))
    assert monitor.record(Bounds(30.0, 38.25, 1e-9))
    assert monitor.bounds.gap >= 30
    assert [row[:2] for row in monitor.history] == [(40, 0), (30, 0)]
    with pytest.warns(ConvergenceWarning, match="Precision was lost"):
        monitor.warn_if_short()


def test_two_threads_give_the_same_fit_as_one(monkeypatch):
    def counted(function, calls, in_parallel=kernel_model.in_parallel):
        widths.add(len(calls))
        in_parallel(function, calls)

    monkeypatch.setattr(kernel_model, "in_parallel", counted)
    data, widths = make_hmm(100, 20, n_states=9), set()
    one, two = (
        HybridTagger(0.5, kernel="rbf", tol=0.05, n_jobs=threads).fit(data.X, data.y)
        for threads in (1, 2)
    )
    assert widths == {1, 2}
    assert np.array_equal(one.history_[:, :2], two.history_[:, :2])
    assert np.array_equal(one.transitions_, two.transitions_)
