"""Converting the user's rows to scaleda's own columns, and rejecting those that cannot be used."""

import json
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.hashing import hash_rows
from scaleda.errors import ScaledaError
from scaleda.inputs import cells, input_kind
from scaleda.inputs.base import ReadContext, RowErrors
from scaleda.inputs.columns import Columns
from scaleda.inputs.date_formats import ISO
from scaleda.inputs.dates import as_dates, as_positions, date_format
from scaleda.inputs.python_values import as_stored
from scaleda.limits import Limits
from scaleda.readers.chunk import Chunk, FileRange
from scaleda.text.passages import find_passages

KEEP = "keep:"  # before the names of the user's own columns
EMBEDDING = "embedding:"  # before the name of a kind of input, once a row has been embedded
SOFT_TARGETS = "soft_targets"  # the column of logits that a model is to learn for each row
COPIES = "copies"  # the column of the number of rows that each stands for, once copies are known
IS_JUDGED = "is_judged"  # and that of whether the figures of validation may rest on it
IS_SEEN = "is_seen"  # and that of whether a model has learned from it
ORDER, WEIGHT, SPAN = "order", "weight", ("start", "end")  # the last, of a passage in its text
PARENT, ONLY_PARENT = "parent", "parent:"  # the second starts a label that was left blank
_ABOUT = (
    PARENT,
    ORDER,
    WEIGHT,
    *SPAN,
    SOFT_TARGETS,
    IS_SEEN,
    COPIES,
    IS_JUDGED,
    "item_id",
    "group_id",
    "key",
    "label",
    "item_label",
)
REJECTED = pa.schema(
    {"file": pa.string(), "row": pa.int64(), "item_id": pa.string(), "reason": pa.string()}
)


@dataclass(frozen=True)
class DateFilter:
    """Chooses the rows whose `column` falls on a date from `first` to `last`."""

    column: str
    first: date
    last: date
    form: str | None = None  # without one, each chunk must show its own

    def apply(self, chunk: Chunk) -> Chunk:
        """The chunk's rows of those dates. Those that have no date are marked as broken."""
        values = decode_column(chunk.table[self.column])
        dates = as_dates(
            values, self.column, self.form or date_format([values], self.column) or ISO
        )
        reason = f"{self.column!r} is not a date such as 2026-01-31 or 2026-01-31T23:30+01:00"
        undated = dict.fromkeys(chunk.rows[to_mask(dates.is_null())].tolist(), reason)
        chosen = to_mask(
            pc.and_(pc.greater_equal(dates, self.first), pc.less_equal(dates, self.last))
        )
        table, rows = chunk.table.filter(chosen), chunk.rows[chosen]
        return replace(chunk, table=table, rows=rows, broken=chunk.broken | undated)


@dataclass(frozen=True)
class RowValidator:
    """Turns chunks into rows of `item_id`, `group_id`, `key`, labels, content and kept columns."""

    columns: Columns
    vector_length: int = 0
    skip_errors: bool = False
    day: DateFilter | None = None
    limits: Limits = field(default_factory=Limits.current)

    def __post_init__(self) -> None:
        if (vector := self.columns.vector_input) and self.vector_length > self.limits.vector_length:
            raise ScaledaError(
                f"Column {vector[0][0]!r} holds vectors of {self.vector_length:,} "
                f"numbers, more than {self.limits.describe('vector_length')}."
            )

    @property
    def reads(self) -> Columns:
        """The columns that a reader must fetch, which include that of any date filter."""
        extra = (self.day.column,) if self.day else ()
        return self.columns.replace(keep=self.columns.keep + extra)

    def __call__(
        self, chunk: Chunk, file_range: FileRange | None = None
    ) -> tuple[pa.Table, pa.Table]:
        """The usable rows and the rejected ones. A table in memory has no `file_range`."""
        chunk = self.day.apply(chunk) if self.day else chunk
        given = {name: decode_column(chunk.table[name]) for name in chunk.table.column_names}
        ids, id_faults, id_types = self._ids(given, chunk, file_range)
        folder = file_range.location.parent if file_range else None
        context = ReadContext(self.vector_length, folder, self.limits, len(self.columns.inputs) > 1)
        content, content_faults = dict[str, pa.Array](), RowErrors()
        for kind, names in self.columns.inputs.items():
            stored, faults = input_kind(kind).convert(
                [(name, given[name]) for name in names], context
            )
            content, content_faults = content | stored, content_faults | faults
        labels, label_types = self._labels(given, len(chunk.rows))
        if self.columns.group and self.columns.missing:
            ids, id_faults, id_types = self._separate_unknown_groups(
                ids, id_faults, id_types, content
            )
        named = self.columns.group or self.columns.id
        key = hash_rows([ids["group_id"]] if named else content.values()).view(np.int64)
        kept = {KEEP + name: as_stored(given[name]) for name in self.columns.keep}
        numbers, number_faults = self._numbers(given)
        rows = pa.table(
            ids | {"key": key} | labels | numbers | content | kept,
            metadata={"types": json.dumps(id_types | label_types)},
        )
        faults = id_faults | content_faults | number_faults
        rows, rejected = self._reject(rows, faults, chunk, file_range)
        return _as_passages(rows, self.columns.split) if self.columns.split else rows, rejected

    def _numbers(self, given: dict[str, pa.Array]) -> tuple[dict[str, Array], RowErrors]:
        """Each row's order and weight, as far as those are named."""
        numbers, faults = {}, RowErrors()
        if name := self.columns.order:
            numbers[ORDER] = as_positions(given[name], name, self.columns.date_format)
            reason = f"{name!r} is neither a number nor a time such as 2026-01-31 23:30:00"
            faults[reason] = np.isnan(numbers[ORDER])
        if name := self.columns.weight:
            weights = cells.as_numbers(cells.as_labels(given[name], name).fill_null("1"))
            numbers[WEIGHT] = weights.astype(np.float32)
            faults[f"{name!r} is not a weight from 0 up"] = ~(weights >= 0)
        return numbers, faults

    def _ids(
        self, given: dict[str, pa.Array], chunk: Chunk, file_range: FileRange | None
    ) -> tuple[dict[str, pa.Array], RowErrors, dict[str, str]]:
        item = pa.array(chunk.rows)
        if file_range and not self.columns.id:
            files, numbers = file_range.origins(chunk.rows)
            item = pc.binary_join_element_wise(files, pc.cast(numbers, pa.string()), ":")
        item = given[self.columns.id] if self.columns.id else item
        group = given[self.columns.group] if self.columns.group else item
        own, shared = self.columns.id, self.columns.group
        item_ids = cells.as_ids(item, own) if own else item.cast(pa.string())
        ids = {"item_id": item_ids, "group_id": cells.as_ids(group, shared) if shared else item_ids}
        faults = {
            f"{column!r} is empty": to_mask(values.is_null())
            for column, values in zip((own, shared), ids.values(), strict=True)
            if values.null_count
        }
        return ids, faults, {"item_id": cells.type_name(item), "group_id": cells.type_name(group)}

    def _separate_unknown_groups(
        self,
        ids: dict[str, pa.Array],
        faults: RowErrors,
        types: dict[str, str],
        content: dict[str, pa.Array],
    ) -> tuple[dict[str, pa.Array], RowErrors, dict[str, str]]:
        """A row whose group is unknown gets a group of its own, called `GROUP:ITEM`."""
        groups, items = pc.utf8_trim_whitespace(ids["group_id"].fill_null("")), ids["item_id"]
        if not (is_unknown := to_mask(pc.is_in(groups, pa.array(self.columns.missing)))).any():
            return ids, faults, types
        parts = [groups, items]
        if not self.columns.id:  # another night's file may have the same name and row numbers
            hashes = hash_rows(content.values()) >> np.uint64(40)
            parts.append(pa.array(hashes).cast(pa.string()))
        own = pc.if_else(is_unknown, pc.binary_join_element_wise(*parts, ":"), ids["group_id"])
        faults = faults | {f"{self.columns.group!r} is empty": to_mask(own.is_null())}
        return ids | {"group_id": own}, faults, types | {"group_id": "string"}

    def _labels(
        self, given: dict[str, pa.Array], rows: int
    ) -> tuple[dict[str, pa.Array], dict[str, str]]:
        labels, types = dict.fromkeys(("label", "item_label"), pa.nulls(rows)), {}
        for name, column in (
            ("label", self.columns.label),
            ("item_label", self.columns.item_label),
        ):
            if column in given and given[column].null_count < rows:
                values = cells.without_missing(given[column], column, self.columns.missing)
                if name == "label" and self.columns.label_separator:
                    values = cells.split_tags(values, column, self.columns.label_separator)
                labels[name], types[name] = cells.as_labels(values, column), cells.type_name(values)
        return self._with_parents(given, labels, types)

    def _with_parents(
        self, given: dict[str, pa.Array], labels: dict[str, pa.Array], types: dict[str, str]
    ) -> tuple[dict[str, pa.Array], dict[str, str]]:
        """A row that has a parent, and no label of its own, gets that parent as its label."""
        if not (column := self.columns.parent):
            return labels, types
        known = cells.without_missing(given[column], column, self.columns.missing)
        parents = cells.as_labels(known, column)
        name = "item_label" if self.columns.item_label else "label"
        if any(cells.is_list(each.type) for each in (labels[name], parents)):
            raise ScaledaError("--parent needs one class and one parent in a row, not lists.")
        if self.columns.item_label or not self.columns.group:
            marked = pc.utf8_replace_slice(parents, 0, 0, ONLY_PARENT)
            labels = labels | {name: pc.coalesce(labels[name].cast(pa.string()), marked)}
        return labels | {PARENT: parents}, types

    def _reject(
        self, rows: pa.Table, faults: RowErrors, chunk: Chunk, file_range: FileRange | None
    ) -> tuple[pa.Table, pa.Table]:
        bad = reduce(np.logical_or, faults.values(), np.zeros(len(rows), bool)).nonzero()[0]
        if not (len(bad) or chunk.broken):
            return rows, _none_rejected()
        found = np.full(len(bad), "", object)
        for reason, holds in reversed(faults.items()):  # a row's first fault is named
            found[holds[bad]] = reason
        reasons = [*chunk.broken.values(), *found.tolist()]
        numbers = np.array([*chunk.broken, *chunk.rows[bad]], np.int64)
        if not self.skip_errors:
            row, reason = int(numbers.min()), reasons[numbers.argmin()]
            if file_range is None:
                raise ScaledaError(f"Row {row} of the table: {reason}.")
            place = f"{file_range.location}, {chunk.place(row)}"
            raise ScaledaError(f"{place}: {reason}. Mend it, or pass --on-error skip.")
        files, numbers = (
            file_range.origins(numbers) if file_range else (pa.nulls(len(numbers)), numbers)
        )
        ids = [None] * len(chunk.broken) + rows["item_id"].take(bad).to_pylist()
        rejected = pa.table([files, numbers, ids, reasons], REJECTED.names).cast(REJECTED)
        return rows.take(np.delete(np.arange(len(rows)), bad)), rejected


def _as_passages(rows: pa.Table, unit: str) -> pa.Table:
    """A row for each passage, which is called `ID:NUMBER` and has its row's id as its group."""
    spans, texts = find_passages(contiguous(rows["text_0"]), unit)
    owners = spans[:, 0]
    numbers, rows = (
        np.arange(len(owners)) - owners.searchsorted(owners),
        rows.drop_columns("text_0").take(owners),
    )
    ids = pc.binary_join_element_wise(rows["item_id"], pa.array(numbers).cast(pa.string()), ":")
    types = json.loads(rows.schema.metadata[b"types"]) | {"item_id": "string"}
    own = {"item_id": ids, ORDER: numbers.astype(float), "text_0": texts}
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | own
    return pa.table(
        columns | dict(zip(SPAN, spans.T[1:], strict=True)), metadata={"types": json.dumps(types)}
    )


@cache
def _none_rejected() -> pa.Table:
    return REJECTED.empty_table()


def content_columns(rows: pa.Table) -> list[str]:
    """The names of the validated rows' columns that hold their input, such as `text_0`."""
    derived = KEEP, "words_", EMBEDDING
    return [name for name in rows.column_names if not (name in _ABOUT or name.startswith(derived))]


def decode_column(column: pa.ChunkedArray) -> pa.Array:
    """A column in one piece and in a plain type, with any dictionary encoding undone."""
    if pa.types.is_dictionary(column.type):
        kind = column.type.value_type
        if kind == pa.string_view():  # Polars' categories, which Arrow cannot decode as they are
            kind = pa.large_string()
            column = column.cast(pa.dictionary(column.type.index_type, kind))
        column = column.cast(kind)
    if column.type == pa.struct([]):  # JSON's {}, which Parquet cannot hold
        return pa.nulls(len(column))
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    elif pa.types.is_binary_view(column.type):
        column = column.cast(pa.large_binary())
    return contiguous(column)


def copy_counts(rows: pa.Table) -> Array:
    """How many rows each of these stands for: itself, and any copies that were found."""
    counts = rows[COPIES].to_numpy() if COPIES in rows.column_names else np.ones(len(rows))
    return np.asarray(counts, np.float32)
