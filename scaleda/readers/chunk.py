"""The part of a file that a reader is given, and the chunks of rows that it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from scaleda.arrays.dense import Array
from scaleda.limits import Limits
from scaleda.records import Record, is_empty
from scaleda.storage.location import Location


class Dialect(Record):
    """How files were saved, as far as the user says so. The rest is detected."""

    encoding: str | None = None
    delimiter: str | None = None
    quoting: Literal["standard", "backslash", "none"] = "standard"
    sheet: str | None = None
    records: str | None = Field(None, exclude_if=is_empty)  # the path of the rows within JSON
    skip_rows: int = Field(0, exclude_if=is_empty)  # after the header


@dataclass(frozen=True)
class FileRange:
    """What one task reads: a file, some of its row groups, or some files that are a row each."""

    location: Location
    name: str  # the path below the inputs' common folder
    format: str
    size: int  # roughly its bytes once decompressed
    stamp: str  # changes when the file does
    dialect: Dialect
    limits: Limits
    row_groups: tuple[int, ...] | None = None
    members: tuple[str, ...] = ()  # the files of one row each, below `location`
    chunk_bytes: int = 32 << 20  # of a Parquet or Arrow file, that are read at once
    partitions: dict[str, pa.Scalar] | None = None  # from a table's log, and not from the path

    def origins(self, rows: Array) -> tuple[pa.Array, Array]:
        """Each row's file, and its number there."""
        if self.members:
            return pa.array(self.members).take(rows), np.zeros_like(rows)
        return pa.repeat(self.name, len(rows)), rows


@dataclass(frozen=True)
class Chunk:
    """Some rows of a `FileRange`, with the column names that the user gave."""

    table: pa.Table
    rows: Array  # the number of each row within its file, from 0
    broken: dict[int, str] = field(default_factory=dict)  # rows that did not parse, and why
    place: Callable[[int], str] = lambda row: f"row {row + 1}"  # where a person finds a row


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name in a header that `wanted` means: itself, or the only one like it but for case."""
    header = list(names)
    if wanted in header:
        return wanted
    alike = {name for name in header if _fold(name) == _fold(wanted)}
    return alike.pop() if len(alike) == 1 else None


def _fold(name: str) -> str:
    return "_".join(name.casefold().split())
