"""A dataset as one model sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from scaleda.data import tokeniser
from scaleda.data.batch import Batch, Featuriser
from scaleda.data.dataset import Dataset
from scaleda.data.embeddings import Embeddings
from scaleda.data.labels import LabelFiles
from scaleda.data.ragged import Array, offsets_of
from scaleda.data.splits import EVERYTHING, Part


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    featuriser: Featuriser
    label_files: LabelFiles = field(default_factory=LabelFiles)
    embeddings: Embeddings | None = None

    def sample(self, part: Part, rows: int) -> Iterator[tuple[pa.Table, Batch]]:
        """About so many of the part's rows. A shard is a random sample, so whole ones are read."""
        for number in range(len(self.dataset) if part.share else 0):
            for table, batch in ShardSource(self, number).whole_groups(part):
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

    def encode(self, rows: pa.Table) -> pa.Table:
        return self._source.featuriser.encode(rows, self._lookups)

    def whole_groups(self, part: Part = EVERYTHING) -> Iterator[tuple[pa.Table, Batch]]:
        """Every group of `part` once, in order and uncut: its rows, and the batch they make."""
        for blocks, sizes in self.shard.runs():
            rows = pa.concat_tables(map(self.rows, blocks))
            if part != EVERYTHING:
                inside = part.holds(rows["key"])
                rows, sizes = rows.filter(inside), sizes[inside[offsets_of(sizes)[:-1]]]
            if len(rows):
                yield rows, self._source.featuriser.collate([self.encode(rows)], sizes)
