"""Texts as bags of words, in which a word's repeats become its count."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
import scipy

from scaleda.arrays.dense import Array, writable
from scaleda.arrays.hashing import uniform
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids


@dataclass(frozen=True)
class BagsOfWords:
    """N rows with M entries in all, one for each distinct word of a row."""

    offsets: Array  # (N + 1,)
    ids: Array  # (M,) in the vocabulary
    counts: Array  # (M,)

    @classmethod
    def of(cls, words: Ragged) -> "BagsOfWords":
        """Count the words of each list of word ids."""
        return cls(*_count(words.offsets, writable(words.values, np.int32)))

    @property
    def lists(self) -> Ragged:
        """(N,) the ids of each row's distinct words."""
        return Ragged(self.offsets, self.ids)

    @cached_property
    def rows(self) -> Array:
        """(M,) the row of each entry."""
        return segment_ids(self.offsets)

    def drop(self, share: float, row_keys: Array) -> "BagsOfWords":
        """Leave out a share of the entries, chosen by each row's key alone."""
        keep = uniform(row_keys[self.rows], self.ids) >= share
        return BagsOfWords(
            offsets_from_lengths(keep)[self.offsets], self.ids[keep], self.counts[keep]
        )

    def tfidf(self, idf: Array) -> Array:
        """(M,) log counts times IDF, scaled to length 1 in each row."""
        return _tfidf(self.offsets, self.counts, idf, self.ids)

    def matrix(self, values: Array, vocabulary_size: int) -> "scipy.sparse.csr_array":
        """A sparse matrix of rows by words, with one of `values` for each entry."""
        shape = len(self.offsets) - 1, vocabulary_size
        return scipy.sparse.csr_array((values, self.ids, self.offsets), shape, copy=True)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _tfidf(offsets: Array, counts: Array, idf: Array, ids: Array) -> Array:
    weights = np.empty(len(ids), np.float32)
    for at in range(len(ids)):  # on their own, these reads from memory overlap
        weights[at] = idf[np.uint64(ids[at])]
    for row in range(len(offsets) - 1):
        square = 0.0
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            if counts[at] != 1:
                weights[at] *= 1 + np.log(counts[at])
            square += weights[at] ** 2
        length = np.float32(np.sqrt(square))
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            weights[at] /= length
    return weights


@numba.njit(inline="always")
def _slots(count: int) -> Array:
    size = 2
    while size < count:
        size *= 2
    return np.full(size, -1, np.int64)


@numba.njit(inline="always")
def _first_slot(word: int, table: Array) -> np.uint64:
    return np.uint64(word * 0x9E3779B1 >> 16) & np.uint64(len(table) - 1)


@numba.njit(cache=True, nogil=True)
def _count(offsets: Array, words: Array) -> tuple[Array, Array, Array]:
    """One pass with a hash table of a row's size, in which earlier rows' entries count as free."""
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    table, starts, size = (
        _slots(min(16 * longest, 2 * longest + 4096)),
        np.zeros(len(offsets), np.int64),
        0,
    )
    ids, counts = np.empty(len(words), np.int64), np.ones(len(words), np.float32)
    for row in range(len(offsets) - 1):
        first = size
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            slot = _first_slot(words[at], table)
            while table[slot] >= first and ids[table[slot]] != words[at]:
                slot = slot + np.uint64(1) & np.uint64(len(table) - 1)
            if table[slot] >= first:
                counts[table[slot]] += 1
            else:
                table[slot], ids[np.uint64(size)] = size, words[at]
                size += 1
        starts[row + 1] = size
    return starts, ids[:size], counts[:size]


@numba.njit(cache=True, nogil=True)
def number_distinct(ids: Array) -> tuple[Array, Array]:
    """The distinct ids in the order in which they first come, and each id's position among them."""
    table = _slots(2 * min(len(ids), ids.max() + 1 if len(ids) else 0))
    distinct, positions, count = np.empty(len(ids), np.int64), np.empty(len(ids), np.int64), 0
    for at in range(len(ids)):
        slot = _first_slot(ids[at], table)
        while table[slot] >= 0 and distinct[table[slot]] != ids[at]:
            slot = slot + np.uint64(1) & np.uint64(len(table) - 1)
        if table[slot] < 0:
            table[slot], distinct[count] = count, ids[at]
            count += 1
        positions[at] = table[slot]
    return distinct[:count], positions
