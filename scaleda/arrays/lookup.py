"""Finding many strings or hashes in a large list, in time that does not depend on its length."""

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import UNKNOWN, Array, writable
from scaleda.arrays.hashing import buffers, fnv1a, mix
from scaleda.arrays.ragged import Ragged

_AT_ONCE = 64
_Strings = tuple[Array, Array, Array]  # their bytes, where each starts, and their namespaces


class StringIndex:
    """A hash table of some strings, built once and searched many times.

    Arrow's `index_in` would build its own again on every call. A string may belong to a numbered
    namespace, as a word belongs to a text column.
    """

    def __init__(self, strings: pa.Array, namespaces: Array | int = 0) -> None:
        self._own = *buffers(strings), np.full(len(strings), namespaces, np.int64)
        self._slots = _empty_slots(len(strings))
        _probe_strings(self._own, self._slots, self._own, True)

    def find(self, wanted: pa.Array, namespace: int = 0) -> Array:
        """The first position of each wanted string, or `UNKNOWN` if it is absent."""
        theirs = *buffers(wanted), np.full(len(wanted), namespace, np.int64)
        return _probe_strings(self._own, self._slots, theirs, False)


class HashIndex:
    """A hash table of distinct 64-bit keys, for searches that are too many for a sorted list."""

    def __init__(self, keys: Array) -> None:
        self._keys = writable(keys, np.uint64)
        self._slots = _empty_slots(len(keys))
        _probe(self._keys, self._slots, self._keys, True)

    def find(self, wanted: Array) -> Array:
        """The position of each wanted key, or `UNKNOWN` if it is absent."""
        return _probe(self._keys, self._slots, writable(wanted, np.uint64), False)

    def find_lists(self, wanted: Ragged, first: int) -> Ragged:
        """The positions of each list's keys, counted from `first`. Absent keys are left out."""
        return Ragged(*_found(wanted.offsets, self.find(wanted.values), first))


def _empty_slots(count: int) -> Array:
    return np.full(4 << count.bit_length(), UNKNOWN, np.int32)


@numba.njit(cache=True, nogil=True)
def _found(offsets: Array, positions: Array, first: int) -> tuple[Array, Array]:
    ends, size = np.zeros(len(offsets), np.int64), 0
    for row in range(len(offsets) - 1):
        for position in positions[offsets[row] : offsets[row + 1]]:
            positions[size] = position + first
            size += position >= 0
        ends[row + 1] = size
    return ends, positions[:size]


@numba.njit(cache=True, nogil=True)
def _probe_strings(own: _Strings, slots: Array, wanted: _Strings, insert: bool) -> Array:
    (data, offsets, spaces), (text, starts, namespaces) = own, wanted
    found, last = np.empty(len(namespaces), np.int32), np.uint64(len(slots) - 1)
    for at, key in enumerate(fnv1a(text, starts)):
        slot, start = mix(key, np.uint64(namespaces[at])) & last, starts[at]
        length = starts[at + 1] - start
        while slots[slot] >= 0:
            other = slots[slot]
            is_same = offsets[other + 1] - offsets[other] == length
            for i in range(length if is_same else 0):
                is_same &= data[offsets[other] + i] == text[start + i]
            if is_same and spaces[other] == namespaces[at]:
                break
            slot = slot + np.uint64(1) & last
        if insert and slots[slot] < 0:
            slots[slot] = at
        found[at] = slots[slot]
    return found


@numba.njit(cache=True, nogil=True)
def _probe(keys: Array, slots: Array, wanted: Array, insert: bool) -> Array:
    found, last = np.empty(len(wanted), np.int32), np.uint64(len(slots) - 1)
    for first in range(0, len(wanted), _AT_ONCE):
        end = min(first + _AT_ONCE, len(wanted))
        for at in range(first, end):  # with no branch, so that these reads from memory overlap
            found[at] = keys[max(0, slots[_first_slot(wanted[at], last)])] if len(keys) else 0
        for at in range(first, end):
            slot = _first_slot(wanted[at], last)
            while slots[slot] >= 0 and keys[slots[slot]] != wanted[at]:
                slot = slot + np.uint64(1) & last
            if insert:
                slots[slot] = at
            found[at] = slots[slot]
    return found


@numba.njit(inline="always")
def _first_slot(key: np.uint64, last: np.uint64) -> np.uint64:
    return key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & last
