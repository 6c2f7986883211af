"""MinHash signatures of rows, which agree in most places if one row is a copy of the other.

A text is the set of its pairs of neighbouring words. Each byte of a signature comes from one hash
function, so the share of equal bytes estimates the Jaccard similarity of two such sets (Li and
König, 2010). Models store signatures, so these functions are part of their format.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, contiguous, to_mask
from scaleda.arrays.hashing import hash_bytes, hash_rows, mix, splitmix64
from scaleda.arrays.lookup import HashIndex
from scaleda.arrays.ragged import Ragged, segment_ids
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.shard import Shard
from scaleda.dataset.validation import content_columns
from scaleda.inputs.text import text_columns

SIMILARITY = 0.76  # the share of equal bytes from which two rows are copies
_MOST_BYTES, _LEAST_BYTES, _BAND_BYTES = 64, 8, 4  # of a signature
_FACTORS = (splitmix64(np.arange(_MOST_BYTES, dtype=np.uint64), 1) | 1).astype(np.uint32)
_ADDED = r"^(@.*|rt|via|re|fwd?|ref|ticket)$"  # by those who pass a text on
_NUMBER = r"^(\d+|\pL{1,4}\d{5,})$"
_LEAST_PAIRS = 4  # a text with fewer of its own is a copy only of one with all the same words
_SAMPLE_ROWS, _CODE_ROWS = 20_000, 3
_BOILERPLATE_ROWS, _BOILERPLATE_SHARE = 20, 0.01


@dataclass(frozen=True)
class MinHash:
    """Makes signatures, from what is a row's own in one dataset.

    A number counts only if it is among the `codes`, which recur, so a ticket's number does not.
    Pairs of words that are `boilerplate`, such as a mail footer, make no two rows alike.
    """

    codes: Array  # hashes, as are those of the boilerplate
    boilerplate: Array

    @classmethod
    def fit(cls, dataset: Dataset) -> Self:
        """Learn both from a sample of the first shard, which is a random part of the dataset."""
        shard, none = dataset.shard(0), np.zeros(0, np.uint64)
        if not shard.file.dictionaries:
            return cls(none, none)
        counts = shard.counts().filter(pc.field("rows") >= _CODE_ROWS)
        words = contiguous(counts["word"])
        codes = np.unique(hash_bytes(words.filter(pc.match_substring_regex(words, _NUMBER))))
        _, pairs, texts = zip(*cls(codes, none)._pairs(shard), strict=True)
        distinct = np.unique(np.concatenate(texts), return_index=True)[1][:_SAMPLE_ROWS]
        sample = Ragged.stack(list(pairs)).take(distinct)
        once_a_row = np.unique(sample.values + segment_ids(sample.offsets).view(np.uint64), True)[1]
        found, rows = np.unique(sample.values[once_a_row], return_counts=True)
        return cls(codes, found[rows >= max(_BOILERPLATE_ROWS, _BOILERPLATE_SHARE * len(sample))])

    def signatures(self, shard: Shard, width: int) -> Iterator[tuple[pa.Table, Array]]:
        """Each block of a shard, and (rows, width) its signatures.

        Rows can be alike only if their vectors and pictures are the same. A row with no words is
        known by its bytes.
        """
        for rows, pairs, texts in self._pairs(shard):
            others = [name for name in content_columns(rows) if name not in text_columns(rows)]
            salts = content_hashes(rows, others) if others else np.zeros(len(rows), np.uint64)
            if len(wordless := np.flatnonzero(pairs.lengths == 0)) and text_columns(rows):
                texts[wordless] = content_hashes(rows.select(text_columns(rows)).take(wordless))
            is_own = self._boilerplate.find(pairs.values) == UNKNOWN
            yield rows, _minhash(pairs.offsets, pairs.values, is_own, texts, salts, width)

    @cached_property
    def _boilerplate(self) -> HashIndex:
        return HashIndex(self.boilerplate)

    def _pairs(self, shard: Shard) -> Iterator[tuple[pa.Table, Ragged, Array]]:
        """Each block, with the hashes of each row's pairs of words, and of its whole text."""
        hashes = {name: self._hashes(words) for name, words in shard.file.dictionaries.items()}
        for rows in shard.blocks():
            columns = [(Ragged.from_arrow(rows[name]), own) for name, own in hashes.items()]
            blank = Ragged(np.zeros(len(rows) + 1, np.int64), np.zeros(0, np.uint64))
            words = Ragged.join([Ragged(c.offsets, own[c.values]) for c, own in columns] or [blank])
            offsets, pairs, texts = _pair_hashes(words.offsets, words.values)
            yield rows, Ragged(offsets, pairs), texts

    def _hashes(self, words: pa.Array) -> Array:
        """Each word's hash, or 0 if it does not count."""
        hashes = hash_bytes(words)
        is_added, is_number = (
            to_mask(pc.match_substring_regex(words, p)) for p in (_ADDED, _NUMBER)
        )
        is_number[is_number] = ~np.isin(hashes[is_number], self.codes)
        return np.where(is_added | is_number, np.uint64(0), hashes)


def content_hashes(rows: pa.Table, names: list[str] | None = None) -> Array:
    """A hash of the bytes of each row's input, or of the columns with these `names`."""
    return hash_rows(contiguous(rows[name]) for name in names or content_columns(rows))


def signature_width(rows: int, most_bytes: int) -> int:
    """The bytes that each row's signature may have. A shorter one is the start of a longer one."""
    bands = most_bytes // max(1, rows) // _BAND_BYTES
    return min(max(bands * _BAND_BYTES, _LEAST_BYTES), _MOST_BYTES)


def band_keys(signatures: Array) -> Iterator[Array]:
    """Keys of which two rows that are alike very probably share one: the whole, and each band."""
    bands = signatures.view(np.uint32).T
    yield reduce(splitmix64, bands, np.zeros(len(signatures), np.uint64))
    yield from bands


def are_alike(first: Array, second: Array, similarity: float = SIMILARITY) -> Array:
    """Whether each signature is like the one in the same place."""
    return np.asarray((first == second).sum(1, np.uint8) >= similarity * first.shape[1])


@numba.njit(cache=True, nogil=True)
def _pair_hashes(offsets: Array, words: Array) -> tuple[Array, Array, Array]:
    """A text's first pair is its first word alone. Words whose hash is 0 are passed over."""
    ends, pairs = np.zeros(len(offsets), np.int64), np.empty(len(words), np.uint64)
    texts, size = np.zeros(len(offsets) - 1, np.uint64), 0
    for row in range(len(texts)):
        before = np.uint64(0)
        for word in words[offsets[row] : offsets[row + 1]]:
            if word:
                pairs[size], texts[row] = mix(before, word), mix(texts[row], word)
                before, size = word, size + 1
        ends[row + 1] = size
    return ends, pairs[:size], texts


@numba.njit(cache=True, nogil=True)
def _minhash(
    offsets: Array, pairs: Array, is_own: Array, texts: Array, salts: Array, width: int
) -> Array:
    signatures, lowest = np.empty((len(texts), width), np.uint8), np.empty(width, np.uint32)
    for row in range(len(texts)):
        lowest[:], count = 0xFFFFFFFF, 0
        for at in range(offsets[row] + 1, offsets[row + 1]):
            if is_own[at]:
                pair, count = np.uint32(pairs[at]), count + 1
                for k in range(width):
                    lowest[k] = min(lowest[k], np.uint32(pair * _FACTORS[k]))
        for k in range(width):
            value = np.uint64(lowest[k]) if count >= _LEAST_PAIRS else texts[row]
            signatures[row, k] = mix(value ^ salts[row], np.uint64(k + 1))
    return signatures
