"""Named features, by python-crfsuite's rules, as a sparse matrix."""

import reprlib
import warnings
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import compress, count, repeat
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Place, SparseRows, segment_of
from .entries import Entries, drop_unused, read_flat_dicts, read_strings
from .name_index import NameIndex, pack_names

HOW_TO_MAKE_FEATURES = (
    "A token is a feature dict or a list of feature strings, and X is a list of sequences of "
    "tokens, as in X = [[{'word': word} for word in sentence] for sentence in sentences]."
)
_NUMBERS = (float, int, np.bool_, Real, Decimal)
_BATCH = 512  # Tokens whose names are spelt out at once: few enough to stay in the CPU's cache.

Vectors = dict[str, int]  # The length of the vector under each key.


def is_flat_list(token: Any) -> bool:
    """Tell whether a token lists its features, which may be names or numbers."""
    if isinstance(token, (list, tuple)):
        return True
    return getattr(token, "ndim", 0) == 1 and not sparse.issparse(token)


class Encoder:
    """A set of distinct named features, each with its position as its column."""

    def __init__(self, names: list[str], vectors: Vectors) -> None:
        self._index, self.vectors = NameIndex(names), vectors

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


class Encoding:
    """The matrix of a stream of tokens, of which only one batch is held at a time.

    Given an encoder, it leaves out the features that have no column. Otherwise it learns one,
    which numbers features as they first appear.
    """

    def __init__(self, encoder: Encoder | None, place: Place, min_freq: float = 1) -> None:
        self._encoder, self._place, self._min_freq = encoder or Encoder([], {}), place, min_freq
        self._columns_of = self._encoder._index.find if encoder else self._encoder._index.add
        self._vectors = dict(self._encoder.vectors)
        self._waiting: list[Any] = []
        self._n_tokens, self._any_known = 0, False
        # These grow in place, where joining a list of arrays would need twice the memory.
        self._values, self._columns, self._starts = bytearray(), bytearray(), bytearray(8)

    def add(self, tokens: list[Any]) -> None:
        """Append a row for each token."""
        for start in range(0, len(tokens), _BATCH):
            self._waiting += tokens[start : start + _BATCH]
            if len(self._waiting) >= _BATCH:
                self._encode_waiting()

    def rows(self) -> SparseRows:
        """End the stream, and return its matrix."""
        self._encode_waiting()
        if self._n_tokens >= 20 and self._encoder.n_features and not self._any_known:
            warnings.warn(
                f"None of these {self._n_tokens} tokens has a feature that training saw, so their "
                "labels are guesses. Make their features as you made the training set's.",
                stacklevel=2,
            )
        return SparseRows(
            np.frombuffer(self._values, np.float64),
            np.frombuffer(self._columns, np.int32),
            np.frombuffer(self._starts, np.int64),
            (self._n_tokens, self._encoder.n_features),
        )

    def learnt(self, weights: np.ndarray) -> tuple[sparse.csr_array, Encoder]:
        """End a stream of tokens with these weights. Apply min_freq, and return the encoder too."""
        X, self._encoder.vectors = self.rows().tocsr(), self._vectors
        if self._min_freq <= 1:
            return X, self._encoder
        X.sum_duplicates()
        # A weight of n stands for n copies, but a small weight does not make a feature rarer.
        copies = np.repeat(np.maximum(weights, 1), np.diff(X.indptr))
        frequent = np.bincount(X.indices, copies, X.shape[1]) >= self._min_freq
        if not frequent.any():
            warnings.warn(
                f"min_freq={self._min_freq} leaves no feature, so the tagger ignores its input. "
                "Lower it.",
                stacklevel=2,
            )
        X.eliminate_zeros()
        kept = list(compress(self._encoder.names(), frequent))
        return X[:, np.flatnonzero(frequent)], Encoder(kept, self._vectors)

    def _encode_waiting(self) -> None:
        tokens, self._waiting = self._waiting, []
        names, values, ends = (
            read_flat_dicts(tokens)
            or read_strings(tokens)
            or _spell_out(tokens, self._n_tokens, self._vectors, self._place)
        )
        columns = self._columns_of(names)
        # A listed 0 adds nothing to a score, but it counts towards min_freq.
        kept = drop_unused(columns, values, ends, len(self._values) // 8, self._min_freq > 1)
        self._any_known = self._any_known or kept > 0 or bool((columns >= 0).any())
        self._n_tokens += len(tokens)
        self._values += values[:kept].data
        self._columns += columns[:kept].data
        self._starts += ends.data


def warn_if_labels_leak(tokens: list[Any], labels: list[Any]) -> None:
    """Warn if each of the first tokens, which have been checked, has its label as a feature."""
    labels = labels[: len(tokens)]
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
    return Entries(pack_names(names), numbers, np.array(ends[1:], np.int64))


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
