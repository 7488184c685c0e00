"""Named features, by python-crfsuite's rules, as a sparse matrix.

A corpus holds millions of feature strings, so lists of them meet no Python-level loop.
"""

import reprlib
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

from hybridlib._arrays import Place, offsets, segment_of
from hybridlib._name_index import NameIndex, Names, pack_names

HOW_TO_MAKE_FEATURES = (
    "A token is a feature dict or a list of feature strings, and X is a list of sequences of "
    "tokens, as in X = [[{'word': word} for word in sentence] for sentence in sentences]."
)
_NUMBERS = (float, int, np.bool_, Real, Decimal)
_BATCH = 512  # Tokens whose names are spelt out at once: few enough to stay in the CPU's cache.

Entries = tuple[Names, np.ndarray, list[int]]  # Names, values, and how many each token has.


def is_flat_list(token: Any) -> bool:
    """Tell whether a token lists its features, which may be names or numbers."""
    is_vector = getattr(token, "ndim", 0) == 1 and not sparse.issparse(token)
    return is_vector or isinstance(token, list | tuple)


class Encoder:
    """A fixed set of named features, each with its column."""

    def __init__(self, index: NameIndex) -> None:
        self._index = index

    @classmethod
    def of(cls, names: list[str]) -> "Encoder":
        """Return the encoder that gives these names their positions as columns."""
        index = NameIndex()
        index.add(pack_names(names))
        return cls(index)

    @property
    def n_features(self) -> int:
        return self._index.size

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Each name's column. It is made on request, being several times the index's size."""
        return dict(zip(self._index.names(), count()))

    def encode(self, tokens: list[Any], place: Place) -> sparse.csr_array:
        """Return the tokens' matrix, leaving out the features that have no column."""
        parts = _csr_parts(tokens, self._index.find, place)
        return sparse.csr_array(parts, shape=(len(tokens), self.n_features))


def learn_features(
    tokens: list[Any], weights: np.ndarray, min_freq: float, place: Place
) -> tuple[sparse.csr_array, Encoder]:
    """Return the tokens' matrix, and an encoder that numbers features as they first appear."""
    index = NameIndex()
    parts = _csr_parts(tokens, index.add, place)
    X = sparse.csr_array(parts, shape=(len(tokens), index.size))
    if min_freq <= 1:
        return X, Encoder(index)
    X.sum_duplicates()
    # A weight of n stands for n copies, but a small weight does not make a feature rarer.
    copies = np.repeat(np.maximum(weights, 1), np.diff(X.indptr))
    frequent = np.bincount(X.indices, copies, X.shape[1]) >= min_freq
    return X[:, np.flatnonzero(frequent)], Encoder.of(list(compress(index.names(), frequent)))


def _csr_parts(
    tokens: list[Any], columns_of: Callable[[Names], np.ndarray], place: Place
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns, values, lengths = [np.empty(0, np.int32)], [np.empty(0)], []
    for first in range(0, len(tokens), _BATCH):
        batch = tokens[first : first + _BATCH]
        names, numbers, sizes = _plain_strings(batch) or _spell_out(batch, first, place)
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


def _spell_out(tokens: list[Any], first: int, place: Place) -> Entries:
    """Return the features of tokens of any form. The first is token `first` of the whole batch."""
    names: list[str] = []
    values: list[float] = []
    ends = [0]
    try:
        for token in tokens:
            _add_token(token, names, values)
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


def _add_token(token: Any, names: list[str], values: list[float]) -> None:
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
                _add_value(key, value, names, values)
    elif is_flat_list(token) or isinstance(token, Set):
        names.extend(_texts(token))
        values.extend(repeat(1.0, len(token)))
    else:
        raise ValueError(f"the token is {reprlib.repr(token)}. {HOW_TO_MAKE_FEATURES}")


def _add_value(key: str, value: Any, names: list[str], values: list[float]) -> None:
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
            _add_value(f"{key}:{_text(inner)}", item, names, values)
    elif isinstance(value, list | tuple) and _all_are(value, _NUMBERS):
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
