"""Named features, by python-crfsuite's rules, as a sparse matrix.

A corpus holds millions of feature strings, so lists of them meet no Python-level loop.
"""

import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache, reduce
from itertools import compress, count, repeat
from numbers import Real
from operator import iconcat
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Place, offsets, segment_of
from .name_index import NameIndex, Names, pack_names

HOW_TO_MAKE_FEATURES = (
    "A token is a feature dict or a list of feature strings, and X is a list of sequences of "
    "tokens, as in X = [[{'word': word} for word in sentence] for sentence in sentences]."
)
_NUMBERS = (float, int, np.bool_, Real, Decimal)
_BATCH = 512  # Tokens whose names are spelt out at once: few enough to stay in the CPU's cache.

Vectors = dict[str, int]  # The length of the vector under each key.
Entries = tuple[Names, np.ndarray, list[int]]  # Names, values, and how many each token has.


def is_flat_list(token: Any) -> bool:
    """Tell whether a token lists its features, which may be names or numbers."""
    is_vector = getattr(token, "ndim", 0) == 1 and not sparse.issparse(token)
    return is_vector or isinstance(token, list | tuple)


class Encoder:
    """A fixed set of named features, each with its column."""

    def __init__(self, index: NameIndex, vectors: Vectors) -> None:
        self._index = index
        self.vectors = vectors

    @classmethod
    def of(cls, names: list[str], vectors: Vectors | None = None) -> "Encoder":
        """Return the encoder that gives these names their positions as columns."""
        index = NameIndex()
        index.add(pack_names(names))
        return cls(index, vectors or {})

    @property
    def n_features(self) -> int:
        return self._index.size

    def names(self) -> list[str]:
        """Return the name of each column."""
        return self._index.names()

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Each name's column. It is made on request, being several times the index's size."""
        return dict(zip(self.names(), count()))

    def encode(self, tokens: list[Any], place: Place) -> sparse.csr_array:
        """Return the tokens' matrix, leaving out the features that have no column."""
        parts = _csr_parts(tokens, self._index.find, dict(self.vectors), place)
        X = sparse.csr_array(parts, shape=(len(tokens), self.n_features))
        if len(tokens) >= 20 and self.n_features and not X.nnz:
            warnings.warn(
                f"None of these {len(tokens)} tokens has a feature that training saw, so their "
                "labels are guesses. Make their features as you made the training set's.",
                stacklevel=2,
            )
        return X


def learn_features(
    tokens: list[Any], weights: np.ndarray, min_freq: float, place: Place
) -> tuple[sparse.csr_array, Encoder]:
    """Return the tokens' matrix, and an encoder that numbers features as they first appear."""
    index = NameIndex()
    vectors: Vectors = {}
    parts = _csr_parts(tokens, index.add, vectors, place)
    X = sparse.csr_array(parts, shape=(len(tokens), index.size))
    if min_freq <= 1:
        return X, Encoder(index, vectors)
    X.sum_duplicates()
    # A weight of n stands for n copies, but a small weight does not make a feature rarer.
    copies = np.repeat(np.maximum(weights, 1), np.diff(X.indptr))
    frequent = np.bincount(X.indices, copies, X.shape[1]) >= min_freq
    if not frequent.any():
        warnings.warn(
            f"min_freq={min_freq} leaves no feature, so the tagger ignores its input. Lower it.",
            stacklevel=2,
        )
    kept = list(compress(index.names(), frequent))
    return X[:, np.flatnonzero(frequent)], Encoder.of(kept, vectors)


def warn_if_labels_leak(tokens: list[Any], labels: list[Any]) -> None:
    """Warn if each of the first tokens, which have been checked, has its label as a feature."""
    tokens, labels = tokens[:300], labels[:300]
    if len(tokens) >= 50 and len(set(labels)) > 1 and all(map(_label_feature, tokens, labels)):
        warnings.warn(
            f"Each of the first {len(tokens)} tokens has its own label among its features, as in "
            f"{_label_feature(tokens[0], labels[0])!r}, so the tagger will learn to copy it. "
            "Leave the column of labels out of X.",
            stacklevel=2,
        )


def _label_feature(token: Any, label: Any) -> str | None:
    """Return a feature of the token that spells out this label, if there is one."""
    names: list[str] = []
    values: list[float] = []
    vectors: Vectors = {}
    _add_token(token, names, values, vectors)
    for name in compress(names, values):
        spells_it = name == str(label) or name.endswith((f"={label}", f":{label}"))
        # The entries of a vector end in their positions, which integer labels resemble.
        if spells_it and name.rpartition(":")[0] not in vectors:
            return name
    return None


def _csr_parts(
    tokens: list[Any], columns_of: Callable[[Names], np.ndarray], vectors: Vectors, place: Place
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns, values, lengths = [np.empty(0, np.int32)], [np.empty(0)], []
    for first in range(0, len(tokens), _BATCH):
        batch = tokens[first : first + _BATCH]
        names, numbers, sizes = _plain_strings(batch) or _spell_out(batch, first, vectors, place)
        columns.append(columns_of(names))
        values.append(numbers)
        lengths += sizes
    indices, data, indptr = np.concatenate(columns), np.concatenate(values), offsets(lengths)
    seen = indices >= 0
    if not seen.all():
        indptr -= np.searchsorted(np.flatnonzero(~seen), indptr)
        indices, data = indices[seen], data[seen]
    if len(indices) < 2**31:
        indptr = indptr.astype(np.int32)  # Otherwise SciPy widens the indices to match.
    return data, indices, indptr


def _plain_strings(tokens: list[Any]) -> Entries | None:
    """Return the features of tokens that are all lists of strings, or else None."""
    if set(map(type, tokens)) <= {list, tuple}:
        lengths = list(map(len, tokens))
        with suppress(TypeError):
            names = pack_names(reduce(iconcat, tokens, []))
            return names, np.broadcast_to(1.0, sum(lengths)), lengths
    return None


def _spell_out(tokens: list[Any], first: int, vectors: Vectors, place: Place) -> Entries:
    """Return the features of tokens of any form. The first is token `first` of the whole batch."""
    names: list[str] = []
    values: list[float] = []
    ends = [0]
    try:
        for token in tokens:
            _add_token(token, names, values, vectors)
            ends.append(len(names))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"Cannot read X at {place(first + len(ends) - 1)}: {error}") from None
    numbers = np.array(values, dtype=np.float64)
    for i in np.flatnonzero(~np.isfinite(numbers)):
        raise ValueError(
            f"X holds NaN or infinity at {place(first + segment_of(np.array(ends), int(i)))}, "
            f"feature {names[i]!r}. Features must be finite."
        )
    return pack_names(names), numbers, np.diff(ends).tolist()


def _add_token(token: Any, names: list[str], values: list[float], vectors: Vectors) -> None:
    if isinstance(token, (dict, Mapping)):
        for key, value in token.items():
            if type(key) is not str:
                key = _text(key)
            kind = type(value)
            if kind is str:
                names.append(f"{key}:{value}")
                values.append(1.0)
            elif kind is bool or kind is float:
                names.append(key)
                values.append(value)
            else:
                _add_value(key, value, names, values, vectors)
    elif is_flat_list(token) or isinstance(token, Set):
        names.extend(_texts(token))
        values.extend(repeat(1.0, len(token)))
    else:
        raise ValueError(f"the token is {reprlib.repr(token)}. {HOW_TO_MAKE_FEATURES}")


def _add_value(
    key: str, value: Any, names: list[str], values: list[float], vectors: Vectors
) -> None:
    """Add the features of one entry of a dict, whatever its value."""
    if hasattr(value, "tolist") and not isinstance(value, str | np.datetime64):
        value = value.tolist()
    if isinstance(value, _NUMBERS):
        names.append(key)
        values.append(float(value))
    elif isinstance(value, str | bytes):
        names.append(f"{key}:{_text(value)}")
        values.append(1.0)
    elif isinstance(value, Mapping):
        for inner, item in value.items():
            _add_value(f"{key}:{_text(inner)}", item, names, values, vectors)
    elif isinstance(value, list | tuple) and _all_are(value, _NUMBERS):
        # An empty list may be one of strings, so it is no vector.
        if value and vectors.setdefault(key, len(value)) != len(value):
            raise ValueError(
                f"feature {key!r} is a vector of length {len(value)}, but it had length "
                f"{vectors[key]} in training or in an earlier token."
            )
        names.extend(_vector_names(key, len(value)))
        values.extend(map(float, value))
    elif isinstance(value, list | tuple | Set) and _all_are(value, (str, bytes)):
        names.extend(f"{key}:{text}" for text in _texts(value))
        values.extend(repeat(1.0, len(value)))
    else:
        raise ValueError(
            f"feature {key!r} is {reprlib.repr(value)}. A value must be a string, a number, "
            "a dict, a list or set of strings, or a 1-D vector of numbers."
        )


def _all_are(items: Iterable[Any], kinds: tuple[type, ...]) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, items)))


@lru_cache(maxsize=64)
def _vector_names(key: str, length: int) -> tuple[str, ...]:
    return tuple(f"{key}:{i}" for i in range(length))


def _texts(items: Iterable[Any]) -> Iterable[str]:
    # A set's order differs between processes, and the weights must not.
    return sorted(map(_text, items)) if isinstance(items, Set) else map(_text, items)


def _text(name: Any) -> str:
    if isinstance(name, str):
        return str.__str__(name)
    if isinstance(name, bytes):
        return name.decode("utf-8", "surrogateescape")
    raise ValueError(f"a feature name must be a string; got {reprlib.repr(name)}.")
