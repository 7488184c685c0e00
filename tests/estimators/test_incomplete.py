"""None and sets in y, against a list of every labelling."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from hybridlib import HybridGraphTagger, HybridTagger, bounds, graphs, load, reference, text
from hybridlib.selection import hybrid_path

CLASSES, K = "abc", 3
y = [
    ["a", "b", None, {"b", "c"}, "a"],
    [None, "c", None, frozenset("ab")],
    [None, None],
    ["c", "a"],
    None,
    [],
]
WORDS = ["p q rare q p", "rare r p q", "lost q", "r s", "s lost", ""]
WEIGHTS = [2, 0.5, 1, 3, 1, 1]
NAMED = [[{"w": word} for word in line.split()] for line in WORDS]
NUMERIC = [np.random.default_rng(i).normal(size=(len(x), 2)) for i, x in enumerate(NAMED)]
CHAINS = [np.reshape([*itertools.pairwise(range(len(x)))], (-1, 2)).astype(int) for x in NAMED]
LOOPS = [
    np.reshape([*itertools.combinations(range(len(x)), 2)][:7], (-1, 2)).astype(int) for x in NAMED
]
LOOPY = [graphs.Graph(*graph) for graph in zip(NUMERIC, LOOPS)]
USED = [0, 1, 3]  # The rest have no label, so their loss is 0.


def labellings(labels):
    """Return every labelling, and a mask of those that the labels allow."""
    every = np.array(list(itertools.product(range(K), repeat=len(labels))))
    pairs = [zip(row, labels) for row in every]
    return every, np.array([all(CLASSES[k] in (s or CLASSES) for k, s in row) for row in pairs])


LABELLINGS = {i: labellings(y[i]) for i in USED}


def totals(S, A, edges, every):
    return S[range(len(S)), every].sum(1) + A[every[:, edges[:, 0]], every[:, edges[:, 1]]].sum(1)


def unpack(w):
    return w[: -K * K].reshape(-1, K), w[-K * K :].reshape(K, K)


def pack(tagger):
    return np.concatenate([tagger.coef_.T.ravel(), tagger.intercept_, tagger.transitions_.ravel()])


def objective(w, X, edges, lam):
    (W, A), result = unpack(w), lam / 2 * w @ w
    for i, (every, allowed) in LABELLINGS.items():
        f = totals(X[i] @ W[:-1] + W[-1], A, edges[i], every)
        result += WEIGHTS[i] * (logsumexp(f) - logsumexp(f[allowed]))
    return result


def assert_stationary(tagger, function, w, **options):
    assert tagger.objective_ == pytest.approx(function(w), rel=1e-7)
    assert tagger.duality_gap_ <= tagger.tol * tagger.objective_
    assert optimize.minimize(function, w, **options).fun >= tagger.objective_ * (1 - 1e-6)


@pytest.mark.parametrize("lam", [1, 0.01])
@pytest.mark.parametrize("solver", ["block", "lbfgs"])
@pytest.mark.parametrize(
    ("kind", "X", "edges"), [(HybridTagger, NUMERIC, CHAINS), (HybridGraphTagger, LOOPY, LOOPS)]
)
def test_a_fit_is_a_stationary_point_of_the_marginal_likelihood(kind, X, edges, solver, lam):
    tagger = kind(lam=lam, solver=solver, tol=1e-8).fit(iter(X), iter(y), WEIGHTS)
    assert_stationary(tagger, lambda w: objective(w, NUMERIC, edges, lam), pack(tagger))
    loss = -tagger.log_probability(X, y) @ WEIGHTS
    assert tagger.objective_ == pytest.approx(loss + lam / 2 * pack(tagger) @ pack(tagger))


def test_so_is_one_with_l1():
    tagger = HybridTagger(l1=0.3, tol=1e-8).fit(NUMERIC, y, WEIGHTS)
    w = pack(tagger)
    assert 0 < np.count_nonzero(w) < len(w)

    def function(parts):  # w's positive part, and then its negative part
        return objective(np.subtract(*np.split(parts, 2)), NUMERIC, CHAINS, 1) + 0.3 * parts.sum()

    parts = np.maximum(np.append(w, -w), 0)
    assert_stationary(tagger, function, parts, bounds=optimize.Bounds(0, np.inf))


def test_so_is_one_with_seen_pairs():
    tagger = HybridTagger(pairs="seen", tol=1e-8).fit(NAMED, y, WEIGHTS)
    assert list(tagger.vocabulary_) == ["w:p", "w:q", "w:rare", "w:r", "w:s"]
    pairs = {name[2:] + label for name, label in tagger.state_features_}
    assert pairs == {"pa", "qa", "qb", "qc", "rc", "sa"}
    X = [np.array([[f"w:{t['w']}" == n for n in tagger.vocabulary_] for t in x]) for x in NAMED]
    w, cells = pack(tagger), np.flatnonzero(pack(tagger))

    def function(values):
        return objective(np.bincount(cells, values, len(w)), X, CHAINS, 1)

    assert_stationary(tagger, function, w[cells])


def test_seen_pairs_learn_transitions_when_no_two_neighbours_are_labelled():
    X, labels = [np.zeros((5, 1))] * 2, [[a, None, a, None, a] for a in "ab"]
    seen, full = (HybridTagger(pairs=p, tol=1e-9).fit(X, labels) for p in ("seen", "all"))
    assert seen.objective_ == pytest.approx(full.objective_)


def test_so_is_one_with_a_kernel():
    tagger = HybridTagger(kernel="rbf", gamma=0.5, tol=1e-8).fit(NUMERIC, y, WEIGHTS)
    vectors = tagger.support_vectors_
    assert_allclose(vectors, np.vstack(NUMERIC)[tagger.support_])
    root = np.linalg.cholesky(rbf_kernel(vectors, gamma=0.5))  # explicit features
    X = {i: np.linalg.solve(root, rbf_kernel(vectors, NUMERIC[i], gamma=0.5)).T for i in USED}
    parts = root.T @ tagger.dual_coef_.T, tagger.intercept_, tagger.transitions_
    w = np.concatenate([part.ravel() for part in parts])
    assert_stationary(tagger, lambda w: objective(w, X, CHAINS, 1), w)


def relaxed_bound(S, A, edges, every):
    """Return the least bound on the log of a sum over these labellings, with η = 100."""
    cover = graphs.cover(graphs.Graph(S, edges), 1)
    M, times = len(cover), np.bincount(np.concatenate(cover))
    own = A[every[:, edges[:, 0]], every[:, edges[:, 1]]] * M / times
    chosen = np.eye(K)[every].reshape(len(every), -1)
    f = np.array([chosen @ S.ravel() + own[:, list(copy)].sum(1) for copy in cover])

    def bound(u):
        delta = u.reshape(M, -1) - u.reshape(M, -1).mean(0)
        tilted = f + delta @ chosen.T
        gradient = softmax(tilted, axis=1) @ chosen + delta / 100
        value = logsumexp(tilted, axis=1).sum() + np.sum(delta**2) / 200
        return value / M, (gradient - gradient.mean(0)).ravel() / M

    return optimize.minimize(bound, np.zeros(M * S.size), jac=True, tol=1e-9).fun


@pytest.mark.parametrize("solver", ["auto", "block", "cg"])
def test_a_relaxed_fit_is_stationary_for_the_difference_of_two_bounds(solver):
    tagger = HybridGraphTagger(max_width=1, solver=solver, tol=1e-7).fit(LOOPY, y, WEIGHTS)

    def function(w):
        (W, A), result = unpack(w), w @ w / 2
        for i, (every, allowed) in LABELLINGS.items():
            scores = NUMERIC[i] @ W[:-1] + W[-1], A, LOOPS[i]
            difference = relaxed_bound(*scores, every) - relaxed_bound(*scores, every[allowed])
            result += WEIGHTS[i] * difference
        return result

    w = pack(tagger)
    assert tagger.objective_ == pytest.approx(function(w), rel=1e-6)
    assert tagger.objective_ != pytest.approx(objective(w, NUMERIC, LOOPS, 1), rel=1e-3)
    for step in 1e-3 * np.random.default_rng(0).normal(size=(2, len(w))):
        assert function(w + step) - function(w - step) == pytest.approx(0, abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("lam", [3, 0.01])
@pytest.mark.parametrize("passes", [1, 2, 5, 12])
def test_an_early_gap_covers_what_the_weights_and_r_could_each_gain(passes, lam):
    tagger = HybridTagger(lam=lam, solver="block", max_iter=passes, tol=1e-12)
    w = pack(tagger.fit(NUMERIC, y, WEIGHTS))
    nodes, edges, entropy = tagger._state["r"]
    c, X = np.take(WEIGHTS, USED), np.vstack([NUMERIC[i] for i in USED])
    row_weights = c.repeat([len(y[i]) for i in USED])

    def convex(w):  # with r in the place of the truth
        (W, A), result = unpack(w), lam / 2 * w @ w - c @ entropy
        result -= row_weights @ ((X @ W[:-1] + W[-1]) * nodes[:, :K]).sum(1)
        result -= c @ (edges[..., :K] * A).sum((1, 2))
        for i, (every, _) in LABELLINGS.items():
            f = totals(NUMERIC[i] @ W[:-1] + W[-1], A, CHAINS[i], every)
            result += WEIGHTS[i] * logsumexp(f)
        return result

    assert tagger.objective_ == pytest.approx(objective(w, NUMERIC, CHAINS, lam))
    gains = convex(w) - optimize.minimize(convex, w).fun, convex(w) - tagger.objective_
    assert min(gains) >= -1e-9
    # No loss is negative, so no gap need be more than the objective.
    assert tagger.duality_gap_ >= min(sum(gains), tagger.objective_) - 1e-9


@pytest.mark.parametrize(
    ("tagger", "nearest", "X"),
    [
        (HybridTagger(0.5), {"alpha": 1}, NUMERIC),
        (HybridTagger(0, pairs="seen", l1=0.1), {"alpha": 1}, NUMERIC),
        (HybridTagger(solver="smo"), {"solver": "auto"}, NUMERIC),
        (HybridGraphTagger(0.5, kernel="rbf"), {"alpha": 1}, LOOPY),
        (HybridGraphTagger(l1=0.1, max_width=1), {"l1": 0}, LOOPY),
        (
            HybridGraphTagger(0.5, max_width=1),
            {"alpha": 1},
            [(x, e, np.sin(e)) for x, e, _ in LOOPY],
        ),
    ],
)
def test_other_settings_solve_the_problem_that_the_marginal_likelihood_completes(
    tagger, nearest, X
):
    X, labels, weights = ([part[i] for i in USED] for part in (X, y, WEIGHTS))
    tagger = clone(tagger).set_params(tol=1e-6).fit(X, labels, weights)
    filled = clone(tagger).set_params(**nearest).fit(X, labels, weights).predict(X, known=labels)
    optimum = reference.solve(tagger, X, filled, weights).objective
    assert tagger.objective_ == pytest.approx(optimum, rel=2e-6)


def test_sets_in_known_and_in_log_probability_sum_over_their_members():
    tagger = HybridTagger(lam=0.1).fit(NUMERIC, y)
    (W, A), (every, allowed) = unpack(pack(tagger)), LABELLINGS[0]
    p = softmax(totals(NUMERIC[0] @ W[:-1] + W[-1], A, CHAINS[0], every))
    X, known = NUMERIC[:1], y[:1]
    assert tagger.log_probability(X, known) == pytest.approx(np.log(p[allowed].sum()))
    assert tagger.predict(X, known) == [[CLASSES[k] for k in every[(p * allowed).argmax()]]]
    marginals = np.tensordot(p * allowed, np.eye(K)[every], 1) / p[allowed].sum()
    assert_allclose(tagger.predict_proba(X, known)[0], marginals, atol=1e-12)
    new, plain = ([[given, None, None, None, None]] for given in ({"c", "unseen"}, "c"))
    assert tagger.log_probability(X, new) == tagger.log_probability(X, plain)
    with pytest.raises(ValueError, match="'unseen' at sequence 0, token 0"):
        tagger.predict(X, new)


def test_calibrating_on_sets_maximises_their_likelihood():
    tagger = HybridTagger(lam=0.01).fit(NUMERIC, y)
    held_out = [[{"b", "c"}, "b", "a", {"a", "b"}, None], *y[1:]]
    best = tagger.calibrate(NUMERIC, held_out).log_probability(NUMERIC, held_out).sum()
    for temperature in tagger.temperature_ * np.array([0.9, 1.1]):
        tagger.temperature_ = temperature
        assert tagger.log_probability(NUMERIC, held_out).sum() < best


def test_a_set_of_one_is_that_label():
    X, labels = NUMERIC[:1], [list("abcab")]
    plain, sets = (HybridTagger().fit(X, z) for z in (labels, [[{a} for a in labels[0]]]))
    assert np.array_equal(plain.coef_, sets.coef_)


def test_a_graph_whose_every_clique_touches_an_unlabelled_node():
    X = [graphs.Graph([["a"], ["b"], ["a"]], [(0, 1), (1, 2)], [["f"], ["f"]])]
    tagger = HybridGraphTagger().fit(X, [["A", None, "B"]])
    assert tagger.predict(X)[0][::2] == ["A", "B"]


def test_a_warm_start_resumes_and_other_sets_start_cold():
    tagger = HybridTagger(tol=1e-8, warm_start=True).fit(NUMERIC, y)
    assert tagger.n_iter_ > 5 and tagger.fit(NUMERIC, y).n_iter_ == 1
    other = [["a", "b", {"a", "b"}, {"b", "c"}, "a"], *y[1:]]
    assert tagger.fit(NUMERIC, other).objective_ == clone(tagger).fit(NUMERIC, other).objective_


def test_an_empty_set_and_labels_that_leave_no_labelling_are_refused():
    X, empty = [np.eye(2)] * 2, [["O", "O"], ["O", set()]]
    tagger = HybridTagger(constraints="bio").fit(X, [["B-X", "I-X"], ["O", "O"]])
    for method in (tagger.fit, tagger.predict, tagger.calibrate, tagger.log_probability):
        with pytest.raises(ValueError, match="empty set at sequence 1, token 1"):
            method(X, empty)
    with pytest.raises(ValueError, match="every labelling of sequence 1"):
        tagger.predict(X, [None, [{"O"}, {"I-X"}]])


def test_sets_that_rule_nothing_out_are_refused():
    with pytest.raises(ValueError, match="nothing to learn"):
        HybridTagger().fit([np.eye(2)], [[{"a", "b"}, None]])


def test_what_needs_whole_labels_refuses_incomplete_ones():
    with pytest.raises(ValueError, match=r"incomplete labels.* not convex"):
        reference.solve(HybridTagger(), NUMERIC, y)
    with pytest.raises(ValueError, match="A tagger's own methods also take a set"):
        bounds.certify(HybridTagger(), NUMERIC[:2] * 10, y[:2] * 10)


def test_chunk_tags_with_none_need_an_o():
    X = [np.eye(3)]
    with pytest.raises(ValueError, match="Some tokens must be labelled 'O'"):
        HybridTagger().fit(X, [["B-PER", None, "B-LOC"]])
    for middle in ("O", {"B-PER", "B-LOC"}):  # the two pieces of advice
        HybridTagger().fit(X, [["B-PER", middle, "B-LOC"]])
    HybridTagger().fit(X * 2, [["B-PER"] * 3, ["B-PER", None, None]], sample_weight=[1, 0])
    assert HybridTagger().fit(X, [["B", None, "E"]]).classes_.tolist() == ["B", "E"]


def test_spacy_s_mark_is_refused_among_chunk_tags_alone():
    X, marked = [np.eye(3)], [["B-PER", "-", "O"]]
    tagger = HybridTagger().fit(X, [["B-PER", None, "O"]])
    for method in (tagger.fit, tagger.score, tagger.calibrate):
        with pytest.raises(ValueError, match=r"'-' at sequence 0, token 1.* Write None"):
            method(X, marked)
    assert "-" in tagger.fit(X, [["NN", "-", "VB"]]).classes_


@pytest.mark.parametrize("dtype", [None, "string"])
def test_the_advice_on_what_pandas_makes_of_none_works(dtype):
    X, labels = [np.eye(3)], pd.Series(["B-PER", np.nan, "O"], dtype=dtype)
    with pytest.raises(ValueError, match=r"sequence 0, token 1.* get it back with") as error:
        HybridTagger().fit(X, [labels])
    advice = str(error.value).partition("get it back with")[2].rstrip(".")
    assert eval(advice, {"pandas": pd, "labels": labels}) == ["B-PER", None, "O"]


def test_only_labelled_tokens_are_scored():
    tagger = HybridTagger(lam=0.01).fit([np.eye(3)], [list("abc")])
    assert (
        tagger.score([np.eye(3)] * 2, [["a", None, "a"], [{"a"}, "b", {"a", "b"}]], [1, 2]) == 3 / 4
    )


@pytest.mark.parametrize(
    ("tagger", "X"), [(HybridTagger(), NUMERIC), (HybridGraphTagger(max_width=1), LOOPY)]
)
def test_a_path_gives_the_scores_of_separate_fits(tagger, X):
    def scoring(model, X, y):
        return model.objective_

    tagger, alphas, lams = clone(tagger).set_params(tol=1e-6), [0.5, 0.8, 1], [1, 3]
    path = hybrid_path(tagger, X * 2, y * 2, alphas, lams, cv=2, scoring=scoring)
    fits = [[clone(tagger).set_params(alpha=a, lam=b).fit(X, y) for b in lams] for a in alphas]
    assert_allclose(path.scores[..., 0], [[m.objective_ for m in row] for row in fits], rtol=1e-5)


def test_a_tag_beside_an_unlabelled_token_breaks_no_scheme():
    tagger = HybridTagger(constraints="iobes")
    tagger.fit([np.eye(4)], [["B-X", None, "E-X", "O"]])
    with pytest.warns(UserWarning, match="sequence 0, token 3"):
        tagger.fit([np.eye(4)], [["B-X", None, "O", "E-X"]])


def test_the_advice_on_schemes_works_with_unlabelled_tokens():
    tagger, X, offsets = (
        HybridTagger(constraints="iobes"),
        [np.eye(4)],
        text.tokenize("a b c dd")[1],
    )
    entities = [(0, 3, "X"), (6, 7, "X")]  # The second cuts its token.
    with pytest.warns(UserWarning, match="forbids there.* holds None.* scheme='IOBES'"):
        tagger.fit(X, [text.to_tags(offsets, entities, misaligned="unlabelled")])
    with pytest.warns(UserWarning, match="rules out.* holds None.* scheme='IOBES'"):
        tagger.predict(X)
    tags = text.to_tags(offsets, entities, scheme="IOBES", misaligned="unlabelled")
    assert tags == ["B-X", "E-X", "O", None]
    assert tagger.fit(X, [tags]).score(X, [tags]) == 1

    with pytest.warns(UserWarning, match="label a whole span"):
        tagger.fit(X, [["B-X", None, "O", None]]).predict(X)


@pytest.mark.parametrize("form", [list, np.array])
def test_pytorch_s_mark_is_refused(form):
    X, marked = [np.eye(3)], [form([0, -100, 1])]
    tagger = HybridTagger().fit(X, [[0, None, 1]])
    for method in (tagger.fit, tagger.score, tagger.calibrate, tagger.log_probability):
        with pytest.raises(ValueError, match=r"-100 at sequence 0, token 1.* Drop those tokens"):
            method(X, marked)
    with pytest.raises(ValueError, match=r"-100 at example 0, node 1.* word's label"):
        HybridGraphTagger().fit([graphs.chain(X[0])], marked)


def test_a_stored_model_may_have_that_mark_for_a_label(tmp_path):
    tagger = HybridTagger(lam=0.01).fit([np.eye(2)], [[-1, 0]])
    tagger.classes_ = np.array([-100, 0])
    tagger.save(tmp_path / "model")
    assert load(tmp_path / "model").score([np.eye(2)], [[-100, 0]]) == 1
