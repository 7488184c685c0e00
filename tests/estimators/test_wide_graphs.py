"""Relaxed graphs against cvxpy, and against a list of every labelling."""

import pickle
import tracemalloc
import warnings
from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import hybridlib
from hybridlib import HybridGraphTagger, graphs, reference
from hybridlib._core import agreement
from hybridlib._core.numerics import memory
from hybridlib._core.relaxation import Relaxation, find_covers
from hybridlib._core.structures.graph import cover
from hybridlib.datasets import make_snakes
from hybridlib.selection import hybrid_path

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SQUARE = [(0, 1), (2, 3), (0, 2), (1, 3)]
SHAPES = {
    2: [
        SQUARE,
        [(0, 1), (2, 1)],
        list(combinations(range(5), 2)),
        [*SQUARE, (3, 0), (0, 3), (4, 1)],
    ],
    3: [list(combinations(range(4), 3)), [(2, 0, 1)], list(combinations(range(5), 3))[1:]],
}
WEIGHTS = [2, 1, 0.5, 1]


def make(size=2, scored=True, seed=0, n_labels=2):
    """Return graphs that need one, two and three copies at the least width."""
    rng, X, y = np.random.default_rng(seed), [], []
    for cliques in map(np.array, SHAPES[size]):
        features = rng.normal(size=(len(cliques), 2)) if scored else None
        X.append(graphs.Graph(rng.normal(size=(cliques.max() + 1, 2)), cliques, features))
        y.append((rng.permutation(cliques.max() + 1) % n_labels).tolist())
    return X, y


def tight(**parameters):
    return HybridGraphTagger(**{"max_width": 1, "tol": 1e-6, "max_iter": 20_000, **parameters})


def enumerated(tagger, graph):
    """Return every labelling, its nodes' score and each clique's, from the fitted arrays alone."""
    (nodes, cliques, features), K = graph, len(tagger.classes_)
    every = np.array(list(product(range(K), repeat=len(nodes))))
    S = nodes @ tagger.coef_.T + tagger.intercept_
    B = np.tile(tagger.transitions_.ravel(), (len(cliques), 1))
    if features is not None:
        B += features @ tagger.clique_coef_.T
    cells = every[:, cliques] @ K ** np.arange(cliques.shape[1])[::-1]
    return every, S[range(len(S)), every].sum(axis=1), B[range(len(B)), cells]


def exact_objective(tagger, X, y, weights):
    names = ["coef_", "intercept_", "transitions_", "clique_coef_"]
    w = np.concatenate([np.ravel(getattr(tagger, name, [])) for name in names])
    total = tagger.lam / 2 * w @ w + tagger.l1 * np.abs(w).sum()
    for graph, truth, weight in zip(X, y, weights):
        every, own, shared = enumerated(tagger, graph)
        f, wrong = own + shared.sum(axis=1), (every != truth).sum(axis=1)
        hinge = np.max(f + (wrong.clip(max=1) if tagger.cost == "zero_one" else wrong))
        loss = tagger.alpha * logsumexp(f) + (1 - tagger.alpha) * hinge - f[wrong.argmin()]
        total += weight * loss
    return total


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize(
    ("size", "scored", "n_labels", "parameters"),
    [
        (2, False, 3, {}),
        (2, True, 2, {"lam": 0.3, "fit_intercept": False}),
        (2, True, 2, {"max_width": 2, "l1": 0.3}),
        (2, False, 2, {"cost": "zero_one"}),
        (3, True, 2, {"max_width": 2}),
        (3, False, 2, {"max_width": 2, "lam": 5}),
    ],
)
def test_the_optimum_is_cvxpy_s_and_every_gap_is_true(alpha, size, scored, n_labels, parameters):
    X, y = make(size, scored, n_labels=n_labels)
    weights, tagger = WEIGHTS[: len(X)], tight(alpha=alpha, **parameters)
    optimum = reference.solve(tagger, X, y, weights).objective
    assert tagger.fit(X, y, weights).objective_ == pytest.approx(optimum, rel=1e-5)
    assert tagger.coef_.shape == (n_labels, 2)
    for tol in (1e-6, 0.01, 0.3):
        tagger.set_params(tol=tol).fit(X, y, weights)
        assert tagger.objective_ - tagger.duality_gap_ - 1e-7 <= optimum <= tagger.objective_ + 1e-7
        assert exact_objective(tagger, X, y, weights) <= tagger.objective_


@pytest.mark.parametrize(
    "parameters",
    [{"solver": "lbfgs"}, {"solver": "smo", "alpha": 0.5}, {"alpha": 0.5, "cost": {(0, 1): 3}}],
)
def test_other_solvers_and_costs_reach_the_optimum(parameters):
    (X, y), tagger = make(), tight(**parameters)
    optimum = reference.solve(tagger, X, y).objective
    assert tagger.fit(X, y).objective_ == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_graphs_within_the_width_give_the_exact_model(kernel):
    X, y = make()
    exact, capped = (HybridGraphTagger(kernel=kernel, max_width=w).fit(X, y) for w in (None, 4))
    assert capped.objective_ == exact.objective_
    assert_array_equal(np.vstack(capped.predict_proba(X)), np.vstack(exact.predict_proba(X)))


def test_weights_repeat_graphs_and_unlabelled_graphs_are_left_out():
    X, y = make(scored=False)
    labels = [[], y[2], y[0], None, y[3]]
    weighted = tight().fit([([], []), X[2], X[0], X[1], X[3]], labels, [1, 0, 2, 1, 1])
    repeated = tight().fit([X[0], X[0], X[3]], [y[0], y[0], y[3]])
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-5)


def bound(tagger, graph, known):
    """Return the least bound on log Z, and the copies' mean marginals there, by cvxpy."""
    every, own, shared = enumerated(tagger, graph)
    allowed = [all(pin in (None, k) for pin, k in zip(known, labels)) for labels in every]
    one_hot = np.eye(len(tagger.classes_))[every[allowed]]
    held = np.array([np.isin(range(shared.shape[1]), c) for c in graphs.cover(graph, 1)])
    f = (own + len(held) * held / held.sum(axis=0) @ shared.T)[:, allowed]
    delta = cp.Variable((len(held), one_hot[0].size))
    tilted = f + delta @ one_hot.reshape(len(one_hot), -1).T
    total = cp.sum(cp.log_sum_exp(tilted, axis=1)) + cp.sum_squares(delta) / 200
    value = cp.Problem(cp.Minimize(total / len(held)), [delta.sum(axis=0) == 0]).solve(cp.CLARABEL)
    return value, np.tensordot(softmax(tilted.value, axis=1).mean(axis=0), one_hot, 1)


@pytest.mark.parametrize("scored", [False, True])
def test_probabilities_are_those_of_the_least_bound(scored):
    tagger = HybridGraphTagger(lam=0.2, max_width=1).fit(*make(scored=scored, n_labels=3))
    X, y = make(scored=scored, seed=1, n_labels=3)
    known = [[None] * 4, [None, 2, None], [0, None, None, 1, None], [None] * 5]
    tables, partial = tagger.predict_proba(X, known), tagger.log_probability(X, known)
    for i, (graph, whole) in enumerate(zip(X, tagger.log_probability(X, y))):
        (pinned, marginals), free = bound(tagger, graph, known[i]), bound(tagger, graph, [])[0]
        assert_allclose(tables[i], marginals, atol=2e-3)
        assert partial[i] == pytest.approx(pinned - free, abs=1e-4)
        every, own, shared = enumerated(tagger, graph)
        f = own + shared.sum(axis=1)
        assert whole == pytest.approx(f[(every == y[i]).all(axis=1)][0] - free, abs=1e-4)
        assert free >= logsumexp(f) - 1e-6
        assert_allclose(tagger.predict_proba([graph], [known[i]])[0], tables[i], atol=1e-12)


def test_labels_obey_known_and_score_no_less_than_the_marginals_own():
    tagger, n_best = HybridGraphTagger(lam=0.2, max_width=1).fit(*make(n_labels=3)), 0
    for seed in range(10):
        X = make(seed=seed)[0]
        known = [[2, *[None] * (len(graph.nodes) - 1)] for graph in X]
        found = zip(X, tagger.predict(X, known), tagger.predict_proba(X, known))
        for i, (graph, labels, table) in enumerate(found):
            every, own, shared = enumerated(tagger, graph)
            f = {tuple(y): s for y, s in zip(every, own + shared.sum(axis=1)) if y[0] == 2}
            assert f[tuple(labels)] >= f[tuple(table.argmax(axis=1))]
            assert i != 1 or tuple(labels) == max(f, key=f.get)  # That graph is narrow.
            n_best += tuple(labels) == max(f, key=f.get)
    assert n_best >= 30


def colourings(n_graphs, seed, scored=False):
    """Return dense graphs of 16 nodes whose edges join different labels, with noisy features."""
    rng, X = np.random.default_rng(seed), []
    y = rng.integers(3, size=(n_graphs, 16))
    for labels in y:
        edges = np.argwhere(np.triu(labels != labels[:, None]) & (rng.random((16, 16)) < 0.4))
        features = rng.normal(size=(len(edges), 2)) if scored else None
        X.append(graphs.Graph(np.eye(3)[labels] + rng.normal(size=(16, 3)), edges, features))
    return X, y


def blobs(n_graphs, seed, scored=False):
    """Return 6 x 9 grids of square patches, with noisy features."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=(n_graphs, 2, 3)).repeat(3, axis=1).repeat(3, axis=2).reshape(-1, 54)
    nodes = np.eye(3)[y] + rng.normal(size=(n_graphs, 54, 3))
    return [graphs.grid(x, (6, 9), directions=scored) for x in nodes], y


def triples(n_graphs, seed, scored=False):
    """Return random cliques of three nodes, with labels that mean nothing."""
    rng, X = np.random.default_rng(seed), []
    for _ in range(n_graphs):
        cliques = np.array([rng.permutation(12)[:3] for _ in range(20)])
        features = rng.normal(size=(20, 2)) if scored else None
        X.append(graphs.Graph(rng.normal(size=(12, 3)), cliques, features))
    return X, rng.integers(3, size=(n_graphs, 12))


def scorer(tagger, graph):
    """Return the nodes' scores and f, from the fitted arrays alone."""
    (nodes, cliques, features), shape = graph, tagger.transitions_.shape
    S = nodes @ tagger.coef_.T + tagger.intercept_
    B = np.tile(tagger.transitions_.ravel(), (len(cliques), 1))
    if features is not None:
        B += features @ tagger.clique_coef_.T

    def f(labels):
        cells = np.ravel_multi_index(np.array(labels)[cliques].T, shape)
        return S[np.arange(len(S)), labels].sum() + B[np.arange(len(B)), cells].sum()

    return S, f


def iterated_modes(f, start, free):
    labels, before = list(start), None
    while labels != before:
        before = labels
        for v in free:
            changed = ([*labels[:v], k, *labels[v + 1 :]] for k in range(3))
            labels = max([labels, *changed], key=f)
    return labels


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize(
    ("draw", "lam", "width"), [(colourings, 1, 1), (blobs, 1, 1), (blobs, 1000, 1), (triples, 1, 2)]
)
def test_no_change_of_one_node_improves_the_labels_and_nor_does_icm(draw, lam, width, scored):
    tagger = HybridGraphTagger(lam=lam, max_width=width).fit(*draw(10, 0, scored))
    X, y = draw(10, 1, scored)
    for pins in ([], [0, 5, 6]):
        known = [[k if v in pins else None for v, k in enumerate(row)] for row in (y + 1) % 3]
        for graph, given, labels in zip(X, known, tagger.predict(X, known)):
            (S, f), free = scorer(tagger, graph), np.delete(range(len(labels)), pins)
            own = [row.argmax() if k is None else k for row, k in zip(S, given)]
            assert [labels[v] for v in pins] == [given[v] for v in pins]
            assert iterated_modes(f, labels, free) == labels
            assert f(labels) >= f(iterated_modes(f, own, free))
            assert tagger.predict([graph], [given]) == [labels]


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("draw", [colourings, blobs])
def test_labels_are_nearly_the_exact_ones_and_the_same_at_any_scale(draw, scored):
    tagger, X = HybridGraphTagger(max_width=1).fit(*draw(20, 0, scored)), draw(25, 1, scored)[0]
    labels = tagger.predict(X)
    for factor in (0.01, 1e5, 1e-30, 1e60):
        for name in ["coef_", "intercept_", "transitions_", *(["clique_coef_"] if scored else [])]:
            setattr(tagger, name, factor * getattr(tagger, name))
        assert tagger.predict(X) == labels
    assert np.mean(np.equal(labels, tagger.set_params(max_width=None).predict(X))) > 0.95


def test_labels_avoid_forbidden_pairs_or_are_refused():
    tagger, X = HybridGraphTagger(max_width=1).fit(*blobs(10, 0)), blobs(10, 1)[0]
    tagger.transitions_[0, 2] = tagger.transitions_[2, 0] = -np.inf
    for graph, labels in zip(X, tagger.predict(X)):
        assert scorer(tagger, graph)[1](labels) > -np.inf
    known = [None, [0, 2, *[None] * 52]]
    with pytest.raises(ValueError, match=r"no labelling of example 1 .* finite penalty"):
        tagger.predict(X[:2], known)
    tagger.transitions_ = tagger.transitions_.clip(-100)
    assert tagger.predict(X[:2], known)[1][:2] == [0, 2]


def test_without_scores_on_the_cliques_each_node_takes_its_own_best_label():
    tagger, X = HybridGraphTagger(max_width=1).fit(*blobs(2, 0)), blobs(1, 1)[0]
    tagger.transitions_[:] = 0
    assert tagger.predict(X) == [scorer(tagger, X[0])[0].argmax(axis=1).tolist()]


def chain_with_a_clique(n_nodes, size):
    chain = graphs.chain(np.random.default_rng(0).normal(size=(n_nodes, 2)))
    return chain._replace(
        cliques=np.vstack([chain.cliques, np.transpose(np.triu_indices(size, 2))])
    )


@pytest.mark.parametrize("M", [2, 3, 7, 50])
def test_ties_are_orthonormal_contrasts_that_grow_as_m_log_m(M):
    n_nodes, cliques = 2 * M, chain_with_a_clique(2 * M, 2 * M).cliques
    shapes = np.array([0, n_nodes]), np.array([0, len(cliques)]), cliques
    relaxation = Relaxation(find_covers(*shapes, 1), *shapes, 2, False, True)
    ties = relaxation.ties
    assert ties.shape == (n_nodes * M, n_nodes * (M - 1))
    assert_allclose((ties.T @ ties).diagonal(), 1)
    assert abs(ties.T @ ties).sum() == pytest.approx(ties.shape[1])
    assert abs(relaxation.means @ ties).max() < 1e-15
    assert ties.nnz <= n_nodes * M * np.ceil(np.log2(M))


@pytest.mark.parametrize(("size", "n_labels"), [(3, 2), (40, 2), (8, 12)])
def test_copies_are_refused_below_their_peak_and_run_at_thrice_that(size, n_labels, monkeypatch):
    X, y = [chain_with_a_clique(600, size)], [np.arange(600) % n_labels]
    warnings.simplefilter("ignore", ConvergenceWarning)
    tagger = HybridGraphTagger(max_width=1, max_iter=1)
    tagger.fit(X, y).predict(X)  # Compiling allocates too.
    tracemalloc.start()
    tagger.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(memory, "memory_limit", lambda: 3 * peak)
    tagger.fit(X, y).predict(X)
    monkeypatch.setattr(memory, "memory_limit", lambda: 0.8 * peak)
    with pytest.raises(MemoryError, match="Relaxing 600 nodes"):
        tagger.predict(X)


def test_each_remedy_for_too_many_copies_works(monkeypatch):
    tagger = HybridGraphTagger(max_width=1).fit(*make(scored=False))
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e7)
    with pytest.raises(MemoryError, match=r"1,200 nodes.* 20 or more copies.* fewer or smaller"):
        tagger.predict([chain_with_a_clique(300, 40)] * 4)
    tagger.predict([chain_with_a_clique(300, 40)])
    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="raise max_width"):
        patch.delattr(cover, "_take")  # No copy is made first.
        tagger.predict([chain_with_a_clique(600, 40)])
    tagger.predict([chain_with_a_clique(600, 10)])
    tagger.set_params(max_width=4).predict([chain_with_a_clique(600, 40)])


def test_odd_batches_are_predicted():
    X, y = make(scored=False)
    tagger = HybridGraphTagger(max_width=1).fit(X, y)
    assert tagger.predict([([], []), X[0], ([], [])]) == [[], tagger.predict_single(X[0]), []]
    assert tagger.predict([]) == []
    unseen, usual = tagger.log_probability(X[::2], [[7, 0, 0, 0], y[2]])
    assert (unseen, usual) == (-np.inf, tagger.log_probability(X[2:3], y[2:3])[0])
    huge = tagger.predict_proba([X[2]._replace(nodes=1e12 * X[2].nodes)])[0]
    assert_allclose(huge, np.eye(2)[(X[2].nodes @ tagger.coef_.T).argmax(axis=1)])


def test_prediction_warns_if_it_stops_short(monkeypatch):
    X, y = make()
    tagger = HybridGraphTagger(max_width=1).fit(X, y)
    monkeypatch.setattr(agreement, "_MAX_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="example 1 stopped after 2 steps"):
        tagger.predict_proba(X[1:])


def test_calibration_finds_the_best_temperature_and_keeps_the_labels():
    tagger, (X, y) = HybridGraphTagger(0, 0.1, max_width=1).fit(*make()), make()
    y[0], labels = [1 - k for k in y[0]], tagger.predict(X)
    best, found = tagger.calibrate(X, y).log_probability(X, y).sum(), tagger.temperature_
    assert tagger.predict(X) == labels
    for tagger.temperature_ in (found / 1.3, found * 1.3):
        assert tagger.log_probability(X, y).sum() < best


def test_the_path_and_warm_starts_reach_each_lam_s_optimum():
    X, y = (a + b for a, b in zip(make(), make(seed=1)))
    settings = {"cv": 2, "scoring": lambda tagger, X, y: tagger.objective_}
    path = hybrid_path(tight(), X, y, [0.5, 1], [1, 3], **settings)
    search = GridSearchCV(tight(), {"alpha": [0.5, 1], "lam": [1, 3]}, **settings).fit(X, y)
    assert_allclose(path.scores.mean(axis=2).ravel(), search.cv_results_["mean_test_score"], 1e-5)
    warm = tight(warm_start=True).fit(X, y)
    cold_passes = warm.n_iter_
    assert warm.fit(X, y).n_iter_ < cold_passes / 3


def test_a_saved_model_relaxes_as_before(tmp_path, capsys):
    X, y = make()
    tagger = HybridGraphTagger(max_width=1, verbose=True).fit(X, y)
    assert "gap=" in capsys.readouterr().err
    tagger.save(tmp_path / "model.npz")
    for again in (hybridlib.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(tagger))):
        assert_array_equal(again.log_probability(X, y), tagger.log_probability(X, y))


def test_what_cannot_be_relaxed_is_refused():
    X, y = make()
    with pytest.raises(ValueError, match=r"Example 1 is wider .* needs kernel='linear'"):
        HybridGraphTagger(kernel="rbf", max_width=1).fit(X[1:], y[1:])
    with pytest.raises(ValueError, match="Cliques of 3 nodes need max_width=2"):
        HybridGraphTagger(max_width=1).fit(*make(size=3))
    with pytest.raises(ValueError, match="max_width must be"):
        HybridGraphTagger().fit(X, y).set_params(max_width=0).predict(X)
    wide = graphs.grid(np.ones((900, 2)), (30, 30))
    with pytest.raises(ValueError, match=r"Example 1: .* set max_width=1"):
        HybridGraphTagger(max_width=9).fit([(X[0].nodes, SQUARE), wide], [y[0], np.arange(900) % 9])


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_default_fits_converge_and_count_along_the_snakes(alpha):
    train, test = make_snakes(), make_snakes(100, random_state=1)
    tagger = HybridGraphTagger(alpha, max_width=1).fit(train.X, train.y)
    assert tagger.score(test.X, test.y) >= (0.99 if alpha == 1 else 0.95)
