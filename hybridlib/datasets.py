"""Three public data sets, and two generators whose best possible error is known.

A ``fetch_*`` function looks in the folder named by ``HYBRIDLIB_DATA``, then in the user's cache,
and then downloads into that cache, unless ``HYBRIDLIB_OFFLINE=1``. It verifies every file it reads.
"""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pooch
from scipy.linalg import helmert
from sklearn.utils import Bunch, check_scalar

from hybridlib.conll import read_conll

__all__ = [
    "DataUnavailableError",
    "fetch_conll2000",
    "fetch_ocr",
    "fetch_usps",
    "make_hmm",
    "make_nondominant",
]


class DataUnavailableError(OSError):
    """A data file is missing or corrupt, and was not downloaded. The message gives the remedy."""


class _Copy(NamedTuple):
    """One acceptable form of a file, and the folders on the web that serve it."""

    name: str
    sha256: str
    sites: tuple[str, ...]


_TIMEOUT_SECONDS = 15.0
_GITHUB = "https://raw.githubusercontent.com"
_USPS_SITES = (
    "https://hastie.su.domains/ElemStatLearn/datasets",
    f"{_GITHUB}/seehuhn/classification/a9c135b68aa76fafe6afbfdd66dd0198665ae3ee/data/data",
    f"{_GITHUB}/tdhock/2023-08-deep-learning/27722edd4db50ad840a2c16bd16e1b9ca608ce4b/data",
)
_CONLL_HOME = ("https://www.clips.uantwerpen.be/conll2000/chunking",)
_CONLL_MIRROR = (
    f"{_GITHUB}/teropa/nlp/f89bc5a15b516208de1cfe2abe9692b7ed9a43e2/resources/corpora/conll2000",
)
_OCR_SITES = (
    "https://ai.stanford.edu/~btaskar/ocr",
    f"{_GITHUB}/suwenyu/OCR-cnn-crf-model/45d73449b3279e2079756fbc8fb9a6939a44790a/data",
)
_OCR_PLAIN_MIRROR = (
    f"{_GITHUB}/remilepriol/sdca4crf/3e95ac2919a08e7b93bb0b1dac9e42e37e001a4d/data/ocr",
)
_FILES = {
    ("usps", "train"): [
        _Copy(
            "zip.train.gz",
            "66ebf231ab51f2cf6ac1a892d0f98ccffee1079d7a5db638c1f11f366046ca16",
            _USPS_SITES,
        ),
    ],
    ("usps", "test"): [
        _Copy(
            "zip.test.gz",
            "8dacc3c6e136af6c3488de9e5113a7daf140c8c2f1f0b61c54ee02f03f1a962f",
            _USPS_SITES,
        ),
    ],
    ("conll2000", "train"): [
        _Copy(
            "train.txt.gz",
            "bcbbe17c487d0939d48c2d694622303edb3637ca9c4944776628cd1815c5cb34",
            _CONLL_HOME,
        ),
        _Copy(
            "train.txt",
            "82033cd7a72b209923a98007793e8f9de3abc1c8b79d646c50648eb949b87cea",
            _CONLL_MIRROR,
        ),
    ],
    ("conll2000", "test"): [
        _Copy(
            "test.txt.gz",
            "2695b931a505b65b1d3fe2a5aa0d749edcd53d786278da6d7726714e1426fbe8",
            _CONLL_HOME,
        ),
        _Copy(
            "test.txt",
            "73b7b1e565fa75a1e22fe52ecdf41b6624d6f59dacb591d44252bf4d692b1628",
            _CONLL_MIRROR,
        ),
    ],
    ("ocr", "letters"): [
        _Copy(
            "letter.data.gz",
            "4ef9522ffeaa68cad889ad8d02ad3fca411fe6a656546c236a183866157b3b34",
            _OCR_SITES,
        ),
        _Copy(
            "letter.data.tsv",
            "535363d0b7bc34246b1f8731719540f526b6807b12dda5d430d011d160bc7882",
            _OCR_PLAIN_MIRROR,
        ),
    ],
}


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
        table = np.loadtxt(_locate("usps", part, data.checksums))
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
        sentences = read_conll(_locate("conll2000", part, data.checksums))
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
    path = _locate("ocr", "letters", checksums)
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


def _locate(dataset: str, part: str, checksums: dict[str, str]) -> Path:
    """Find or download a verified copy of a file, and note its checksum in `checksums`."""
    copies = _FILES[dataset, part]
    cache = Path(pooch.os_cache("hybridlib")) / dataset
    named = os.environ.get("HYBRIDLIB_DATA")
    own = Path(named).expanduser() / dataset if named else None
    problems: list[str] = []

    found = _search(own, copies, problems) if own else None
    # A bad file in the user's own folder is theirs to replace. One in the cache is ours.
    if not found and not problems:
        found = _search(cache, copies, problems) or _download(cache, copies, problems)
    if found:
        checksums[f"{dataset}/{found.name}"] = pooch.file_hash(str(found))
        return found
    offers = [
        f"{site}/{copy.name} (SHA-256 {copy.sha256})" for copy in copies for site in copy.sites
    ]
    raise DataUnavailableError(
        "\n  ".join([f"Found no good copy of {dataset}/{copies[0].name}.", *problems])
        + "\n  ".join([f"\nPut one of these, under its own name, in {own or cache}:", *offers])
        + f"\nOr set HYBRIDLIB_DATA to a folder that has it in a subfolder named {dataset}."
    )


def _search(folder: Path, copies: list[_Copy], problems: list[str]) -> Path | None:
    for copy in copies:
        path = folder / copy.name
        try:
            digest = pooch.file_hash(str(path))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(f"{path} cannot be read: {error.strerror}.")
            continue
        if digest == copy.sha256:
            return path
        problems.append(f"{path} is corrupt or altered: its SHA-256 is {digest}.")
    return None


def _download(folder: Path, copies: list[_Copy], problems: list[str]) -> Path | None:
    if os.environ.get("HYBRIDLIB_OFFLINE", "").strip().lower() not in ("", "0", "false", "no"):
        problems.append("HYBRIDLIB_OFFLINE forbids downloading it.")
        return None
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=1 << 16)
    for copy in copies:
        for site in copy.sites:
            url = f"{site}/{copy.name}"
            try:
                return Path(pooch.retrieve(url, copy.sha256, copy.name, folder, None, downloader))
            # Network errors are OSErrors, and pooch reports a wrong checksum as a ValueError.
            except (OSError, ValueError) as error:
                problems.append(f"Downloading {url} failed: {error}")
    return None
