"""A hash table from names to consecutive numbers, which looks up a whole batch in one call.

A dict spends most of a large corpus's encoding time chasing pointers to its keys and values.
Here the names lie end to end as UTF-8 bytes, each followed by a NUL.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core.numerics.jit import jit, step


class Names(NamedTuple):
    """Name i is ``text[bounds[i]:bounds[i + 1]]``."""

    text: np.ndarray
    bounds: np.ndarray


def terminated(strings: list[str]) -> np.ndarray:
    """Return strings as bytes, each followed by a NUL. Raise TypeError for anything else."""
    return np.frombuffer(bytearray("\0".join(strings) + "\0", "utf-8", "surrogatepass"), np.uint8)


def pack_names(names: list[str]) -> Names:
    """Lay names end to end. Raise TypeError if one of them is not a string."""
    text, bounds = terminated(names), np.zeros(len(names) + 1, np.int64)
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
        slots = np.full(2 << (len(bounds) - 1).bit_length(), -1, np.int32)
        # Each name is copied onto itself, and takes a slot.
        names = Names(text, bounds[: self.size + 1])
        _add(names, self._stored, slots, 0, np.empty(self.size, np.int32))
        return slots

    def find(self, names: Names) -> np.ndarray:
        """Return each name's number, or -1 if it has none."""
        numbers = np.empty(len(names.bounds) - 1, np.int32)
        _find(names, self._stored, self._slots, numbers)
        return numbers

    def add(self, names: Names) -> np.ndarray:
        """Return each name's number, giving the next one to a name that is new."""
        numbers = np.empty(len(names.bounds) - 1, np.int32)
        self._reserve(self.size + len(numbers), self._stored.bounds[self.size] + len(names.text))
        self.size = _add(names, self._stored, self._slots, self.size, numbers)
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
            text = np.pad(text, (0, 2 * n_bytes - len(text)))
        if n_names >= len(bounds):
            bounds = np.pad(bounds, (0, (1 << n_names.bit_length()) - len(bounds)))
            vars(self).pop("_slots", None)
        self._stored = Names(text, bounds)


@step
def _slot_of(name: np.ndarray, stored: Names, slots: np.ndarray) -> int:
    """Return the slot that holds a name, or the empty one where it belongs."""
    code = np.uint64(0xCBF29CE484222325)  # FNV-1a
    for i in range(len(name)):
        code = (code ^ np.uint64(name[i])) * np.uint64(0x100000001B3)
    mask = len(slots) - 1
    slot = int(np.int64(code ^ (code >> np.uint64(32))) & mask)
    while slots[slot] >= 0:
        other = stored.text[stored.bounds[slots[slot]] : stored.bounds[slots[slot] + 1]]
        if len(other) == len(name):
            matched = 0
            while matched < len(name) and other[matched] == name[matched]:
                matched += 1
            if matched == len(name):
                break
        slot = (slot + 1) & mask
    return slot


@jit
def _find(names: Names, stored: Names, slots: np.ndarray, numbers: np.ndarray) -> None:
    for i in range(len(numbers)):
        name = names.text[names.bounds[i] : names.bounds[i + 1]]
        numbers[i] = slots[_slot_of(name, stored, slots)]


@jit
def _add(names: Names, stored: Names, slots: np.ndarray, size: int, numbers: np.ndarray) -> int:
    for i in range(len(numbers)):
        name = names.text[names.bounds[i] : names.bounds[i + 1]]
        slot = _slot_of(name, stored, slots)
        if slots[slot] < 0:
            start = stored.bounds[size]
            for j in range(len(name)):
                stored.text[start + j] = name[j]
            stored.bounds[size + 1] = start + len(name)
            slots[slot] = size
            size += 1
        numbers[i] = slots[slot]
    return size
