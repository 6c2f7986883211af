"""What every reader takes and gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from scaleda.data.ragged import Array
from scaleda.data.storage import Location


@dataclass(frozen=True)
class Split:
    """A file, or some row groups of a Parquet file: the work of one task."""

    location: Location
    name: str  # the path below the inputs' common folder
    format: str
    size: int  # roughly its bytes once decompressed
    stamp: str  # changes when the file does
    encoding: str | None = None
    row_groups: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Chunk:
    """Some rows of a split, under the names that the user gave."""

    table: pa.Table
    rows: Array  # the number of each row within its file, from 0
    broken: dict[int, str] = field(default_factory=dict)  # rows that did not parse, and why


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name in a header that `wanted` means: itself, or the only one like it but for case."""
    header = list(names)
    if wanted in header:
        return wanted
    alike = [name for name in header if _fold(name) == _fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def _fold(name: str) -> str:
    return "_".join(name.casefold().split())
