"""From rows to a model's own numbers, and from those to batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, Array, contiguous, to_mask
from scaleda.arrays.hashing import splitmix64
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids
from scaleda.batching.batch import Batch
from scaleda.dataset.shard import tokenise_columns
from scaleda.dataset.stats import DatasetStats
from scaleda.inputs import cells
from scaleda.text.vocabulary import Vocabulary

_BATCH_ROWS, _BATCH_WORDS = 8192, 1 << 17
_NO_LISTS = Ragged(np.zeros(1, np.int64), np.zeros(0, np.int32))


@dataclass(frozen=True)
class FeaturisedRows:
    """The N rows of a block."""

    keys: Array
    labels: Array
    item_labels: Array
    evidence: Array
    vectors: Array  # (N, D), which may still lie in the shard's file
    words: Ragged  # (N,) or no lists
    targets: Ragged  # (N,) the tags, or the one number; else no lists


RowSelection = tuple[FeaturisedRows, Array]  # and some of its rows


@dataclass(frozen=True)
class Featuriser:
    """`encode` works on a block, and `collate` on a choice of rows from any blocks."""

    vocabulary: Vocabulary | None
    stats: DatasetStats

    def lookups(self, dictionaries: dict[str, pa.Array]) -> list[Array]:
        if self.vocabulary is None:
            return []
        return [self.vocabulary.lookup(i, words) for i, words in enumerate(dictionaries.values())]

    def encode(self, rows: pa.Table, lookups: list[Array] | None = None) -> FeaturisedRows:
        """Without the `lookups` of the rows' own dictionaries, the raw text is tokenised."""
        vectors = np.zeros((len(rows), 0), np.float32)
        if length := self.stats.vector_length:
            vectors = contiguous(rows["vector"]).flatten().to_numpy().reshape(len(rows), length)
        words, evidence = self._words(rows, lookups)
        labels, targets = self._labels(contiguous(rows["label"]))
        keys, own = rows["key"].to_numpy().view(np.uint64), self._places(rows["item_label"])
        return FeaturisedRows(keys, labels, own, evidence, vectors, words, targets)

    def batches(
        self, rows: pa.Table, sizes: Array, lookups: list[Array] | None = None
    ) -> Iterator[tuple[pa.Table, Batch]]:
        """All of the groups in order, so few at a time that their logits stay in the cache."""
        encoded, offsets = self.encode(rows, lookups), offsets_from_lengths(sizes)
        parts = offsets[:-1] // _BATCH_ROWS
        if self.stats.kind == "document":
            parts += encoded.words.offsets[offsets[:-1]] // _BATCH_WORDS
        for first, last in pairwise([*np.flatnonzero(np.diff(parts, prepend=-1)), len(sizes)]):
            start, end = offsets[first], offsets[last]
            yield (
                rows[start:end],
                self.collate([(encoded, np.arange(start, end))], sizes[first:last]),
            )

    def collate(
        self, pieces: list[RowSelection], sizes: Array, scales: Array | None = None
    ) -> Batch:
        """Join rows that make up groups of these `sizes`, each weighted by its scale."""
        offsets = offsets_from_lengths(sizes)

        def joined(name: str, kind: type) -> Array:
            chosen = (getattr(encoded, name).take(rows) for encoded, rows in pieces)
            return np.concatenate([np.zeros(0, kind), *chosen], dtype=kind)

        def lists(name: str) -> Ragged:
            chosen = [getattr(e, name).take(rows) for e, rows in pieces if len(getattr(e, name))]
            return Ragged.stack(chosen) if chosen else _NO_LISTS

        vectors, start = np.empty((offsets[-1], self.stats.vector_length), np.float32), 0
        for encoded, rows in pieces:  # with any other mode, NumPy copies twice
            encoded.vectors.take(rows, 0, vectors[start : (start := start + len(rows))], "clip")
        weights = joined("evidence", np.float32)
        if scales is not None:
            weights *= np.repeat(scales, sizes)
        positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes)
        return Batch(
            offsets=offsets,
            keys=splitmix64(joined("keys", np.uint64), positions),
            weights=weights,
            labels=joined("labels", np.int64)[offsets[:-1]],
            item_labels=joined("item_labels", np.int64),
            words=lists("words"),
            vectors=vectors,
            targets=self._targets(lists("targets"), offsets[:-1]),
        )

    @cached_property
    def _is_evidence(self) -> Array:
        """An unknown word, whose id is -1, tells something only to an embedder."""
        assert self.vocabulary is not None
        return np.append(~self.vocabulary.is_stop, self.stats.vector_length > 0)

    def _words(self, rows: pa.Table, lookups: list[Array] | None) -> tuple[Ragged, Array]:
        """Each row's known words, and whether it has any evidence."""
        if self.vocabulary is None:
            return _NO_LISTS, np.ones(len(rows), bool)
        if lookups is None:
            tokens = tokenise_columns(rows)
            lookups = self.lookups({name: words.dictionary for name, words in tokens.items()})
            columns = [words.indices for words in tokens.values()]
        else:
            columns = [Ragged.from_arrow(rows[f"words_{i}"]) for i in range(len(lookups))]
        pairs = zip(columns, lookups, strict=True)
        words = Ragged.join([Ragged(c.offsets, lookup.take(c.values)) for c, lookup in pairs])
        offsets, known, evidence = _drop_unusable(words.offsets, words.values, self._is_evidence)
        return Ragged(offsets, known), evidence

    @cached_property
    def _classes(self) -> pa.Array:
        return pa.array(self.stats.classes, pa.string())

    def _places(self, labels: pa.Array | pa.ChunkedArray) -> Array:
        """What does not suit the task counts as unknown, since scoring takes any input."""
        if labels.type != pa.string():
            return np.full(len(labels), UNKNOWN, np.int32)
        return np.asarray(pc.index_in(labels, self._classes).fill_null(UNKNOWN))

    def _labels(self, labels: pa.Array) -> tuple[Array, Ragged]:
        if self.stats.task == "regression":
            numbers = cells.as_numbers(labels)
            targets = Ragged(np.arange(len(labels) + 1), np.nan_to_num(numbers))
            return np.where(np.isnan(numbers), UNKNOWN, 0), targets
        if self.stats.task == "multilabel":
            lists = cells.as_tag_lists(labels)
            found = self._places(lists.flatten())
            tags = Ragged(offsets_from_lengths(pc.list_value_length(lists).fill_null(0)), found)
            return np.where(to_mask(labels.is_valid()), 0, UNKNOWN), tags.filter(found != UNKNOWN)
        return self._places(labels), _NO_LISTS

    def _targets(self, by_row: Ragged, firsts: Array) -> Array:
        if self.stats.task == "regression":
            return by_row.values[firsts, None].astype(np.float64)
        if self.stats.task != "multilabel":
            return np.zeros((len(firsts), 0), np.float32)
        targets = np.zeros((len(firsts), len(self.stats.classes)), np.float32)
        tags = by_row.take(firsts)
        targets[segment_ids(tags.offsets), tags.values] = 1
        return targets


@numba.njit(cache=True, nogil=True)
def _drop_unusable(offsets: Array, words: Array, is_evidence: Array) -> tuple[Array, Array, Array]:
    """The offsets and values of the known words, and which rows have a word that tells."""
    ends, known = np.zeros(len(offsets), np.int64), np.empty(len(words), np.int32)
    evidence, size = np.zeros(len(offsets) - 1, np.bool_), 0
    for row in range(len(evidence)):
        for word in words[offsets[row] : offsets[row + 1]]:
            evidence[row] |= is_evidence[word]
            known[size] = word
            size += word >= 0
        ends[row + 1] = size
    return ends, known[:size], evidence
