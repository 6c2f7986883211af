"""CSV and TSV. Every cell is read as text, so that `007` and `NA` stay what they are."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scaleda.data.ragged import Array
from scaleda.data.readers.chunk import Chunk, Split, match_name
from scaleda.data.readers.encoding import open_text
from scaleda.errors import ScaledaError

_BLOCK_BYTES = 16 << 20  # also the longest row
_HEAD_BYTES = 1 << 16
_TITLE_LINES = 20


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]
    start: int  # the bytes before the first row

    def column(self, batch: pa.RecordBatch, position: int) -> pa.Array:
        """Without the space that someone typed after every delimiter, if the header has it."""
        is_spaced = position and all(name.startswith(" ") for name in self.header[1:])
        return pc.utf8_ltrim(batch[position], " ") if is_spaced else batch[position]


def _layout(split: Split, wanted: list[str]) -> _Layout:
    """The header is the first line that, cut at some delimiter, names the most wanted columns."""
    with open_text(split.location, split.encoding) as file:
        head = file.read(_HEAD_BYTES).decode("utf-8", "surrogateescape")
    candidates, start = [], 0
    for line in islice(io.StringIO(head, newline=""), _TITLE_LINES):
        start += len(line.encode("utf-8", "surrogateescape"))
        for delimiter in "\t,;|" if split.format == "tsv" else ",;\t|":
            if cells := next(csv.reader([line], delimiter=delimiter)):
                candidates.append(_Layout(delimiter, cells, start))
    if not candidates:
        raise ScaledaError(f"{split.location} is empty.")

    def matches(layout: _Layout) -> int:
        return sum(match_name(name, layout.header) is not None for name in wanted)

    best = max(candidates, key=matches)
    if matches(best):
        return best
    return max(
        (c for c in candidates if c.start == candidates[0].start), key=lambda c: len(c.header)
    )


def header(split: Split, wanted: list[str]) -> list[str]:
    return _layout(split, wanted).header


def read(split: Split, wanted: list[str]) -> Iterator[Chunk]:
    layout = _layout(split, wanted)
    positions = _positions(split, layout, wanted)
    ragged: dict[int, str | None] = {}  # by row number; None for a row of blanks

    def set_aside(row: pyarrow.csv.InvalidRow) -> None:
        reason = f"{row.actual_columns} cells where the header has {row.expected_columns}"
        is_blank = not row.text.replace(layout.delimiter, "").strip()
        ragged[row.number - 1] = None if is_blank else f"{reason}: {row.text[:60]!r}"

    row = 0
    for batch in _batches(split, layout, set_aside):
        rows = np.setdiff1d(np.arange(row, row + len(batch) + len(ragged)), list(ragged))
        rows = rows[: len(batch)]
        row = rows[-1] + 1 if len(rows) else row
        filled = _is_filled(batch)
        table = pa.table({name: layout.column(batch, at) for name, at in positions.items()})
        yield Chunk(table.filter(filled), rows[filled], _pop_before(ragged, row))
    table = pa.table({name: pa.array([], pa.string()) for name in positions})
    yield Chunk(table, np.arange(0), _pop_before(ragged, np.inf))


def _positions(split: Split, layout: _Layout, wanted: list[str]) -> dict[str, int]:
    found = {name: actual for name in wanted if (actual := match_name(name, layout.header))}
    for actual in found.values():
        if layout.header.count(actual) > 1:
            raise ScaledaError(f"{split.location} has two columns named {actual!r}. Rename one.")
    return {name: layout.header.index(actual) for name, actual in found.items()}


class _Body(io.RawIOBase):
    """The bytes below the header and then a last row of ours, in reads that never end in CR.

    Arrow takes a quote that never closes as a cell that runs to the end of the file, which then
    swallows our row. And it drops the LF of a quoted CR LF that straddles two reads.
    """

    def __init__(self, file: pa.NativeFile, last_row: str) -> None:
        self._file, self._tail, self._held = file, f"\n{last_row}\n".encode(), b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._held + self._file.read(size - len(self._held))
        if len(data) < size:
            data, self._tail = data + self._tail, b""
        block = data[:size].removesuffix(b"\r")
        self._held = data[len(block) :]
        return bytes(block)


def _batches(
    split: Split, layout: _Layout, on_ragged: Callable[[pyarrow.csv.InvalidRow], None]
) -> Iterator[pa.RecordBatch]:
    names = [str(position) for position in range(len(layout.header))]
    last_row, is_whole = layout.delimiter * len(names) + "\x1eend", False

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        nonlocal is_whole
        is_whole = row.text == last_row
        if not row.text.rstrip().endswith(last_row):
            on_ragged(row)
        return "skip"

    with open_text(split.location, split.encoding) as file:
        file.read(layout.start)
        yield from pyarrow.csv.open_csv(
            _Body(file, last_row),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    if not is_whole:
        raise ScaledaError(
            f"{split.location} has a cell that opens with a quote and never closes, or was cut "
            'short. Put such a cell in quotes, with its own quotes doubled ("").'
        )


def _is_filled(batch: pa.RecordBatch) -> Array:
    """Spreadsheets save their empty rows as `,,,`."""
    lengths = np.sum([pc.binary_length(column).to_numpy() for column in batch.columns], axis=0)
    return np.asarray((lengths > 0) | (batch.num_columns == 1))


def _pop_before(ragged: dict[int, str | None], end: float) -> dict[int, str]:
    passed = {row: ragged.pop(row) for row in list(ragged) if row < end}
    return {row: reason for row, reason in passed.items() if reason}
