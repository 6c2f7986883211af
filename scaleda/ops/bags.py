"""Texts as bags of words: repeats become counts, and each distinct word is looked up once."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
import scipy.sparse

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import uniform
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids


@dataclass(frozen=True)
class BagsOfWords:
    """N rows with M entries in all, one for each word of a row, of U distinct words."""

    offsets: Array  # (N + 1,)
    entries: Array  # (M,) positions in `distinct`
    counts: Array  # (M,)
    distinct: Array  # (U,) ids in the vocabulary

    @classmethod
    def of(cls, words: Ragged) -> "BagsOfWords":
        """Count the words of each list of word ids."""
        return cls(*_collapse(words.offsets, np.require(words.values, np.int32, ["C", "W"])))

    @cached_property
    def rows(self) -> Array:
        """(M,) the row of each entry."""
        return segment_ids(self.offsets)

    @cached_property
    def ids(self) -> Array:
        """(M,) the vocabulary's id of each entry."""
        ids: Array = self.distinct[self.entries]
        return ids

    @property
    def log_counts(self) -> Array:
        """(M,) 1 + log(count), which damps repeated words."""
        damped: Array = 1 + np.log(self.counts)
        return damped

    def drop(self, share: float, row_keys: Array) -> "BagsOfWords":
        """Leave out a share of the entries, chosen by each row's key alone."""
        keep = uniform(row_keys[self.rows], self.ids) >= share
        return BagsOfWords(
            offsets_from_lengths(keep)[self.offsets],
            self.entries[keep],
            self.counts[keep],
            self.distinct,
        )

    def tfidf(self, idf: Array) -> Array:
        """(M,) log counts times IDF, scaled to length 1 in each row."""
        return _tfidf(self.offsets, self.counts, idf[self.distinct], self.entries)

    def weights(self, weighting: str, idf: Array) -> Array:
        """(M,) how much each word counts in its row: by `tfidf`, `log-counts` or `counts`."""
        if weighting == "tfidf":
            return self.tfidf(idf)
        return self.counts if weighting == "counts" else self.log_counts

    def matrix(self, values: Array, vocabulary_size: int) -> scipy.sparse.csr_array:
        """A sparse matrix of rows by words, with one of `values` for each entry."""
        shape = len(self.offsets) - 1, vocabulary_size
        return scipy.sparse.csr_array((values, self.ids, self.offsets), shape, copy=True)


@numba.njit(cache=True, nogil=True)
def _tfidf(offsets: Array, counts: Array, idf: Array, entries: Array) -> Array:
    weights = np.empty(len(entries), np.float32)
    for row in range(len(offsets) - 1):
        square = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            weights[at] = idf[entries[at]] * (1 if counts[at] == 1 else 1 + np.log(counts[at]))
            square += weights[at] ** 2
        for at in range(offsets[row], offsets[row + 1]):
            weights[at] /= np.float32(np.sqrt(square))
    return weights


@numba.njit(cache=True, nogil=True)
def _collapse(offsets: Array, words: Array) -> tuple[Array, Array, Array, Array]:
    """One pass with a hash table of the batch's size, whatever the size of the vocabulary."""
    slots = 2
    while slots < 2 * min(len(words), words.max() + 1 if len(words) else 0):
        slots *= 2
    table = np.full(slots, -1, np.int32)
    distinct, latest = np.empty(len(words), np.int64), np.empty(len(words), np.int64)
    entries, counts = np.empty(len(words), np.int64), np.empty(len(words), np.float32)
    starts = np.zeros(len(offsets), np.int64)
    known = size = 0
    for row in range(len(offsets) - 1):
        for word in words[offsets[row] : offsets[row + 1]]:
            slot = (word * 0x9E3779B1 >> 8) & (slots - 1)
            while table[slot] >= 0 and distinct[table[slot]] != word:
                slot = (slot + 1) & (slots - 1)
            if table[slot] < 0:
                table[slot], distinct[known], latest[known] = known, word, -1
                known += 1
            position = table[slot]
            if latest[position] < starts[row]:
                latest[position], entries[size], counts[size] = size, position, 0
                size += 1
            counts[latest[position]] += 1
        starts[row + 1] = size
    return starts, entries[:size], counts[:size], distinct[:known]
