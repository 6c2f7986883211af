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
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.hashing import buffers, hash_bytes, splitmix64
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
        spelled, count = self._spell(self.words), self.starts[-1]
        padded = np.pad(spelled.offsets, (0, count - len(spelled)), "edge")
        own = Ragged(np.arange(count + 1), np.arange(count, dtype=np.int32))
        return Ragged.join([own, Ragged(padded, spelled.values)])

    def of_tokens(self, tokens: pa.Array, ids: Array) -> Ragged:
        """The terms that stand for each token: its word id, or its n-grams if it has no id."""
        spelled, is_known = self._spell(tokens.filter(ids == UNKNOWN)), ids != UNKNOWN
        own = Ragged(offsets_from_lengths(is_known), ids[is_known])
        spelled = Ragged(spelled.offsets[offsets_from_lengths(~is_known)], spelled.values)
        return Ragged.join([own, spelled])

    def of_words(self, texts: Ragged) -> Ragged:
        """The ids of the known pairs in each list of word ids."""
        return self._find(_hash_pairs(self._word_hashes, texts))

    def of_text(self, texts: pa.Array) -> Ragged:
        """The ids of the punctuation marks in each text, which the tokeniser leaves out."""
        data, offsets = buffers(texts)
        found = (
            np.flatnonzero((_MARKS != UNKNOWN).take(data[offsets[0] : offsets[-1]])) + offsets[0]
        )
        return Ragged(found.searchsorted(offsets), _MARKS[data[found]] + np.int32(self.starts[1]))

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

    def _spell(self, words: pa.Array) -> Ragged:
        return self._find(_hash_characters(words))

    def _find(self, keys: Ragged) -> Ragged:
        found = self._index.find(keys.values)
        return Ragged(keys.offsets, found + np.int32(self.starts[2])).filter(found != UNKNOWN)


def _commonest(keys: Array, counts: Array, most: int) -> Array:
    return keys[np.argsort(-counts, kind="stable")[:most]]


def _hash_pairs(word_hashes: Array, texts: Ragged) -> Ragged:
    hashes, is_inner = word_hashes[texts.values], np.ones(len(texts.values) + 1, bool)
    is_inner[texts.offsets] = False  # a text's first word has none before it
    return Ragged(texts.offsets, splitmix64(np.roll(hashes, 1), hashes)).filter(is_inner[:-1])


def _hash_characters(words: pa.Array) -> Ragged:
    return Ragged(*_fnv1a_ngrams(*buffers(pc.binary_join_element_wise(" ", words, " ", ""))))


@numba.njit(cache=True, nogil=True)
def _fnv1a_ngrams(data: Array, offsets: Array) -> tuple[Array, Array]:
    """In UTF-8, a byte of the form 10xxxxxx continues the character before it."""
    ends, count = np.zeros(len(offsets), np.int64), 0
    keys = np.empty((offsets[-1] - offsets[0]) * (_LONGEST - _SHORTEST + 1), np.uint64)
    for word in range(len(offsets) - 1):
        end = offsets[word + 1]
        for start in range(offsets[word], end):
            key, length, at = np.uint64(0xCBF29CE484222325), 0, start
            while data[start] >> 6 != 2 and at < end and length < _LONGEST:
                key, at = (key ^ np.uint64(data[at])) * np.uint64(0x100000001B3), at + 1
                if at == end or data[at] >> 6 != 2:
                    keys[count], length = key, length + 1
                    count += length >= _SHORTEST
        ends[word + 1] = count
    return ends, keys[:count]
