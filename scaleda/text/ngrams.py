"""The character n-grams, word pairs and punctuation marks that a model knows besides its words.

All four are called terms, and share one range of ids: words come first, then marks, character
n-grams and pairs. Characters are Unicode code points, so the n-grams suit every script.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import UNKNOWN, Array, writable
from scaleda.arrays.hashing import buffers, hash_bytes, mix
from scaleda.arrays.lookup import HashIndex
from scaleda.arrays.ragged import Ragged, offsets_from_lengths

_SHORTEST, _LONGEST = 2, 5  # characters, counting a space at each end of the word
_PUNCTUATION = b"!#$%&()*+,-./:;<=>?@[]^_{|}~"  # no quotes, which editors replace with curly ones
_MARKS = np.full(256, UNKNOWN, np.int32)  # by byte
_MARKS[list(_PUNCTUATION)] = range(len(_PUNCTUATION))


@dataclass(frozen=True)
class Ngrams:
    """The terms of a vocabulary of `words`. N-grams and pairs are kept as hashes."""

    words: pa.Array
    characters: Array
    pairs: Array

    @classmethod
    def choose(cls, words: pa.Array, rows: Array, texts: Ragged, most: int) -> Self:
        """At `most` so many of the commonest n-grams and pairs.

        `rows` counts the rows that hold each word, and `texts` is a sample of rows as word ids.
        """
        spelled = _hash_characters(words)
        keys, places = np.unique(spelled.values, return_inverse=True)
        counts = np.bincount(places, np.repeat(rows, spelled.lengths))
        characters = _commonest(keys[counts > 1], counts[counts > 1], most // 2)
        keys, counts = np.unique(_hash_pairs(hash_bytes(words), texts).values, return_counts=True)
        return cls(words, characters, _commonest(keys, counts, most - len(characters)))

    @cached_property
    def starts(self) -> Array:
        """The first id of words, marks, character n-grams and pairs, and the number of terms."""
        sizes = len(self.words), len(_PUNCTUATION), len(self.characters), len(self.pairs)
        return offsets_from_lengths(np.array(sizes))

    @cached_property
    def parts(self) -> Ragged:
        """For each term, its own id and, if it is a word, those of its character n-grams."""
        spelled, count = self._find(_hash_characters(self.words)), self.starts[-1]
        padded = np.pad(spelled.offsets, (0, count - len(spelled)), "edge")
        own = Ragged(np.arange(count + 1), np.arange(count, dtype=np.int32))
        return Ragged.join([own, Ragged(padded, spelled.values)])

    def of_tokens(self, tokens: pa.Array, ids: Array) -> Ragged:
        """The terms that stand for each token: its word id, or its n-grams if it has no id."""
        is_known = ids != UNKNOWN
        own = Ragged(offsets_from_lengths(is_known), ids[is_known])
        return Ragged.join([own, self._find(_hash_characters(tokens, is_known))])

    def of_words(self, texts: Ragged) -> Ragged:
        """The ids of the known pairs in each list of word ids."""
        return self._find(_hash_pairs(self._word_hashes, texts))

    def of_text(self, texts: pa.Array) -> Ragged:
        """The ids of the punctuation marks in each text, which the tokeniser leaves out."""
        return Ragged(*_find_marks(*buffers(texts), self.starts[1]))

    def positions_in(self, old: Self) -> Array:
        """The id in `old` of each term that is not a word, or `UNKNOWN` if it has none."""
        found = old._index.find(np.append(self.characters, self.pairs))
        others = np.where(found == UNKNOWN, UNKNOWN, found + old.starts[2])
        return np.append(np.arange(old.starts[1], old.starts[2]), others)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(np.append(self.characters, self.pairs))

    @cached_property
    def _word_hashes(self) -> Array:
        return hash_bytes(self.words)

    def _find(self, keys: Ragged) -> Ragged:
        return self._index.find_lists(keys, self.starts[2])


def _commonest(keys: Array, counts: Array, most: int) -> Array:
    return keys[np.argsort(-counts, kind="stable")[:most]]


def _hash_pairs(word_hashes: Array, texts: Ragged) -> Ragged:
    return Ragged(*_mix_neighbours(word_hashes, texts.offsets, writable(texts.values, np.int32)))


def _hash_characters(words: pa.Array, skipped: Array | None = None) -> Ragged:
    none = np.zeros(len(words), bool)
    return Ragged(*_fnv1a_ngrams(*buffers(words), none if skipped is None else skipped))


@numba.njit(cache=True, nogil=True)
def _mix_neighbours(hashes: Array, offsets: Array, words: Array) -> tuple[Array, Array]:
    ends, keys, count = np.zeros(len(offsets), np.int64), np.empty(len(words), np.uint64), 0
    for row in range(len(offsets) - 1):
        for at in range(offsets[row] + 1, offsets[row + 1]):
            keys[count], count = mix(hashes[words[at - 1]], hashes[words[at]]), count + 1
        ends[row + 1] = count
    return ends, keys[:count]


@numba.njit(cache=True, nogil=True)
def _find_marks(data: Array, offsets: Array, first: int) -> tuple[Array, Array]:
    ends, count = np.zeros(len(offsets), np.int64), 0
    marks = np.empty(offsets[-1] - offsets[0], np.int32)
    for row in range(len(offsets) - 1):
        for byte in data[offsets[row] : offsets[row + 1]]:
            marks[np.uint64(count)] = first + _MARKS[byte]
            count += _MARKS[byte] >= 0
        ends[row + 1] = count
    return ends, marks[:count]


@numba.njit(cache=True, nogil=True)
def _fnv1a_ngrams(data: Array, offsets: Array, skipped: Array) -> tuple[Array, Array]:
    """In UTF-8, a byte of the form 10xxxxxx continues the character before it."""
    ends, count = np.zeros(len(offsets), np.int64), 0
    size = offsets[-1] - offsets[0] + 2 * len(skipped)
    keys, padded = np.empty(size * (_LONGEST - _SHORTEST + 1), np.uint64), np.empty(size, np.uint8)
    for word in range(len(skipped)):
        end = 0 if skipped[word] else offsets[word + 1] - offsets[word] + 2
        for at in range(end):
            padded[at] = data[offsets[word] + at - 1] if 0 < at < end - 1 else ord(" ")
        for start in range(end):
            key, length, at = np.uint64(0xCBF29CE484222325), 0, start
            while padded[start] >> 6 != 2 and at < end and length < _LONGEST:
                key, at = (key ^ np.uint64(padded[at])) * np.uint64(0x100000001B3), at + 1
                if at == end or padded[at] >> 6 != 2:
                    keys[count], length = key, length + 1
                    count += length >= _SHORTEST
        ends[word + 1] = count
    return ends, keys[:count]
