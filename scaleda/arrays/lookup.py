"""Finding many 64-bit hashes in a large list, in time that does not depend on its length."""

import numba
import numpy as np

from scaleda.arrays.dense import Array, writable
from scaleda.arrays.ragged import Ragged

_AT_ONCE = 128
_U = np.uint64
_ONE = _U(1)


class HashIndex:
    """A hash table that is built once and searched many times.

    Arrow's `index_in` would build its own again on every call.
    """

    def __init__(self, keys: Array) -> None:
        self._slots = np.zeros((5 * len(keys) // 2 + 1, 2), np.uint64)  # key, and position + 1
        _probe(self._slots, writable(keys, np.uint64), True)

    def find(self, wanted: Array) -> Array:
        """The first position of each wanted key, or `UNKNOWN` if it is absent."""
        return _probe(self._slots, writable(wanted, np.uint64), False)

    def find_lists(self, wanted: Ragged, first: int) -> Ragged:
        """The positions of each list's keys, counted from `first`. Absent keys are left out."""
        return Ragged(*_found(wanted.offsets, self.find(wanted.values), first))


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
def _probe(slots: Array, wanted: Array, insert: bool) -> Array:
    """Each round tries one slot for many keys, with no branch, so that memory reads overlap."""
    found, size = np.empty(len(wanted), np.int32), _U(len(slots))
    pending, places = np.empty(_AT_ONCE, np.uint64), np.empty(_AT_ONCE, np.uint64)
    for first in range(0, len(wanted), _AT_ONCE):
        count = _U(min(_AT_ONCE, len(wanted) - first))
        for i in range(count):
            pending[i] = at = _U(first) + i
            places[i] = (wanted[at] * _U(0x9E3779B97F4A7C15) >> _U(32)) * size >> _U(32)
        while count:
            for i in range(count):
                found[pending[i]] = slots[places[i], 1] - _ONE
            left = _U(0)
            for i in range(count):
                at, slot = pending[i], places[i]
                if insert and not slots[slot, 1]:
                    slots[slot, 0], slots[slot, 1] = wanted[at], at + _ONE
                pending[left], places[left] = at, (slot + _ONE) * _U(slot + _ONE < size)
                left += _U((slots[slot, 1] != 0) & (slots[slot, 0] != wanted[at]))
            count = left
    return found
