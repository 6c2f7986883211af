"""What a model is given: whole groups, as numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.data import cells
from scaleda.data.hashing import mix
from scaleda.data.ragged import Array, Ragged, offsets_of, owners_of, single
from scaleda.data.shard import tokenise_columns
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary

UNKNOWN = -1  # in place of a label


@dataclass(frozen=True)
class Batch:
    """G groups of N rows in all. It may be empty."""

    offsets: Array  # (G + 1,) where each group's rows start
    keys: Array  # (N,) a hash of each row's identity, to key its noise
    weights: Array  # (N,) 1; 0 for a row with no evidence; more where its group was sampled
    labels: Array  # (G,) classes; for tags and numbers, 0 where they are known
    item_labels: Array  # (N,)
    words: Ragged  # (N,) the known words of each row, in order; no lists if there is no text
    vectors: Array  # (N, D); D is 0 for texts with no embedder
    targets: Array  # (G, C) 1 for each of a group's tags; (G, 1) its number; else (G, 0)
    memory: Array | None = None  # (G, K) each group's counts of topics from earlier nights
    earlier: Array | None = None  # (N,) for the start of a retraining, the old model's topics
    continues: bool = False  # it is a later piece of the one group of the batch before

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def groups(self) -> Array:
        """(N,) the group of each row."""
        return owners_of(self.offsets)

    @cached_property
    def group_words(self) -> Ragged:
        """(G,) the words of each group's rows, end to end."""
        return Ragged(self.words.offsets[self.offsets], self.words.values)

    @property
    def group_keys(self) -> Array:
        keys: Array = self.keys[self.offsets[:-1]]
        return keys

    def piece(self, start: int, end: int) -> "Batch":
        """Some consecutive groups."""
        offsets = self.offsets[start : end + 1]
        rows, groups = slice(offsets[0], offsets[-1]), slice(start, end)
        words = (
            self.words.take(np.arange(offsets[0], offsets[-1])) if len(self.words) else self.words
        )
        return Batch(
            offsets - offsets[0],
            self.keys[rows],
            self.weights[rows],
            self.labels[groups],
            self.item_labels[rows],
            words,
            self.vectors[rows],
            self.targets[groups],
        )

    def count_longer(self, max_words: int) -> int:
        """The groups that a model with this limit cuts. 0 is no limit."""
        return int((self.group_words.lengths > max_words).sum()) if max_words else 0


@dataclass(frozen=True)
class Featuriser:
    """Rows in a model's own numbers. `encode` works on a block, `collate` on a choice of rows."""

    vocabulary: Vocabulary | None
    shape: Shape

    def lookups(self, dictionaries: dict[str, pa.Array]) -> list[Array]:
        if self.vocabulary is None:
            return []
        return [self.vocabulary.lookup(i, words) for i, words in enumerate(dictionaries.values())]

    def encode(self, rows: pa.Table, lookups: list[Array] | None = None) -> pa.Table:
        """Without the `lookups` of the rows' own dictionaries, the raw text is tokenised."""
        encoded = {"key": rows["key"]} | self._labels(rows)
        if self.shape.vector_length:
            encoded["vector"] = rows["vector"]
        if self.vocabulary is None:
            return pa.table(encoded | {"evidence": np.ones(len(rows), bool)})
        if lookups is None:
            tokens = tokenise_columns(rows)
            lookups = self.lookups({name: words.dictionary for name, words in tokens.items()})
            columns = [words.indices for words in tokens.values()]
        else:
            columns = [Ragged.from_arrow(rows[f"words_{i}"]) for i in range(len(lookups))]
        pairs = zip(columns, lookups, strict=True)
        words = Ragged.join([Ragged(c.offsets, lookup[c.values]) for c, lookup in pairs])
        # An unknown word, whose id is -1, tells something only to an embedder.
        is_telling = np.append(~self.vocabulary.is_stop, self.shape.vector_length > 0)[words.values]
        evidence = np.diff(offsets_of(is_telling)[words.offsets]) > 0
        return pa.table(
            encoded | {"words": words.filter(words.values >= 0).to_arrow(), "evidence": evidence}
        )

    def _labels(self, rows: pa.Table) -> dict[str, pa.Array | Array]:
        """What does not suit the task counts as unknown, since scoring takes any input."""
        classes, label = pa.array(self.shape.classes, pa.string()), single(rows["label"])
        encoded = {
            name: pc.index_in(rows[name], classes).fill_null(UNKNOWN)
            if rows[name].type == pa.string()
            else np.full(len(rows), UNKNOWN, np.int32)
            for name in ("label", "item_label")
        }
        if self.shape.task == "regression":
            numbers = cells.as_numbers(label)
            is_known, encoded["target"] = ~np.isnan(numbers), np.nan_to_num(numbers)
        elif self.shape.task == "multilabel":
            lists = cells.as_tag_lists(label)
            found = pc.index_in(lists.flatten(), classes).fill_null(UNKNOWN).to_numpy()
            tags = Ragged(offsets_of(pc.list_value_length(lists).fill_null(0)), found)
            is_known = cells.mask(label.is_valid())
            encoded["target"] = tags.filter(found != UNKNOWN).to_arrow()
        else:
            return encoded
        return encoded | {"label": np.where(is_known, 0, UNKNOWN)}

    def _targets(self, firsts: pa.Table) -> Array:
        if self.shape.task == "regression":
            return np.asarray(firsts["target"] if len(firsts) else [], np.float64)[:, None]
        if self.shape.task != "multilabel":
            return np.zeros((len(firsts), 0), np.float32)
        targets = np.zeros((len(firsts), len(self.shape.classes)), np.float32)
        if len(firsts):
            tags = Ragged.from_arrow(firsts["target"])
            targets[owners_of(tags.offsets), tags.values] = 1
        return targets

    def collate(self, pieces: list[pa.Table], sizes: Array, scales: Array | None = None) -> Batch:
        """Join encoded rows that make up groups of these `sizes`, each weighted by its scale."""
        offsets = offsets_of(sizes)
        words = Ragged(np.zeros(1, np.int64), np.zeros(0, np.int32))
        vectors = np.empty((offsets[-1], self.shape.vector_length), np.float32)
        if not pieces:
            none = np.zeros(0, np.int64)
            keys, targets = none.view(np.uint64), self._targets(pa.table({}))
            return Batch(offsets, keys, none.astype("f"), none, none, words, vectors, targets)
        rows = pa.concat_tables(pieces)
        if self.shape.vector_length:
            vectors = single(rows["vector"]).flatten().to_numpy().reshape(len(rows), -1)
        if self.vocabulary is not None:
            words = Ragged.from_arrow(rows["words"])
        weights = rows["evidence"].to_numpy().astype(np.float32)
        if scales is not None:
            weights *= np.repeat(scales, sizes)
        firsts = rows.select([n for n in ("label", "target") if n in rows.column_names])
        firsts = firsts.take(offsets[:-1])
        positions = np.arange(len(rows)) - np.repeat(offsets[:-1], sizes)
        return Batch(
            offsets=offsets,
            keys=mix(rows["key"].to_numpy().view(np.uint64), positions),
            weights=weights,
            labels=firsts["label"].to_numpy().astype(np.int64),
            item_labels=rows["item_label"].to_numpy().astype(np.int64),
            words=words,
            vectors=vectors,
            targets=self._targets(firsts),
        )
