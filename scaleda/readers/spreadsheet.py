"""Excel workbooks. Cells are read as the text that a CSV export would hold."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any
from warnings import catch_warnings

import numpy as np

from scaleda.errors import ScaledaError, examples, suggest
from scaleda.readers import grid
from scaleda.readers.chunk import Chunk, FileRange, match_name
from scaleda.readers.streams import NO_ZIP

_CHUNK_ROWS = 20_000
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F)_")  # how Excel writes control characters
_DIGITS = 15  # that a spreadsheet keeps of a number


@dataclass(frozen=True)
class _Layout:
    sheet: Any
    header: list[str]
    rows_above: int  # the first row of data


def header(file_range: FileRange, wanted: list[str]) -> list[str]:
    """The column names of the workbook's sheet that has the wanted ones."""
    with _opened(file_range, wanted) as layout:
        return layout.header


def read(file_range: FileRange, wanted: list[str]) -> Iterator[Chunk]:
    """The wanted columns of a workbook, in chunks."""
    with _opened(file_range, wanted) as layout:
        width, above, row = len(layout.header), layout.rows_above, 0

        def place(number: int) -> str:
            return f"sheet {layout.sheet.title!r}, row {above + number + 1}"

        values = layout.sheet.iter_rows(min_row=above + 1, max_col=width, values_only=True)
        while rows := [list(map(_as_text, cells)) for cells in islice(values, _CHUNK_ROWS)]:
            filled = np.flatnonzero(list(map(any, rows)))
            chunk = Chunk(grid.from_rows(rows, width).take(filled), row + filled, place=place)
            yield grid.select(chunk, layout.header, wanted, file_range)
            row += len(rows)


@contextmanager
def _opened(file_range: FileRange, wanted: list[str]) -> Iterator[_Layout]:
    import openpyxl

    with file_range.location.open() as file:
        try:
            with catch_warnings(action="ignore"):  # of styles and extensions that it drops
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (KeyError, *NO_ZIP):
            raise OSError("it is cut short, has a password, or is of another format") from None
        with closing(book):
            yield _choose(book.worksheets, file_range, wanted)


def _choose(sheets: list[Any], file_range: FileRange, wanted: list[str]) -> _Layout:
    """The sheet that was asked for, or the only one that has the wanted columns."""
    if asked := file_range.dialect.sheet:
        titles = [sheet.title for sheet in sheets]
        if not (title := match_name(asked, titles)):
            raise ScaledaError(
                f"{file_range.location} has no sheet {asked!r}. {suggest(asked, titles)}"
            )
        sheets = [sheets[titles.index(title)]]
    layouts = [layout for sheet in sheets if (layout := _layout(sheet, wanted))]
    if not layouts:
        raise ScaledaError(f"{file_range.location} is empty.")
    most = max(grid.matches(layout.header, wanted) for layout in layouts)
    best = [layout for layout in layouts if grid.matches(layout.header, wanted) == most]
    if most and len(best) > 1:
        raise ScaledaError(
            f"In {file_range.location}, the sheets {examples(b.sheet.title for b in best)} all "
            "have these columns. Choose one with --sheet."
        )
    return best[0]


def _layout(sheet: Any, wanted: list[str]) -> _Layout | None:
    sheet.reset_dimensions()  # some writers state a size that leaves rows out
    rows = islice(sheet.iter_rows(values_only=True), grid.TITLE_ROWS + 1)
    found = [_Layout(sheet, list(map(_as_text, cells)), n) for n, cells in enumerate(rows, 1)]
    filled = (layout for layout in found if any(layout.header))
    return max(filled, key=lambda layout: grid.header_score(layout.header, wanted), default=None)


def _as_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        case bool():
            return str(value).upper()
        case int() | float() if abs(value) >= 10**_DIGITS:
            return f"{value:.{_DIGITS - 1}E}"  # as an id, this form is refused
        case float() if value.is_integer():
            return str(int(value))
        case datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)
