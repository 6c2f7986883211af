"""A dataset together with its labels, embeddings and featuriser, ready to give batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.batching.featuriser import FeaturisedRows, Featuriser, TextColumn, TokenLookup
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.embeddings import Embeddings
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.text.tokeniser import Tokens


@dataclass(frozen=True)
class DataSource:
    """A dataset as one model reads it, with label files and embeddings joined to its rows."""

    dataset: Dataset
    featuriser: Featuriser
    label_files: LabelFiles = field(default_factory=LabelFiles)
    embeddings: dict[str, Embeddings] = field(default_factory=dict)  # by the column that they add

    def batches(self, split: Split) -> Iterator[tuple[pa.Table, Batch]]:
        """All the rows of a split, in batches. A group of several blocks comes in pieces."""
        for number in range(len(self.dataset)):
            for run in ShardReader(self, number).runs(split):
                yield from run.batches()

    def sample(self, split: Split, rows: int) -> Iterator[tuple[pa.Table, Batch]]:
        """Batches with about `rows` rows of a split. A shard is a random sample, so whole ones are
        read.

        Of a group that fills several blocks, only the first block is used.
        """
        for number in range(len(self.dataset) if split.share else 0):
            runs = (replace(r, blocks=r.blocks[:1]) for r in ShardReader(self, number).runs(split))
            for table, batch in chain.from_iterable(run.batches() for run in runs):
                rows -= len(table)
                yield table, batch
            if rows <= 0:
                return


class ShardReader:
    """One shard's blocks, as rows with their labels joined and as the model's numbers."""

    def __init__(self, source: DataSource, number: int) -> None:
        self.source = source
        self.shard = source.dataset.shard(number)
        self._vectors = {n: e.file(self.shard.info.name) for n, e in source.embeddings.items()}

    @cached_property
    def _lookups(self) -> dict[str, TokenLookup]:
        """By stored column; none if the model must tokenise in another way than the shard did."""
        featuriser, dictionaries = self.source.featuriser, self.shard.file.dictionaries
        vocabulary = featuriser.vocabulary
        if not vocabulary or vocabulary.version != self.source.dataset.manifest.tokeniser:
            return {}
        return {
            name: featuriser.lookup(i, dictionaries[name]) for i, name in enumerate(dictionaries)
        }

    def _texts(self, rows: pa.Table) -> list[TextColumn]:
        dictionaries = self.shard.file.dictionaries
        return [
            TextColumn(Tokens(Ragged.from_arrow(rows[name]), dictionaries[name]), lookup)
            for name, lookup in self._lookups.items()
        ]

    def rows(self, block: int) -> pa.Table:
        """The rows of one block, with their labels and any embeddings."""
        return self.source.label_files.join(self.shard.read(block, self._vectors))

    def encode(self, rows: pa.Table) -> FeaturisedRows:
        """Convert rows of this shard to the model's ids and numbers."""
        return self.source.featuriser.encode(rows, self._texts(rows))

    def runs(self, split: Split = EVERYTHING) -> Iterator["BlockRun"]:
        """Every group of `split` once and in order, in runs of blocks that hold whole groups."""
        inside, first = split.contains(self.shard.groups["key"]), 0
        for blocks, sizes in self.shard.runs():
            chosen = first + np.flatnonzero(inside[first : first + len(sizes)])
            if len(chosen):
                yield BlockRun(self, blocks, chosen, split)
            first += len(sizes)

    def batches(self, rows: pa.Table, sizes: Array) -> Iterator[tuple[pa.Table, Batch]]:
        """Batches of rows of this shard that make up groups of these `sizes`."""
        return self.source.featuriser.batches(rows, sizes, self._texts(rows))


@dataclass(frozen=True)
class BlockRun:
    """The groups of one block, or the one group that fills several."""

    source: ShardReader
    blocks: range
    groups: Array  # their places in the shard's index
    split: Split

    @property
    def is_one_group(self) -> bool:
        """Whether it is one group that fills several blocks."""
        return len(self.blocks) > 1

    def batches(self) -> Iterator[tuple[pa.Table, Batch]]:
        """Some rows at a time, and the batch that they make."""
        sizes = self.source.shard.groups["rows"].to_numpy()[self.groups]
        for block in self.blocks:
            rows = self.source.rows(block)
            if self.split != EVERYTHING:
                rows = rows.filter(self.split.contains(rows["key"]))
            if not len(rows):  # a subset may have lost a whole block of a very large group
                continue
            for some, batch in self.source.batches(rows, np.minimum(sizes, len(rows))):
                yield some, replace(batch, continues=block > self.blocks[0])
