"""What a model is given: whole groups, as numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.data.hashing import mix
from scaleda.data.ragged import Array, Ragged, offsets_of, owners_of, single
from scaleda.data.shard import tokenise_columns
from scaleda.data.vocabulary import Vocabulary

UNKNOWN = -1  # in place of a label


@dataclass(frozen=True)
class Batch:
    """G groups of N rows in all. It may be empty."""

    offsets: Array  # (G + 1,) where each group's rows start
    keys: Array  # (N,) a hash of each row's identity, to key its noise
    weights: Array  # (N,) 1; 0 for a row with no evidence; more where its group was sampled
    labels: Array  # (G,)
    item_labels: Array  # (N,)
    words: Ragged  # (N,) the known words of each row, in order; no lists if there is no text
    vectors: Array  # (N, D); D is 0 for texts with no embedder

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def groups(self) -> Array:
        """(N,) the group of each row."""
        return owners_of(self.offsets)


@dataclass(frozen=True)
class Featuriser:
    """Rows in a model's own numbers. `encode` works on a block, `collate` on a choice of rows."""

    vocabulary: Vocabulary | None
    vector_length: int
    classes: tuple[str, ...]

    def lookups(self, dictionaries: dict[str, pa.Array]) -> list[Array]:
        if self.vocabulary is None:
            return []
        return [self.vocabulary.lookup(i, words) for i, words in enumerate(dictionaries.values())]

    def encode(self, rows: pa.Table, lookups: list[Array] | None = None) -> pa.Table:
        """Without the `lookups` of the rows' own dictionaries, the raw text is tokenised."""
        classes = pa.array(self.classes, pa.string())
        encoded = {"key": rows["key"]}
        for name in ("label", "item_label"):
            labels = (
                rows[name] if rows[name].type == pa.string() else pa.nulls(len(rows), pa.string())
            )
            encoded[name] = pc.index_in(labels, classes).fill_null(UNKNOWN)
        if self.vector_length:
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
        is_telling = np.append(~self.vocabulary.is_stop, self.vector_length > 0)[words.values]
        evidence = np.diff(offsets_of(is_telling)[words.offsets]) > 0
        return pa.table(
            encoded | {"words": words.filter(words.values >= 0).to_arrow(), "evidence": evidence}
        )

    def collate(self, pieces: list[pa.Table], sizes: Array, scales: Array | None = None) -> Batch:
        """Join encoded rows that make up groups of these `sizes`, each weighted by its scale."""
        offsets = offsets_of(sizes)
        words = Ragged(np.zeros(1, np.int64), np.zeros(0, np.int32))
        vectors = np.empty((offsets[-1], self.vector_length), np.float32)
        if not pieces:
            none = np.zeros(0, np.int64)
            return Batch(
                offsets, none.view(np.uint64), none.astype("f"), none, none, words, vectors
            )
        rows = pa.concat_tables(pieces)
        if self.vector_length:
            vectors = single(rows["vector"]).flatten().to_numpy().reshape(len(rows), -1)
        if self.vocabulary is not None:
            words = Ragged.from_arrow(rows["words"])
        weights = rows["evidence"].to_numpy().astype(np.float32)
        if scales is not None:
            weights *= np.repeat(scales, sizes)
        positions = np.arange(len(rows)) - np.repeat(offsets[:-1], sizes)
        return Batch(
            offsets=offsets,
            keys=mix(rows["key"].to_numpy().view(np.uint64), positions),
            weights=weights,
            labels=rows["label"].to_numpy()[offsets[:-1]].astype(np.int64),
            item_labels=rows["item_label"].to_numpy().astype(np.int64),
            words=words,
            vectors=vectors,
        )
