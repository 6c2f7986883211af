"""Scores as one flat file for each table, for spreadsheets."""

import base64
import io
import json
import logging
import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from scaleda.arrays.dense import contiguous
from scaleda.errors import ScaledaError
from scaleda.inference.tables import unused_name
from scaleda.inputs.cells import as_text, is_text
from scaleda.storage.location import Location

log = logging.getLogger(__name__)
_RANKED = (["topic", "share"], ["label", "probability"])  # the fields of `topics` and `labels`
# A number, or one word such as @name, is no formula, and stays as it is so that ids still join.
_FORMULA, _HARMLESS = r"^\s*[-+=@]", r"^(?:[-+@][\pL\pM\pN_.]*|[-+][\d.]+[eE][-+]\d+)$"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"  # XML has no way to write these
SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH, _DIGITS = 1_048_575, 16_384, 32_767, 15
_NO_TITLE, _TITLE_LENGTH, _CHOICES = re.compile(r"[][\\*?:/]"), 24, "choices of the drop-down list"


@dataclass(frozen=True)
class Form:
    """Makes a workbook one to fill in: a `column` gets a drop-down list of `choices`."""

    column: str
    choices: list[str]
    widths: list[int]  # of all columns, whose cells wrap


def check_output(
    file: Location, overwrite: bool, endings: tuple[str, ...] = (".csv", ".xlsx")
) -> None:
    """Refuse a file for `export` before the work is done."""
    if not file.name.lower().endswith(endings):
        listed = " or ".join(endings)
        raise ScaledaError(f"--out takes a file that ends in {listed}, not {file.name!r}.")
    if file.exists() and not (overwrite and file.info().is_file):
        raise ScaledaError(f"{file} exists. Give another name, or replace a file with --overwrite.")


def export(
    tables: Iterable[pa.Table], file: Location, by_name: bool, form: Form | None = None
) -> None:
    """Write tables of scores as one Parquet file, or as one flat CSV or xlsx file.

    `by_name` gives each topic a column, instead of each rank. It needs every topic to be listed.
    """
    if file.name.lower().endswith(".parquet"):
        _write_parquet(iter(tables), file)
        return
    flat = (flatten(table, by_name) for table in tables)
    if file.name.lower().endswith(".csv"):
        _write_csv(flat, file)
        return
    try:
        _write_xlsx(flat, file, form)
    except ScaledaError:
        raise
    except Exception as error:  # openpyxl passes on the errors of whichever XML library it finds
        raise ScaledaError(
            f"Cannot write {file}: {error}. A workbook also needs room in {tempfile.gettempdir()}."
        ) from None


def flatten(table: pa.Table, by_name: bool) -> pa.Table:
    """The table with its nested columns spread or joined into plain ones."""
    columns: dict[str, pa.Array] = {}
    for name in table.column_names:
        values = contiguous(table[name])
        for key, flat in _flat_columns(name, values, by_name):
            columns[unused_name(key, columns)] = flat
    return pa.table(columns)


def _flat_columns(name: str, values: pa.Array, by_name: bool) -> Iterable[tuple[str, pa.Array]]:
    """An explanation gives its words or ids in one column, and their weights in the next."""
    fields = _fields(values.type)
    if name in ("topics", "labels") and fields in _RANKED:
        return _spread(values, by_name)
    if fields[:1] not in (["word"], ["item_id"]) or "weight" not in fields:
        return [(name, _plain(values))]
    weights = pc.round(values.values.field("weight").cast(pa.float64()), 3)
    parts = {name: values.values.field(0), f"{name}_weights": weights}
    lists = (pa.ListArray.from_arrays(values.offsets, v.cast(pa.string())) for v in parts.values())
    return zip(parts, map(_plain, lists), strict=True)


def _fields(kind: pa.DataType) -> list[str]:
    is_records = pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)
    return [field.name for field in kind.value_type] if is_records else []


def _spread(lists: pa.Array, by_name: bool) -> Iterator[tuple[str, pa.Array]]:
    """Lists of equal length, as `topic_1`, `share_1`, ... or as `share_NAME`."""
    (key, amount), (names, numbers) = _fields(lists.type), lists.flatten().flatten()
    places = np.arange(len(names)).reshape(len(lists), -1)
    if by_name:
        known = pc.unique(names).sort()
        order = pc.index_in(names, known).to_numpy().reshape(places.shape).argsort(1)
        for name, column in zip(known, np.take_along_axis(places, order, 1).T, strict=True):
            yield f"{amount}_{name}", numbers.take(column)
        return
    for rank, column in enumerate(places.T, 1):
        yield f"{key}_{rank}", names.take(column)
        yield f"{amount}_{rank}", numbers.take(column)


def _plain(values: pa.Array) -> pa.Array:
    """Lists of texts joined by `|`; other nested values as JSON."""
    kind = values.type
    if pa.types.is_list(kind) and (
        is_text(kind.value_type) or pa.types.is_integer(kind.value_type)
    ):
        parts = values.values.cast(pa.string()).fill_null("")
        lists = pa.ListArray.from_arrays(values.offsets, parts)
        return pc.if_else(values.is_null(), None, pc.binary_join(lists, "|"))
    if pa.types.is_nested(kind):
        cells = (json.dumps(value, ensure_ascii=False, default=str) for value in values.to_pylist())
        return pa.array(cells, pa.string())
    if isinstance(kind, pa.BaseExtensionType | pa.Decimal128Type | pa.Decimal256Type):
        return pa.array([None if v is None else str(v) for v in values.to_pylist()], pa.string())
    if kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        return pa.array([v and base64.b64encode(v) for v in values.to_pylist()], pa.string())
    return values


def _write_parquet(tables: Iterator[pa.Table], file: Location) -> None:
    first = next(tables)
    with file.writer() as sink, pq.ParquetWriter(sink, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _write_csv(tables: Iterator[pa.Table], file: Location) -> None:
    with file.writer() as sink:
        for number, table in enumerate(tables):
            names = _defused(pa.array(table.column_names)).to_pylist()
            safe = pa.table([_defused(column) for column in table.columns], names)
            pyarrow.csv.write_csv(safe, sink, pyarrow.csv.WriteOptions(include_header=not number))


def _defused(values: pa.Array) -> pa.Array:
    """With a quote mark before each text that a spreadsheet would run."""
    if not is_text(values.type):
        return values
    is_harmless = pc.match_substring_regex(values, _HARMLESS)
    is_formula = pc.and_not(pc.match_substring_regex(values, _FORMULA), is_harmless)
    return pc.if_else(is_formula, pc.utf8_replace_slice(values, 0, 0, "'"), values)


def sheet_titles(file: Location, rows: int) -> list[str]:
    """The sheets of a workbook that `export` wrote so many rows to."""
    title = _NO_TITLE.sub(" ", file.name.removesuffix(".xlsx"))[:_TITLE_LENGTH]
    return [title, *(f"{title} {n}" for n in range(2, 1 + math.ceil(rows / SHEET_ROWS)))]


def _write_xlsx(tables: Iterator[pa.Table], file: Location, form: Form | None) -> None:
    """Rows that do not fit on a sheet go on to the next."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    first = next(tables)
    wrapped = Alignment(wrap_text=True, vertical="top")
    if first.num_columns > _SHEET_COLUMNS:
        raise ScaledaError(f"A sheet has {_SHEET_COLUMNS:,} columns. Lower --top, or write CSV.")

    def cell(value: Any) -> Any:
        if not (form or (isinstance(value, str) and value.startswith(("=", "#")))):
            return value
        styled = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            styled.data_type = "s"  # not a formula, nor an error such as #N/A
        if form:
            styled.alignment = wrapped
            styled.number_format = "General" if isinstance(value, int | float) else "@"
        return styled

    book = openpyxl.Workbook(write_only=True)
    columns = ([_cells(c, file) for c in table.columns] for table in chain([first], tables))
    with ExitStack() as open_sheets:  # one that is left open complains when it is collected
        for number, row in enumerate(row for some in columns for row in zip(*some, strict=True)):
            if number % SHEET_ROWS == 0:
                sheet = book.create_sheet(sheet_titles(file, number + 1)[-1])
                open_sheets.callback(sheet.close)
                sheet.freeze_panes = "A2"
                if form:
                    _lay_out(sheet, form, first)
                sheet.append(list(map(cell, _cells(pa.array(first.column_names), file))))
            sheet.append(list(map(cell, row)))
        if form and form.choices:
            open_sheets.callback((sheet := book.create_sheet(_CHOICES)).close)
            for choice in _cells(pa.array(form.choices), file):
                sheet.append([cell(choice)])
    book.save(content := io.BytesIO())
    file.write(content.getvalue())


def _lay_out(sheet: Any, form: Form, table: pa.Table) -> None:
    """The list is only an offer, so that a person may also type a new label, or several tags."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    for number, width in enumerate(form.widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    if form.choices:
        column = get_column_letter(table.column_names.index(form.column) + 1)
        cells, choices = f"{column}2:{column}{len(table) + 1}", f"$A$1:$A${len(form.choices)}"
        offer = DataValidation(
            "list", formula1=f"'{_CHOICES}'!{choices}", allow_blank=True, sqref=cells
        )
        sheet.data_validations.append(offer)


def _cells(values: pa.ChunkedArray, file: Location) -> list[Any]:
    kind = values.type
    if kind == pa.float32():  # 0.9, not 0.899999976
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_integer(kind):
        if (pc.max(pc.abs(values.cast(pa.float64(), safe=False))).as_py() or 0) >= 10**_DIGITS:
            values = as_text(values, "")
    elif pa.types.is_timestamp(kind) and kind.tz:
        values = as_text(values, "")
    elif is_text(kind):
        if (pc.max(pc.utf8_length(values)).as_py() or 0) > _CELL_LENGTH:
            log.warning("%s cuts texts at Excel's %d characters.", file.name, _CELL_LENGTH)
        values = pc.replace_substring_regex(values, _CONTROL, " ")
    return list(values.to_pylist())
