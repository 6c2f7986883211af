"""Building a dataset as a map, a shuffle and a reduce, which any engine can run.

`Sharder.route` packs rows into shuffle blocks that are addressed to shards, the engine brings each
shard's blocks together, and `Sharder.write` writes the shard.
"""

import math
import mmap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.hashing import hash_bytes
from scaleda.dataset import spellings
from scaleda.dataset.dataset import Dataset, DatasetManifest
from scaleda.dataset.id_types import merge_types, types_of
from scaleda.dataset.shard import ShardInfo
from scaleda.dataset.shard_writer import write_shard
from scaleda.dataset.shuffle import LocalShuffle, ShuffleBlock, pack, unpack
from scaleda.dataset.validation import RowValidator
from scaleda.errors import NoRowsError, ScaledaError, examples
from scaleda.inputs.cells import as_tag_lists
from scaleda.inputs.text import text_columns
from scaleda.readers import read
from scaleda.readers.chunk import Chunk, FileRange
from scaleda.records import Record, fingerprint
from scaleda.storage.location import spill_file
from scaleda.storage.output import OutputFolder
from scaleda.storage.parquet import write_parquet
from scaleda.text.tokeniser import VERSION
from scaleda.threads import map_in_threads

_SHARD_BYTES = 16 << 20  # of input; a task holds a few times as much
_MANY_SHARDS = 256
HELD_BYTES = 128 << 20


def shard_count(input_bytes: int) -> int:
    """The number of shards for an input of this size.

    Every chunk sends a block to every shard, so a very large input gets larger shards too.
    """
    small = input_bytes / _SHARD_BYTES
    return max(1, math.ceil(min(small, math.sqrt(_MANY_SHARDS * small))))


class ShardResult(Record):
    """What the task that wrote a shard reports to the driver."""

    shard: ShardInfo | None  # None if no row fell to it
    types: dict[str, str]
    rejected: int
    files: tuple[str, ...]  # that it wrote
    blank: tuple[str, ...] = ()  # the stored columns of content that none of its rows fills
    placeholders: tuple[str, ...] = ()  # groups such as "[deleted]"


@dataclass(frozen=True)
class Sharder:
    """The steps of building one dataset. Engines send it to their tasks."""

    validator: RowValidator
    shards: int
    output: OutputFolder
    tokeniser: int = VERSION
    label_names: dict[str, str] = field(default_factory=dict)
    is_for_scoring: bool = False  # then all rows may lack a part, and they keep their order

    def route_range(self, file_range: FileRange) -> Iterator[ShuffleBlock]:
        """Read part of a file, and give its rows as shuffle blocks."""
        for chunk in read(file_range, self.validator.reads):
            yield from self.route(chunk, file_range)

    def route(self, chunk: Chunk, file_range: FileRange | None) -> Iterator[ShuffleBlock]:
        """Validate a chunk, and give its rows as shuffle blocks, each with its shard."""
        rows, rejected = self.validator(chunk, file_range)
        yield from self._pack("rejected", rejected, rejected["row"].to_numpy())
        yield from self.route_rows(rows)

    def route_rows(self, rows: pa.Table) -> Iterator[ShuffleBlock]:
        """Give validated rows as shuffle blocks."""
        yield from self._pack("rows", rows, rows["key"].to_numpy())
        if self.validator.columns.id:  # equal ids meet in one task, whatever their groups
            ids = rows.select(["item_id"])
            yield from self._pack("ids", ids, hash_bytes(contiguous(ids["item_id"])))

    def _pack(self, role: str, table: pa.Table, keys: Array) -> list[ShuffleBlock]:
        metadata = (table.schema.metadata or {}) | {"role": role}
        return pack(table.replace_schema_metadata(metadata), keys, self.shards)

    def write(self, shard: int, blocks: Iterable[bytes]) -> ShardResult:
        """Write one shard from all of its shuffle blocks, unless an earlier attempt did."""
        name = f"part-{shard:05d}"
        return self.output.run_once(name, ShardResult, lambda: self._write(name, blocks))

    def _write(self, name: str, blocks: Iterable[bytes]) -> ShardResult:
        tables = defaultdict(list)
        for table in map(unpack, _spilling(blocks)):
            tables[table.schema.metadata[b"role"].decode()].append(table)
        if tables["ids"]:
            self._refuse_repeats(_concat(tables["ids"])["item_id"])
        files = [f"rejected/{name}.parquet"] if tables["rejected"] else []
        if files:
            rejected = _concat(tables["rejected"]).replace_schema_metadata()
            rejected = rejected.sort_by([("file", "ascending"), ("row", "ascending")])
            write_parquet(self.output.file(files[0]), rejected)
        result = ShardResult(
            shard=None,
            types=merge_types([types_of(table) for table in tables["rows"]]),
            rejected=sum(map(len, tables["rejected"])),
            files=tuple(files),
        )
        if not tables["rows"]:
            return result
        rows, has_groups = _concat(_alike(tables["rows"])), self.validator.columns.has_groups
        is_filled = {
            n: pc.any(pc.match_substring_regex(rows[n], r"\S")) for n in text_columns(rows)
        }
        by_content = not (has_groups or self.validator.columns.id or self.is_for_scoring)
        info = write_shard(self.output, name, rows, self.tokeniser, by_content)
        found = {
            "shard": info,
            "files": (*files, *info.files),
            "blank": tuple(name for name, value in is_filled.items() if not value.as_py()),
            "placeholders": tuple(spellings.placeholders(rows["group_id"]) if has_groups else ()),
        }
        return result.model_copy(update=found)

    def _refuse_repeats(self, ids: pa.ChunkedArray) -> None:
        counts = pc.value_counts(ids)
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        if len(repeated):
            raise ScaledaError(
                f"Column {self.validator.columns.id!r} must name each row once, but it repeats "
                f"{examples(repeated.to_pylist())}. Drop the copies, or leave out --id."
            )

    def publish(self, results: list[ShardResult]) -> Dataset:
        """Write the manifest, which makes the dataset whole."""
        shards = sorted((r.shard for r in results if r.shard), key=lambda shard: shard.name)
        rejected = sum(result.rejected for result in results)
        if not shards and rejected:
            raise (NoRowsError if self.validator.day else ScaledaError)(
                f"The input has no rows: all {rejected} were rejected; see why without "
                "--on-error skip."
            )
        if not shards:
            raise NoRowsError("The input has no rows.")
        self._check_content([result for result in results if result.shard])
        self.output.publish(
            DatasetManifest(
                fingerprint=fingerprint(self.validator.columns, shards),
                columns=self.validator.columns,
                types=merge_types([result.types for result in results]),
                tokeniser=self.tokeniser,
                vector_length=self.validator.vector_length,
                rejected=rejected,
                shard_count=self.shards,
                shards=tuple(shards),
                label_names=self.label_names,
            ),
            (name for result in results for name in result.files),
        )
        return Dataset.open(self.output.folder)

    def _check_content(self, results: list[ShardResult]) -> None:
        for number, name in enumerate(self.validator.columns.text):
            if not self.is_for_scoring and all(f"text_{number}" in r.blank for r in results):
                raise ScaledaError(f"Column {name!r} is blank in every row. Is it the right one?")
        spellings.warn_of_placeholders({name for r in results for name in r.placeholders})

    def shuffle_locally(self, blocks: Iterable[ShuffleBlock]) -> list[ShardResult]:
        """Write all shards in this process, one to a thread."""
        with spill_file() as file:
            shuffle = LocalShuffle(blocks, file)
            return list(map_in_threads(lambda n: self.write(n, shuffle.read(n)), shuffle.sizes))


def _spilling(blocks: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    """One huge group makes a huge shard. What memory should not hold comes back from the disk."""
    held, ends = 0, [0]
    with spill_file() as file:
        for block in blocks:
            if (held := held + len(block)) <= HELD_BYTES:
                yield block
            else:
                ends.append(ends[-1] + file.write(block))
        if ends[-1]:
            file.flush()
            spilled = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            yield from (spilled[start:end] for start, end in pairwise(ends))


def _alike(tables: list[pa.Table]) -> list[pa.Table]:
    """Among lists of tags, a lone label is a list of one."""
    if not any(pa.types.is_list(table["label"].type) for table in tables):
        return tables
    at = tables[0].column_names.index("label")
    return [t.set_column(at, "label", as_tag_lists(contiguous(t["label"]))) for t in tables]


def _concat(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ScaledaError(f"The input files disagree on the type of a column: {error}") from None
