"""Tables to a dataset."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from scaleda.data import cells, tokeniser
from scaleda.data.columns import Columns
from scaleda.data.dataset import Dataset, DatasetManifest
from scaleda.data.publishing import Output
from scaleda.data.ragged import single
from scaleda.data.readers import header, read, require
from scaleda.data.readers.chunk import Chunk, Split, match_name
from scaleda.data.readers.inputs import find_splits
from scaleda.data.rows import Conformer
from scaleda.data.sharding import Receipt, Sharder, shard_count
from scaleda.data.storage import Location
from scaleda.errors import ScaledaError
from scaleda.records import fingerprint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tables:
    """Files of rows, and how to read them."""

    paths: Sequence[str]
    columns: Columns
    encoding: str | None = None
    skip_errors: bool = False

    def splits(self) -> list[Split]:
        return find_splits(self.paths, self.encoding)

    def has_column(self, name: str) -> bool:
        wanted = [*self.columns.required, name]
        return any(match_name(name, header(split, wanted)) for split in self.splits())

    def fingerprint(self) -> str:
        stamps = [(split.name, split.stamp) for split in self.splits()]
        return fingerprint(stamps, self.columns, self.encoding, self.skip_errors)


def shard(
    tables: Tables,
    out: Location,
    *,
    engine: str = "local",
    shards: int | None = None,
    least_shards: int = 1,
    vector_length: int = 0,
    overwrite: bool = False,
) -> Dataset:
    """Shard files, in this process or on Spark. Vectors are held to the commonest length."""
    splits, columns = tables.splits(), tables.columns
    _check_columns(tables, splits[0])
    if columns.vector and not vector_length:
        vector_length = common_length((c for s in splits for c in read(s, columns)), columns.vector)
    shards = shards or max(least_shards, shard_count(sum(split.size for split in splits)))
    request = fingerprint(tables.fingerprint(), shards, vector_length, tokeniser.VERSION)
    output = Output.claim(out, DatasetManifest, request, overwrite)
    if output.is_published:
        return Dataset.open(out)
    sharder = Sharder(Conformer(columns, vector_length, tables.skip_errors), shards, output)
    dataset = sharder.publish(_engine(engine)(sharder, splits))
    if dataset.manifest.rejected:
        log.warning("Rejected %d rows, which are listed with the reason.", dataset.manifest.rejected)
    return dataset


def _check_columns(tables: Tables, first: Split) -> None:
    """Fail before an engine starts."""
    columns = tables.columns
    check_parts(columns)
    known = header(first, columns.required + columns.labels)
    absent = [name for name in columns.labels if not tables.has_column(name)]
    require(columns.required + absent, known, first.location)


def check_parts(columns: Columns) -> None:
    if columns.kind == "document" and columns.item_label:
        raise ScaledaError(
            "Without --group each text is a document, whose items are its words. "
            "Give its label with --label, not --item-label."
        )


def common_length(chunks: Iterable[Chunk], column: str) -> int:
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
