"""Turning stored rows into a model's own ids and numbers, and joining those into batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.arrays.ragged import NO_LISTS, Ragged, offsets_from_lengths
from scaleda.batching.batch import Batch, Input
from scaleda.dataset.parents import parent_ids
from scaleda.dataset.stats import DatasetStats
from scaleda.dataset.validation import EMBEDDING, IS_JUDGED, SOFT_TARGETS, WEIGHT
from scaleda.inputs import input_kind
from scaleda.inputs.feature import feature_columns
from scaleda.inputs.text import text_columns
from scaleda.text.tokeniser import Tokens, tokenise_visible, visible_text
from scaleda.text.vocabulary import Vocabulary

_BATCH_ROWS, _BATCH_WORDS, _BATCH_TOPICS = 8192, 1 << 17, 300
_FLAT = {
    "keys": np.uint64,
    "labels": np.int64,
    "item_labels": np.int64,
    "evidence": np.bool_,
    "is_judged": np.bool_,
    "importance": np.float32,
    "parents": np.int64,
}
_TEXT_EMBEDDING = f"{EMBEDDING}text"  # whether a text is evidence follows from its words


class LabelEncoder(Protocol):
    """The part of a task that turns labels into numbers. `scaleda.tasks.base.Task` describes it."""

    def class_ids(self, labels: pa.Array) -> Array: ...
    def encode(self, labels: pa.Array) -> tuple[Array, Ragged]: ...
    def targets(self, labels: Array, lists: Ragged, first_rows: Array) -> Array: ...


@dataclass(frozen=True)
class FeaturisedRows:
    """The N rows of one block as numbers, from which batches pick."""

    keys: Array
    labels: Array
    item_labels: Array
    evidence: Array  # whether each row has anything that a model can go by
    is_judged: Array
    importance: Array
    parents: Array
    inputs: dict[str, Input]  # vectors may still lie in the shard's file
    targets: Ragged

    def slice(self, start: int, end: int) -> "FeaturisedRows":
        """The rows from `start` up to `end`, without a copy."""
        if end - start == len(self.keys):
            return self
        flat = {n: getattr(self, n)[start:end] for n in _FLAT}
        inputs = {
            name: v.slice(start, end) if isinstance(v, Ragged) else v[start:end]
            for name, v in self.inputs.items()
        }
        targets = self.targets.slice(start, end) if len(self.targets) else self.targets
        return FeaturisedRows(**flat, inputs=inputs, targets=targets)


class TokenLookup(NamedTuple):
    """What each token in the dictionary of one text column is to a model."""

    ids: Array  # of words
    terms: Ragged | None  # if the model reads n-grams
    hashes: Array | None  # if it passes over boilerplate


class TextColumn(NamedTuple):
    """One text column of some rows, tokenised and looked up."""

    tokens: Tokens
    lookup: TokenLookup
    visible: pa.Array | None = None  # the texts without markup, if those are at hand


RowSelection = tuple[FeaturisedRows, Array]


@dataclass(frozen=True)
class Featuriser:
    """Prepares rows for one model: `encode` converts a block, and `collate` makes a batch."""

    vocabulary: Vocabulary | None
    stats: DatasetStats
    task: LabelEncoder
    topics: int
    raw: tuple[str, ...] = ()  # the kinds of input that go into a batch as bytes, for fine-tuning
    soft_targets: int = 0  # the number of logits that each row has as its target, if any

    def lookup(self, column: int, dictionary: pa.Array) -> TokenLookup:
        """The model's ids for every token in the dictionary of one text column."""
        assert self.vocabulary is not None
        ids, ngrams = self.vocabulary.lookup(column, dictionary), self.vocabulary.ngrams
        hashes = hash_bytes(dictionary) if self.vocabulary.boilerplate else None
        return TokenLookup(ids, ngrams.of_tokens(dictionary, ids) if ngrams else None, hashes)

    def tokenise(self, rows: pa.Table) -> list[TextColumn]:
        """The text columns that the model reads, for rows that have no stored tokens."""
        if self.vocabulary is None:
            return []
        version, columns = self.vocabulary.version, []
        for column, name in enumerate(text_columns(rows)):
            visible = visible_text(contiguous(rows[name]), version)
            tokens = tokenise_visible(visible, version)
            columns.append(TextColumn(tokens, self.lookup(column, tokens.dictionary), visible))
        return columns

    def encode(self, rows: pa.Table, texts: list[TextColumn] | None = None) -> FeaturisedRows:
        """Convert a block. Unless its `texts` are given, they are tokenised here."""
        inputs, evidence = dict[str, Input](), np.zeros(len(rows), bool)
        if self.vocabulary is not None:
            inputs, evidence = self._text_inputs(rows, texts or self.tokenise(rows))
        for kind in self.raw:
            inputs[kind] = content = Ragged.from_bytes(input_kind(kind).content(rows))
            evidence |= content.lengths > 0
        if parts := _vector_parts(rows) if "vector" in self._empty_inputs else {}:
            vectors = list(parts.values())
            inputs["vector"] = np.hstack(vectors) if len(vectors) > 1 else vectors[0]
            for part in (v for name, v in parts.items() if name != _TEXT_EMBEDDING):
                evidence |= part.any(1) if "+" in self.stats.kind else True  # zeros are a blank
        if self.stats.feature_width:
            columns = (contiguous(rows[name]) for name in feature_columns(rows))
            inputs["features"] = np.hstack(
                [code(c) for code, c in zip(self.stats.features, columns, strict=True)]
            )
        if width := self.soft_targets:  # the vocabulary is chosen before those are made
            has_answers = SOFT_TARGETS in rows.column_names
            inputs[SOFT_TARGETS] = (
                _matrix(rows[SOFT_TARGETS])
                if has_answers
                else np.zeros((len(rows), width), np.float32)
            )
        labels, targets = self.task.encode(contiguous(rows["label"]))
        item_labels = self.task.class_ids(rows["item_label"])
        keys = rows["key"].to_numpy().view(np.uint64)
        is_judged = np.ones(len(rows), bool)
        if IS_JUDGED in rows.column_names:
            is_judged = to_mask(contiguous(rows[IS_JUDGED]))
        importance = np.ones(len(rows), np.float32)
        if WEIGHT in rows.column_names:
            importance = rows[WEIGHT].to_numpy()
        parents = parent_ids(rows["item_label" if self.stats.items_lead else "label"], self.stats)
        flat = keys, labels, item_labels, evidence, is_judged, importance, parents
        return FeaturisedRows(*flat, inputs, targets)

    def batches(
        self, rows: pa.Table, sizes: Array, texts: list[TextColumn] | None = None
    ) -> Iterator[tuple[pa.Table, Batch]]:
        """The groups of these `sizes` in order, in batches whose logits take little memory."""
        encoded, offsets = self.encode(rows, texts), offsets_from_lengths(sizes)
        cost = max(1, self.topics / _BATCH_TOPICS)
        numbers = offsets[:-1] * cost // _BATCH_ROWS
        if self.stats.words_are_items and isinstance(words := encoded.inputs["words"], Ragged):
            numbers += words.offsets[offsets[:-1]] * cost // _BATCH_WORDS
        cuts = (numbers[1:] != numbers[:-1]).nonzero()[0] + 1
        for first, last in pairwise([0, *cuts, len(sizes)]):
            start, end = offsets[first], offsets[last]
            yield rows[start:end], self._batch(encoded.slice(start, end), sizes[first:last])

    def whole(self, rows: pa.Table, offsets: Array) -> Batch:
        """One batch of all the rows, whose groups start at `offsets`."""
        return self.collate([(self.encode(rows), np.arange(len(rows)))], np.diff(offsets))

    def collate(
        self, selections: list[RowSelection], sizes: Array, scales: Array | None = None
    ) -> Batch:
        """Join selected rows into a batch of groups of these `sizes`, weighted by `scales`."""

        def joined(name: str, dtype: type) -> Array:
            chosen = (getattr(encoded, name).take(rows) for encoded, rows in selections)
            return np.concatenate([np.zeros(0, dtype), *chosen], dtype=dtype)

        inputs = {
            name: _join(empty, [(encoded.inputs[name], rows) for encoded, rows in selections])
            for name, empty in self._empty_inputs.items()
        }
        targets = _join(NO_LISTS, [(encoded.targets, rows) for encoded, rows in selections])
        flat = {name: joined(name, dtype) for name, dtype in _FLAT.items()}
        return self._batch(FeaturisedRows(**flat, inputs=inputs, targets=targets), sizes, scales)

    def _batch(self, rows: FeaturisedRows, sizes: Array, scales: Array | None = None) -> Batch:
        offsets, weights = offsets_from_lengths(sizes), rows.evidence.astype(np.float32)
        if scales is not None:
            weights *= scales.repeat(sizes)
        labels = rows.labels[offsets[:-1]].astype(np.int64)
        return Batch(
            offsets=offsets,
            keys=splitmix64(rows.keys, np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)),
            weights=weights,
            labels=labels,
            item_labels=rows.item_labels.astype(np.int64),
            inputs={name: rows.inputs[name] for name in self._empty_inputs},
            targets=self.task.targets(labels, rows.targets, offsets[:-1]),
            is_judged=rows.is_judged,
            importance=rows.importance,
            parents=rows.parents.astype(np.int64),
        )

    @cached_property
    def _empty_inputs(self) -> dict[str, Input]:
        stats = self.stats
        texts: dict[str, Input] = {"words": NO_LISTS, "unknown": np.zeros((0, 1), np.float32)}
        inputs = texts if self.vocabulary else {}
        inputs |= {"terms": NO_LISTS} if stats.terms else {}
        inputs |= dict.fromkeys(self.raw, Ragged(NO_LISTS.offsets, np.zeros(0, np.uint8)))
        length = stats.vector_length - sum(stats.vector_parts[kind] for kind in self.raw)
        widths = {
            "vector": length,
            "features": stats.feature_width,
            SOFT_TARGETS: self.soft_targets,
        }
        return inputs | {name: np.zeros((0, n), np.float32) for name, n in widths.items() if n}

    @cached_property
    def _is_evidence(self) -> Array:
        """By word id. The last entry is for unknown words, which only an embedder can read."""
        assert self.vocabulary is not None
        parts = self.stats.vector_parts
        is_embedded = "text" in parts if parts else self.stats.vector_length > 0
        return np.append(~self.vocabulary.is_stop, is_embedded)

    def _text_inputs(
        self, rows: pa.Table, texts: list[TextColumn]
    ) -> tuple[dict[str, Input], Array]:
        """Each row's known words and terms, and whether it has any evidence."""
        assert self.vocabulary is not None
        columns = [(_own_tokens(text, self.vocabulary), text.lookup) for text in texts]
        words = Ragged.join([Ragged(c.offsets, found.ids.take(c.values)) for c, found in columns])
        offsets, known, evidence = _drop_unknown(words.offsets, words.values, self._is_evidence)
        unknown = (words.lengths - (offsets[1:] - offsets[:-1])).astype(np.float32)[:, None]
        words = Ragged(offsets, known)
        inputs: dict[str, Input] = {"words": words, "unknown": unknown}
        if not (ngrams := self.vocabulary.ngrams):
            return inputs, evidence
        terms = [found.terms.expand(c) for c, found in columns if found.terms is not None]
        for name, (*_, visible) in zip(text_columns(rows), texts, strict=True):
            if visible is None:
                visible = visible_text(contiguous(rows[name]), self.vocabulary.version)
            terms.append(ngrams.of_text(visible))
        return inputs | {"terms": Ragged.join([*terms, ngrams.of_words(words)])}, evidence


def _own_tokens(text: TextColumn, vocabulary: Vocabulary) -> Ragged:
    """Each row's tokens, without those of any boilerplate."""
    tokens, hashes = text.tokens.indices, text.lookup.hashes
    if hashes is None or not vocabulary.boilerplate:
        return tokens
    return tokens.filter(
        ~vocabulary.boilerplate.covers(Ragged(tokens.offsets, hashes[tokens.values]))
    )


def _vector_parts(rows: pa.Table) -> dict[str, Array]:
    """The user's vectors, and then the embeddings, by the name of their column."""
    names = [name for name in rows.column_names if name == "vector" or name.startswith(EMBEDDING)]
    return {name: _matrix(rows[name]) for name in names}


def _matrix(column: pa.ChunkedArray) -> Array:
    return contiguous(column).flatten().to_numpy().reshape(-1, column.type.list_size)


def _join(empty: Input, selections: list[tuple[Any, Array]]) -> Any:
    """The selected rows of several inputs of the same type as `empty`, one after the other."""
    if isinstance(empty, Ragged):
        chosen = [lists.take(rows) for lists, rows in selections if len(lists)]
        return Ragged.stack(chosen) if chosen else empty
    ends = offsets_from_lengths(np.array([len(rows) for _, rows in selections], int))
    joined = np.empty((ends[-1], empty.shape[1]), empty.dtype)
    for (vectors, rows), (start, end) in zip(selections, pairwise(ends), strict=True):
        vectors.take(rows, 0, joined[start:end], "clip")  # with any other mode, NumPy copies twice
    return joined


@numba.njit(cache=True, nogil=True)
def _drop_unknown(offsets: Array, words: Array, is_evidence: Array) -> tuple[Array, Array, Array]:
    """The offsets and values of the known words, and which rows have a word that is evidence."""
    ends, known = np.zeros(len(offsets), np.int64), np.empty(len(words), np.int32)
    evidence, size = np.zeros(len(offsets) - 1, np.bool_), 0
    for row in range(len(evidence)):
        for word in words[offsets[row] : offsets[row + 1]]:
            evidence[row] |= is_evidence[word]
            known[size] = word
            size += word >= 0
        ends[row + 1] = size
    return ends, known[:size], evidence
