"""The user's rows in scaleda's own columns, with those that cannot be used set apart."""

import json
from dataclasses import dataclass, field, replace
from datetime import date
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.data import cells
from scaleda.data.columns import Columns
from scaleda.data.hashing import hash_bytes, mix
from scaleda.data.pictures import as_images
from scaleda.data.ragged import Array, counting_order, inverse, offsets_of, single
from scaleda.data.readers.chunk import Chunk, Split
from scaleda.data.storage import Location
from scaleda.errors import ScaledaError
from scaleda.limits import Limits

KEEP = "keep:"  # before the names of the user's own columns
REJECTED = pa.schema(
    {"file": pa.string(), "row": pa.int64(), "item_id": pa.string(), "reason": pa.string()}
)


@dataclass(frozen=True)
class Day:
    """Chooses the rows whose `column` falls on a date."""

    column: str
    date: date

    def choose(self, chunk: Chunk) -> Chunk:
        dates = cells.as_dates(_decoded(chunk.table[self.column]), self.column)
        reason = f"{self.column!r} is not a date that starts as YYYY-MM-DD"
        undated = dict.fromkeys(chunk.rows[cells.mask(dates.is_null())].tolist(), reason)
        chosen = cells.mask(pc.equal(dates, str(self.date)))
        table, rows = chunk.table.filter(chosen), chunk.rows[chosen]
        return replace(chunk, table=table, rows=rows, broken=chunk.broken | undated)


@dataclass(frozen=True)
class Conformer:
    """Turns chunks into rows of `item_id`, `group_id`, `key`, labels, content and kept columns."""

    columns: Columns
    vector_length: int = 0
    skip_errors: bool = False
    day: Day | None = None
    limits: Limits = field(default_factory=Limits.current)

    def __post_init__(self) -> None:
        if self.vector_length > self.limits.vector_length:
            raise ScaledaError(
                f"Column {self.columns.vector!r} holds vectors of {self.vector_length:,} numbers, "
                f"more than {self.limits.state('vector_length')}."
            )

    @property
    def reads(self) -> Columns:
        extra = (self.day.column,) if self.day else ()
        return self.columns.replace(keep=self.columns.keep + extra)

    def __call__(self, chunk: Chunk, split: Split | None = None) -> tuple[pa.Table, pa.Table]:
        """The usable rows and the rejected ones. A table in memory has no `split`."""
        chunk = self.day.choose(chunk) if self.day else chunk
        given = {name: _decoded(chunk.table[name]) for name in chunk.table.column_names}
        ids, id_faults, id_types = self._ids(given, chunk, split)
        content, content_faults = self._content(given, split)
        labels, label_types = self._labels(given, len(chunk.rows))
        named = self.columns.group or self.columns.id
        hashes = map(hash_bytes, [ids["group_id"]] if named else content.values())
        key = reduce(mix, hashes).view(np.int64)
        kept = {KEEP + name: given[name] for name in self.columns.keep}
        rows = pa.table(
            ids | {"key": key} | labels | content | kept,
            metadata={"types": json.dumps(id_types | label_types)},
        )
        return self._sift(rows, id_faults | content_faults, chunk, split)

    def _ids(
        self, given: dict[str, pa.Array], chunk: Chunk, split: Split | None
    ) -> tuple[dict[str, pa.Array], cells.Faults, dict[str, str]]:
        item = pa.array(chunk.rows)
        if split and not self.columns.id:
            files, numbers = split.origins(chunk.rows)
            item = pc.binary_join_element_wise(files, pc.cast(numbers, pa.string()), ":")
        item = given[self.columns.id] if self.columns.id else item
        group = given[self.columns.group] if self.columns.group else item
        ids, faults, types = {}, {}, {}
        for name, values, column in (
            ("item_id", item, self.columns.id),
            ("group_id", group, self.columns.group or self.columns.id),
        ):
            ids[name] = cells.as_ids(values, column) if column else values.cast(pa.string())
            faults[f"{column!r} is empty"] = cells.mask(ids[name].is_null())
            types[name] = cells.type_name(values)
        return ids, faults, types

    def _content(
        self, given: dict[str, pa.Array], split: Split | None
    ) -> tuple[dict[str, pa.Array], cells.Faults]:
        if name := self.columns.vector:
            vectors, faults = cells.as_vectors(given[name], name, self.vector_length)
            return {"vector": vectors}, faults
        if name := self.columns.image:
            folder = split.location.parent if split else Location.of(".")
            images, faults = as_images(given[name], name, folder, self.limits)
            return {"image": images}, faults
        texts = [cells.as_text(given[name], name) for name in self.columns.text]
        sizes = sum(pc.binary_length(text).fill_null(0).to_numpy() for text in texts)
        reason = f"the text has more bytes than {self.limits.state('row_bytes')}"
        faults = {reason: np.greater(sizes, self.limits.row_bytes)} if texts else {}
        return {f"text_{i}": text for i, text in enumerate(texts)}, faults

    def _labels(
        self, given: dict[str, pa.Array], rows: int
    ) -> tuple[dict[str, pa.Array], dict[str, str]]:
        labels, types = dict.fromkeys(("label", "item_label"), pa.nulls(rows)), {}
        for name, column in (
            ("label", self.columns.label),
            ("item_label", self.columns.item_label),
        ):
            if column in given and given[column].null_count < rows:
                values = given[column]
                if name == "label" and self.columns.label_separator:
                    values = cells.split_tags(values, column, self.columns.label_separator)
                labels[name], types[name] = cells.as_labels(values, column), cells.type_name(values)
        return labels, types

    def _sift(
        self, rows: pa.Table, faults: cells.Faults, chunk: Chunk, split: Split | None
    ) -> tuple[pa.Table, pa.Table]:
        bad = np.flatnonzero(np.any(list(faults.values()), 0))
        if not (len(bad) or chunk.broken):
            return rows, REJECTED.empty_table()
        found = np.select([holds[bad] for holds in faults.values()], list(faults), default="")
        reasons = [*chunk.broken.values(), *found.tolist()]
        numbers = np.array([*chunk.broken, *chunk.rows[bad]], np.int64)
        if not self.skip_errors:
            row, reason = int(numbers.min()), reasons[numbers.argmin()]
            if split is None:
                raise ScaledaError(f"Row {row} of the table: {reason}.")
            raise ScaledaError(
                f"{split.location}, {chunk.place(row)}: {reason}. Mend it, or pass --on-error skip."
            )
        files, numbers = split.origins(numbers) if split else (pa.nulls(len(numbers)), numbers)
        ids = [None] * len(chunk.broken) + rows["item_id"].take(bad).to_pylist()
        rejected = pa.table([files, numbers, ids, reasons], REJECTED.names).cast(REJECTED)
        return rows.take(np.delete(np.arange(len(rows)), bad)), rejected


def _decoded(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        kind = column.type.value_type
        if kind == pa.string_view():  # Polars' categories, which Arrow cannot decode as they are
            kind = pa.large_string()
            column = column.cast(pa.dictionary(column.type.index_type, kind))
        column = column.cast(kind)
    if column.type == pa.struct([]):  # JSON's {}, which Parquet cannot hold
        return pa.nulls(len(column))
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return single(column.cast(plain.get(column.type, column.type)))


def types_of(rows: pa.Table) -> dict[str, str]:
    """The types in which the ids and labels of these rows came."""
    types: dict[str, str] = json.loads(rows.schema.metadata[b"types"])
    return types


def merge_types(parts: list[dict[str, str]]) -> dict[str, str]:
    """The type that holds every part's values unchanged, column by column."""
    merged = {}
    for name in sorted({name for part in parts for name in part}):
        kinds = {part[name] for part in parts if name in part}
        if len(kinds) > 1 and all(kind.startswith("int") for kind in kinds):
            kinds = {"int64"}
        as_text = cells.TAGS * any(map(cells.is_tags, kinds)) + "string"
        merged[name] = kinds.pop() if len(kinds) == 1 else as_text
    return merged


def group_order(rows: pa.Table) -> tuple[Array, Array]:
    """The order that sorts rows by group and then id, and the size of each group in that order."""
    groups = single(rows["group_id"]).dictionary_encode()
    rank = inverse(_natural_order(groups.dictionary))[groups.indices.to_numpy()]
    sizes = np.bincount(rank)
    by_id = (
        np.arange(len(rows)) if len(sizes) == len(rows) else _natural_order(single(rows["item_id"]))
    )
    return by_id[counting_order(rank[by_id], offsets_of(sizes))], sizes


def _natural_order(ids: pa.Array) -> Array:
    """Sort by text, but a number at the end by its value, whether the ids came as text or not."""
    lengths = pc.binary_length(ids).to_numpy()
    if pc.all(pc.ascii_is_decimal(ids)).as_py() and lengths.max() < 20:
        numbers = ids.cast(pa.uint64()).to_numpy()
        return np.lexsort((numbers, lengths.astype(np.int8)))
    keys = pa.table([pc.utf8_rtrim(ids, "0123456789"), lengths, ids], ["stem", "length", "id"])
    return np.asarray(
        pc.sort_indices(keys, [(n, "ascending") for n in keys.column_names]), np.int64
    )
