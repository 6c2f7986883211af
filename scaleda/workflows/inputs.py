"""A command's INPUT: a dataset, or raw tables that are sharded on the way."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, TypeVar

from scaleda.artifact.compatibility import check_columns, scoring_columns
from scaleda.artifact.manifest import TrainingInput
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset, DatasetManifest
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import respelled
from scaleda.dataset.validation import DateFilter
from scaleda.errors import ScaledaError
from scaleda.inputs.columns import Columns
from scaleda.inputs.date_formats import ISO
from scaleda.inputs.dates import date_format
from scaleda.readers.chunk import Dialect
from scaleda.records import fingerprint
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST
from scaleda.workflows.catalog import PREFIX, CatalogTable
from scaleda.workflows.shard import FileTables, shard

log = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass(frozen=True)
class InputSpec:
    """The paths that a command was given, and the flags that say how to read them."""

    paths: Sequence[str]
    columns: dict[str, Any] = field(default_factory=dict)  # only those that the user named
    dialect: Dialect = field(default_factory=Dialect)
    skip_errors: bool = False
    group_labels: list[str] | None = None
    item_labels: list[str] | None = None
    day: DateFilter | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        is_table = any(path.startswith(PREFIX) for path in self.paths)
        if is_table and len(self.paths) > 1:
            raise ScaledaError(
                "Give one table:NAME, and nothing beside it. A view can join several."
            )
        if is_table and (self.dialect.records or self.dialect.skip_rows):
            raise ScaledaError("--records and --skip-rows are for files, not for a table:NAME.")
        if self.where and not is_table:
            raise ScaledaError("--where chooses rows of a table:NAME, not of files.")

    @property
    def shown(self) -> list[str]:
        """The paths, without credentials."""
        return [path if path.startswith(PREFIX) else str(Location.of(path)) for path in self.paths]

    @property
    def origin(self) -> TrainingInput:
        """What a model keeps to find these rows again."""
        paths = replace(self, paths=[home.input_path(path) for path in self.paths]).shown
        return TrainingInput.among(vars(self) | {"paths": paths})

    def tables(self, columns: Columns | None = None) -> FileTables | CatalogTable:
        """The raw tables, with other `columns` than the user's if those are given."""
        named = columns or Columns(**self.columns)
        if self.paths[0].startswith(PREFIX):
            name = self.paths[0].removeprefix(PREFIX)
            return CatalogTable(name, self.where, named, self.skip_errors, self.day)
        paths = [home.input_path(path) for path in self.paths]
        return FileTables(paths, named, self.dialect, self.skip_errors, self.day)

    def dataset(self) -> Dataset | None:
        """The dataset that the paths name; None if they name raw tables."""
        folders = [Location.of(home.input_path(path)) for path in self.paths]
        if not any(DatasetManifest.is_at(folder) for folder in folders):
            for folder in folders:
                if (folder / MANIFEST).exists() and (folder / "shards").exists():
                    DatasetManifest.read(folder)  # says what is wrong with it
            return None
        if len(folders) > 1:
            raise ScaledaError("Give one dataset, or raw tables; a dataset cannot be combined.")
        if self.day:
            raise ScaledaError("--date-column chooses rows of raw tables, not of a dataset.")
        dataset = Dataset.open(folders[0])
        sharded = dataset.manifest.columns
        asked = sharded.replace(**self.columns | {"date_format": sharded.date_format})
        if self.group_labels:  # then the separator is that file's
            asked = asked.replace(label_separator=sharded.label_separator)
        if asked != sharded:
            raise ScaledaError(
                f"{folders[0]} is a dataset, sharded with {sharded.given}, so its columns cannot "
                "be chosen again. Shard anew, or add labels with --group-labels or --item-labels."
            )
        return dataset

    def fingerprint(self) -> str:
        """A hash of the rows and the label files, for training."""
        dataset = self.dataset()
        columns = dataset.manifest.columns if dataset else Columns(**self.columns)
        content = dataset.manifest.fingerprint if dataset else self.tables().fingerprint()
        return fingerprint(content, self.label_files(columns).fingerprint)

    def label_files(self, columns: Columns) -> LabelFiles:
        """Read the label files, for a dataset with these `columns`."""
        named = columns.replace(**self.columns)
        files = self.read_side_file(
            partial(LabelFiles.read, self.group_labels, self.item_labels, named)
        )
        sheets = [home.input_path(path) for path in self.paths if path.endswith((".csv", ".xlsx"))]
        is_sheet = named.label == "label" and self.dialect == Dialect()
        return files.beside(sheets if is_sheet else ())

    def read_side_file(self, read: Callable[[str | None], _T]) -> _T:
        """The result of reading a small file beside the rows, with or without their encoding."""
        try:
            return read(None)
        except ScaledaError:  # --encoding may be meant for the rows alone, so it comes second
            return read(self.dialect.encoding)

    def like(self, model: SavedModel, labels: bool = True) -> "InputSpec":
        """This input with the model's columns, wherever the user has named no others."""
        if self.dataset():
            return self
        columns = self.tables_for(model, labels).columns
        roles = model.manifest.columns.for_training
        present = {roles[name]: name for name in self.tables(columns).present(list(roles))}
        columns = columns.replace(**present | columns.given)
        absent = dict.fromkeys(model.manifest.columns.given.keys() - columns.given.keys())
        return replace(self, columns=absent | columns.given)

    def dated(self, model: SavedModel, column: str, first: date, last: date) -> "InputSpec":
        """Only the rows whose `column` holds a date from `first` to `last`."""
        form, rows = (
            self.columns.get("date_format"),
            replace(self, day=DateFilter(column, first, last)),
        )
        if not (form or rows.dataset()) and isinstance(
            tables := rows.tables_for(model, False), FileTables
        ):
            form = date_format(tables.values(column), column) or ISO
        return replace(self, day=DateFilter(column, first, last, form))

    def for_training(self, scratch: Location) -> Dataset:
        """The dataset to train on. Raw tables are first sharded into `scratch`."""
        if dataset := self.dataset():
            return dataset
        tables = self.tables()
        return _keep_rejected(shard(tables, scratch), tables)

    def tables_for(self, model: SavedModel, labels: bool) -> FileTables | CatalogTable:
        """The raw tables, with the columns that the model reads and, if asked, its `labels`."""
        trained = model.manifest.columns
        optional = [name for name in (trained.id, *trained.labels) if name]
        known = self.tables(trained.replace(**self.columns)).present(optional)
        return self.tables(scoring_columns(model, self.columns, known, labels))

    def columns_for(self, model: SavedModel) -> Columns:
        """The columns that the model would score."""
        dataset = self.dataset()
        return dataset.manifest.columns if dataset else self.tables_for(model, False).columns

    def fingerprint_for(self, model: SavedModel) -> str:
        """A hash of the rows that the model would score."""
        dataset = self.dataset()
        return (
            dataset.manifest.fingerprint if dataset else self.tables_for(model, False).fingerprint()
        )

    def for_model(
        self, model: SavedModel, scratch: Location, workers: int, labels: bool
    ) -> Dataset:
        """The dataset for the model to score. Raw tables are first sharded into `scratch`."""
        if dataset := self.dataset():
            check_columns(model, dataset.manifest.columns, dataset.manifest.vector_length)
            return dataset
        tables = self.tables_for(model, labels)
        dataset = shard_for(model, tables, scratch, workers)
        return _keep_rejected(dataset, tables) if labels else dataset  # scores hold their own

    @contextmanager
    def labelled(
        self, model: SavedModel | None, workers: int = 1
    ) -> Iterator[tuple[Dataset, LabelFiles]]:
        """The dataset with its labels, as any `model` reads it, for as long as the block lasts."""
        with home.scratch() as scratch:
            if model:
                dataset = self.for_model(model, scratch, workers, labels=True)
            else:
                dataset = self.for_training(scratch)
            files = self.label_files(dataset.manifest.columns)
            yield dataset, respelled(dataset, files, model.manifest.stats.classes if model else ())


def shard_for(
    model: SavedModel, tables: FileTables | CatalogTable, scratch: Location, workers: int
) -> Dataset:
    """Shard raw tables as the model reads them, into enough shards for so many workers."""
    return shard(
        tables,
        scratch,
        least_shards=workers,
        vector_length=model.raw_vector_length,
        tokeniser=model.manifest.tokeniser,
        is_for_scoring=True,
        overwrite=True,
    )


def _keep_rejected(dataset: Dataset, tables: FileTables | CatalogTable) -> Dataset:
    if dataset.manifest.rejected:
        keep_rejected(dataset.folder, dataset.manifest.files, tables.fingerprint())
    return dataset


def keep_rejected(scratch: Location, files: Sequence[str], key: str) -> None:
    """An output that was made on the way is deleted, which must not take its rejects along."""
    if names := [name for name in files if name.startswith("rejected/")]:
        folder = home.home() / f"rejected/{key}"
        folder.delete_folder()
        for name in names:
            (folder / name.removeprefix("rejected/")).write((scratch / name).read())
        log.warning("The rejected rows are in %s.", folder)
