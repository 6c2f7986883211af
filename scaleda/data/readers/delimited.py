"""CSV and TSV: Arrow's parser where the text is regular, Python's where not.

Every cell is read as text, so that `007` and `NA` stay what they are. Arrow alone would let a
stray quote swallow the rows up to the next one, and say nothing.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scaleda.data.readers import grid, text
from scaleda.data.readers.chunk import Chunk, Split
from scaleda.errors import ScaledaError

_HEAD_BYTES = 1 << 20
_CELL_LINES = 1000
_NO_DELIMITER = "\x1f"  # for one column, whose commas need no quotes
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
class _Layout:
    split: Split
    delimiter: str
    header: list[str]
    is_spaced: bool  # someone typed a space after every delimiter
    start: int  # the bytes before the first row
    lines: int  # and the lines


@dataclass(frozen=True)
class _Parsed:
    """The whole rows at the start of a block, numbered from 0."""

    table: pa.Table
    broken: dict[int, str]
    length: int  # in bytes
    lines: list[int]  # of the block, at which each row starts; only Python's parser tells them


def header(split: Split, wanted: list[str]) -> list[str]:
    return _layout(split, wanted).header


def read(split: Split, wanted: list[str]) -> Iterator[Chunk]:
    layout = _layout(split, wanted)
    rest, row, line = b"", 0, layout.lines
    blocks = text.whole_lines(text.blocks(split, layout.start), split, line)
    for block in chain(blocks, [b""]):
        data = rest + block
        parsed = _read_fast(data, layout) or _read_each(data, layout, is_last=not block)
        count = len(parsed.table) + len(parsed.broken)
        rows = row + np.delete(np.arange(count), list(parsed.broken))
        broken = {row + number: reason for number, reason in parsed.broken.items()}
        place = partial(_place, data[: parsed.length], layout, row, line)
        yield grid.select(Chunk(parsed.table, rows, broken, place), layout.header, wanted, split)
        row, line = row + count, line + text.count_lines(data[: parsed.length])
        rest = data[parsed.length :]


def _place(data: bytes, layout: _Layout, first_row: int, lines_above: int, row: int) -> str:
    return f"line {lines_above + _read_each(data, layout, True).lines[row - first_row] + 1}"


def _layout(split: Split, wanted: list[str]) -> _Layout:
    """The header is the first line that, cut at some delimiter, names the most wanted columns."""
    with text.open_text(split.location, split.dialect.encoding) as file:
        lines = _lines(file.read(_HEAD_BYTES))
    csv.field_size_limit(max(csv.field_size_limit(), split.limits.row_bytes, _HEAD_BYTES))
    delimiters = split.dialect.delimiter or ("\t,;|" if split.format == "tsv" else ",;\t|")
    candidates = [
        _candidate(lines, first, delimiter, split)
        for first, line in enumerate(lines[: grid.TITLE_ROWS + 1])
        for delimiter in (delimiters if line.strip() else ())
    ]
    if not candidates:
        raise ScaledaError(f"{split.location} is empty.")

    def merit(layout: _Layout) -> tuple[int, bool, int, int]:
        found, is_wide = grid.merit(layout.header, wanted)
        # In one column of texts, a later line may hold a comma and the header's word.
        is_wide = is_wide and _is_followed(layout, lines)
        return found, is_wide, -layout.lines, len(layout.header)

    best = max(candidates, key=merit)
    is_alone = len(best.header) == 1 and not split.dialect.delimiter
    return replace(best, delimiter=_NO_DELIMITER) if is_alone else best


def _candidate(lines: list[str], first: int, delimiter: str, split: Split) -> _Layout:
    def cut(is_spaced: bool) -> tuple[list[str], int]:
        some = lines[first : first + grid.TITLE_ROWS]
        reader = csv.reader(some, delimiter=delimiter, skipinitialspace=is_spaced)
        return next(reader), first + reader.line_num

    is_spaced = {cell[:1] for cell in cut(False)[0][1:]} == {" "}
    names, end = cut(is_spaced)
    start = len("".join(lines[:end]).encode("utf-8", "surrogateescape"))
    return _Layout(split, delimiter, names, is_spaced, start, end)


def _is_followed(layout: _Layout, lines: list[str]) -> bool:
    """By a few rows of its own width."""
    rows = csv.reader(lines[layout.lines :], delimiter=layout.delimiter)
    return {len(cells) for cells in islice(filter(None, rows), 3)} == {len(layout.header)}


def _lines(data: bytes) -> list[str]:
    return io.StringIO(data.decode("utf-8", "surrogateescape"), newline="").readlines()


def _read_fast(data: bytes, layout: _Layout) -> _Parsed | None:
    quoting = layout.split.dialect.quoting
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
    return _Parsed(table, {}, end, [])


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


def _read_each(data: bytes, layout: _Layout, is_last: bool) -> _Parsed:
    lines, width = _lines(data), len(layout.header)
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
        return "not UTF-8, unlike the file's start. Name the encoding with --encoding"
    if len(cells) != width and content.strip():
        return f"{len(cells)} cells where the header has {width}"
    return None


def _rows(
    lines: list[str], layout: _Layout, is_last: bool
) -> Iterator[tuple[int, int, list[str] | None]]:
    """Each row's first line, the line after it, and its cells."""
    limit, start = layout.split.limits.row_bytes, 0
    options: dict[str, Any] = dict(
        _QUOTING[layout.split.dialect.quoting], skipinitialspace=layout.is_spaced
    )
    while (first := start) < len(lines):
        remaining = map(lines.__getitem__, range(first, len(lines)))
        reader = csv.reader(remaining, delimiter=layout.delimiter, strict=True, **options)
        try:
            for cells in reader:
                yield start, (start := first + reader.line_num), cells
        except csv.Error as error:
            is_open = "end of data" in str(error) and sum(map(len, lines[start:])) <= limit
            if is_open and not is_last:
                return
            yield start, (start := _end_of_fault(lines, start, layout)), None


def _end_of_fault(lines: list[str], start: int, layout: _Layout) -> int:
    """A stray quote costs its own line; a cell of several lines that closes later, all of them."""
    delimiter, quotes = re.escape(layout.delimiter), 0
    for end, line in enumerate(lines[start : start + _CELL_LINES], start + 1):
        quotes += line.count('"')
        if quotes % 2 == 0:
            closes = re.search(rf'[^{delimiter}]"(?:{delimiter}|\s*$)', line)
            return end if closes else start + 1
    return start + 1
