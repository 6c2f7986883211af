"""Reading files of any supported format as Arrow chunks, in the same way on every engine.

No one library reads people's CSV and JSON files both fast and safely. Arrow lets a stray quote
swallow rows, and refuses JSON arrays and mixed types. DuckDB refuses mixed line endings. Polars
pads a short row without an error. ijson and msgspec refuse `NaN`. Spark's readers lose or garble
rows, so its tasks run these too.
"""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import ParseError

import ijson
import pyarrow as pa
import pyzstd

from scaleda.errors import ScaledaError, suggest
from scaleda.inputs.columns import Columns
from scaleda.readers import columnar, delimited, folders, jsonl, spreadsheet
from scaleda.readers.chunk import Chunk, FileRange, match_name

_READERS = {
    "parquet": columnar,
    "arrow": columnar,
    "csv": delimited,
    "tsv": delimited,
    "json": jsonl,
    "xlsx": spreadsheet,
    "text": folders,
    "image": folders,
}
_DAMAGE = pa.ArrowInvalid, OSError, EOFError, ParseError, ijson.JSONError
_BAD_PACKING = lzma.LZMAError, pyzstd.ZstdError, zipfile.BadZipFile, zlib.error
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """A file's column names. `wanted` helps to tell its header from a title above it."""
    own = own_header(file_range, wanted)
    return own + list(_partitions(file_range, own))


def require(names: list[str], known: list[str], where: object) -> None:
    """Refuse a table, called `where` in the message, that lacks one of these columns."""
    for name in names:
        if not match_name(name, known):
            advice = suggest(name, known) if known else "It holds no readable row."
            raise ScaledaError(f"{where} has no column {name!r}. {advice}")


def read(file_range: FileRange, columns: Columns) -> Iterator[Chunk]:
    """The named columns of a range of a file, a chunk at a time."""
    wanted = list(dict.fromkeys(columns.required + columns.labels))
    own = own_header(file_range, wanted)
    partitions = _partitions(file_range, own)
    added = {name: partitions[key] for name in wanted if (key := match_name(name, partitions))}
    if file_range.format == "json":  # where a key is left out, its value is null
        absent = (name for name in columns.required if not match_name(name, own))
        added = dict.fromkeys(absent, pa.scalar(None)) | added
    require(columns.required, own + list(added), file_range.location)
    with explained(file_range):
        for chunk in _READERS[file_range.format].read(file_range, wanted):
            table = dict(zip(chunk.table.column_names, chunk.table.columns, strict=True))
            table |= {name: pa.repeat(value, len(chunk.rows)) for name, value in added.items()}
            yield _from_row(replace(chunk, table=pa.table(table)), file_range.dialect.skip_rows)


def _from_row(chunk: Chunk, first: int) -> Chunk:
    start = int(chunk.rows.searchsorted(first))
    broken = {row: reason for row, reason in chunk.broken.items() if row >= first}
    return replace(chunk, table=chunk.table[start:], rows=chunk.rows[start:], broken=broken)


def own_header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """As `header`, but without the columns that only the file's path gives."""
    with explained(file_range):
        names: list[str] = _READERS[file_range.format].header(file_range, wanted)
    return names


def _partitions(file_range: FileRange, own: list[str]) -> dict[str, pa.Scalar]:
    """The columns that Spark and Hive leave out of a file, and write as `key=value/` above it."""
    if (logged := file_range.partitions) is not None:
        return {key: value for key, value in logged.items() if not match_name(key, own)}
    pairs = (
        part.split("=", 1) for part in file_range.location.parent.path.split("/") if "=" in part
    )
    return {
        key: pa.scalar(None if value == _NULL_PARTITION else unquote(value), pa.string())
        for key, value in pairs
        if not match_name(key, own)
    }


@contextmanager
def explained(file_range: FileRange) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    try:
        yield
    except (UnicodeError, *_DAMAGE, *_BAD_PACKING) as error:
        advice = ""
        if isinstance(error, UnicodeError):
            advice = " Name its encoding with --encoding, such as cp1252 or shift_jis."
        what = f"{file_range.location} as {file_range.format}"
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ScaledaError(f"Cannot read {what}: {cause}.{advice}") from None
