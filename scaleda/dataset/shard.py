"""One shard: rows sorted by group, an index of its groups and blocks, and its word counts."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.dataset.splits import HOLDOUT
from scaleda.inputs.text import text_columns
from scaleda.records import Record
from scaleda.storage.blocks import BlockFile, BlockIndex, ByteRange
from scaleda.storage.location import Location
from scaleda.storage.parquet import read_parquet
from scaleda.text.tokeniser import Tokens, tokenise


class ShardInfo(Record):
    """A shard's name, its sizes, and the checksums of its index and word counts."""

    name: str
    rows: int
    groups: int
    words: int
    largest_group: int
    content: int  # a sum of hashes of its rows, which labels and sharding do not change
    index: ByteRange
    counts: ByteRange | None = None

    @property
    def number(self) -> int:
        """The number that its groups hash to."""
        return int(self.name.removeprefix("part-"))

    @property
    def files(self) -> list[str]:
        """The paths of its files within the dataset."""
        tables = ("index", "counts") if self.counts else ("index",)
        return [f"shards/{self.name}.arrow", *(f"{table}/{self.name}.parquet" for table in tables)]


def tokenise_columns(rows: pa.Table, version: int) -> dict[str, Tokens]:
    """The tokens of each stored text column `text_N`, under the name `words_N`."""
    texts = text_columns(rows)
    return {
        name.replace("text_", "words_"): tokenise(contiguous(rows[name]), version) for name in texts
    }


class Shard:
    """Reads one shard, fetching only the parts that are asked for."""

    def __init__(self, folder: Location, info: ShardInfo) -> None:
        self.folder, self.info = folder, info

    @cached_property
    def groups(self) -> pa.Table:
        """Each group's id, key, label, size and labels of items, in the rows' order."""
        return read_parquet(self.folder / f"index/{self.info.name}.parquet", self.info.index)

    @cached_property
    def index(self) -> BlockIndex:
        """Where each block lies in the shard's Arrow file."""
        return BlockIndex.model_validate_json(self.groups.schema.metadata[b"blocks"])

    @cached_property
    def file(self) -> BlockFile:
        """The shard's Arrow file of rows."""
        return BlockFile(self.folder / f"shards/{self.info.name}.arrow", self.index)

    @cached_property
    def block_offsets(self) -> Array:
        """The row at which each block starts, and the number of rows."""
        return offsets_from_lengths(np.array(self.index.rows))

    def read(self, block: int, vectors: Mapping[str, BlockFile] | None = None) -> pa.Table:
        """The rows of one block, with a column for each file of `vectors` that lies beside it."""
        rows = self.file.read(block)
        for name, file in (vectors or {}).items():
            rows = rows.append_column(name, file.read(block)["vector"])
        return rows

    def blocks(self) -> Iterator[pa.Table]:
        """All the rows, a block at a time."""
        return map(self.read, range(len(self.index.blocks)))

    def counts(self) -> pa.Table:
        """The number of rows that hold each word, and how many of those are holdout rows."""
        assert self.info.counts is not None
        return read_parquet(self.folder / f"counts/{self.info.name}.parquet", self.info.counts)

    def rows_outside_holdout(self) -> int:
        """The number of rows whose groups are not in the holdout split."""
        return int(self.groups["rows"].to_numpy()[~HOLDOUT.contains(self.groups["key"])].sum())

    def runs(self) -> Iterator[tuple[range, Array]]:
        """The shortest runs of blocks that hold whole groups, with the sizes of those groups."""
        sizes = self.groups["rows"].to_numpy()
        offsets = offsets_from_lengths(sizes)
        ends = np.flatnonzero(np.isin(self.block_offsets, offsets))
        firsts = np.searchsorted(offsets, self.block_offsets[ends])
        for run in range(len(ends) - 1):
            yield range(ends[run], ends[run + 1]), sizes[firsts[run] : firsts[run + 1]]
