"""Labels that live in a small table of their own and are joined on reading."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, contiguous
from scaleda.arrays.lookup import StringIndex
from scaleda.dataset.id_types import merge_types, types_of
from scaleda.dataset.validation import RowValidator
from scaleda.errors import ScaledaError, examples
from scaleda.inputs.cells import as_numbers, is_tags
from scaleda.inputs.columns import Columns
from scaleda.readers import header, read
from scaleda.readers.chunk import Dialect, match_name
from scaleda.readers.files import InputFiles
from scaleda.readers.in_memory import as_chunk, column_names
from scaleda.records import fingerprint


@dataclass(frozen=True)
class LabelFile:
    """A table of ids and their labels, held in memory."""

    path: str
    ids: pa.Array
    labels: pa.Array
    type: str

    @classmethod
    def read(cls, given: Any, like: Columns, encoding: str | None) -> "LabelFile":
        """Read labels from a file, a table in memory, or a mapping from id to label.

        `like` has the input's own names for the id and the label.
        """
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else "the table of labels"
        wanted, parts = [name for name in (like.id, like.label) if name], []
        if isinstance(given, str | os.PathLike):
            for file_range in InputFiles.at([path], Dialect(encoding=encoding)).ranges:
                columns = _two_columns(header(file_range, wanted), like, path)
                parts += [
                    RowValidator(columns)(chunk, file_range)[0]
                    for chunk in read(file_range, columns)
                ]
        else:
            if hasattr(given, "items") and not hasattr(given, "columns"):  # a dict or a Series
                pairs = dict(given.items())
                given = {"id": list(pairs), "label": list(pairs.values())}
            columns = _two_columns(column_names(given), like, path)
            parts.append(RowValidator(columns)(as_chunk(given, columns))[0])
        kind = merge_types([types_of(part) for part in parts]).get("label")
        rows = pa.concat_tables(parts, promote_options="default").filter(
            pc.field("label").is_valid()
        )
        if kind is None or not len(rows):
            raise ScaledaError(f"{path} holds no label.")
        ids, labels = contiguous(rows["item_id"]), contiguous(rows["label"])
        texts = pc.binary_join(labels, ", ") if is_tags(kind) else labels
        clashes = pc.unique(ids.filter(pc.not_equal(texts, texts.take(pc.index_in(ids, ids)))))
        if len(clashes):
            raise ScaledaError(
                f"{path} gives two different labels to {examples(clashes.to_pylist())}."
            )
        name = str(columns.label).strip()
        is_value = name in set(texts.to_pylist()) or not np.isnan(as_numbers(pa.array([name]))[0])
        if isinstance(given, str | os.PathLike) and is_value and name != like.label:
            raise ScaledaError(
                f"{path} has no header: its first row holds the label {name!r}. "
                "Add a first line that names the columns, such as: id,label"
            )
        return cls(path, ids, labels, kind)

    def find(self, ids: pa.ChunkedArray) -> pa.Array:
        """For each id, its row in this file, or null."""
        rows = self._index.find(contiguous(ids))
        return pa.array(rows, mask=rows == UNKNOWN)

    @cached_property
    def _index(self) -> StringIndex:
        return StringIndex(self.ids)


def _two_columns(names: list[str], like: Columns, path: str) -> Columns:
    """The columns with the input's own names or, in a table of two, the id and then the label."""
    id_name = match_name(like.id or "id", names) or match_name("id", names) or next(iter(names), "")
    others = [name for name in names if name != id_name]
    label = match_name(like.label or "label", others) or (others[0] if len(others) == 1 else None)
    if label is None:
        raise ScaledaError(f"{path} must have two columns, id and label, not {names}.")
    return like.replace(id=id_name, label=label)


@dataclass(frozen=True)
class LabelFiles:
    """The label files of groups and items. Each replaces the dataset's labels of its level."""

    groups: LabelFile | None = None
    items: LabelFile | None = None

    @classmethod
    def read(
        cls, groups: Any, items: Any, columns: Columns, encoding: str | None = None
    ) -> "LabelFiles":
        """Read whichever of the two was given, for a dataset with these `columns`."""
        if items is not None and columns.item_kind == "document":
            raise ScaledaError("A document's items are its words. Label it with --group-labels.")
        of_groups = Columns(
            id=columns.group or columns.id,
            label=columns.label,
            label_separator=columns.label_separator,
        )
        of_items = Columns(id=columns.id, label=columns.item_label)
        return cls(
            None if groups is None else LabelFile.read(groups, of_groups, encoding),
            None if items is None else LabelFile.read(items, of_items, encoding),
        )

    def join(self, table: pa.Table) -> pa.Table:
        """Relabel a block of rows, or an index of groups."""
        for file, key, name in (
            (self.groups, "group_id", "label"),
            (self.items, "item_id", "item_label"),
        ):
            if file and name in table.column_names:
                labels = file.labels.take(file.find(table[key]))
                table = table.set_column(table.column_names.index(name), name, labels)
        return table

    @property
    def fingerprint(self) -> str:
        """A hash of the ids and labels."""
        files = (self.groups, self.items)
        return fingerprint([f and (f.ids.to_pylist(), f.labels.to_pylist()) for f in files])
