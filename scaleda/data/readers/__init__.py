"""One reader for every engine: files in, Arrow chunks out."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from scaleda.data.columns import Columns
from scaleda.data.readers import columnar, delimited, jsonl
from scaleda.data.readers.chunk import Chunk, Split, match_name
from scaleda.errors import ScaledaError, suggest

_READERS = {
    "parquet": columnar,
    "arrow": columnar,
    "csv": delimited,
    "tsv": delimited,
    "jsonl": jsonl,
}


def header(split: Split, wanted: list[str]) -> list[str]:
    """The split's column names. `wanted` helps to tell a header from a title above it."""
    with _explained(split):
        names: list[str] = _READERS[split.format].header(split, wanted)
    return names


def require(names: list[str], known: list[str], where: object) -> None:
    for name in names:
        if not match_name(name, known):
            advice = suggest(name, known) if known else "It holds no readable row."
            raise ScaledaError(f"{where} has no column {name!r}. {advice}")


def read(split: Split, columns: Columns) -> Iterator[Chunk]:
    wanted = list(dict.fromkeys(columns.required + columns.labels))
    require(columns.required, header(split, wanted), split.location)
    with _explained(split):
        yield from _READERS[split.format].read(split, wanted)


@contextmanager
def _explained(split: Split) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid, OSError) as error:
        advice = ""
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            advice = " Name its encoding with --encoding, such as cp1252 or shift_jis."
        raise ScaledaError(
            f"Cannot read {split.location} as {split.format}: {str(error).rstrip('.')}.{advice}"
        ) from None
