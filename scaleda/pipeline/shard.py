"""Tables to a dataset."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from scaleda.data import cells, spellings, tokeniser
from scaleda.data.columns import Columns
from scaleda.data.dataset import Dataset, DatasetManifest
from scaleda.data.memory import as_chunk
from scaleda.data.publishing import Output
from scaleda.data.ragged import single
from scaleda.data.readers import header, read, require
from scaleda.data.readers.chunk import Chunk, Dialect, Split, match_name
from scaleda.data.readers.inputs import Found
from scaleda.data.rows import Conformer, Day
from scaleda.data.sharding import Receipt, Sharder, shard_count
from scaleda.data.storage import Location
from scaleda.errors import ScaledaError, examples
from scaleda.limits import Limits
from scaleda.pipeline.catalog import CatalogTable
from scaleda.records import fingerprint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tables:
    """Files of rows, and how to read them."""

    paths: Sequence[str]
    columns: Columns
    dialect: Dialect = field(default_factory=Dialect)
    skip_errors: bool = False
    day: Day | None = None

    @cached_property
    def found(self) -> Found:
        return Found.at(self.paths, self.dialect, images=bool(self.columns.image))

    def present(self, names: list[str]) -> list[str]:
        """Those of `names` that at least one file has."""
        absent = set(names)
        for split in self.found.splits:
            if absent:
                known = header(split, self.columns.required + names)
                absent = {name for name in absent if not match_name(name, known)}
        return [name for name in names if name not in absent]

    def fingerprint(self) -> str:
        stamps = [(split.name, split.stamp) for split in self.found.splits]
        choices = self.skip_errors and repr(Limits.current()), repr(self.day)
        return fingerprint(stamps, self.columns, self.dialect, *choices)


def shard(
    tables: Tables | CatalogTable,
    out: Location,
    *,
    engine: str = "local",
    shards: int | None = None,
    least_shards: int = 0,
    vector_length: int = 0,
    overwrite: bool = False,
) -> Dataset:
    """Shard in this process or, as a catalog's table always is, on Spark."""
    tables.columns.check()
    size, length, shuffle = _plan(tables, engine, must_measure=not vector_length)
    conformer = Conformer(tables.columns, vector_length or length, tables.skip_errors, tables.day)
    shards = shards or shard_count(size)
    if least_shards:  # in a power of two, so that a shard meets few buckets of any group memory
        shards = 1 << (max(shards, least_shards) - 1).bit_length()
    request = fingerprint(tables.fingerprint(), shards, conformer.vector_length, tokeniser.VERSION)
    output = Output.claim(out, DatasetManifest, request, overwrite)
    if output.is_published:
        return Dataset.open(out)
    sharder = Sharder(conformer, shards, output)
    dataset = sharder.publish(shuffle(sharder))
    if tables.columns.group:
        spellings.check_groups(single(dataset.shard(0).groups["group_id"]))
    if dataset.manifest.rejected:
        log.warning("Rejected %d rows.", dataset.manifest.rejected)
    return dataset


def shard_table(table: Any, columns: Columns, out: Location, vector_length: int = 0) -> Dataset:
    """Shard a table in memory into a new folder."""
    columns.check()
    whole = as_chunk(table, columns)
    shards = shard_count(whole.table.nbytes)
    size = max(1, len(whole.rows) // shards)
    chunks = [
        Chunk(whole.table[i : i + size], whole.rows[i : i + size])
        for i in range(0, len(whole.rows), size)
    ]
    if columns.vector and not vector_length:
        vector_length = _common_length(chunks, columns.vector)
    output = Output.claim(out, DatasetManifest, "memory", overwrite=False)
    sharder = Sharder(Conformer(columns, vector_length), shards, output)
    return sharder.publish(
        sharder.shuffle_here(p for chunk in chunks for p in sharder.route(chunk, None))
    )


def _plan(
    tables: Tables | CatalogTable, engine: str, must_measure: bool
) -> tuple[int, int, Callable[[Sharder], list[Receipt]]]:
    """The input's bytes and vector length, and how to shuffle it. Fails before an engine starts."""
    if isinstance(tables, CatalogTable):
        rows = tables.rows()
        return *rows.measure(tables.columns.vector), rows.shuffle
    splits, columns = tables.found.splits, tables.columns
    if others := tables.found.passed_over:
        log.warning("Not read, being of another kind: %s.", examples(others))
    known = header(splits[0], columns.required + columns.labels)
    absent = sorted(set(columns.labels) - set(tables.present(columns.labels)))
    require(columns.required + absent, known, splits[0].location)
    chunks = (chunk for split in splits for chunk in read(split, columns))
    length = _common_length(chunks, columns.vector) if columns.vector and must_measure else 0
    return sum(s.size for s in splits), length, lambda sharder: _engine(engine)(sharder, splits)


def _common_length(chunks: Iterable[Chunk], column: str) -> int:
    for chunk in islice(chunks, 100):
        if length := cells.vector_length(single(chunk.table[column]), column):
            return length
    raise ScaledaError(f"Column {column!r} holds no vector in the first rows.")


def _engine(name: str) -> Callable[[Sharder, list[Split]], list[Receipt]]:
    if name == "spark":
        from scaleda.engines.spark import shard_splits

        return shard_splits
    return lambda sharder, splits: sharder.shuffle_here(
        parcel for split in splits for parcel in sharder.route_split(split)
    )
