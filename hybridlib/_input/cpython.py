"""The few functions of C, and of CPython's stable interface, that let compiled code read objects.

An object is its address, as `id` gives it, and 0 is none. Every reference is borrowed, which is
safe while the caller holds the outermost container and the GIL.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types

from .._core.numerics.jit import inlined, jit

F = TypeVar("F", bound=Callable[..., Any])


def jit_with_gil(function: F) -> F:
    """As `jit`, for code that reads Python objects, or is too brief to repay giving up the GIL."""
    compiled = jit(function)
    vars(compiled)["targetoptions"]["nogil"] = False
    return compiled


def _declare(name: str, result: types.Type, n_arguments: int) -> Any:
    return types.ExternalFunction(name, result(*[types.intp] * n_arguments))


length = _declare("PyObject_Size", types.intp, 1)
list_item = _declare("PyList_GetItem", types.intp, 2)
tuple_item = _declare("PyTuple_GetItem", types.intp, 2)
_next_item = _declare("PyDict_Next", types.intc, 4)
_as_float = _declare("PyFloat_AsDouble", types.float64, 1)
_as_utf8 = _declare("PyUnicode_AsUTF8AndSize", types.intp, 2)
_append = _declare("PyList_Append", types.intc, 2)
_new_int = _declare("PyLong_FromSsize_t", types.intp, 1)
_type = _declare("PyObject_Type", types.intp, 1)
_release = _declare("Py_DecRef", types.void, 1)
_error = _declare("PyErr_Occurred", types.intp, 0)
_clear_error = _declare("PyErr_Clear", types.void, 0)
_copy_bytes = _declare("memcpy", types.intp, 3)
_compare_bytes = _declare("memcmp", types.intc, 3)

# C returns further results through pointers. These are their places in an array called `out`.
POSITION, KEY, VALUE, _SIZE = range(4)
N_RESULTS = 4


@inlined
def _address(array: np.ndarray, i: int) -> int:
    return int(np.intp(array.ctypes.data)) + i * array.itemsize


@inlined
def same_bytes(left: np.ndarray, i: int, right: np.ndarray, j: int, n: int) -> bool:
    """Tell whether left[i : i + n] equals right[j : j + n]."""
    return _compare_bytes(_address(left, i), _address(right, j), n) == 0


@inlined
def type_of(item: int) -> int:
    """Return an object's type."""
    kind = _type(item)
    _release(kind)  # The object keeps it alive.
    return kind


@inlined
def next_item(mapping: int, out: np.ndarray) -> None:
    """Fetch a dict's next KEY and VALUE. POSITION must be 0 for its first."""
    _next_item(mapping, _address(out, POSITION), _address(out, KEY), _address(out, VALUE))


@inlined
def note_item(notes: int, number: int, out: np.ndarray) -> bool:
    """Append a number, the KEY and the VALUE to a list. Return False if memory ran out."""
    boxed = _new_int(number)
    failed = _append(notes, boxed) or _append(notes, out[KEY]) or _append(notes, out[VALUE])
    _release(boxed)
    _clear_error()
    return not failed


@inlined
def as_float(number: int) -> float:
    """Return a bool, int or float as a float, or NaN if it is too large for one."""
    value = _as_float(number)
    if value == -1 and _error():
        _clear_error()
        return np.nan
    return value


@inlined
def write_utf8(string: int, ending: int, text: np.ndarray, start: int, out: np.ndarray) -> int:
    """Write a string and one more byte from text[start], if they fit, and return where they end.

    Return -1 if the object is no string, or holds half of a surrogate pair. A string that is not
    ASCII keeps its UTF-8 form from then on, as it does when any C extension reads it.
    """
    source = _as_utf8(string, _address(out, _SIZE))
    if not source:
        _clear_error()
        return -1
    stop = start + out[_SIZE]
    if stop < len(text):
        _copy_bytes(_address(text, start), source, out[_SIZE])
        text[stop] = ending
    return stop + 1
