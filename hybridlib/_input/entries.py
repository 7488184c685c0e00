"""A batch's features as flat arrays, for the two forms of token that large corpora take.

Both readers return None for a batch of any other form, which `features` then spells out token by
token. A corpus holds millions of features, so these meet as little Python as they can.
"""

from contextlib import suppress
from functools import reduce
from itertools import accumulate
from operator import iconcat
from typing import Any, NamedTuple

import numpy as np

from .._core.numerics.jit import jit, step
from .name_index import Names, pack_names, terminated

_NUMBER = "\1"  # Stands for a number among the strings of a dict's values.
_NUMBER_BYTE, _COLON = ord(_NUMBER), ord(":")


class Entries(NamedTuple):
    """Each feature's name and value, and where each token's features end."""

    names: Names
    values: np.ndarray
    ends: np.ndarray


def read_strings(tokens: list[Any]) -> Entries | None:
    """Read tokens that are all lists of strings."""
    if set(map(type, tokens)) <= {list, tuple}:
        with suppress(TypeError):
            names: list[str] = reduce(iconcat, tokens, [])
            return Entries(pack_names(names), np.ones(len(names)), _ends(tokens))
    return None


def read_flat_dicts(tokens: list[Any]) -> Entries | None:
    """Read tokens that are all dicts from strings to strings, booleans and finite numbers."""
    if set(map(type, tokens)) != {dict}:
        return None
    keys: list[str] = reduce(iconcat, tokens, [])
    values: list[Any] = reduce(iconcat, map(dict.values, tokens), [])
    numbers: Any = []
    texts = [value if type(value) is str else numbers.append(value) or _NUMBER for value in values]
    if set(map(type, numbers)) <= {bool, int, float}:
        with suppress(TypeError, OverflowError):
            left, right, n = terminated(keys), terminated(texts), len(keys)
            names = Names(np.empty(len(left) + len(right), np.uint8), np.zeros(n + 1, np.int64))
            entries = Entries(names, np.empty(n), _ends(tokens))
            if _pair_up(left, right, np.array(numbers, np.float64), *names, entries.values):
                return entries
    return None


def _ends(tokens: list[Any]) -> np.ndarray:
    return np.fromiter(accumulate(map(len, tokens)), np.int64, len(tokens))


@step
def _copy_string(source: np.ndarray, i: int, target: np.ndarray, j: int) -> tuple[int, int]:
    """Copy from source[i] to target[j] up to a NUL, and return both positions after it."""
    while source[i]:
        target[j] = source[i]
        i, j = i + 1, j + 1
    target[j] = 0
    return i + 1, j + 1


@jit
def _pair_up(
    keys: np.ndarray,
    texts: np.ndarray,
    numbers: np.ndarray,
    names: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Fill "key:text" = 1 or "key" = number for each entry.

    Return False if a number is not finite, or a string has a NUL or a `_NUMBER` of its own.
    """
    key = text = number = name = 0
    for i in range(len(values)):
        key, name = _copy_string(keys, key, names, name)
        if texts[text] != _NUMBER_BYTE:
            names[name - 1], values[i] = _COLON, 1.0
            text, name = _copy_string(texts, text, names, name)
        elif texts[text + 1] == 0 and number < len(numbers) and np.isfinite(numbers[number]):
            values[i] = numbers[number]
            text, number = text + 2, number + 1
        else:
            return False
        bounds[i + 1] = name
    return key == len(keys) and text == len(texts)


@jit
def drop_unused(
    columns: np.ndarray, values: np.ndarray, ends: np.ndarray, offset: int, keep_zeros: bool
) -> int:
    """Close up the entries that have a column and a value, and return how many they are.

    `ends` is made to count those alone, from `offset`.
    """
    kept = start = 0
    for t in range(len(ends)):
        for i in range(start, ends[t]):
            if columns[i] >= 0 and (values[i] != 0 or keep_zeros):
                columns[kept], values[kept] = columns[i], values[i]
                kept += 1
        start, ends[t] = ends[t], offset + kept
    return kept
