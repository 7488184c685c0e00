"""What the benchmark trains on: features for each data set, and made-up stand-ins for them.

A workload takes a data set as `hybridlib.datasets` loads it, and returns `X_train`, `y_train`,
`X_test` and `y_test` as an estimator takes them.
"""

from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from sklearn import datasets as embedded
from sklearn.utils import Bunch

from hybridlib.conll import chunk_features, token_features
from hybridlib.datasets import make_hmm
from hybridlib.graphs import multilabel, tree

Sentence = Sequence[tuple[str, str]]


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


def stream(conll: Bunch, copies: int) -> Bunch:
    """Copies of CoNLL-2000 as a generator of dicts. Each respells the words, to add new ones."""
    X = (
        tutorial_features([("'" * copy + word, pos) for word, pos in sentence])
        for copy in range(copies)
        for sentence in conll.X_train
    )
    X_test = list(map(tutorial_features, conll.X_test))
    return Bunch(X_train=X, y_train=conll.y_train * copies, X_test=X_test, y_test=conll.y_test)


def one_sequence(conll: Bunch, length: int) -> Bunch:
    """The first tokens of CoNLL-2000 as a single sequence, to fit and then to tag."""
    tokens = chain.from_iterable(map(chunk_features, conll.X_train))
    X, y = ([list(islice(items, length))] for items in (tokens, chain(*conll.y_train)))
    return Bunch(X_train=X, y_train=y, X_test=X, y_test=y)


def chains(treebank: Bunch) -> Bunch:
    """The treebank's sentences, labelled by part of speech."""
    return _described(treebank, token_features)


def many_labels(treebank: Bunch) -> Bunch:
    """The same sentences, with a label for each pair of a fine part of speech and a relation."""
    data = chains(treebank)
    for name in ("train", "test"):
        pairs = map(zip, treebank[f"xpos_{name}"], treebank[f"deprel_{name}"])
        data[f"y_{name}"] = [list(map("|".join, sentence)) for sentence in pairs]
    return data


def trees(treebank: Bunch) -> Bunch:
    """The same words and labels as `chains`, joined as the dependency trees join them."""
    data = chains(treebank)
    for name in ("train", "test"):
        data[f"X_{name}"] = list(map(tree, data[f"X_{name}"], treebank[f"heads_{name}"]))
    return data


def one_tree(treebank: Bunch, size: int) -> Bunch:
    """Sentences up to `size` words as a single tree, each root hanging from the one before."""
    parents: list[int] = []
    root = -1
    for heads in treebank.heads_train:
        if (start := len(parents)) + len(heads) > size:
            break
        parents += [root if head < 0 else start + head for head in heads]
        root = start + heads.index(-1)
    words = chain.from_iterable(map(token_features, treebank.X_train))
    nodes, labels = (
        list(islice(items, len(parents))) for items in (words, chain(*treebank.y_train))
    )
    X = [tree(nodes, parents)]
    return Bunch(X_train=X, y_train=[labels], X_test=X, y_test=[labels])


def full_graphs(scene: Bunch) -> Bunch:
    """Scene, with a node for each label and an edge between every two."""
    return _described(scene, lambda x: multilabel(x, scene.y_train.shape[1]))


def letters(ocr: Bunch, n: int) -> Bunch:
    """OCR's first words, with about n letters in all, to fit and then to tag."""
    stop = np.searchsorted(np.cumsum([len(word) for word in ocr.y]), n) + 1
    X, y = ocr.X[:stop], ocr.y[:stop]
    return Bunch(X_train=X, y_train=y, X_test=X, y_test=y)


def one_word_each(n_labels: int, n_tokens: int) -> Bunch:
    """Random sequences of ten tokens, whose one feature gives the label away."""
    labels = np.random.default_rng(0).permutation(np.arange(n_tokens) % n_labels)
    y = labels.reshape(-1, 10).tolist()
    X = [[[f"w{label}"] for label in sequence] for sequence in y]
    return Bunch(X_train=X, y_train=y, X_test=X, y_test=y)


def unscaled() -> dict[str, tuple[Any, Any]]:
    """Small data sets as they come, and made-up ones whose columns' scales run from 1 to 1e5."""
    names = "iris", "wine", "breast_cancer", "digits"
    sets = {name: getattr(embedded, f"load_{name}")(return_X_y=True) for name in names}
    X, y = embedded.make_classification(1000, 20, n_informative=10, n_classes=3, random_state=0)
    hmm, noise = make_hmm(100, 20), np.random.default_rng(0).normal(size=(100, 20, 4))
    sequences = (np.dstack([hmm.X, noise]) + 2) * np.logspace(0, 5, 6)
    return sets | {
        "scales to 1e5": (X * np.logspace(0, 5, 20), y),
        "sequences, scales to 1e5": (sequences, hmm.y),
    }


def _described(data: Bunch, describe: Callable[[Any], Any]) -> Bunch:
    X_train, X_test = (list(map(describe, X)) for X in (data.X_train, data.X_test))
    return Bunch(X_train=X_train, y_train=data.y_train, X_test=X_test, y_test=data.y_test)


def made_up_conll() -> Bunch:
    """A hidden Markov model's output, rounded to serve as words and parts of speech."""
    hmm, tags = make_hmm(60, 10), np.array(["B-NP", "I-NP", "O"])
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


def made_up_ocr() -> Bunch:
    """The same digits, in words of five."""
    X, y = embedded.load_digits(return_X_y=True)
    return Bunch(X=np.split(X[:300] / 16, 60), y=np.split(y[:300], 60))


def _split(**fields: Any) -> Bunch:
    data = Bunch()
    for name, field in fields.items():
        n = len(field) * 2 // 3
        data[f"{name}_train"], data[f"{name}_test"] = field[:n], field[n:]
    return data
