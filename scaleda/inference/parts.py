"""Writing one part of a folder of scores, and counting what goes into its manifest."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scaleda.arrays.dense import Array, to_mask
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.inference.manifest import ScoreCounts
from scaleda.inference.predictor import ScoredBatch
from scaleda.inference.row_hashes import RowHashes
from scaleda.inference.tables import Scores
from scaleda.inputs.columns import Columns
from scaleda.models.scorer import Inference
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder

Format = Literal["parquet", "csv", "xlsx"]
_TOTALS = "rows", "groups", "no_evidence", "low_confidence", "cut"
_FILTERED = ["item_id", "group_id"]  # any other column spans all its values in each row group
_REPEATING = ["topic", "label", "status", "topics.list.element.topic", "labels.list.element.label"]


class _Writers(ExitStack):
    """One part's Parquet file for each table, which is opened when its first rows come."""

    def __init__(self, name: str, file_of: Callable[[str], Location]) -> None:
        super().__init__()
        self._name, self._file_of, self.parts = name, file_of, dict[str, pq.ParquetWriter]()

    def write(self, table: str, rows: pa.Table) -> None:
        if (name := f"{table}/{self._name}.parquet") not in self.parts:
            file = self.enter_context(self._file_of(name).writer())
            self.parts[name] = self.enter_context(
                pq.ParquetWriter(
                    file, rows.schema, use_dictionary=_REPEATING, write_statistics=_FILTERED
                )
            )
        self.parts[name].write_table(rows)


@dataclass(frozen=True)
class PartWriter:
    """Writes scored batches of an input with these `columns`. A `night` goes into default ids."""

    model: SavedModel
    columns: Columns
    output: OutputFolder
    format: Format = "parquet"
    night: date | None = None

    def file(self, name: str) -> Location:
        """Where one part's Parquet file of a table goes.

        For CSV and xlsx it stays unpublished, and all of them are joined afterwards.
        """
        return self.output.file(name) if self.format == "parquet" else self.output.staging / name

    def write(self, name: str, batches: Iterable[ScoredBatch]) -> ScoreCounts:
        """Write the part of this name. The counts leave out words and group memory."""
        totals, masses, novelty, hashes = Counter[str](), [], 0.0, RowHashes()
        with _Writers(name, self.file) as writers:
            for rows, batch, inference, scores in batches:
                if self.night and not self.columns.id:
                    scores = self._with_dated_ids(scores)
                if scores.items is not None:
                    writers.write("items", scores.items)
                items = None if self.model.reads_documents else scores.items
                answers = scores.groups if items is None else items
                totals += _statuses(answers) + Counter(rows=len(rows))
                novelty += float(answers.columns[-1].to_numpy().sum())  # always the last column
                if self.night:
                    hashes += RowHashes.of(rows, self.columns)
                masses.append(self._mass(batch, inference))
                if not batch.continues:
                    writers.write("groups", scores.groups)
                    totals += Counter(
                        groups=len(batch), cut=batch.count_longer(self.model.max_words)
                    )
        return ScoreCounts(
            **{name: totals[name] for name in _TOTALS},
            mass=np.sum(masses, 0, float).tolist(),
            parts=tuple(writers.parts),
            novelty=novelty,
            hashes=hashes,
        )

    def _with_dated_ids(self, scores: Scores) -> Scores:
        """Default ids are `file:row`, and every night may have a file of the same name."""

        def dated(table: pa.Table, name: str) -> pa.Table:
            ids, night = table[name].cast(pa.string()), str(self.night)
            ids = pc.if_else(
                pc.match_substring(ids, night), ids, pc.utf8_replace_slice(ids, 0, 0, f"{night}/")
            )
            return table.set_column(table.column_names.index(name), name, ids)

        groups, items = scores.groups, scores.items
        if items is not None and not self.model.reads_documents:
            items = dated(items, "item_id")
        if not self.columns.group:
            groups = dated(groups, "group_id")
            items = None if items is None else dated(items, "group_id")
        return Scores(groups, items, scores.kept)

    def _mass(self, batch: Batch, inference: Inference) -> Array:
        sizes, probabilities = batch.weights, inference.items
        if self.model.reads_documents or probabilities is None:
            sizes, probabilities = batch.words.lengths * batch.weights, inference.shares
        return np.asarray(sizes.astype(np.float32) @ probabilities)


def count_words(model: SavedModel, words: pa.Array, ids: Array, rows: Array) -> Counter[str]:
    """The counts `words` and `unknown_words`, from each word's id and how many `rows` hold it."""
    rows = rows * ~to_mask(pc.is_in(words, model.stop_words))
    return Counter(words=int(rows.sum()), unknown_words=int(rows @ (ids < 0)))


def _statuses(rows: pa.Table) -> Counter[str]:
    return Counter({s["values"]: s["counts"] for s in rows["status"].value_counts().to_pylist()})
