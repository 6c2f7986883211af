"""Labels that live in small tables of their own and are joined on reading."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import UNKNOWN, contiguous
from scaleda.arrays.hashing import hash_bytes
from scaleda.arrays.lookup import HashIndex
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.id_types import merge_types, types_of
from scaleda.dataset.labels import Respelling, folded, respell
from scaleda.dataset.validation import RowValidator, decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inputs.cells import as_labels, as_numbers, as_tag_lists, is_list, without_quote_mark
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import match_name
from scaleda.readers.small_tables import is_path, open_table
from scaleda.records import fingerprint

log = logging.getLogger(__name__)
# One of these columns marks a worksheet of `scaleda label`.
SUGGESTED_LABEL, SUGGESTED_TAGS = "suggested_label", "suggested_tags"
LABELLED_BY = "labelled_by"  # the language model that gave a worksheet's `suggested_label`
TAG_SEPARATOR = "|"


@dataclass(frozen=True)
class LabelFile:
    """A table of ids and their labels, held in memory."""

    path: str
    ids: pa.Array
    labels: pa.Array
    type: str
    is_worksheet: bool = False  # of `scaleda label`, which adds to the input's own labels
    is_model_labelled: bool = False  # at least in part

    @classmethod
    def read(cls, given: Any, like: Columns, key: str, encoding: str | None) -> Self:
        """Read a file, a table in memory, a mapping from id to label, or a list of those.

        `like` has the input's own names for the id and the label, and `key` is a worksheet's name
        for the id. Of two tables that label the same id, the later one counts.
        """
        several = given if isinstance(given, list | tuple) else [given]
        files = [cls._read_one(each, like, key, encoding) for each in several]
        blank = ", ".join(file.path for file in files if not len(file.ids))
        if not (files := [file for file in files if len(file.ids)]):
            raise ScaledaError(f"{blank} holds no label.")
        if blank:
            log.warning("%s holds no label.", blank)
        return files[0] if len(files) == 1 else cls._merged(files)

    @classmethod
    def _read_one(cls, given: Any, like: Columns, key: str, encoding: str | None) -> Self:
        path = os.fspath(given) if is_path(given) else "the table of labels"
        if hasattr(given, "items") and not hasattr(given, "columns"):  # a dict or a Series
            pairs = dict(given.items())
            given = {"id": list(pairs), "label": list(pairs.values())}
        wanted, parts, is_worksheet = [n for n in (like.id, like.label, key) if n], [], False
        for table in open_table(given, wanted, encoding):
            is_worksheet = any(
                match_name(n, table.names) for n in (SUGGESTED_LABEL, SUGGESTED_TAGS)
            )
            if is_worksheet:
                columns = _worksheet_columns(table.names, like, key, path)
            else:
                columns = _two_columns(table.names, like, path)
            parts += [RowValidator(columns)(c, table.file_range)[0] for c in table.chunks(columns)]
        if not (kind := merge_types([types_of(part) for part in parts]).get("label")):
            return cls(path, pa.array([], pa.string()), pa.array([], pa.string()), "string")
        rows = pa.concat_tables(parts, promote_options="default")
        rows = rows.filter(pc.field("label").is_valid())
        ids, labels = contiguous(rows["item_id"]), contiguous(rows["label"])
        if is_worksheet:
            ids, labels = without_quote_mark(ids), without_quote_mark(labels)
        texts = folded(labels)
        clashes = pc.unique(ids.filter(pc.not_equal(texts, texts.take(pc.index_in(ids, ids)))))
        if len(clashes):
            raise ScaledaError(
                f"{path} gives two different labels to {examples(clashes.to_pylist())}."
            )
        name = str(columns.label).strip()
        is_value = name.lower() in set(texts.to_pylist()) or not np.isnan(
            as_numbers(pa.array([name]))[0]
        )
        if is_path(given) and is_value and name != like.label and not is_worksheet:
            raise ScaledaError(
                f"{path} has no header: its first row holds the label {name!r}. "
                "Add a first line that names the columns, such as: id,label"
            )
        return cls(path, ids, labels, kind, is_worksheet, has_model_labels(given, encoding))

    @classmethod
    def _merged(cls, files: list[Self]) -> Self:
        kind = merge_types([{"label": file.type} for file in files])["label"]
        latest_first = files[::-1]
        ids = pa.concat_arrays([file.ids for file in latest_first])
        labels = pa.concat_arrays(_alike([file.labels for file in latest_first]))
        latest = pc.index_in(pc.unique(ids), ids)
        path = ", ".join(dict.fromkeys(file.path for file in files))
        are_worksheets = all(file.is_worksheet for file in files)
        by_model = any(file.is_model_labelled for file in files)
        return cls(path, ids.take(latest), labels.take(latest), kind, are_worksheets, by_model)

    def relabel(self, ids: pa.ChunkedArray, own: pa.ChunkedArray) -> pa.Array:
        """The labels of these ids, which have their `own` in the input."""
        labels = self.labels.take(self.find(ids))
        if not self.is_worksheet or own.null_count == len(own):
            return labels
        return pc.coalesce(*_alike([labels, contiguous(own)]))

    def find(self, ids: pa.ChunkedArray) -> pa.Array:
        """For each id, its row in this file, or null."""
        rows = self._index.find(hash_bytes(contiguous(ids)))
        return pa.array(rows, mask=rows == UNKNOWN)

    def report_unmatched(self, tables: Iterable[pa.Table], key: str) -> None:
        """Warn of its ids that the column `key` of the tables lacks. If it lacks all, refuse."""
        matched = np.zeros(len(self.ids), bool)
        for table in tables:
            matched[self.find(table[key]).drop_null().to_numpy()] = True
        unmatched = pc.unique(self.ids.filter(~matched))
        unmatched = unmatched.filter(pc.invert(pc.is_in(unmatched, self.ids.filter(matched))))
        ids = examples(unmatched.to_pylist())
        if not matched.any():
            raise ScaledaError(f"No id in {self.path} is a {key} of the input: {ids}.")
        if len(unmatched):
            log.warning("%d ids in %s matched nothing: %s.", len(unmatched), self.path, ids)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(hash_bytes(self.ids))


def has_model_labels(given: Any, encoding: str | None = None) -> bool:
    """Whether a table holds a label that a language model gave, and that no one has changed."""
    names = "label", SUGGESTED_LABEL, LABELLED_BY
    for table in open_table(given, list(names), encoding):
        if all(match_name(name, table.names) for name in names):
            for chunk in table.chunks(Columns(keep=names)):
                label, suggested, by = (as_labels(decode_column(chunk.table[n]), n) for n in names)
                is_kept = pc.or_(pc.equal(label, suggested), pc.equal(label, "other"))
                if pc.any(pc.and_(is_kept, by.is_valid())).as_py():
                    return True
    return False


def _alike(labels: list[pa.Array]) -> list[pa.Array]:
    """Classes beside tags become lists of one."""
    has_tags = any(is_list(each.type) for each in labels)
    return (
        [as_tag_lists(each).cast(pa.list_(pa.string())) for each in labels] if has_tags else labels
    )


def _two_columns(names: list[str], like: Columns, path: str) -> Columns:
    """The columns with the input's own names or, in a table of two, the id and then the label."""
    id_name = match_name(like.id or "id", names) or match_name("id", names) or next(iter(names), "")
    others = [name for name in names if name != id_name]
    label = match_name(like.label or "label", others) or (others[0] if len(others) == 1 else None)
    if label is None:
        raise ScaledaError(f"{path} must have two columns, id and label, not {names}.")
    return like.replace(id=id_name, label=label)


def _worksheet_columns(names: list[str], like: Columns, key: str, path: str) -> Columns:
    other = "item" if key == "group_id" else "group"
    if match_name(f"{other}_id", names) and not match_name(key, names):
        raise ScaledaError(f"The rows of {path} are {other}s. Give it with --{other}-labels.")
    if not (match_name(key, names) and match_name("label", names)):
        raise ScaledaError(f"{path} has lost its column {key!r} or 'label'.")
    separator = TAG_SEPARATOR if match_name(SUGGESTED_TAGS, names) else like.label_separator
    return Columns(id=key, label="label", label_separator=separator)


@dataclass(frozen=True)
class LabelFiles:
    """The label files of groups and items.

    Each replaces the dataset's labels of its level, unless it is a worksheet.
    """

    groups: LabelFile | None = None
    items: LabelFile | None = None
    respelling: Respelling = field(default_factory=dict)  # of all labels, the dataset's own too
    input_is_model_labelled: bool = False  # since a worksheet serves as the input itself

    @property
    def are_model_labelled(self) -> bool:
        """Whether some labels are a language model's, so that matching them is only agreement."""
        files = filter(None, (self.groups, self.items))
        return self.input_is_model_labelled or any(file.is_model_labelled for file in files)

    @classmethod
    def read(
        cls, groups: Any, items: Any, columns: Columns, encoding: str | None = None
    ) -> "LabelFiles":
        """Read whichever of the two was given, for a dataset with these `columns`."""
        groups, items = (None if isinstance(v, list) and not v else v for v in (groups, items))
        if items is not None and columns.item_kind == "document":
            raise ScaledaError("A document's items are its words. Label it with --group-labels.")
        of_groups = Columns(
            id=columns.group or columns.id,
            label=columns.label,
            label_separator=columns.label_separator,
            missing=columns.missing,
        )
        of_items = Columns(id=columns.id, label=columns.item_label, missing=columns.missing)
        return cls(
            None if groups is None else LabelFile.read(groups, of_groups, "group_id", encoding),
            None if items is None else LabelFile.read(items, of_items, "item_id", encoding),
        )

    def beside(self, inputs: Iterable[Any]) -> "LabelFiles":
        """The same files, which know whether any of these input tables is model-labelled."""
        return replace(self, input_is_model_labelled=any(map(has_model_labels, inputs)))

    def join(self, table: pa.Table) -> pa.Table:
        """Relabel a block of rows, or an index of groups."""
        for file, key, name in (
            (self.groups, "group_id", "label"),
            (self.items, "item_id", "item_label"),
        ):
            if (file or self.respelling) and name in table.column_names:
                labels = file.relabel(table[key], table[name]) if file else contiguous(table[name])
                if self.respelling and labels.null_count < len(labels):
                    labels = respell(labels, self.respelling)
                table = table.set_column(table.column_names.index(name), name, labels)
        return table

    def report_unmatched(self, dataset: Dataset) -> None:
        """Name the ids in these files that the dataset lacks."""
        numbers = range(len(dataset))
        if self.groups:
            self.groups.report_unmatched((dataset.shard(n).groups for n in numbers), "group_id")
        if self.items:
            blocks = (rows for n in numbers for rows in dataset.shard(n).blocks())
            self.items.report_unmatched(blocks, "item_id")

    @property
    def fingerprint(self) -> str:
        """A hash of the ids and labels."""
        files = (self.groups, self.items)
        contents = [f and (f.ids.to_pylist(), f.labels.to_pylist()) for f in files]
        return fingerprint(contents, *(n for n, f in enumerate(files) if f and f.is_worksheet))
