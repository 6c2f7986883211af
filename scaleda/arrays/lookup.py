"""Finding many strings or hashes in a large list, in time that does not depend on its length."""

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, to_mask
from scaleda.arrays.hashing import hash_bytes, splitmix64


class StringIndex:
    """The sorted hashes of some strings, built once and searched many times.

    Arrow's `index_in` would build its hash table again on every call. A string may belong to a
    numbered namespace, as a word belongs to a text column.
    """

    def __init__(self, strings: pa.Array, namespaces: Array | int = 0) -> None:
        self._strings = strings
        hashes = splitmix64(hash_bytes(strings), namespaces)
        self._order = np.argsort(hashes, kind="stable").astype(np.int32)
        self._hashes = hashes[self._order]

    def find(self, wanted: pa.Array, namespace: int = 0) -> Array:
        """The first position of each wanted string, or `UNKNOWN` if it is absent."""
        hashes = splitmix64(hash_bytes(wanted), namespace)
        nearest = self._hashes[:-1].searchsorted(hashes)
        found = self._order[nearest]
        is_same = to_mask(pc.equal(self._strings.take(found), wanted))
        return np.where(is_same & (self._hashes[nearest] == hashes), found, np.int32(UNKNOWN))


class HashIndex:
    """A hash table of distinct 64-bit keys, for searches that are too many for a sorted list."""

    def __init__(self, keys: Array) -> None:
        self._keys = np.require(keys, np.uint64, ["C", "W"])
        self._slots = np.full(2 << len(keys).bit_length(), UNKNOWN, np.int32)
        _probe(self._keys, self._slots, self._keys, True)

    def find(self, wanted: Array) -> Array:
        """The position of each wanted key, or `UNKNOWN` if it is absent."""
        return _probe(self._keys, self._slots, np.require(wanted, np.uint64, ["C", "W"]), False)


@numba.njit(cache=True, nogil=True)
def _probe(keys: Array, slots: Array, wanted: Array, insert: bool) -> Array:
    found, last = np.empty(len(wanted), np.int32), np.uint64(len(slots) - 1)
    for at, key in enumerate(wanted):
        slot = key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & last
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = slot + np.uint64(1) & last
        if insert:
            slots[slot] = at
        found[at] = slots[slot]
    return found
