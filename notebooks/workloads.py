"""What the benchmark trains on: features for each data set, and made-up stand-ins for them.

A workload takes a data set as `hybridlib.datasets` loads it, and returns `X_train`, `y_train`,
`X_test` and `y_test` as an estimator takes them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn import datasets as embedded
from sklearn.utils import Bunch

from hybridlib.conll import chunk_features, token_features
from hybridlib.datasets import make_hmm, make_snakes
from hybridlib.graphs import Graph, grid, tree

Sentence = Sequence[tuple[str, str]]

_BLOB_PIXELS = 3  # The standard deviation of the blur that makes an image's blobs.
_HIDDEN = 0.4
_NOISE = 0.75  # Leaves a quarter of the pixels nearer the wrong colour.


def part(data: Bunch, rows: slice, suffix: str = "_train") -> Bunch:
    """Keep some of the examples, in the fields whose names end in `suffix`."""
    return Bunch(**data | {name: data[name][rows] for name in data if name.endswith(suffix)})


def strings(conll: Bunch) -> Bunch:
    """CoNLL-2000, with a list of feature strings for each token."""
    return _described(conll, chunk_features)


def dicts(conll: Bunch) -> Bunch:
    """CoNLL-2000, with a dict of strings and booleans for each token."""
    return _described(conll, tutorial_features)


def tutorial_features(sentence: Sentence) -> list[dict[str, Any]]:
    """Describe each token and its two neighbours by what sklearn-crfsuite's tutorial looks at."""
    tokens: list[dict[str, Any]] = []
    for t, (word, _) in enumerate(sentence):
        token = {"bias": 1.0, "end3": word[-3:], "end2": word[-2:], "digits": word.isdigit()}
        for i, place in ((t - 1, "-1:"), (t, ""), (t + 1, "+1:")):
            if 0 <= i < len(sentence):
                text, pos = sentence[i]
                token[place + "lower"] = text.lower()
                token[place + "title"], token[place + "upper"] = text.istitle(), text.isupper()
                token[place + "pos"], token[place + "pos2"] = pos, pos[:2]
            else:
                token[place + "outside"] = True
        tokens.append(token)
    return tokens


def partly_hidden(conll: Bunch) -> Bunch:
    """As `strings`, with None for 40% of the training labels, picked at random."""
    data, rng = strings(conll), np.random.default_rng(0)
    data.y_train = [[None if rng.random() < _HIDDEN else tag for tag in y] for y in data.y_train]
    return data


def nine_labels(conll: Bunch) -> Bunch:
    """The words alone, with four types of chunk. As with named entities, most tokens are then O."""
    data = _described(conll, lambda sentence: token_features([word for word, _ in sentence]))
    kept = ("ADJP", "ADVP", "SBAR", "VP")
    for name in ("y_train", "y_test"):
        data[name] = [[tag if tag.endswith(kept) else "O" for tag in tags] for tags in data[name]]
    return data


def joined(sentences: Bunch, n: int) -> Bunch:
    """The same tokens and features, with every n sentences as one document."""

    def join(rows: Sequence[Any]) -> list[list[Any]]:
        return [list(chain.from_iterable(rows[i : i + n])) for i in range(0, len(rows), n)]

    return Bunch(**{name: join(rows) for name, rows in sentences.items()})


def chains(treebank: Bunch) -> Bunch:
    """The treebank's sentences, labelled by part of speech."""
    return _described(treebank, token_features)


def with_vectors(treebank: Bunch, dimension: int) -> Bunch:
    """The same features as dicts, with a random vector of about unit length for each word."""
    rng = np.random.default_rng(0)

    @cache
    def vector(word: str) -> dict[str, np.ndarray]:
        values = rng.normal(size=dimension) / np.sqrt(dimension)
        return {"vector": values.astype(np.float32)} if dimension else {}

    def describe(words: list[str]) -> list[dict[str, Any]]:
        pairs = zip(token_features(words), words)
        return [dict.fromkeys(names, True) | vector(word) for names, word in pairs]

    return _described(treebank, describe)


def trees(treebank: Bunch) -> Bunch:
    """The same words and labels as `chains`, joined as the dependency trees join them."""
    data = chains(treebank)
    for name in ("train", "test"):
        data[f"X_{name}"] = list(map(tree, data[f"X_{name}"], treebank[f"heads_{name}"]))
    return data


def snakes(n: int) -> Bunch:
    """Snakes on small grids, n to fit and n to tag."""
    train, test = (make_snakes(n, random_state=seed) for seed in (0, 1))
    return Bunch(X_train=train.X, y_train=train.y, X_test=test.X, y_test=test.y)


def on_snakes(labels: Sequence[Any], truths: Sequence[Any]) -> list[np.ndarray]:
    """Keep each grid's labels on the true snake, without the background."""
    return [np.compress(np.greater(truth, 0), found) for found, truth in zip(labels, truths)]


def rows_alone(grids: Bunch) -> Bunch:
    """The same grids without their edges down, so that inference is exact."""

    def rows(graph: Graph) -> Graph:
        across = np.flatnonzero(np.diff(graph.cliques) == 1)
        return Graph(graph.nodes, graph.cliques[across], graph.clique_features[across])

    return _described(grids, rows)


def images(side: int, n: int) -> Bunch:
    """Square images of black and white blobs under Gaussian noise, n to fit and n to tag."""
    rng, shape = np.random.default_rng(0), (2 * n, side, side)
    clean = gaussian_filter(rng.normal(size=shape), _BLOB_PIXELS, axes=(1, 2)) > 0
    noisy = np.where(clean, 1.0, 0.0) + rng.normal(0, _NOISE, shape)
    X = [grid(image.reshape(-1, 1), (side, side)) for image in noisy]
    y = clean.reshape(2 * n, -1).astype(int).tolist()
    return Bunch(X_train=X[:n], y_train=y[:n], X_test=X[n:], y_test=y[n:])


def _described(data: Bunch, describe: Callable[[Any], Any]) -> Bunch:
    X_train, X_test = (list(map(describe, X)) for X in (data.X_train, data.X_test))
    return Bunch(X_train=X_train, y_train=data.y_train, X_test=X_test, y_test=data.y_test)


def made_up_conll() -> Bunch:
    """A hidden Markov model's output, rounded to serve as words and parts of speech."""
    hmm, tags = make_hmm(60, 10), np.array(["B-VP", "I-VP", "O"])
    X = [[(f"{u:.0f}", f"{v:.0f}") for u, v in x] for x in hmm.X]
    return _split(X=X, y=tags[hmm.y].tolist())


def made_up_treebank() -> Bunch:
    """The like, with random trees and relations."""
    hmm, rng = make_hmm(60, 10), np.random.default_rng(0)
    tags = np.array(["DET", "NOUN", "VERB"])[hmm.y].tolist()
    return _split(
        X=[[f"{u:.0f},{v:.0f}" for u, v in x] for x in hmm.X],
        y=tags,
        xpos=tags,
        deprel=rng.choice(["nsubj", "obj", "det"], (60, 10)).tolist(),
        heads=[[-1, *rng.integers(range(1, 10)).tolist()] for _ in tags],
    )


def made_up_scene() -> Bunch:
    """Counts of made-up words, with three labels."""
    X, y = embedded.make_multilabel_classification(60, 5, n_classes=3, random_state=0)
    return _split(X=X / X.max(), y=y)


def made_up_usps() -> Bunch:
    """A few of scikit-learn's small digits."""
    X, y = embedded.load_digits(return_X_y=True)
    return _split(X=X[:300] / 8 - 1, y=y[:300])


def _split(**fields: Any) -> Bunch:
    data = Bunch()
    for name, field in fields.items():
        n = len(field) * 2 // 3
        data[f"{name}_train"], data[f"{name}_test"] = field[:n], field[n:]
    return data
