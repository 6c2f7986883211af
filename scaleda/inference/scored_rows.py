"""Reading scores back, with one row for each row of the input, a batch at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scaleda.arrays.dense import contiguous
from scaleda.dataset.validation import decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inference.export import sheet_titles
from scaleda.inference.manifest import ScoresManifest
from scaleda.inference.tables import NOVELTY, PARENT
from scaleda.inputs.cells import without_quote_mark
from scaleda.inputs.columns import Columns
from scaleda.limits import Limits
from scaleda.readers import own_header, require
from scaleda.readers import read as read_file
from scaleda.readers.chunk import Dialect, FileRange
from scaleda.readers.in_memory import as_chunk, column_names
from scaleda.storage.location import Location
from scaleda.storage.manifest import damaged_files

OWN_COLUMNS = {
    *"item_id group_id n_items label confidence topic topics status labels explanation".split(),
    *"from_group key_items key_items_weights explanation_weights".split(),
    *NOVELTY,
    "parent_confidence",
}
_WORD_COLUMNS = ["item_id", "group_id", "topic", "confidence", "status", "count"]
_RANKED_TOPICS = re.compile(r"topics|topic_\d+|share_.*")  # CSV and xlsx spread a ranking out
_RANKED_LABELS = re.compile(r"labels|probability_.*")
BATCH_ROWS, _CHUNK_BYTES = 250_000, 8 << 20
Batch = dict[str, pa.Array]
Reader = Callable[[list[str]], Iterator[pa.Table]]  # gives these columns, some rows at a time


@dataclass(frozen=True)
class ScoredRows:
    """The items of some scores, or their groups if those are documents."""

    name: str  # for messages
    rows: int
    stored: list[str]  # the columns that `read` can give
    read: Reader
    has_classes: bool = False  # `label` is a predicted class or tags, and not a number or null
    constants: dict[str, str] = field(default_factory=dict)  # further columns, such as the night

    @property
    def columns(self) -> list[str]:
        """The names of the stored columns and of the constant ones."""
        return [*self.constants | dict.fromkeys(self.stored)]

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """These columns, some rows at a time. One that these scores lack is null."""
        stored = [name for name in dict.fromkeys(columns) if name in self.stored]
        for table in self.read(stored or ["status"]):
            yield {
                name: decode_column(table[name])
                if name in stored
                else pa.repeat(pa.scalar(self.constants.get(name), pa.string()), len(table))
                for name in columns
            }

    @classmethod
    def of_folder(cls, folder: Location, manifest: ScoresManifest) -> Self:
        """The scores that `scaleda score` wrote, in any of its formats."""
        if damaged := damaged_files(folder):
            raise ScaledaError(f"{folder} has lost {examples(damaged)}. Score it again.")
        items, groups = (
            [folder / name for name in manifest.files if name.startswith(table)]
            for table in ("items", "groups")
        )
        if not items or (manifest.rows == manifest.groups and _look_like_words(_header(items[0]))):
            items = groups
        columns = _header(items[0])

        def read(wanted: list[str]) -> Iterator[pa.Table]:
            for own, theirs in zip(items, groups, strict=True):
                readers = _reader(own, manifest.rows), _reader(theirs, manifest.groups)
                yield from _with_labels(wanted, columns, *readers)

        stored, has_classes = [*columns, "label"], _has_classes(_header(groups[0]))
        return cls(folder.name, manifest.rows, stored, read, has_classes)

    @classmethod
    def of_file(cls, file: Location, rows: int) -> Self:
        """One file that holds so many `rows` of a table of scores."""
        return cls(file.name, rows, _header(file), _reader(file, rows))

    @classmethod
    def of_tables(cls, items: Any, groups: Any = None) -> Self:
        """The tables that `assign` returns, or one of them, from pandas, Polars or Arrow."""
        if groups is not None and _are_documents(items, groups):
            items, groups = groups, None
        columns = column_names(items)
        require(["group_id", "topic", "status"], columns, "The table of scores")

        def read(wanted: list[str]) -> Iterator[pa.Table]:
            return _with_labels(wanted, columns, _slicer(items), _slicer(groups))

        if groups is None:
            return cls("the table", len(items), columns, read, _has_classes(columns))
        stored, has_classes = [*columns, "label"], _has_classes(column_names(groups))
        return cls("the table", len(items), stored, read, has_classes)


def _with_labels(
    wanted: list[str], columns: list[str], items: Reader, groups: Reader
) -> Iterator[pa.Table]:
    """The wanted columns of items, among which `label` may be that of each one's group."""
    if "label" in columns or "label" not in wanted:
        yield from items(wanted)
        return
    labels = pa.concat_tables(groups(["group_id", "label"]))
    for table in items([name for name in dict.fromkeys(["group_id", *wanted]) if name != "label"]):
        places = pc.index_in(table["group_id"], contiguous(labels["group_id"]))
        yield table.append_column("label", labels["label"].take(places))


def _has_classes(group_columns: list[str]) -> bool:
    return any(map(_RANKED_LABELS.fullmatch, group_columns))


def _look_like_words(item_columns: list[str]) -> bool:
    """Whether items have just the columns of documents' words, as do rows that kept a `count`."""
    plain = [name for name in item_columns if not _RANKED_TOPICS.fullmatch(name)]
    return [name for name in plain if name not in (*PARENT, *NOVELTY)] == _WORD_COLUMNS


def _are_documents(items: Any, groups: Any) -> bool:
    """Whether the groups' items are left out, or are their distinct words."""
    if not (len(items) and _look_like_words(column_names(items))):
        return not len(items)
    counts, sizes = _select(items, ["count"])["count"], _select(groups, ["n_items"])["n_items"]
    return bool(len(items) != pc.sum(sizes).as_py() or pc.unique(counts).to_pylist() == [1])


def _select(table: Any, columns: list[str]) -> pa.Table:
    return as_chunk(table, Columns(keep=tuple(columns))).table


def _slicer(table: Any) -> Reader:
    return lambda columns: map(pa.table, _select(table, columns).to_batches(BATCH_ROWS))


def _header(file: Location) -> list[str]:
    return own_header(_sheets(file, 1)[0], [])


def _reader(file: Location, rows: int) -> Reader:
    """A file that has at most so many `rows`."""

    def read_columns(columns: list[str]) -> Iterator[pa.Table]:
        for each in _sheets(file, rows):
            for chunk in read_file(each, Columns(keep=tuple(columns))):
                for row, reason in chunk.broken.items():
                    raise ScaledaError(f"{file}, {chunk.place(row)}: {reason}. Score it again.")
                cells = [contiguous(chunk.table[name]) for name in columns]
                yield pa.table(
                    list(map(without_quote_mark, cells)) if each.format == "csv" else cells, columns
                )

    return read_columns


def _sheets(file: Location, rows: int) -> list[FileRange]:
    kind, size = file.name.rpartition(".")[2], file.info().size
    titles = sheet_titles(file, rows) if kind == "xlsx" else [None]
    dialects = (Dialect(encoding="utf-8", delimiter=",", sheet=title) for title in titles)
    return [
        FileRange(file, file.name, kind, size, "", each, Limits.current(), chunk_bytes=_CHUNK_BYTES)
        for each in dialects
    ]
