"""The names and values of a token's features, by python-crfsuite's rules, whatever its form."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .arrays import Place, not_finite, segment_of
from .name_index import Names, pack_names

HOW_TO_MAKE_FEATURES = (
    "A token is a feature dict or a list of feature strings, and X is a list of sequences of "
    "tokens, as in X = [[{'word': word} for word in sentence] for sentence in sentences]."
)
_NUMBERS = (float, int, np.bool_, Real, Decimal)

VectorLengths = dict[str, int]  # The length of the vector under each key.


class TokenVector(NamedTuple):
    """A token's features "key:0", "key:1" and so on."""

    token: int
    key: str
    values: np.ndarray


class Entries(NamedTuple):
    """The features of some tokens."""

    names: Names
    values: np.ndarray  # One for each name, and perhaps room for more.
    starts: np.ndarray  # Where each token's names start, followed by their number.
    vectors: list[TokenVector]


def spell_out(tokens: list[object], lengths: VectorLengths, place: Place) -> Entries:
    """Return the features of tokens of any form, adding their new vectors to `lengths`."""
    spelling = Spelling(lengths)
    for t, token in enumerate(tokens):
        try:
            spelling.add(token)
        except (ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"Cannot read X at {place(t)}: {error}") from None
    values, starts = np.array(spelling.values, np.float64), np.array(spelling.starts, np.int64)
    for i in np.flatnonzero(~np.isfinite(values)).tolist():
        raise not_finite(place(segment_of(starts, i)), spelling.names[i])
    return Entries(pack_names(spelling.names), values, starts, spelling.vectors)


def as_vector(value: object) -> np.ndarray | None:
    """Return a 1-D array, list or tuple of numbers as an array, and None for anything else."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biuf":
        return value
    if isinstance(value, list | tuple) and _all_are(value, _NUMBERS):
        return np.fromiter(value, np.float64, len(value))
    return None


def vector_names(key: str, length: int) -> list[str]:
    """Return the names of a vector's entries."""
    return [f"{key}:{i}" for i in range(length)]


def is_flat_list(token: object) -> bool:
    """Tell whether a token lists its features, which may be names or numbers."""
    if isinstance(token, (list, tuple)):
        return True
    return getattr(token, "ndim", 0) == 1 and not sparse.issparse(token)


class Spelling:
    """The features of some tokens, end to end.

    A vector is spelt out as names if its key is not yet in `lengths`, which then gains it. Later
    ones go to `vectors`, as their names would be the same again.
    """

    def __init__(self, lengths: VectorLengths) -> None:
        self._lengths = lengths
        self.names: list[str] = []
        self.values: list[float] = []
        self.starts = [0]
        self.vectors: list[TokenVector] = []

    def add(self, token: Any) -> None:
        """Append a token's features."""
        if isinstance(token, (dict, Mapping)):
            names, values = self.names, self.values
            for key, value in token.items():
                if type(key) is not str:
                    key = _text(key)
                kind = type(value)
                if kind is str:  # The commonest kinds are spared a call.
                    names.append(f"{key}:{value}")
                    values.append(1.0)
                elif kind is bool or kind is float:
                    names.append(key)
                    values.append(value)
                else:
                    self._add_value(key, value)
        elif is_flat_list(token) or isinstance(token, Set):
            self.names.extend(_texts(token))
            self.values.extend(repeat(1.0, len(token)))
        else:
            raise ValueError(f"the token is {reprlib.repr(token)}. {HOW_TO_MAKE_FEATURES}")
        self.starts.append(len(self.names))

    def _add_value(self, key: str, value: Any) -> None:
        """Add the features of one entry of a dict, whatever its value."""
        vector = as_vector(value)
        if (
            vector is None
            and hasattr(value, "tolist")
            and not isinstance(value, str | np.datetime64)
        ):
            value = value.tolist()
            vector = as_vector(value)
        if vector is not None:
            self._add_vector(key, vector)
        elif isinstance(value, _NUMBERS):
            self.names.append(key)
            self.values.append(float(value))
        elif isinstance(value, str | bytes):
            self.names.append(f"{key}:{_text(value)}")
            self.values.append(1.0)
        elif isinstance(value, Mapping):
            for inner, item in value.items():
                self._add_value(f"{key}:{_text(inner)}", item)
        elif isinstance(value, list | tuple | Set) and _all_are(value, (str, bytes)):
            self.names.extend(f"{key}:{text}" for text in _texts(value))
            self.values.extend(repeat(1.0, len(value)))
        else:
            raise ValueError(
                f"feature {key!r} is {reprlib.repr(value)}. A value must be a string, a number, "
                "a dict, a list or set of strings, or a 1-D vector of numbers."
            )

    def _add_vector(self, key: str, values: np.ndarray) -> None:
        if not len(values):  # An empty list may be one of strings, so it is no vector.
            return
        if key not in self._lengths:
            self._lengths[key] = len(values)
            self.names += vector_names(key, len(values))
            self.values += values.tolist()
        elif len(values) == self._lengths[key]:
            self.vectors.append(TokenVector(len(self.starts) - 1, key, values))
        else:
            raise ValueError(
                f"feature {key!r} is a vector of length {len(values)}, but it had length "
                f"{self._lengths[key]} in training or in an earlier token."
            )


def _all_are(items: Iterable[object], kinds: tuple[type, ...]) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, items)))


def _texts(items: Iterable[object]) -> Iterable[str]:
    # A set's order differs between processes, and the weights must not.
    return sorted(map(_text, items)) if isinstance(items, Set) else map(_text, items)


def _text(name: object) -> str:
    if isinstance(name, str):
        return str.__str__(name)
    if isinstance(name, bytes):
        return name.decode("utf-8", "surrogateescape")
    raise ValueError(f"a feature name must be a string; got {reprlib.repr(name)}.")
