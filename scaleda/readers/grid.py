"""What CSV files and spreadsheets share: a header that a title may stand above, and text cells."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array
from scaleda.errors import ScaledaError
from scaleda.readers.chunk import Chunk, FileRange, match_name

TITLE_ROWS = 20  # the most that may stand above a header
_AROUND = ' \t\xa0\ufeff"'  # after a byte order mark, a quote is not read as one


def matches(header: Sequence[str], wanted: list[str]) -> int:
    """The number of wanted columns that a header has."""
    return sum(match_name(name, header) is not None for name in wanted)


def header_score(header: Sequence[str], wanted: list[str]) -> tuple[int, bool]:
    """How well a row suits as the header. A lone cell may be a title, even if it matches."""
    found = matches(header, wanted)
    return found, found > 0 and sum(bool(cell.strip()) for cell in header) > 1


def from_rows(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    """A table of text from rows of `width` cells, whose columns are named by position."""
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pa.table([pa.array(c, pa.string()) for c in columns], [str(n) for n in range(width)])


def select(grid: Chunk, header: list[str], wanted: list[str], file_range: FileRange) -> Chunk:
    """The wanted columns, without empty rows and the headers of files that were joined.

    With one column, either might as well be a text.
    """
    found = {name: actual for name in wanted if (actual := match_name(name, header))}
    for actual in found.values():
        if header.count(actual) > 1:
            raise ScaledaError(
                f"{file_range.location} has two columns named {actual!r}. Rename one."
            )
    table = pa.table({name: grid.table[header.index(actual)] for name, actual in found.items()})
    if len(header) == 1:
        return replace(grid, table=table)
    is_kept = np.ones(len(grid.rows), bool)
    for cells in ([""] * len(header), header):
        is_kept[_rows_like(grid.table, cells)] = False
    return replace(grid, table=table.filter(is_kept), rows=grid.rows[is_kept])


def _rows_like(table: pa.Table, cells: list[str]) -> Array:
    rows = np.arange(len(table))
    for column, cell in zip(table.columns, cells, strict=True):
        trimmed = pc.utf8_trim(column.take(rows), _AROUND)
        rows = rows[pc.equal(trimmed, cell.strip(_AROUND)).to_numpy()]
    return rows
