"""The largest few of each row's probabilities."""

from dataclasses import dataclass

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array


@dataclass(frozen=True)
class Ranking:
    """The positions and values of each row's largest entries. Ties go to the lowest position."""

    indices: Array
    values: Array

    @classmethod
    def of(cls, probabilities: Array, top: int | None) -> "Ranking":
        """Rank the `top` largest entries of each row, or all of them if `top` is None."""
        width = probabilities.shape[1]
        return cls(*_largest(np.ascontiguousarray(probabilities), min(top or width, width)))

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


@numba.njit(cache=True, nogil=True)
def _largest(probabilities: Array, top: int) -> tuple[Array, Array]:
    indices = np.zeros((len(probabilities), top), np.int32)
    values = np.full((len(probabilities), top), -1, np.float32)
    for row in range(len(probabilities)):
        least = values[row, top - 1]
        for k in range(probabilities.shape[1]):
            value, place = probabilities[row, k], top - 1
            if value > least:
                while place and value > values[row, place - 1]:
                    indices[row, place] = indices[row, place - 1]
                    values[row, place] = values[row, place - 1]
                    place -= 1
                indices[row, place], values[row, place] = k, value
                least = values[row, top - 1]
    return indices, values
