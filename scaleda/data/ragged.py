"""Lists of unequal length as two flat arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, joined."""
    offsets = offsets_of(lengths)
    joined: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return joined


def owners_of(offsets: Array) -> Array:
    """For each value, the number of the list that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sums(values: Array, offsets: Array) -> Array:
    """The sum of each list; 0 for an empty one."""
    return np.bincount(owners_of(offsets), values, len(offsets) - 1)


def single(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """An Arrow column in one piece, without a copy if it already is."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


@dataclass(frozen=True)
class Ragged:
    offsets: Array  # (lists + 1,), from 0
    values: Array  # (offsets[-1],)

    @classmethod
    def from_arrow(cls, column: pa.Array | pa.ChunkedArray) -> "Ragged":
        lists = single(column)
        if len(lists) == 0:
            return cls(np.zeros(1, np.int64), np.zeros(0, np.int32))
        offsets = lists.offsets.to_numpy().astype(np.int64)
        return cls(offsets - offsets[0], lists.flatten().to_numpy())

    def to_arrow(self) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), self.values)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def take(self, lists: Array) -> "Ragged":
        lengths = self.lengths[lists]
        return Ragged(offsets_of(lengths), self.values[ranges(self.offsets[lists], lengths)])

    @property
    def positions(self) -> Array:
        """Of each value within its list."""
        return ranges(np.zeros(len(self), np.int64), self.lengths)

    def head(self, most: int) -> "Ragged":
        """The first values of each list."""
        lengths = np.minimum(self.lengths, most)
        return Ragged(offsets_of(lengths), self.values[ranges(self.offsets[:-1], lengths)])

    def filter(self, keep: Array) -> "Ragged":
        """Drop the values whose entry in `keep` is false."""
        return Ragged(offsets_of(keep)[self.offsets], self.values[keep])

    @classmethod
    def join(cls, columns: "list[Ragged]") -> "Ragged":
        """Put the columns' lists end to end, row by row."""
        if len(columns) == 1:
            return columns[0]
        stacked = cls(
            offsets_of(np.concatenate([column.lengths for column in columns])),
            np.concatenate([column.values for column in columns]),
        )
        by_row = stacked.take(np.arange(len(stacked)).reshape(len(columns), -1).T.ravel())
        return cls(by_row.offsets[:: len(columns)].copy(), by_row.values)
