"""One reader for every engine: files in, Arrow chunks out."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from scaleda.data.columns import Columns
from scaleda.data.readers import columnar, delimited, jsonl, loose, spreadsheet
from scaleda.data.readers.chunk import Chunk, Split, match_name
from scaleda.errors import ScaledaError, suggest

_READERS = {
    "parquet": columnar,
    "arrow": columnar,
    "csv": delimited,
    "tsv": delimited,
    "json": jsonl,
    "xlsx": spreadsheet,
    "text": loose,
    "image": loose,
}
_DAMAGE = pa.ArrowInvalid, OSError, EOFError, ParseError
_BAD_PACKING = lzma.LZMAError, zipfile.BadZipFile, zlib.error
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def header(split: Split, wanted: list[str]) -> list[str]:
    """The split's column names. `wanted` helps to tell a header from a title above it."""
    own = _own_header(split, wanted)
    return own + list(_partitions(split, own))


def require(names: list[str], known: list[str], where: object) -> None:
    for name in names:
        if not match_name(name, known):
            advice = suggest(name, known) if known else "It holds no readable row."
            raise ScaledaError(f"{where} has no column {name!r}. {advice}")


def read(split: Split, columns: Columns) -> Iterator[Chunk]:
    wanted = list(dict.fromkeys(columns.required + columns.labels))
    own = _own_header(split, wanted)
    partitions = _partitions(split, own)
    require(columns.required, own + list(partitions), split.location)
    added = {name: partitions[key] for name in wanted if (key := match_name(name, partitions))}
    with _explained(split):
        for chunk in _READERS[split.format].read(split, wanted):
            table = chunk.table
            for name, value in added.items():
                table = table.append_column(name, pa.repeat(value, len(table)))
            yield replace(chunk, table=table)


def _own_header(split: Split, wanted: list[str]) -> list[str]:
    with _explained(split):
        names: list[str] = _READERS[split.format].header(split, wanted)
    return names


def _partitions(split: Split, own: list[str]) -> dict[str, pa.Scalar]:
    """The columns that Spark and Hive leave out of a file, and write as `key=value/` above it."""
    pairs = (part.split("=", 1) for part in split.location.parent.path.split("/") if "=" in part)
    return {
        key: pa.scalar(None if value == _NULL_PARTITION else unquote(value), pa.string())
        for key, value in pairs
        if not match_name(key, own)
    }


@contextmanager
def _explained(split: Split) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, *_DAMAGE, *_BAD_PACKING) as error:
        advice = ""
        if isinstance(error, UnicodeError):
            advice = " Name its encoding with --encoding, such as cp1252 or shift_jis."
        raise ScaledaError(
            f"Cannot read {split.location} as {split.format}: {str(error).rstrip('.')}.{advice}"
        ) from None
