"""Plain tokens' features as flat arrays, read by compiled code, as a corpus holds millions.

A plain token is a list or tuple of strings, or a dict from strings to strings, booleans, finite
numbers and vectors that are already known. `spelling` reads every form, and has the errors.
"""

import sys
from typing import Any, cast

import numpy as np

from .._core.numerics.jit import ZERO
from . import cpython
from .cpython import KEY, POSITION, VALUE, jit_with_gil
from .name_index import Names
from .spelling import Entries, TokenVector, VectorLengths, as_vector

# Addresses differ between processes, so cached code must be given them.
_TYPES = np.array(list(map(id, (dict, list, tuple, np.ndarray, str, bool, int, float))), np.intp)
_DICT, _LIST, _TUPLE, _ARRAY, _STR, _BOOL, _INT, _FLOAT = range(len(_TYPES))
# Plain integers would each compile `write_utf8` anew.
_NUL, _COLON = ZERO, cast(int, np.intp(ord(":")))
_NOT_PLAIN = -1
# Room for a typical token. Larger ones are read twice, the first time to find their size.
_USUAL_FEATURES, _USUAL_BYTES = 64, 2048


def read_plain(tokens: list[object], lengths: VectorLengths) -> Entries | None:
    """Return the features of a list of tokens, or None unless all are plain and safe to read."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return None  # Another thread could free an object while compiled code reads it.
    n, n_bytes = _USUAL_FEATURES * len(tokens), _USUAL_BYTES * len(tokens)
    starts, out = np.empty(len(tokens) + 1, np.int64), np.empty(cpython.N_RESULTS, np.intp)
    while True:
        text, bounds, values = np.empty(n_bytes, np.uint8), np.empty(n + 1, np.int64), np.empty(n)
        notes: list[Any] = []
        n, n_bytes = _read(id(tokens), _TYPES, text, bounds, values, starts, id(notes), out)
        if n == _NOT_PLAIN:
            return None
        if n <= len(values) and n_bytes <= len(text):
            break
    vectors = []
    for i in range(0, len(notes), 3):
        token, key, value = notes[i : i + 3]
        try:
            vector = as_vector(value) if type(key) is str and key in lengths else None
        except (ValueError, OverflowError):  # Some number is no float.
            return None
        if vector is None or len(vector) != lengths[key]:
            return None
        vectors.append(TokenVector(token, key, vector))
    return Entries(Names(text, bounds[: n + 1]), values, starts, vectors)


@jit_with_gil
def _read(
    tokens: int,
    types: np.ndarray,
    text: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    notes: int,
    out: np.ndarray,
) -> tuple[int, int]:
    """Fill as much of the entries as fits. Return the numbers of features and of bytes in all.

    Whatever may be a vector goes to the list `notes`, after its token's position and its key.
    """
    n = n_bytes = bounds[0] = starts[0] = ZERO
    for t in range(len(starts) - 1):
        token = cpython.list_item(tokens, t)
        form, out[POSITION] = cpython.type_of(token), 0
        if form != types[_DICT] and form != types[_LIST] and form != types[_TUPLE]:
            return _NOT_PLAIN, 0
        for i in range(cpython.length(token)):
            # A name is a listed string, "key:string" for {key: string}, or the key of a number.
            value = 1.0
            if form == types[_LIST]:
                name = cpython.list_item(token, i)
            elif form == types[_TUPLE]:
                name = cpython.tuple_item(token, i)
            else:
                cpython.next_item(token, out)
                kind = cpython.type_of(out[VALUE])
                if kind == types[_STR]:
                    n_bytes = cpython.write_utf8(out[KEY], _COLON, text, n_bytes, out)
                    name = out[VALUE]
                elif kind == types[_BOOL] or kind == types[_INT] or kind == types[_FLOAT]:
                    name, value = out[KEY], cpython.as_float(out[VALUE])
                elif kind == types[_ARRAY] or kind == types[_LIST] or kind == types[_TUPLE]:
                    if cpython.note_item(notes, t, out):
                        continue
                    return _NOT_PLAIN, 0
                else:
                    return _NOT_PLAIN, 0
            if n_bytes >= 0:
                n_bytes = cpython.write_utf8(name, _NUL, text, n_bytes, out)
            if n_bytes < 0 or not np.isfinite(value):
                return _NOT_PLAIN, 0
            if n < len(values):
                bounds[n + 1], values[n] = n_bytes, value
            n += 1
        starts[t + 1] = n
    return n, n_bytes


@jit_with_gil
def drop_unused(
    columns: np.ndarray, values: np.ndarray, starts: np.ndarray, offset: int, keep_zeros: bool
) -> tuple[int, int, bool]:
    """Close up the entries that have a column and a value. Make `starts` count from `offset`.

    Return how many they are, how many entries had a column, and whether all that are left are 1.
    """
    kept = start = n_known = 0
    all_ones = True
    starts[0] = offset
    for t in range(1, len(starts)):
        for i in range(start, starts[t]):
            if columns[i] < 0:
                continue
            n_known += 1
            if values[i] != 0 or keep_zeros:
                all_ones &= values[i] == 1
                columns[kept], values[kept] = columns[i], values[i]
                kept += 1
        start, starts[t] = starts[t], offset + kept
    return kept, n_known, all_ones
