"""A worksheet: rows for a person to label, which go back into training as a file of labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import contiguous
from scaleda.arrays.ragged import offsets_from_lengths, ranges
from scaleda.batching.batch import Batch
from scaleda.dataset.label_files import SUGGESTED_LABEL, SUGGESTED_TAGS
from scaleda.dataset.validation import KEEP, decode_column
from scaleda.errors import ScaledaError
from scaleda.inference.export import Form, export
from scaleda.inference.tables import unused_name
from scaleda.inputs.cells import as_labels, is_list, restore_type, without_quote_mark
from scaleda.inputs.columns import Columns
from scaleda.inputs.text import KIND as TEXT
from scaleda.inputs.text import text_columns
from scaleda.readers.small_tables import open_table
from scaleda.storage.location import Location
from scaleda.tasks.calibration import Level

_SHOWN_ITEMS, _SHOWN_CHARACTERS = 8, 3000  # of a group
_ID_WIDTH, _LABEL_WIDTH, _TEXT_WIDTH = 14, 28, 80


@dataclass(frozen=True)
class Worksheet:
    """Groups or items, the most useful first, and the `choices` of their labels."""

    table: pa.Table
    level: Level
    choices: list[str]

    @classmethod
    def of(
        cls,
        rows: pa.Table,
        answers: dict[str, pa.Array],
        types: dict[str, str],
        choices: list[str],
    ) -> "Worksheet":
        """Join a result of `shown_rows` with its `label`, `suggested_label` and other `answers`.

        Ids go out in the `types` that they came in.
        """
        key = rows.column_names[0]
        columns = {key: restore_type(contiguous(rows[key]), types[key]), "label": answers["label"]}
        columns |= {"text": rows["text"]} if "text" in rows.column_names else {}
        has_tags = is_list(answers[SUGGESTED_LABEL].type)
        for name, values in answers.items():
            columns[SUGGESTED_TAGS if has_tags and name == SUGGESTED_LABEL else name] = values
        for name in rows.column_names[1:]:
            if name != "text":
                columns[unused_name(name.removeprefix(KEEP), columns)] = rows[name]
        return cls(pa.table(columns), "groups" if key == "group_id" else "items", choices)

    def write(self, file: Location) -> None:
        """Write it as CSV, or as a workbook with a drop-down list for the labels."""
        widths = [_ID_WIDTH]
        widths += [
            _TEXT_WIDTH if n == "text" else _LABEL_WIDTH for n in self.table.column_names[1:]
        ]
        export([self.table], file, False, Form("label", self.choices, widths))


def shown_rows(rows: pa.Table, batch: Batch, level: Level) -> pa.Table:
    """The id, the text and the kept columns of each group or item of a batch."""
    offsets = batch.offsets if level == "groups" else np.arange(len(rows) + 1)
    first, key = offsets[:-1], "group_id" if level == "groups" else "item_id"
    columns = {key: rows[key].take(first)}
    if text_columns(rows):
        sizes = np.diff(offsets).clip(max=_SHOWN_ITEMS)
        texts = TEXT.content(rows).take(ranges(first, sizes))
        lists = pa.LargeListArray.from_arrays(offsets_from_lengths(sizes), texts)
        joined = pc.binary_join(lists, pa.scalar("\n", texts.type))
        columns["text"] = pc.utf8_slice_codeunits(joined, 0, _SHOWN_CHARACTERS)
    if level == "items":
        columns["group"] = rows["group_id"]
    kept = [name for name in rows.column_names if name.startswith(KEEP)]
    return pa.table(columns | {name: rows[name].take(first) for name in kept})


def read_cells(file: Location) -> list[dict[str, Any]]:
    """The rows of a worksheet that was saved, with a text or None in each named column."""
    rows = []
    for part in open_table(str(file), ["label"]):
        names = tuple(filter(None, part.names))
        for chunk in part.chunks(Columns(keep=names)):
            for row, reason in chunk.broken.items():
                raise ScaledaError(f"{file}, {chunk.place(row)}: {reason}.")
            cells = {name: as_labels(decode_column(chunk.table[name]), name) for name in names}
            rows += pa.table({n: without_quote_mark(v) for n, v in cells.items()}).to_pylist()
    return rows
