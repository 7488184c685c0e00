from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from hybridlib import HybridGraphTagger, HybridTagger, graphs
from hybridlib._core.structures.graph import elimination
from hybridlib.bounds import certify
from hybridlib.selection import hybrid_path

LABELS = ["a", "b", "c"]
EDGE, NODES = [(0, 1)], np.eye(2)


def make(size=2, scored=True, seed=0):
    """Return loopy graphs, one with no clique, and their labels."""
    rng, X, y = np.random.default_rng(seed), [], []
    for n, m in [(4, 4), (1, 0), (5, 3), (3, 3)]:
        cliques = np.array([rng.permutation(n)[:size] for _ in range(m)])
        features = rng.normal(0, 3, (m, 2)) if scored else None
        X.append(graphs.Graph(rng.normal(size=(n, 3)), cliques, features))
        y.append([LABELS[k] for k in rng.permutation(n) % 3])
    return X, y


def exact(kind=HybridGraphTagger, **parameters):
    return kind(**{"alpha": 0.5, "tol": 1e-7, "max_iter": 5000} | parameters)


def part_scores(tagger, prefix, rows, training_rows):
    if tagger.kernel == "linear":
        return rows @ getattr(tagger, f"{prefix}coef_").T
    vectors = training_rows[getattr(tagger, f"{prefix}support_")]
    gamma = 1 / (rows.shape[1] * training_rows.var())
    return rbf_kernel(rows, vectors, gamma) @ getattr(tagger, f"{prefix}dual_coef_").T


def enumerate_labellings(tagger, graph, known, training):
    """Return {labels: probability} from the fitted arrays alone."""
    nodes, cliques, features = graph
    S = part_scores(tagger, "", nodes, np.vstack([g.nodes for g in training])) + tagger.intercept_
    B = np.array([tagger.transitions_] * len(cliques))
    if features is not None and len(cliques):
        rows = np.vstack([g.clique_features for g in training])
        B += part_scores(tagger, "clique_", features, rows).reshape(B.shape)
    scores = {
        tuple(LABELS[k] for k in path): S[range(len(S)), path].sum()
        + sum(table[tuple(path[v] for v in clique)] for table, clique in zip(B, cliques))
        for path in product(range(3), repeat=len(S))
        if all(pin in (None, LABELS[k]) for pin, k in zip(known, path))
    }
    return dict(zip(scores, softmax(list(scores.values()))))


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_decoding_and_the_objective_equal_enumeration(size, scored, kernel):
    (X, y), (new, truth) = make(size, scored), make(size, scored, seed=1)
    tagger = HybridGraphTagger(alpha=1, kernel=kernel).fit(iter(X), y)
    assert tagger.transitions_.shape == (3,) * size
    known = [[None, "c", None, None], [None], ["b", *[None] * 4], [None] * 3]
    best, tables = tagger.predict(new, known), tagger.predict_proba(new, known)
    log_probabilities = tagger.log_probability(new, truth)
    for i, graph in enumerate(new):
        expected = enumerate_labellings(tagger, graph, known[i], X)
        assert tuple(best[i]) == max(expected, key=expected.get)
        marginals = sum(p * np.equal.outer(path, LABELS) for path, p in expected.items())
        assert_allclose(tables[i], marginals, rtol=1e-8)
        free = enumerate_labellings(tagger, graph, [None] * 5, X)
        assert np.exp(log_probabilities[i]) == pytest.approx(free[tuple(truth[i])])
    if kernel == "linear":
        names = ["coef_", "intercept_", "transitions_"] + ["clique_coef_"] * scored
        penalty = sum((getattr(tagger, name) ** 2).sum() for name in names) / 2
        assert tagger.objective_ == pytest.approx(penalty - tagger.log_probability(X, y).sum())


@pytest.mark.parametrize("cost", ["hamming", "zero_one", {("a", "b"): 3, ("c", "a"): 0}])
def test_a_chain_given_as_a_graph_is_the_tagger_s_problem(cost):
    X, y = make()
    chains = exact(HybridTagger, cost=cost).fit([graph.nodes for graph in X], y)
    tagger = exact(cost=cost).fit([graphs.chain(graph.nodes) for graph in X], y)
    assert tagger.objective_ == pytest.approx(chains.objective_, rel=1e-6)
    assert tagger.transition_features_ == pytest.approx(chains.transition_features_, abs=1e-2)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_weights_repeat_graphs_and_empty_ones_change_nothing(kernel):
    X, y = make()
    X = [(nodes, cliques, [{"e": row} for row in rows]) for nodes, cliques, rows in X]
    gone = np.ones((2, 3)), EDGE, [["gone"]]
    weighted = exact(kernel=kernel).fit(
        [([], []), gone, *X], [[], ["z", "z"], *y], [1, 0, 2, 1, 1, 1]
    )
    repeated = exact(kernel=kernel).fit([X[0], *X], [y[0], *y])
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-6)
    assert weighted.clique_vocabulary_ == {"e:0": 0, "e:1": 1}
    assert weighted.predict([([], []), X[0]]) == [[], repeated.predict_single(X[0])]
    assert weighted.predict([]) == []


def test_graphs_with_no_cliques_are_independent_nodes():
    X, y = make()
    tagger = exact().fit([(graph.nodes, [], []) for graph in X], y)
    alone = [row[None] for graph in X for row in graph.nodes], [[k] for row in y for k in row]
    assert tagger.objective_ == pytest.approx(exact(HybridTagger).fit(*alone).objective_)
    assert not tagger.transitions_.any()


def test_a_refit_without_clique_features_forgets_them():
    tagger = HybridGraphTagger(alpha=0.5, kernel="rbf").fit(*make()).fit(*make(scored=False))
    assert not [name for name in vars(tagger) if "clique" in name]
    assert not hasattr(tagger, "clique_coef_")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ((NODES, [(0, 1), (0, 2)]), r"Example 1, clique 1, \[0, 2\], .* out of range"),
        ((NODES, [(-1, 0)]), "Example 1, clique 0.* out of range"),
        ((NODES, [(1, 1)]), "Example 1, clique 0.* twice"),
        ((NODES, [(0, 1), (0,)]), "Example 1 has ragged"),
        ((NODES, [(0.0, 1.0)]), "Example 1 .* integers"),
        ((NODES, [0, 1]), "Example 1 .* rows of two"),
        ((NODES, None), "Example 1 .* rows of two"),
        ((np.ones((3, 2)), [(0, 1, 2)], [[1.0]]), "Example 1 has cliques of 3 nodes"),
        ((NODES, EDGE), "Example 1 .* without clique_features"),
        ((NODES, EDGE, [[1.0], [2.0]]), "Example 1 has 1 cliques, but 2 rows"),
        ((NODES, EDGE, [[1.0, 2.0]]), "2 numeric features in example 1.* each clique"),
        ((NODES, EDGE, [[np.nan]]), "example 1, clique 0"),
        (([[0, 0], [0, np.inf]], EDGE, [[1.0]]), "example 1, node 1"),
        (NODES, "for example 1. X is a list of graphs"),
    ],
)
def test_a_bad_graph_is_named_in_fit_and_in_predict(graph, message):
    good, y = (NODES, EDGE, [[1.0]]), [[0, 1], [0, 1]]
    with pytest.raises(ValueError, match=message):
        HybridGraphTagger(alpha=0.5).fit([good, graph], y)
    with pytest.raises(ValueError, match=message):
        HybridGraphTagger(alpha=0.5).fit([good, good], y).predict([good, graph])


def test_a_graph_that_is_too_wide_is_named_by_its_place_in_x():
    X = [([], []), (NODES, EDGE), graphs.grid(np.ones((1600, 2)), (40, 40))]
    with pytest.raises(ValueError, match=r"Example 2.*width"):
        HybridGraphTagger(alpha=0.5).fit(X, [[], [0, 1], [0] * 1600])
    with pytest.raises(ValueError, match=r"Example 2.*width"):
        HybridGraphTagger(alpha=0.5).fit(X[:2], [[], [0, 1]]).predict(X)


@pytest.mark.parametrize(
    ("graph", "limit"),
    [
        (graphs.grid(np.ones((12_000, 1)), (100, 120)), "too much memory.* allows 1 GB"),
        (graphs.multilabel([1.0], 12), r"12\^12 entries.* allows 4,194,304"),
        (graphs.grid(np.ones((40_000, 1)), (200, 200)), "allows"),
    ],
)
def test_a_refusal_names_the_limit_that_was_passed_and_max_width(graph, limit, monkeypatch):
    monkeypatch.setattr(elimination, "memory_limit", lambda: 4e9)
    with pytest.raises(ValueError, match=f"{limit}.* max_width=1"):
        HybridGraphTagger().fit([graph] * 3, [np.arange(graph.nodes.shape[0]) % 12] * 3)


def test_edges_with_a_column_each_are_told_to_transpose():
    nodes, y, apart = np.eye(5), [0, 1, 0, 1, 0], np.array([[0, 1, 2, 3], [1, 2, 3, 4]])
    both_ways = np.nonzero(np.eye(5, k=1) + np.eye(5, k=-1))
    fitted = HybridGraphTagger().fit([(nodes, apart.T)], [y])
    for edges in (apart, both_ways, [[0], [1]]):
        with pytest.raises(ValueError, match=r"np\.transpose\(cliques\)"):
            HybridGraphTagger().fit([(nodes, edges)] * 2, [y] * 2)
        with pytest.raises(ValueError, match=r"np\.transpose\(cliques\)"):
            fitted.predict([(nodes, edges)])
    meant = HybridGraphTagger().fit([(nodes, apart), ([], [])], [y, []])
    assert meant.predict([(nodes, apart)]) == [y]


def test_a_generator_may_refill_its_array_of_cliques():
    def refilled(X):
        cliques = np.zeros((1, 2), np.int64)
        for nodes, cliques[:] in X:
            yield nodes, cliques

    X, y = [(np.eye(3), [(0, 1)]), (np.eye(3), [(1, 2)])], [[0, 0, 1], [0, 1, 1]]
    listed, streamed = HybridGraphTagger().fit(X, y), HybridGraphTagger().fit(refilled(X), y)
    assert_allclose(streamed.log_probability(refilled(X), y), listed.log_probability(X, y))


def test_a_graph_with_no_label_adds_no_feature():
    X = [(np.eye(3), [(0, 1), (1, 2)], [["whole"], [name]]) for name in ("partial", "gone")]
    tagger = HybridGraphTagger().fit(X, [[0, 1, None], [None] * 3])
    assert tagger.clique_vocabulary_ == {"whole": 0, "partial": 1}


def test_a_grid_s_directions_have_features_of_their_own():
    features = graphs.grid(np.eye(4), (2, 2), [[2], [3], [4], [5]], directions=True).clique_features
    assert features.toarray().tolist() == [[2, 1, 0, 0], [3, 1, 0, 0], [0, 0, 4, 1], [0, 0, 5, 1]]
    row = graphs.grid(np.eye(2), (1, 2), directions=True)
    assert row.clique_features.toarray().tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="4 edges, but 1 clique_features"):
        graphs.grid(np.eye(4), (2, 2), [[2]], directions=True)


def test_the_path_gives_a_grid_search_s_scores():
    X, y = (a + b for a, b in zip(make(), make(seed=1)))
    path = hybrid_path(exact(), X, y, [0.5, 1], [0.1, 10], cv=2)
    search = GridSearchCV(exact(), {"alpha": [0.5, 1], "lam": [0.1, 10]}, cv=2).fit(X, y)
    assert_allclose(path.scores.mean(axis=2).ravel(), search.cv_results_["mean_test_score"])


def test_a_graph_tagger_gets_no_certificate():
    with pytest.raises(TypeError, match="HybridGraphTagger"):
        certify(HybridGraphTagger(alpha=0.5), *make())


def test_the_builders_by_hand():
    assert graphs.chain([["a"]], order=2).cliques.shape == (0, 3)
    assert graphs.tree(np.eye(4), [-1, 0, -1, 2]).cliques.tolist() == [[0, 1], [2, 3]]
    edges = graphs.grid(np.eye(6), (2, 3)).cliques.tolist()
    assert edges == [[0, 1], [1, 2], [3, 4], [4, 5], [0, 3], [1, 4], [2, 5]]
    for x in ([0, 2.0], sparse.csr_array([[0, 2.0]])):
        nodes, cliques, features = graphs.multilabel(x, 3)
        assert_allclose(nodes.toarray(), np.kron(np.eye(3), [0, 2, 1]))
        assert cliques.tolist() == [[0, 1], [0, 2], [1, 2]]
        assert_allclose(features.toarray(), np.eye(3))
    assert graphs.multilabel([1.0], 3, []).clique_features is None


@pytest.mark.parametrize(
    ("builder", "arguments", "message"),
    [
        (graphs.chain, (NODES, 0), "order must be"),
        (graphs.tree, (NODES, [-1]), "each of the 2 nodes"),
        (graphs.tree, (NODES, [-1, 2]), "out of range"),
        (graphs.grid, (NODES, (2, 2)), "of 2 nodes"),
        (graphs.multilabel, ([1.0], 2, [(0, 2)]), "out of range"),
    ],
)
def test_the_builders_refuse_what_does_not_fit(builder, arguments, message):
    with pytest.raises(ValueError, match=message):
        builder(*arguments)


def test_parents_with_a_cycle_are_refused():
    with pytest.raises(ValueError, match=r"cycle\. Count nodes from 0"):
        graphs.tree(np.eye(5), [2, 0, 4, 2, 2])
