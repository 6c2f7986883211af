"""Finding many strings in a large list, in time that does not depend on the list's length."""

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
