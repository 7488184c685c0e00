"""Three public data sets, and two generators whose best possible error is known.

A ``fetch_*`` function looks in the folder named by ``HYBRIDLIB_DATA``, then in the user's cache,
and then downloads into that cache, unless ``HYBRIDLIB_OFFLINE=1``. It verifies every file it reads.
"""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from scipy.linalg import helmert
from sklearn.utils import Bunch, check_scalar

from hybridlib.conll import read_conll
from hybridlib.datasets._downloads import DataUnavailableError, locate

__all__ = [
    "DataUnavailableError",
    "fetch_conll2000",
    "fetch_ocr",
    "fetch_usps",
    "make_hmm",
    "make_nondominant",
]


def fetch_usps() -> Bunch:
    """Load the USPS handwritten digits: 7,291 to train on and 2,007 to test on.

    Returns
    -------
    Bunch
        ``X_train`` and ``X_test`` have a row of 16 x 16 grey values in [-1, 1] for each digit.
        ``y_train`` and ``y_test`` are the integers 0 to 9. ``checksums`` maps each file that was
        read to its SHA-256.

    Raises
    ------
    DataUnavailableError
        If a file cannot be had.
    """
    data = Bunch(checksums={})
    for part in ("train", "test"):
        table = np.loadtxt(locate("usps", part, data.checksums))
        data[f"X_{part}"] = np.ascontiguousarray(table[:, 1:])
        data[f"y_{part}"] = table[:, 0].astype(np.int64)
    return data


def fetch_conll2000() -> Bunch:
    """Load the CoNLL-2000 chunking task: 8,936 sentences to train on and 2,012 to test on.

    Returns
    -------
    Bunch
        ``X_train`` and ``X_test`` hold sentences, each a list of ``(word, part of speech)`` tuples
        for `hybridlib.conll.chunk_features`. ``y_train`` and ``y_test`` hold a list of IOB2 tags
        for each sentence. ``checksums`` maps each file that was read to its SHA-256.

    Raises
    ------
    DataUnavailableError
        If a file cannot be had.
    """
    data = Bunch(checksums={})
    for part in ("train", "test"):
        sentences = read_conll(locate("conll2000", part, data.checksums))
        data[f"X_{part}"] = [[token[:2] for token in sentence] for sentence in sentences]
        data[f"y_{part}"] = [[token[2] for token in sentence] for sentence in sentences]
    return data


def fetch_ocr() -> Bunch:
    """Load the OCR letters: 6,877 handwritten words in ten folds.

    Returns
    -------
    Bunch
        ``X`` holds an array of shape (letters, 128) for each word: 16 rows of 8 pixels, each 0 or
        1. ``y`` holds a list of letters for each word, and the array ``folds`` each word's fold,
        0 to 9. ``checksums`` maps the file that was read to its SHA-256.

    Raises
    ------
    DataUnavailableError
        If the file cannot be had.
    """
    checksums: dict[str, str] = {}
    path = locate("ocr", "letters", checksums)
    table = np.loadtxt(path, dtype=np.int32, converters={1: ord}, encoding="ascii")
    letters, next_ids, folds, pixels = table[:, 1], table[:, 2], table[:, 5], table[:, 6:]
    ends = np.flatnonzero(next_ids == -1)
    return Bunch(
        X=np.split(pixels.astype(np.float64), ends[:-1] + 1),
        y=[[chr(code) for code in word] for word in np.split(letters, ends[:-1] + 1)],
        folds=folds[ends].astype(np.int64),
        checksums=checksums,
    )


def make_hmm(
    n_sequences: int = 100,
    length: int = 20,
    *,
    n_states: int = 3,
    separation: float = 3.1,
    stay: float = 0.85,
    random_state: int | np.random.Generator | None = 0,
) -> Bunch:
    """Sample a hidden Markov model whose states emit unit Gaussians.

    The first state is uniform. The means are the corners of a regular simplex, in ``n_states - 1``
    dimensions. They do not depend on the seed, so two seeds give two samples of one model.

    Parameters
    ----------
    n_sequences, length : int
        The number of sequences, and the length of each.
    n_states : int, default=3
        The number of states, at least 2.
    separation : float, default=3.1
        The distance between any two means.
    stay : float, default=0.85
        The probability of keeping the state. The other states share the rest equally.
    random_state : int, Generator or None, default=0
        The seed.

    Returns
    -------
    Bunch
        ``X``, a list of arrays of shape (length, n_states - 1); ``y``, a list of lists of states;
        and the model's ``means`` (a row for each state) and ``transitions`` (from x to).
    """
    check_scalar(n_sequences, "n_sequences", Integral, min_val=1)
    check_scalar(length, "length", Integral, min_val=1)
    check_scalar(n_states, "n_states", Integral, min_val=2)
    if not (isinstance(separation, Real) and 0 <= separation < np.inf):
        raise ValueError(f"separation must be a finite number, 0 or more, not {separation!r}.")
    if not (isinstance(stay, Real) and 0 <= stay <= 1):
        raise ValueError(f"stay must be a probability, not {stay!r}.")
    rng = np.random.default_rng(random_state)
    means = separation / np.sqrt(2) * helmert(n_states).T
    transitions = np.where(np.eye(n_states), stay, (1 - stay) / (n_states - 1))
    # Every row of the matrix is a rotation of the first, so the chain is a walk on a circle.
    steps = rng.choice(n_states, size=(n_sequences, length), p=transitions[0])
    steps[:, 0] = rng.integers(n_states, size=n_sequences)
    states = steps.cumsum(axis=1) % n_states
    X = means[states] + rng.standard_normal((n_sequences, length, n_states - 1))
    return Bunch(X=list(X), y=states.tolist(), means=means, transitions=transitions)


def make_nondominant(
    n_samples: int = 1000,
    *,
    distribution: Sequence[float] = (0.46, 0.27, 0.27),
    random_state: int | np.random.Generator | None = 0,
) -> Bunch:
    """Sample a classification problem in which, by default, no label has probability 1/2.

    With k classes the input is one of k equally likely cells. In cell j the label follows
    `distribution` rotated by j places, so the Bayes error is ``1 - max(distribution)``.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of examples.
    distribution : sequence of float, default=(0.46, 0.27, 0.27)
        The probability of each label in cell 0.
    random_state : int, Generator or None, default=0
        The seed.

    Returns
    -------
    Bunch
        ``X``, the one-hot cells, of shape (n_samples, k); ``y``, the labels; and
        ``probabilities``, the true distribution of each example's label, of shape (n_samples, k).
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    p = np.asarray(distribution, dtype=np.float64)
    if p.ndim != 1 or len(p) < 2 or not (np.all(p >= 0) and abs(p.sum() - 1) <= 1e-6):
        raise ValueError(
            f"distribution must be two or more probabilities that sum to 1, not {distribution!r}."
        )
    k, p = len(p), p / p.sum()
    rng = np.random.default_rng(random_state)
    cells = rng.integers(k, size=n_samples)
    y = (cells + rng.choice(k, size=n_samples, p=p)) % k
    return Bunch(X=np.eye(k)[cells], y=y, probabilities=p[(np.arange(k) - cells[:, None]) % k])
