"""Finding the header and the delimiter of a CSV file."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

from scaleda.errors import ScaledaError
from scaleda.readers import grid, streams
from scaleda.readers.chunk import FileRange

_HEAD_BYTES = 1 << 20
_NO_DELIMITER = "\x1f"  # for one column, whose commas need no quotes


@dataclass(frozen=True)
class Layout:
    """A CSV file's delimiter and column names, and where its rows start."""

    file_range: FileRange
    delimiter: str
    header: list[str]
    is_spaced: bool  # someone typed a space after every delimiter
    start: int  # the bytes before the first row
    lines: int  # and the lines


@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the `csv` module's global limit on a cell's size, for the length of a block."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


@long_cells()
def find_layout(file_range: FileRange, wanted: list[str]) -> Layout:
    """Find the first line that, cut at some delimiter, names the most of the wanted columns."""
    with streams.open_text(file_range.location, file_range.dialect.encoding) as file:
        lines = split_lines(file.read(_HEAD_BYTES))
    delimiters = file_range.dialect.delimiter or (
        "\t,;|" if file_range.format == "tsv" else ",;\t|"
    )
    candidates = [
        _candidate(lines, first, delimiter, file_range)
        for first, line in enumerate(lines[: grid.TITLE_ROWS + 1])
        for delimiter in (delimiters if line.strip() else ())
    ]
    if not candidates:
        raise ScaledaError(f"{file_range.location} is empty.")

    def header_score(layout: Layout) -> tuple[int, bool, int, int]:
        found, is_wide = grid.header_score(layout.header, wanted)
        # In one column of texts, a later line may hold a comma and the header's word.
        is_wide = is_wide and _is_followed(layout, lines)
        return found, is_wide, -layout.lines, len(layout.header)

    best = max(candidates, key=header_score)
    is_alone = len(best.header) == 1 and not file_range.dialect.delimiter
    return replace(best, delimiter=_NO_DELIMITER) if is_alone else best


def _candidate(lines: list[str], first: int, delimiter: str, file_range: FileRange) -> Layout:
    def cut(is_spaced: bool) -> tuple[list[str], int]:
        some = lines[first : first + grid.TITLE_ROWS]
        reader = csv.reader(some, delimiter=delimiter, skipinitialspace=is_spaced)
        return next(reader), first + reader.line_num

    is_spaced = {cell[:1] for cell in cut(False)[0][1:]} == {" "}
    names, end = cut(is_spaced)
    start = len("".join(lines[:end]).encode("utf-8", "surrogateescape"))
    return Layout(file_range, delimiter, names, is_spaced, start, end)


def _is_followed(layout: Layout, lines: list[str]) -> bool:
    """By a few rows of its own width."""
    rows = csv.reader(lines[layout.lines :], delimiter=layout.delimiter)
    return {len(cells) for cells in islice(filter(None, rows), 3)} == {len(layout.header)}


def split_lines(data: bytes) -> list[str]:
    """The lines of some UTF-8, with their endings. Invalid bytes become lone surrogates."""
    return io.StringIO(data.decode("utf-8", "surrogateescape"), newline="").readlines()
