"""CSV and TSV: Arrow's parser where the text is regular, Python's where not.

Every cell is read as text, so that `007` and `NA` stay what they are. Arrow alone would let a
stray quote swallow the rows up to the next one, and say nothing. Python's alone would make
a whole `scaleda score` take half as long again.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scaleda.readers import grid, streams
from scaleda.readers.chunk import Chunk, FileRange
from scaleda.readers.csv_layout import Layout, find_layout, long_cells, split_lines

_CELL_LINES = 1000
_LINE_END, _FITTING_LINES = re.compile(r"\r\n?|\n"), 0.9
_SURE_DELIMITERS, _SURE_LINES, _SURE_LONE_LINES = 3, 20, 500  # that show lines to be rows
_QUOTING: dict[str, dict[str, Any]] = {
    "standard": {},
    "backslash": {"escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}
_STRAY_QUOTE = (
    'a cell opens with a quote but does not end with one. Quotes inside it must be doubled (""), '
    "or else pass --quoting backslash or --quoting none"
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class _Parsed:
    """The whole rows at the start of a block, numbered from 0."""

    table: pa.Table
    broken: dict[int, str]
    length: int  # in bytes
    lines: list[int]  # of the block, at which each row starts; only Python's parser tells them


def header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """The column names of a CSV or TSV file."""
    return find_layout(file_range, wanted).header


def read(file_range: FileRange, wanted: list[str]) -> Iterator[Chunk]:
    """The wanted columns of a CSV or TSV file, in chunks."""
    layout = find_layout(file_range, wanted)
    rest, row, line = b"", 0, layout.lines
    blocks = streams.whole_lines(streams.blocks(file_range, layout.start), file_range, line)
    for block in chain(blocks, [b""]):
        data = rest + block
        parsed = _read_fast(data, layout) or _read_each(data, layout, is_last=not block)
        count = len(parsed.table) + len(parsed.broken)
        rows = row + np.delete(np.arange(count), list(parsed.broken))
        broken = {row + number: reason for number, reason in parsed.broken.items()}
        place = partial(_place, data[: parsed.length], layout, row, line)
        yield grid.select(
            Chunk(parsed.table, rows, broken, place), layout.header, wanted, file_range
        )
        row, line = row + count, line + streams.count_lines(data[: parsed.length])
        rest = data[parsed.length :]


def _place(data: bytes, layout: Layout, first_row: int, lines_above: int, row: int) -> str:
    return f"line {lines_above + _read_each(data, layout, True).lines[row - first_row] + 1}"


def _read_fast(data: bytes, layout: Layout) -> _Parsed | None:
    quoting = layout.file_range.dialect.quoting
    end = len(data) if quoting == "none" else _regular_length(data, layout.delimiter)
    if not end or layout.is_spaced or quoting == "backslash":
        return None
    names = [str(position) for position in range(len(layout.header))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data)[:end],
            pyarrow.csv.ReadOptions(use_threads=False, block_size=end + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char=quoting == "standard" and '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if streams.count_lines(data[:end]) > len(table) and _has_swallowed_rows(table, layout):
        return None
    return _Parsed(table, {}, end, [])


def _has_swallowed_rows(table: pa.Table, layout: Layout) -> bool:
    """Whether a cell holds what look like rows. Only cells with enough delimiters are read."""
    for position, cells in enumerate(table.columns):
        cells = cells.filter(pc.match_substring(cells, "\n"))
        breaks, marks = (pc.count_substring(cells, c).to_numpy() for c in ("\n", layout.delimiter))
        wanted = breaks * (table.num_columns - 1)
        before, after = [""] * position, [""] * (table.num_columns - position - 1)
        for cell in cells.filter(abs(marks - wanted) <= wanted / 2).to_pylist():
            if _swallows([*before, cell, *after], layout):
                return True
    return False


def _swallows(cells: list[str], layout: Layout) -> bool:
    """Whether a row of several lines is really several rows between two stray quotes."""
    text = layout.delimiter.join(cell if _LINE_END.search(cell) else "" for cell in cells)
    return _are_rows(_LINE_END.split(text), layout)


def _are_rows(lines: list[str], layout: Layout) -> bool:
    """Whether nearly each line has the header's cells, which a few lines of prose may by chance."""
    fits = [line.count(layout.delimiter) == len(layout.header) - 1 for line in lines if line]
    if len(fits) < 2 or not (fits[0] and fits[-1] and np.mean(fits) >= _FITTING_LINES):
        return False
    if len(layout.header) == 1:  # any line fits, so only a very long run with no paragraphs tells
        return len(fits) == len(lines) >= _SURE_LONE_LINES
    tight = re.findall(rf"{re.escape(layout.delimiter)}\S", "\n".join(lines))
    return len(tight) >= _SURE_DELIMITERS or len(fits) >= _SURE_LINES


def _regular_length(data: bytes, delimiter: str) -> int:
    """The bytes of the whole rows, if every quote in them stands where RFC 4180 puts it, or 0."""
    end, quotes = len(data), data.count(b'"')
    if not quotes:
        return end
    while quotes % 2 and end > len(data) // 2:  # the last row goes on in the next block
        start = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
        end, quotes = start, quotes - data.count(b'"', start, end)
    ends = rf"\x{ord(delimiter):02x}\r\n"
    regular = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{ends}]*)[{ends}])*\z'
    return end if pc.match_substring_regex(pa.array([data[:end]]), regular)[0].as_py() else 0


@long_cells()
def _read_each(data: bytes, layout: Layout, is_last: bool) -> _Parsed:
    lines, width = split_lines(data), len(layout.header)
    rows, starts, broken, end = [], list[int](), {}, 0
    for start, end, cells in _rows(lines, layout, is_last):  # noqa: B007
        if cells == []:
            continue
        if fault := _fault(cells, width):
            broken[len(starts)] = f"{fault}: {lines[start][:60].strip()!r}"
        else:
            rows.append(cells if cells and len(cells) == width else [""] * width)
        starts.append(start)
    length = len("".join(lines[:end]).encode("utf-8", "surrogateescape"))
    return _Parsed(grid.from_rows(rows, width), broken, length, starts)


def _fault(cells: list[str] | None, width: int) -> str | None:
    if cells is None:
        return _STRAY_QUOTE
    if _NOT_UTF8.search(content := "".join(cells)):
        return streams.NOT_UTF8
    if len(cells) != width and content.strip():
        return f"{len(cells)} cells where the header has {width}"
    return None


def _rows(
    lines: list[str], layout: Layout, is_last: bool
) -> Iterator[tuple[int, int, list[str] | None]]:
    """Each row's first line, the line after it, and its cells."""
    limit, start = layout.file_range.limits.row_bytes, 0
    options: dict[str, Any] = dict(
        _QUOTING[layout.file_range.dialect.quoting], skipinitialspace=layout.is_spaced
    )
    while (first := start) < len(lines):
        remaining = map(lines.__getitem__, range(first, len(lines)))
        reader = csv.reader(remaining, delimiter=layout.delimiter, strict=True, **options)
        try:
            for cells in reader:
                if first + reader.line_num > start + 1 and _swallows(cells, layout):
                    yield start, (start := start + 1), None
                    break
                yield start, (start := first + reader.line_num), cells
        except csv.Error as error:
            is_open = "end of data" in str(error) and sum(map(len, lines[start:])) <= limit
            if is_open and not is_last:
                return
            yield start, (start := _end_of_fault(lines, start, layout)), None


def _end_of_fault(lines: list[str], start: int, layout: Layout) -> int:
    """A stray quote costs its own line; a cell of several lines that closes later, all of them."""
    delimiter, quotes = re.escape(layout.delimiter), 0
    for end, line in enumerate(lines[start : start + _CELL_LINES], start + 1):
        quotes += line.count('"')
        if quotes % 2 == 0:
            closes = re.search(rf'[^{delimiter}]"(?:{delimiter}|\s*$)', line)
            return end if closes and not _are_rows(lines[start:end], layout) else start + 1
    return start + 1
