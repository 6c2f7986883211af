"""The largest few of each row's probabilities."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, writable
from scaleda.ops.cpu.matvec import prefer_wide
from scaleda.ops.cpu.special import compiled

_FEW = 32  # so many are found faster one at a time than by sorting


@dataclass(frozen=True)
class Ranking:
    """The positions and values of each row's largest entries. Ties go to the lowest position."""

    indices: Array
    values: Array

    @classmethod
    def of(cls, probabilities: Array, top: int | None) -> "Ranking":
        """Rank the `top` largest entries of each row, or all of them if `top` is None."""
        width = probabilities.shape[1]
        top, values = min(top or width, width), writable(probabilities, np.float32)
        if top <= _FEW:
            return cls(*_largest(values, top))
        order = np.argsort(-values, 1, kind="stable")[:, :top]
        return cls(order, np.take_along_axis(values, order, 1))

    def best(self, names: pa.Array) -> pa.Array:
        """The name of each row's largest entry."""
        return names.take(self.indices[:, 0])

    def listed(self, names: pa.Array, fields: tuple[str, str]) -> pa.ListArray:
        """For each row, a list of structs whose two `fields` are a name and its value."""
        pairs = pa.StructArray.from_arrays(
            [names.take(self.indices.ravel()), self.values.ravel()], fields
        )
        rows, top = self.indices.shape
        return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * top, pairs)


@compiled
def _largest(probabilities: Array, top: int) -> tuple[Array, Array]:
    """Each entry is packed with its position into one integer, whose maximum needs no branch.

    The bits of numbers that are not negative are in the same order as the numbers.
    """
    prefer_wide()
    count, width = probabilities.shape
    indices, values = np.empty((count, top), np.int32), np.empty((count, top), np.float32)
    bits, keys = probabilities.view(np.int32), np.empty(width, np.int64)
    for row in range(count):
        for k in range(width):
            keys[k] = np.int64(bits[row, k]) << 32 | width - k
        best = np.int64(2**63 - 1)
        for place in range(top):
            limit, best = best, np.int64(-(2**63))
            for k in range(width):
                best = max(best, keys[k] if keys[k] < limit else np.int64(-(2**63)))
            indices[row, place] = width - (best & 0xFFFFFFFF)
            values[row, place] = probabilities[row, indices[row, place]]
    return indices, values
