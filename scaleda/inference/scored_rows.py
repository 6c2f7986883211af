"""Reading scores back, with one row for each row of the input, a batch at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from scaleda.arrays.dense import contiguous
from scaleda.dataset.validation import decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inference.manifest import ScoresManifest
from scaleda.inference.tables import NOVELTY
from scaleda.inputs.cells import without_quote_mark
from scaleda.inputs.columns import Columns
from scaleda.readers import require
from scaleda.readers.in_memory import as_chunk, column_names
from scaleda.storage.location import Location
from scaleda.storage.manifest import damaged_files

OWN_COLUMNS = {
    *"item_id group_id n_items label confidence topic topics status labels explanation".split(),
    *NOVELTY,
}
_WORD_COLUMNS = ["item_id", "group_id", "topic", "confidence", "status", "count"]
_RANKED_TOPICS = re.compile(r"topics|topic_\d+|share_.*")  # CSV and xlsx spread a ranking out
_RANKED_LABELS = re.compile(r"labels|probability_.*")
_BATCH_ROWS, _SHEET_BATCH_ROWS, _CSV_BYTES = 250_000, 20_000, 16 << 20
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
                yield from _with_labels(wanted, columns, _reader(own), _reader(theirs))

        stored, has_classes = [*columns, "label"], _has_classes(_header(groups[0]))
        return cls(folder.name, manifest.rows, stored, read, has_classes)

    @classmethod
    def of_file(cls, file: Location, rows: int) -> Self:
        """One file that holds so many `rows` of a table of scores."""
        return cls(file.name, rows, _header(file), _reader(file))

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
    return [name for name in plain if name not in ("parent", *NOVELTY)] == _WORD_COLUMNS


def _are_documents(items: Any, groups: Any) -> bool:
    """Whether the groups' items are left out, or are their distinct words."""
    if not (len(items) and _look_like_words(column_names(items))):
        return not len(items)
    counts, sizes = _select(items, ["count"])["count"], _select(groups, ["n_items"])["n_items"]
    return bool(len(items) != pc.sum(sizes).as_py() or pc.unique(counts).to_pylist() == [1])


def _select(table: Any, columns: list[str]) -> pa.Table:
    return as_chunk(table, Columns(keep=tuple(columns))).table


def _slicer(table: Any) -> Reader:
    return lambda columns: map(pa.table, _select(table, columns).to_batches(_BATCH_ROWS))


def _header(file: Location) -> list[str]:
    if file.name.endswith(".xlsx"):
        return [str(name) for name in next(_sheet_rows(file))]
    with file.open() as content:
        if file.name.endswith(".csv"):
            return list(_open_csv(content, []).schema.names)
        return list(pq.read_schema(content).names)


def _reader(file: Location) -> Reader:
    def read(columns: list[str]) -> Iterator[pa.Table]:
        formats = {"parquet": _read_parquet, "csv": _read_csv, "xlsx": _read_xlsx}
        try:
            yield from formats[file.name.rpartition(".")[2]](file, columns)
        except (pa.ArrowException, OSError) as error:
            raise ScaledaError(f"Cannot read {file}: {error}. Score it again.") from None

    return read


def _read_parquet(file: Location, columns: list[str]) -> Iterator[pa.Table]:
    with file.open() as content:
        parquet = pq.ParquetFile(content, pre_buffer=False)
        yield from map(pa.table, parquet.iter_batches(_BATCH_ROWS, columns=columns))


def _read_csv(file: Location, columns: list[str]) -> Iterator[pa.Table]:
    with file.stream() as content:
        for batch in _open_csv(content, columns):
            yield pa.table(list(map(without_quote_mark, batch.columns)), columns)


def _open_csv(content: pa.NativeFile, columns: list[str]) -> pyarrow.csv.CSVStreamingReader:
    as_texts = dict.fromkeys(columns, pa.string())
    return pyarrow.csv.open_csv(
        content,
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_CSV_BYTES),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=as_texts, include_columns=columns),
    )


def _read_xlsx(file: Location, columns: list[str]) -> Iterator[pa.Table]:
    rows = _sheet_rows(file)
    header = next(rows)
    places = {name: header.index(name) for name in columns}
    while some := list(islice(rows, _SHEET_BATCH_ROWS)):
        yield pa.table({name: [row[place] for row in some] for name, place in places.items()})


def _sheet_rows(file: Location) -> Iterator[tuple[Any, ...]]:
    """The header, and then the rows of every sheet."""
    import openpyxl

    with file.open() as content, closing(openpyxl.load_workbook(content, read_only=True)) as book:
        yield (header := next(book.worksheets[0].values))
        for sheet in book.worksheets:
            yield from sheet.iter_rows(min_row=2, max_col=len(header), values_only=True)
