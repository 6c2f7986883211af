"""Group memory: tables of topic counts, which tasks read and write a hash bucket at a time."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.hashing import hash_bytes, shard_of
from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.records import Record
from scaleda.storage.location import Location

log = logging.getLogger(__name__)
SCHEMA = pa.schema(
    {"group_id": pa.string(), "topic": pa.string(), "lineage": pa.string(), "count": pa.float32()}
)
_LEAST_COUNT = 0.005  # less is far below any prior, and is not stored


class MemoryBuckets(Record):
    """A table of counts. A group's bucket is its shard in a dataset of `count` shards."""

    count: int
    rows: dict[int, int]  # in each bucket that has a file


def bucket_file(number: int) -> str:
    """The relative path of one bucket's counts."""
    return f"memory/part-{number:05d}.parquet"


def read_counts(file: Location) -> pa.Table:
    """Read a bucket of topic counts. A damaged file is refused by name."""
    try:
        with file.open() as content:
            return pq.ParquetFile(content, page_checksum_verification=True).read().cast(SCHEMA)
    except (OSError, ValueError) as error:
        raise ScaledaError(f"The group memory {file} is missing or damaged: {error}") from None


def write_counts(file: Location, counts: pa.Table) -> int:
    """Write a bucket of topic counts, and return its number of rows."""
    sink = pa.BufferOutputStream()
    pq.write_table(counts, sink, write_page_checksum=True)
    file.write(sink.getvalue())
    return len(counts)


def keys_of(group_ids: pa.Array | pa.ChunkedArray) -> Array:
    """The hash of each group id, which decides its bucket."""
    return hash_bytes(contiguous(group_ids))


@dataclass(frozen=True)
class StoredCounts:
    """The topic counts that one night, or one snapshot of many nights, stored."""

    folder: Location
    day: date
    buckets: MemoryBuckets

    def files(self, bucket: int, count: int) -> list[Location]:
        """The files that may hold a group that falls in `bucket`, out of `count` buckets."""
        common = math.gcd(count, self.buckets.count)
        numbers = (number for number in self.buckets.rows if (number - bucket) % common == 0)
        return [self.folder / bucket_file(number) for number in numbers]

    def files_of(self, keys: Array) -> list[Location]:
        """The files that may hold the groups with these keys."""
        numbers = set(shard_of(keys, self.buckets.count).tolist()) & set(self.buckets.rows)
        return [self.folder / bucket_file(number) for number in sorted(numbers)]


@dataclass(frozen=True)
class GroupMemory:
    """The topic counts of earlier nights that may be used when scoring one day."""

    day: date
    half_life: float | None  # in days
    parts: tuple[StoredCounts, ...]
    forgotten: tuple[int, ...] = ()  # the keys of groups of which this night must keep nothing

    def _tables(self, files: Callable[[StoredCounts], list[Location]]) -> Iterator[pa.Table]:
        for part in self.parts:
            weight = 0.5 ** ((self.day - part.day).days / (self.half_life or math.inf))
            for table in map(read_counts, files(part)):
                yield table.set_column(3, "count", [table["count"].to_numpy() * np.float32(weight)])

    def read(
        self, model: SavedModel, group_ids: pa.Array, shard: int, shards: int
    ) -> "scipy.sparse.csr_array":
        """(G, K) the counts of a shard's groups. Topics that the model lacks are left out.

        The counts of a topic that was merged or split go to the topics that took its place.
        """
        return _summed(model, group_ids, self._tables(lambda part: part.files(shard, shards)))

    def of_groups(self, model: SavedModel, group_ids: pa.Array) -> "scipy.sparse.csr_array":
        """As `read`, for any groups. Only the buckets that they fall in are read."""
        keys = keys_of(group_ids)
        tables = self._tables(lambda part: part.files_of(keys))
        theirs = [table.filter(pc.is_in(table["group_id"], group_ids)) for table in tables]
        counts = _summed(model, group_ids, theirs)
        if any(map(len, theirs)) and not counts.nnz:
            log.warning("The nights know these groups only by topics that this model lacks.")
        return counts

    def to_table(self, model: SavedModel, group_ids: pa.Array, counts: Any) -> pa.Table:
        """A night's own counts (G, K) as the table that is stored."""
        is_kept = ~np.isin(keys_of(group_ids), np.array(self.forgotten, np.uint64))
        groups, topics = np.nonzero((counts >= _LEAST_COUNT) & is_kept[:, None])
        lineages = pa.array([topic.lineage for topic in model.topics])
        columns = group_ids.take(groups), model.topic_ids.take(topics), lineages.take(topics)
        return pa.table([*columns, counts[groups, topics]], SCHEMA.names).cast(SCHEMA)

    def merge(self, bucket: int, count: int) -> pa.Table:
        """One bucket of a snapshot: the sum of all the counts, as they have faded by `day`."""
        total = SCHEMA.empty_table()
        for table in self._tables(lambda part: part.files(bucket, count)):
            mine = table.filter(shard_of(keys_of(table["group_id"]), count) == bucket)
            both = pa.concat_tables([total, mine]).group_by(SCHEMA.names[:3], use_threads=False)
            total = both.aggregate([("count", "sum")]).rename_columns(SCHEMA.names).cast(SCHEMA)
        return total


def _summed(
    model: SavedModel, group_ids: pa.Array, tables: Iterable[pa.Table]
) -> "scipy.sparse.csr_array":
    known, heirs = inheritance(model)
    total = scipy.sparse.csr_array((len(group_ids), len(known)), dtype=np.float32)
    for table in tables:
        table = table.append_column("row", pc.index_in(table["group_id"], group_ids)).drop_null()
        keys = pc.binary_join_element_wise(table["lineage"], table["topic"], "/")
        table = table.append_column("column", pc.index_in(keys, known)).drop_null()
        counts, rows, columns = (table[name].to_numpy() for name in ("count", "row", "column"))
        total += scipy.sparse.csr_array((counts, (rows, columns)), total.shape)
    return total @ heirs


def inheritance(model: SavedModel) -> tuple[pa.Array, "scipy.sparse.csr_array"]:
    """The keys whose counts the model can use, and (keys, K) each one's share for each topic."""
    entries = [
        (key, k, share)
        for k, topic in enumerate(model.topics)
        for key, share in (topic.sources | {topic.key: 1.0}).items()
    ]
    keys, topics, shares = zip(*entries, strict=True)
    known = pa.array(keys).dictionary_encode()
    places = known.indices.to_numpy(), topics
    return known.dictionary, scipy.sparse.csr_array((shares, places), dtype=np.float32)
