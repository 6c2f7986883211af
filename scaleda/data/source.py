"""A dataset as one model sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from scaleda.data import tokeniser
from scaleda.data.batch import Batch
from scaleda.data.dataset import Dataset
from scaleda.data.embeddings import Embeddings
from scaleda.data.featuriser import Encoded, Featuriser
from scaleda.data.labels import LabelFiles
from scaleda.data.ragged import Array
from scaleda.data.splits import EVERYTHING, Part


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    featuriser: Featuriser
    label_files: LabelFiles = field(default_factory=LabelFiles)
    embeddings: Embeddings | None = None

    def sample(self, part: Part, rows: int) -> Iterator[tuple[pa.Table, Batch]]:
        """About so many of the part's rows. A shard is a random sample, so whole ones are read.

        Of a group that fills several blocks, the first stands for all.
        """
        for number in range(len(self.dataset) if part.share else 0):
            runs = (replace(r, blocks=r.blocks[:1]) for r in ShardSource(self, number).runs(part))
            for table, batch in chain.from_iterable(runs):
                rows -= len(table)
                yield table, batch
            if rows <= 0:
                return


class ShardSource:
    """One shard's blocks, as rows with their labels joined and as the model's numbers."""

    def __init__(self, source: Source, number: int) -> None:
        self._source = source
        self.shard = source.dataset.shard(number)
        self._vectors = source.embeddings and source.embeddings.file(self.shard.info.name)

    @cached_property
    def _lookups(self) -> list[Array] | None:
        if self._source.dataset.manifest.tokeniser != tokeniser.VERSION:
            return None
        return self._source.featuriser.lookups(self.shard.file.dictionaries)

    def rows(self, block: int) -> pa.Table:
        rows = self._source.label_files.join(self.shard.file.read(block))
        if self._vectors:
            rows = rows.append_column("vector", self._vectors.read(block)["vector"])
        return rows

    def encode(self, rows: pa.Table) -> Encoded:
        return self._source.featuriser.encode(rows, self._lookups)

    def runs(self, part: Part = EVERYTHING) -> Iterator["Run"]:
        """Every group of `part` once, in order."""
        inside, first = part.holds(self.shard.groups["key"]), 0
        for blocks, sizes in self.shard.runs():
            chosen = first + np.flatnonzero(inside[first : first + len(sizes)])
            if len(chosen):
                yield Run(self, blocks, chosen, part)
            first += len(sizes)

    def batches(self, rows: pa.Table, sizes: Array) -> Iterator[tuple[pa.Table, Batch]]:
        return self._source.featuriser.batches(rows, sizes, self._lookups)


@dataclass(frozen=True)
class Run:
    """The groups of one block, or the one group that fills several."""

    source: ShardSource
    blocks: range
    groups: Array  # their places in the shard's index
    part: Part

    def __iter__(self) -> Iterator[tuple[pa.Table, Batch]]:
        """Some rows at a time, and the batch that they make."""
        sizes = self.source.shard.groups["rows"].to_numpy()[self.groups]
        for block in self.blocks:
            rows = self.source.rows(block)
            if self.part != EVERYTHING:
                rows = rows.filter(self.part.holds(rows["key"]))
            for some, batch in self.source.batches(rows, np.minimum(sizes, len(rows))):
                yield some, replace(batch, continues=block > self.blocks[0])
