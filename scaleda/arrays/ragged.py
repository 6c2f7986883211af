"""Lists of unequal length as two flat arrays."""

from dataclasses import dataclass
from itertools import pairwise

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous, writable
from scaleda.arrays.hashing import buffers


def offsets_from_lengths(lengths: Array) -> Array:
    """Where each list starts, and where the last one ends, given their lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.asarray(lengths).cumsum(out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, joined."""
    offsets = offsets_from_lengths(lengths)
    joined: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return joined


def segment_ids(offsets: Array) -> Array:
    """The number of the list that holds each value, given the lists' offsets."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def sums(values: Array, offsets: Array) -> Array:
    """The sum of each list; 0 for an empty one."""
    return np.bincount(segment_ids(offsets), values, len(offsets) - 1)


@numba.njit(cache=True, nogil=True)
def counting_argsort(keys: Array, offsets: Array) -> Array:
    """The stable order of small whole numbers, given where each one's run is to start."""
    order, places = np.empty(len(keys), np.int64), offsets.copy()
    for at, key in enumerate(keys):
        order[places[key]] = at
        places[key] += 1
    return order


@numba.njit(cache=True, nogil=True)
def _expand(offsets: Array, values: Array, starts: Array, lists: Array) -> tuple[Array, Array]:
    ends = np.zeros(len(starts), np.int64)
    for row in range(len(starts) - 1):
        size = 0
        for chosen in lists[starts[row] : starts[row + 1]]:
            size += offsets[chosen + 1] - offsets[chosen]
        ends[row + 1] = ends[row] + size
    joined, at = np.empty(ends[-1], values.dtype), 0
    for chosen in lists:
        for place in range(offsets[chosen], offsets[chosen + 1]):
            joined[at] = values[place]
            at += 1
    return ends, joined


@numba.njit(cache=True, nogil=True)
def _interleave(offsets: Array, values: Array) -> tuple[Array, Array]:
    """`values` holds one column after the other, and `offsets` has a row for each column."""
    ends, joined, at = np.zeros(offsets.shape[1], np.int64), np.empty_like(values), 0
    for row in range(len(ends) - 1):
        first = 0
        for column in offsets:
            for place in range(first + column[row], first + column[row + 1]):
                joined[at] = values[place]
                at += 1
            first += column[-1]
        ends[row + 1] = at
    return ends, joined


@dataclass(frozen=True)
class Ragged:
    """Lists of unequal length, stored as one array of values and the offsets that divide it."""

    offsets: Array  # (lists + 1,), from 0
    values: Array  # (offsets[-1],)

    @classmethod
    def from_arrow(cls, column: pa.Array | pa.ChunkedArray) -> "Ragged":
        """View an Arrow column of lists that has no nulls."""
        lists = contiguous(column)
        if len(lists) == 0:
            return NO_LISTS
        offsets = lists.offsets.to_numpy().astype(np.int64)
        return cls(offsets - offsets[0], lists.flatten().to_numpy())

    @classmethod
    def from_bytes(cls, values: pa.Array) -> "Ragged":
        """View the bytes of each text or byte string. A null has none."""
        data, offsets = buffers(values)
        return cls(offsets - offsets[0], data[offsets[0] : offsets[-1]])

    def to_bytes(self) -> list[bytes]:
        """The reverse of `from_bytes`."""
        return [self.values[start:end].tobytes() for start, end in pairwise(self.offsets)]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        """The length of each list."""
        return np.subtract(self.offsets[1:], self.offsets[:-1])

    def take(self, lists: Array) -> "Ragged":
        """The lists with these numbers, in that order."""
        return self.expand(Ragged(np.arange(len(lists) + 1), lists.astype(np.int32)))

    def expand(self, outer: "Ragged") -> "Ragged":
        """`outer` with each of its values replaced by that one of these lists."""
        return Ragged(
            *_expand(*map(writable, (self.offsets, self.values, outer.offsets, outer.values)))
        )

    def slice(self, start: int, end: int) -> "Ragged":
        """The lists from `start` up to `end`, without a copy of their values."""
        offsets = self.offsets[start : end + 1]
        return Ragged(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    @property
    def positions(self) -> Array:
        """The position of each value within its own list."""
        return ranges(np.zeros(len(self), np.int64), self.lengths)

    def head(self, most: int) -> "Ragged":
        """The first values of each list."""
        lengths = np.minimum(self.lengths, most)
        return Ragged(
            offsets_from_lengths(lengths), self.values[ranges(self.offsets[:-1], lengths)]
        )

    def filter(self, keep: Array) -> "Ragged":
        """Drop the values whose entry in `keep` is false."""
        return Ragged(offsets_from_lengths(keep)[self.offsets], self.values[keep])

    @classmethod
    def stack(cls, parts: "list[Ragged]") -> "Ragged":
        """The lists of all parts, one part after the other."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(offsets_from_lengths(lengths), np.concatenate([part.values for part in parts]))

    @classmethod
    def join(cls, columns: "list[Ragged]") -> "Ragged":
        """Put the columns' lists end to end, row by row."""
        if len(columns) == 1:
            return columns[0]
        offsets = np.array([column.offsets for column in columns])
        return cls(*_interleave(offsets, np.concatenate([column.values for column in columns])))


NO_LISTS = Ragged(np.zeros(1, np.int64), np.zeros(0, np.int32))
