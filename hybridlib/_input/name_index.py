"""A hash table from names to consecutive numbers, which looks up a whole batch in one call.

The names lie end to end as UTF-8 bytes, each followed by a NUL. A dict would take three times the
memory, wait on its pointers, and need a string object for every "key:value".
"""

import re
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core.numerics.jit import inlined
from .._core.numerics.simd import prefetch
from .cpython import jit_with_gil, same_bytes

_TEMPLATE = re.compile(rb"(?:([^\0=:]*)[=:])?[^\0]*\0")


class Names(NamedTuple):
    """Name i is ``text[bounds[i]:bounds[i + 1]]``."""

    text: np.ndarray
    bounds: np.ndarray

    def templates(self) -> list[bytes]:
        """Return what comes before each name's first "=" or ":", or nothing if it has neither."""
        return _TEMPLATE.findall(self.text[: self.bounds[-1]].tobytes())


def pack_names(names: list[str]) -> Names:
    """Lay names end to end."""
    text = np.frombuffer(bytearray("\0".join(names) + "\0", "utf-8", "surrogatepass"), np.uint8)
    bounds = np.zeros(len(names) + 1, np.int64)
    (nuls,) = (text == 0).nonzero()
    if len(nuls) == len(names):
        bounds[1:] = nuls + 1
    else:  # Some name holds a NUL of its own.
        bounds[1:] = np.cumsum([len(name.encode("utf-8", "surrogatepass")) + 1 for name in names])
    return Names(text, bounds)


class NameIndex:
    """Numbers names from 0 in the order of their arrival. Threads may `find` at the same time."""

    def __init__(self, distinct_names: list[str]) -> None:
        self.size, self._stored = len(distinct_names), pack_names(distinct_names)

    @cached_property
    def _slots(self) -> np.ndarray:
        """The table, which is at least half empty even when `_stored` is full."""
        text, bounds = self._stored
        n_slots = 2 * _power_of_2_above(len(bounds) - 1)
        slots = np.full(n_slots, -1, np.int32)
        # Each name is copied onto itself, and takes a slot.
        _number(text, bounds, text, bounds, slots, 0, True, np.empty(self.size, np.int32))
        return slots

    @cached_property
    def templates(self) -> set[bytes]:
        """The templates of the names, to which no more may be added."""
        return set(Names(self._stored.text, self._stored.bounds[: self.size + 1]).templates())

    def find(self, names: Names) -> np.ndarray:
        """Return each name's number, or -1 if it has none."""
        numbers = np.empty(len(names.bounds) - 1, np.int32)
        _number(*names, *self._stored, self._slots, self.size, False, numbers)
        return numbers

    def add(self, names: Names) -> np.ndarray:
        """Return each name's number, giving the next one to a name that is new."""
        numbers = np.empty(len(names.bounds) - 1, np.int32)
        n_bytes = self._stored.bounds.item(self.size) + names.bounds.item(-1)
        self._reserve(self.size + len(numbers), n_bytes)
        self.size = _number(*names, *self._stored, self._slots, self.size, True, numbers)
        return numbers

    def names(self) -> list[str]:
        """Return the names, in the order of their numbers."""
        bounds = self._stored.bounds[: self.size + 1].tolist()
        text = self._stored.text[: bounds[-1]].tobytes()
        names = text.decode("utf-8", "surrogatepass").split("\0")[:-1]
        if len(names) == self.size:
            return names
        return [text[a : b - 1].decode("utf-8", "surrogatepass") for a, b in pairwise(bounds)]

    def _reserve(self, n_names: int, n_bytes: int) -> None:
        """Make room for this much in all."""
        text, bounds = self._stored
        if n_bytes > len(text):
            self._stored = self._stored._replace(text=_enlarged(text, 2 * n_bytes))
        if n_names >= len(bounds):
            self._stored = self._stored._replace(
                bounds=_enlarged(bounds, _power_of_2_above(n_names))
            )
            vars(self).pop("_slots", None)


def _power_of_2_above(n: int) -> int:
    return 1 << n.bit_length()


def _enlarged(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.zeros(size, array.dtype)  # Its pages take no memory until they are written.
    larger[: len(array)] = array
    return larger


@inlined
def _hash(text: np.ndarray, start: int, stop: int) -> int:
    code = np.uint64(0xCBF29CE484222325)  # FNV-1a
    for i in range(np.uintp(start), np.uintp(stop)):
        code = (code ^ np.uint64(text[i])) * np.uint64(0x100000001B3)
    return int(np.int64(code ^ (code >> np.uint64(32))))


@jit_with_gil
def _number(
    text: np.ndarray,
    bounds: np.ndarray,
    stored_text: np.ndarray,
    stored_bounds: np.ndarray,
    slots: np.ndarray,
    size: int,
    learn: bool,
    numbers: np.ndarray,
) -> int:
    """Fill each name's number, storing new names if `learn`. Return how many are then stored."""
    mask = len(slots) - 1
    # `numbers` first holds where each search starts, so that what it will read can be prefetched.
    for i in range(len(numbers)):
        numbers[i] = _hash(text, bounds[i], bounds[i + 1]) & mask
        prefetch(slots, numbers[i])
    for i in range(len(numbers)):
        prefetch(stored_text, stored_bounds[max(slots[numbers[i]], 0)])
    for i in range(len(numbers)):
        start, length, slot = bounds[i], bounds[i + 1] - bounds[i], np.int64(numbers[i])
        while slots[slot] >= 0:
            j = np.uint32(slots[slot])
            is_as_long = stored_bounds[j + 1] - stored_bounds[j] == length
            if is_as_long and same_bytes(text, start, stored_text, stored_bounds[j], length):
                break
            slot = (slot + 1) & mask
        if learn and slots[slot] < 0:
            for k in range(length):
                stored_text[stored_bounds[size] + k] = text[start + k]
            stored_bounds[size + 1] = stored_bounds[size] + length
            slots[slot] = size
            size += 1
        numbers[i] = slots[slot]
    return size
