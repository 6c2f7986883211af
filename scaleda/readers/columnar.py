"""Parquet and Arrow files, and tables in memory."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scaleda.readers.chunk import Chunk, FileRange, match_name
from scaleda.readers.hugging_face import class_names, without_unlabelled

_STREAMING = {"buffer_size": 4 << 20, "pre_buffer": False}  # or a row group is fetched whole


def leaf_names(schema: pa.Schema) -> list[str]:
    """Every column, and every field of a struct as `column.field`."""
    names, fields = [], list(schema)
    for field in fields:
        names.append(field.name)
        if pa.types.is_struct(field.type):
            fields.extend(field.flatten())
    return names


def select(table: pa.Table, wanted: list[str]) -> pa.Table:
    """The wanted columns that `table` has, under the wanted names."""
    known = leaf_names(table.schema)
    found = {name: actual for name in wanted if (actual := match_name(name, known))}
    return pa.table({name: _column(table, actual) for name, actual in found.items()})


def _column(table: pa.Table, name: str) -> pa.ChunkedArray:
    if name in table.column_names:
        values = table.column(table.column_names.index(name))
        return without_unlabelled(values) if class_names(table.schema, name) else values
    column, *path = name.split(".")
    return pc.struct_field(table[column], path)


def header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """The column names of a Parquet or Arrow file."""
    return leaf_names(schema(file_range))


def schema(file_range: FileRange) -> pa.Schema:
    """The schema of a Parquet or Arrow file."""
    with file_range.location.open() as file:
        is_parquet = file_range.format == "parquet"
        return pq.ParquetFile(file).schema_arrow if is_parquet else _arrow_batches(file)[0]


def read(file_range: FileRange, wanted: list[str]) -> Iterator[Chunk]:
    """The wanted columns of a Parquet or Arrow file, in chunks."""
    with file_range.location.open() as file:
        if file_range.format == "parquet":
            row, batches = _parquet_batches(pq.ParquetFile(file, **_STREAMING), file_range, wanted)
        else:
            whole = _arrow_batches(file)[1]
            row, batches = 0, (p for each in whole for p in _pieces(each, file_range.chunk_bytes))
        for batch in batches:
            yield Chunk(select(pa.table(batch), wanted), np.arange(row, row + len(batch)))
            row += len(batch)


def _arrow_batches(file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Of an IPC file, or of a stream, as Hugging Face's data sets are saved."""
    if file.read_at(min(6, file.size()), 0) == b"ARROW1":
        reader = pa.ipc.open_file(file)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = reader = pa.ipc.open_stream(file)
    return reader.schema, batches


def _pieces(batch: pa.RecordBatch, most_bytes: int) -> Iterator[pa.RecordBatch]:
    size = max(1, most_bytes * len(batch) // max(1, batch.nbytes))
    return (batch.slice(start, size) for start in range(0, len(batch), size))


def _parquet_batches(
    file: pq.ParquetFile, file_range: FileRange, wanted: list[str]
) -> tuple[int, Iterator[pa.RecordBatch]]:
    """The number of the split's first row, and its batches."""
    groups = file_range.row_groups or tuple(range(file.num_row_groups))
    rows = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    if not groups:
        return 0, iter(())
    known = leaf_names(file.schema_arrow)
    columns = [actual for name in wanted if (actual := match_name(name, known))]
    batch_size = max(
        1, file_range.chunk_bytes * sum(rows[group] for group in groups) // max(1, file_range.size)
    )
    return sum(rows[: groups[0]]), file.iter_batches(batch_size, list(groups), columns)
