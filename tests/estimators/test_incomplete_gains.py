"""With few labels, a model with edges must still beat one without, on nodes that it never saw."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

from hybridlib import HybridGraphTagger, HybridTagger, graphs
from hybridlib.conll import token_features

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def hidden(labels, is_shown):
    return [label if shown else None for label, shown in zip(labels.tolist(), is_shown)]


def network(rng, n, degree, alike):
    """A tenth of the nodes are labelled, and the rest are predicted given those."""
    labels, edges = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1]), set()
    while len(edges) < n * degree / 2:
        a = rng.integers(n)
        b = rng.choice(np.flatnonzero((labels == labels[a]) == (rng.random() < alike)))
        if a != b:
            edges.add((min(a, b), max(a, b)))
    X = [graphs.Graph(1.5 * np.eye(4)[labels] + rng.normal(size=(n, 4)), sorted(edges))]
    is_shown = rng.random(n) < 0.1
    y = [hidden(labels, is_shown)]
    return X, y, X, [hidden(labels, ~is_shown)], y


def photograph(rng, step):
    """Every ninth row is labelled, and the test has new noise."""
    image = load_sample_image("china.jpg")[::step, ::step] / 255
    red, _, blue = np.moveaxis(gaussian_filter(image, (1.5, 1.5, 0)), -1, 0)
    labels = np.where(blue > 0.7, 0, np.where(red > 0.35, 1, 2)).ravel()
    train, test = (
        [graphs.grid(rng.normal(image, 0.2).reshape(-1, 3), blue.shape)] for _ in range(2)
    )
    rows = np.arange(blue.size) // blue.shape[1]
    return train, [hidden(labels, rows % 9 == 4)], test, [labels], None


def regions(rng, n):
    """The pixels on the borders between regions are unlabelled."""
    X, y, truths = [], [], []
    for _ in range(2 * n):
        labels = np.kron(rng.integers(3, size=(3, 3)), np.ones((4, 4), int)).ravel()
        X.append(graphs.grid(rng.normal(np.eye(3)[labels], 0.8), (12, 12)))
        edges = np.asarray(X[-1].cliques)
        borders = edges[labels[edges[:, 0]] != labels[edges[:, 1]]]
        y.append(hidden(labels, ~np.isin(range(144), borders)))
        truths.append(labels)
    return X[:n], y[:n], X[n:], truths[n:], None


def accuracies(X, y, X_test, y_test, known):
    """Return the accuracy without edges, and with them."""
    results = []
    for keep in (slice(0), slice(None)):
        train, test = ([(g.nodes, g.cliques[keep]) for g in part] for part in (X, X_test))
        predicted = HybridGraphTagger(max_width=1).fit(train, y).predict(test, known)
        pairs = zip(np.concatenate(predicted), np.concatenate(y_test))
        results.append(np.mean([a == b for a, b in pairs if b is not None]))
    return results


@pytest.mark.parametrize(
    ("make", "arguments"),
    [(network, (400, 10, 0.7)), (network, (400, 4, 0.8)), (photograph, (12,)), (regions, (8,))],
)
def test_edges_help(make, arguments):
    without, with_edges = accuracies(*make(np.random.default_rng(0), *arguments))
    assert with_edges > without + 0.08


@pytest.mark.parametrize("lam", [1, 0.1])
def test_a_fit_converges_when_every_o_beside_a_span_is_hidden(conll2000, lam):
    X = [token_features([word for word, _ in s]) for s in conll2000.X_train[:400]]
    y = [[tag if tag.endswith("VP") else "O" for tag in tags] for tags in conll2000.y_train[:400]]
    partial = [
        [
            None if tag == "O" and {*tags[max(t - 1, 0) : t + 2]} != {"O"} else tag
            for t, tag in enumerate(tags)
        ]
        for tags in y
    ]
    tagger = HybridTagger(lam=lam, constraints="bio").fit(X, partial)
    assert tagger.n_iter_ < 200


def test_a_fit_converges_with_a_tenth_of_the_labels_and_a_small_lam(conll2000):
    X = [token_features([word for word, _ in s]) for s in conll2000.X_train[:200]]
    rng = np.random.default_rng(0)
    y = [hidden(np.array(tags), rng.random(len(tags)) < 0.1) for tags in conll2000.y_train[:200]]
    dual, primal = (HybridTagger(lam=0.01, solver=s).fit(X, y) for s in ("block", "lbfgs"))
    assert dual.objective_ == pytest.approx(primal.objective_, rel=0.05)
