"""Building a dataset from files, from a table of Spark's catalog or from a table in memory."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice, product
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import contiguous
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.dataset import spellings
from scaleda.dataset.dataset import Dataset, DatasetManifest
from scaleda.dataset.sharding import Sharder, ShardResult, shard_count
from scaleda.dataset.validation import DateFilter, RowValidator, decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inputs.cells import as_labels
from scaleda.inputs.columns import Columns
from scaleda.limits import Limits
from scaleda.readers import columnar, explained, header, read, require, streams
from scaleda.readers.chunk import Chunk, Dialect, FileRange, match_name
from scaleda.readers.files import InputFiles, file_stamp
from scaleda.readers.hugging_face import class_names
from scaleda.readers.in_memory import as_chunk
from scaleda.readers.versioned import above_partitions
from scaleda.records import fingerprint
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.text.tokeniser import VERSION
from scaleda.workflows.catalog import CatalogTable

log = logging.getLogger(__name__)
_NAMED_FILES = 200  # whose encodings the driver looks at
_TEXTUAL = "csv", "tsv", "json", "text"


@dataclass(frozen=True)
class FileTables:
    """Files of rows, and how to read them."""

    paths: Sequence[str]
    columns: Columns
    dialect: Dialect = field(default_factory=Dialect)
    skip_errors: bool = False
    day: DateFilter | None = None

    @cached_property
    def found(self) -> InputFiles:
        """The ranges of files that the paths hold."""
        return InputFiles.at(self.paths, self.dialect, images="image" in self.columns.inputs)

    @cached_property
    def checked_ranges(self) -> list[FileRange]:
        """Those ranges, once the columns are known to be there and any doubts have been shown."""
        ranges, columns = self.found.ranges, self.columns
        if others := self.found.ignored:
            log.warning("Not read, being of another kind: %s.", examples(others))
        self._check_empty_files()
        known = header(ranges[0], columns.required + columns.labels)
        optional = columns.labels + columns.required * (ranges[0].format == "json")
        present = self.present(optional)
        needed = [name for name in columns.required + columns.labels if name not in present]
        require(needed, known, ranges[0].location)
        _name_encodings(ranges)
        _check_first_rows(ranges[0], columns)
        return ranges

    def _check_empty_files(self) -> None:
        """Spark and Hive write them for empty partitions: in a marked folder, or with no ending."""
        for file in (file for file in self.found.empty if "." in file.name):
            folders = above_partitions(file.parent), file.parent
            if not (self.skip_errors or any((each / "_SUCCESS").exists() for each in folders)):
                raise ScaledaError(
                    f"{file} is empty, as if it was not copied whole. Replace it or remove it, or "
                    "pass --on-error skip."
                )
        if names := [file.name for file in self.found.empty]:
            log.warning("Not read, being empty: %s.", examples(names))

    @property
    def size(self) -> int:
        """Roughly the bytes of all files, once they are decompressed."""
        return sum(each.size for each in self.found.ranges)

    def present(self, names: list[str]) -> list[str]:
        """The ones among `names` that are columns of at least one file."""
        absent = set(names)
        for file_range in self.found.ranges:
            if absent:
                known = header(file_range, self.columns.required + names)
                absent = {name for name in absent if not match_name(name, known)}
        return [name for name in names if name not in absent]

    def values(self, column: str) -> Iterator[pa.Array]:
        """One column of all the rows, a chunk at a time."""
        reads = self.columns.replace(keep=(column,))
        chunks = (chunk for each in self.found.ranges for chunk in read(each, reads))
        return (decode_column(c.table[column]) for c in chunks if column in c.table.column_names)

    def fingerprint(self) -> str:
        """A hash of the files' paths, sizes and times of change, and of how they are read."""
        self.columns.check()
        stamps = [(file_range.name, file_range.stamp) for file_range in self.found.ranges]
        choices = self.skip_errors and repr(Limits.current()), repr(self.day)
        return fingerprint(stamps + self._linked_files(), self.columns, self.dialect, *choices)

    def _linked_files(self) -> list[tuple[str, str]]:
        """The stamps of the files that rows name, such as pictures that are given by path."""
        stamps = []
        for kind, (name, *_) in zip(
            self.columns.kinds.values(), self.columns.inputs.values(), strict=True
        ):
            for file_range in (r for r in self.found.ranges if not r.members):
                values = (decode_column(c.table[name]) for c in read(file_range, self.columns))
                files = kind.linked_files(values, file_range.location.parent)
                stamps += [(name, file_stamp(file, file.info())) for file in files]
        return stamps


def shard(
    tables: FileTables | CatalogTable,
    out: Location,
    *,
    engine: str = "local",
    shards: int | None = None,
    least_shards: int = 0,
    vector_length: int = 0,
    tokeniser: int = VERSION,
    is_for_scoring: bool = False,
    overwrite: bool = False,
) -> Dataset:
    """Shard in this process or, as a catalog's table always is, on Spark."""
    tables.columns.check()
    size, length, shuffle = _plan(tables, engine, must_measure=not vector_length)
    validator = RowValidator(
        tables.columns, vector_length or length, tables.skip_errors, tables.day
    )
    shards = shards or shard_count(size)
    if least_shards:  # in a power of two, so that a shard meets few buckets of any group memory
        shards = 1 << (max(shards, least_shards) - 1).bit_length()
    asked = partial(fingerprint, tables.fingerprint(), shards, validator.vector_length)
    if not overwrite and DatasetManifest.is_at(out):  # an earlier release's dataset still serves
        earlier = DatasetManifest.read(out)
        tokeniser = earlier.tokeniser if earlier.request == asked(earlier.tokeniser) else tokeniser
    request = asked(tokeniser)
    with OutputFolder.claim(out, DatasetManifest, request, overwrite) as output:
        if output.is_published:
            return Dataset.open(out)
        sharder = Sharder(
            validator, shards, output, tokeniser, _label_names(tables), is_for_scoring
        )
        dataset = sharder.publish(shuffle(sharder))
    if tables.columns.group:
        spellings.check_groups(contiguous(dataset.shard(0).groups["group_id"]))
    if dataset.manifest.rejected:
        log.warning("Rejected %d rows.", dataset.manifest.rejected)
    return dataset


def shard_table(
    table: Any,
    columns: Columns,
    out: Location,
    vector_length: int = 0,
    is_for_scoring: bool = False,
) -> Dataset:
    """Shard a table in memory into a new folder."""
    columns.check()
    whole = as_chunk(table, columns)
    shards = shard_count(whole.table.nbytes)
    size = max(1, len(whole.rows) // shards)
    chunks = [
        Chunk(whole.table[i : i + size], whole.rows[i : i + size])
        for i in range(0, len(whole.rows), size)
    ]
    validator = RowValidator(columns, vector_length or _vector_length(chunks, columns))
    names = _names_in(table.schema, columns) if isinstance(table, pa.Table) else {}
    output = OutputFolder(out, "memory", is_published=False)
    sharder = Sharder(validator, shards, output, label_names=names, is_for_scoring=is_for_scoring)
    return sharder.publish(
        sharder.shuffle_locally(p for chunk in chunks for p in sharder.route(chunk, None))
    )


def shard_sample(
    tables: FileTables,
    out: Location,
    rows: int,
    vector_length: int,
    tokeniser: int,
    most_bytes: float,
) -> tuple[Dataset, int]:
    """Shard so many rows at random, for scoring, and count those that they were drawn from.

    The input's ranges are read in a random order, until they have given `most_bytes`.
    """
    validator = RowValidator(tables.columns, vector_length, tables.skip_errors, tables.day)
    kept, ranks, size, total = list[pa.Table](), np.zeros(0, np.uint64), 0, 0
    ranges = sorted(
        tables.checked_ranges, key=lambda r: fingerprint(r.name, r.row_groups, r.members)
    )
    for each, chunk in ((r, chunk) for r in ranges for chunk in read(r, validator.reads)):
        new, _ = validator(chunk, each)
        ranks = np.append(ranks, splitmix64(hash_bytes(contiguous(new["item_id"])), 1))
        lowest = np.sort(np.argsort(ranks)[:rows])
        both = pa.concat_tables([*kept, new], promote_options="permissive")
        kept, ranks, total = [both.take(lowest)], ranks[lowest], total + len(new)
        if (size := size + new.nbytes) > most_bytes:
            break
    output = OutputFolder(out, "sample", is_published=False)
    sharder = Sharder(validator, 1, output, tokeniser, is_for_scoring=True)
    blocks = (block for table in kept for block in sharder.route_rows(table))
    return sharder.publish(sharder.shuffle_locally(blocks)), total


def _plan(
    tables: FileTables | CatalogTable, engine: str, must_measure: bool
) -> tuple[int, int, Callable[[Sharder], list[ShardResult]]]:
    """The input's bytes and vector length, and how to shuffle it. Fails before an engine starts."""
    if isinstance(tables, CatalogTable):
        rows = tables.rows()
        return *rows.measure(tables.columns), rows.shuffle
    ranges, columns = tables.checked_ranges, tables.columns
    chunks = (chunk for file_range in ranges for chunk in read(file_range, columns))
    length = _vector_length(chunks, columns) if must_measure else 0
    return tables.size, length, lambda sharder: _engine(engine)(sharder, ranges)


def _name_encodings(ranges: list[FileRange]) -> None:
    found = defaultdict(list)
    guessed = (each for each in ranges if each.format in _TEXTUAL and not each.dialect.encoding)
    files = ((each, member) for each in guessed for member in each.members or [""])
    for each, member in islice(files, _NAMED_FILES):
        with explained(each), suppress(UnicodeError):  # the reader says which file is no text
            file = each.location / member if member else each.location
            found[streams.encoding_of(file, None)].append(member or each.name)
    for encoding in sorted(found.keys() - {"utf-8", "utf-8-sig"}):
        names = examples(found[encoding])
        log.warning("Reading %s as %s. If that is wrong, give --encoding.", names, encoding)


def _check_first_rows(first: FileRange, columns: Columns) -> None:
    if first.format in ("csv", "tsv", "xlsx") and columns.labels and not first.dialect.skip_rows:
        for chunk, name in product(islice(read(first, columns), 1), columns.labels):
            if name in chunk.table.column_names:
                labels = as_labels(decode_column(chunk.table[name]), name)
                spellings.check_first_rows(labels, name, first.name)


def _label_names(tables: FileTables | CatalogTable) -> dict[str, str]:
    first = None if isinstance(tables, CatalogTable) else tables.found.ranges[0]
    is_typed = first and first.format in ("parquet", "arrow")
    return _names_in(columnar.schema(first), tables.columns) if first and is_typed else {}


def _names_in(schema: pa.Schema, columns: Columns) -> dict[str, str]:
    return class_names(schema, columns.label) or class_names(schema, columns.item_label)


def _vector_length(chunks: Iterable[Chunk], columns: Columns) -> int:
    if not columns.vector_input:
        return 0
    (name, *others), kind = columns.vector_input
    for chunk in islice(chunks, 100):
        if length := kind.vector_length(decode_column(chunk.table[name]), name):
            return length * (1 + len(others))
    raise ScaledaError(f"Column {name!r} holds no vector in the first rows.")


def _engine(name: str) -> Callable[[Sharder, list[FileRange]], list[ShardResult]]:
    if name == "spark":
        from scaleda.integrations.spark.shuffle import shard_ranges

        return shard_ranges
    return lambda sharder, ranges: sharder.shuffle_locally(
        block for file_range in ranges for block in sharder.route_range(file_range)
    )
