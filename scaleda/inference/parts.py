"""The sink that writes one part of a folder of scores, and counts what goes into its manifest."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scaleda.arrays.dense import contiguous
from scaleda.artifact.saved_model import SavedModel
from scaleda.inference.group_memory import GroupMemory, bucket_file, write_counts
from scaleda.inference.manifest import ScoreCounts
from scaleda.inference.predictor import ScoredBatch
from scaleda.inference.row_hashes import RowHashes
from scaleda.inference.sources import Part, ShardSource
from scaleda.inference.tables import Scores, topic_mass, unused_name
from scaleda.inputs.columns import Columns
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder

Format = Literal["parquet", "csv", "xlsx"]
TOTALS = "rows", "groups", "no_evidence", "low_confidence", "parent_only", "cut", "remembered"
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
    memory: GroupMemory | None = None  # to which the night adds its own counts
    is_one_table: bool = False  # `items` then has all that the scores say of each input row

    def __call__(self, part: Part, batches: Iterable[ScoredBatch]) -> ScoreCounts:
        """Write the part, unless an interrupted run already has."""
        return self.output.run_once(part.name, ScoreCounts, lambda: self._write(part, batches))

    def file(self, name: str) -> Location:
        """Where one part's Parquet file of a table goes.

        For CSV and xlsx it stays unpublished, and all of them are joined afterwards.
        """
        return self.output.file(name) if self.format == "parquet" else self.output.staging / name

    def _write(self, part: Part, batches: Iterable[ScoredBatch]) -> ScoreCounts:
        notes = list[pa.Table]()
        totals, masses, novelty, hashes = Counter[str](), [], 0.0, RowHashes()
        with _Writers(part.name, self.file) as writers:
            for rows, batch, inference, scores in batches:
                if self.night and not self.columns.id:
                    scores = self._with_dated_ids(scores)
                if self.is_one_table:
                    writers.write("items", self._one_table(scores))
                elif scores.items is not None:
                    writers.write("items", scores.items)
                items = None if self.model.reads_documents else scores.items
                answers = scores.groups if items is None else items
                totals += _statuses(answers) + Counter(rows=len(rows))
                novelty += float(answers.columns[-1].to_numpy().sum())  # always the last column
                if self.night:
                    hashes += RowHashes.of(rows, self.columns)
                masses.append(topic_mass(batch, inference, self.model))
                if not batch.continues:
                    writers.write("groups", scores.groups)
                    totals += Counter(
                        groups=len(batch), cut=batch.count_longer(self.model.max_words)
                    )
                if self.memory and batch.memory is not None and not batch.continues:
                    ids = contiguous(rows["group_id"]).take(batch.offsets[:-1])
                    notes.append(self.memory.to_table(self.model, ids, inference.counts))
                    totals["remembered"] += int(batch.memory.any(1).sum())
        return ScoreCounts(
            **part.counts(),
            memory_rows=self._remember(part, notes),
            **{name: totals[name] for name in TOTALS},
            mass=np.sum(masses, 0, float).tolist(),
            parts=tuple(writers.parts),
            novelty=novelty,
            hashes=hashes,
        )

    def _one_table(self, scores: Scores) -> pa.Table:
        """Items get their groups' labels. A row that is a group has that group's columns."""
        groups, items = scores.groups, scores.items
        if items is None or self.model.reads_documents or scores.has_passages:
            return groups if items is None else items
        if self.columns.group:
            own = ["label", "confidence"] * bool(self.model.manifest.stats.task)
            return Scores(groups.select(["group_id", *own]), items).one_row_per_input()
        for name in items.column_names[-1 - len(self.columns.keep) : -1]:
            groups = groups.append_column(unused_name(name, groups.column_names), items[name])
        return groups

    def _remember(self, part: Part, notes: list[pa.Table]) -> dict[int, int]:
        """Write a shard's bucket of the group memory, and give its number and its rows."""
        if not (notes and isinstance(part, ShardSource)):
            return {}
        file = self.output.file(bucket_file(number := part.shard.info.number))
        return {number: write_counts(file, pa.concat_tables(notes))}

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
        return replace(scores, groups=groups, items=items)


def _statuses(rows: pa.Table) -> Counter[str]:
    return Counter({s["values"]: s["counts"] for s in rows["status"].value_counts().to_pylist()})
