"""Scoring one shard of a dataset into the scores' folder."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scaleda.arrays.dense import Array, contiguous
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource, ShardReader
from scaleda.dataset.shard import Shard
from scaleda.inference.group_memory import GroupMemory, bucket_file, write_counts
from scaleda.inference.manifest import ScoreCounts
from scaleda.inference.predictor import Predictor, ScoredBatch
from scaleda.inference.row_hashes import RowHashes
from scaleda.inference.tables import Scores
from scaleda.models.scorer import Inference
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder

Format = Literal["parquet", "csv", "xlsx"]
_FILTERED = ["item_id", "group_id", "topic", "label", "confidence", "status"]
_REPEATING = ["topic", "label", "status", "topics.list.element.topic", "labels.list.element.label"]


class _Writers(ExitStack):
    """One shard's Parquet file for each table, which is opened when its first rows come."""

    def __init__(self, shard: str, file_of: Callable[[str], Location]) -> None:
        super().__init__()
        self._shard, self._file_of, self.parts = shard, file_of, dict[str, pq.ParquetWriter]()

    def write(self, table: str, rows: pa.Table) -> None:
        if (name := f"{table}/{self._shard}.parquet") not in self.parts:
            file = self.enter_context(self._file_of(name).writer())
            self.parts[name] = self.enter_context(
                pq.ParquetWriter(
                    file, rows.schema, use_dictionary=_REPEATING, write_statistics=_FILTERED
                )
            )
        self.parts[name].write_table(rows)


@dataclass(frozen=True)
class ScoreShard:
    """The task that scores one shard, and writes its scores and its share of the group memory."""

    predictor: Predictor
    source: DataSource
    output: OutputFolder
    memory: GroupMemory | None = None
    format: Format = "parquet"
    night: date | None = None

    def part(self, name: str) -> Location:
        """Where one shard's Parquet file of a table goes.

        For CSV and xlsx it stays unpublished, and all of them are joined afterwards.
        """
        return self.output.file(name) if self.format == "parquet" else self.output.staging / name

    def __call__(self, number: int, device: str) -> ScoreCounts:
        shard = ShardReader(self.source, number)
        task = replace(self, predictor=replace(self.predictor, device=device))
        return self.output.run_once(shard.shard.info.name, ScoreCounts, lambda: task._score(shard))

    def _score(self, source: ShardReader) -> ScoreCounts:
        model, info = self.predictor.model, source.shard.info
        notes, masses, statuses, cut, remembered = [], [], Counter[str](), 0, 0
        novelty, hashes, columns = 0.0, RowHashes(), self.source.dataset.manifest.columns
        with _Writers(info.name, self.part) as writers:
            for rows, batch, inference, scores in self._scored(source):
                if scores.items is not None:
                    writers.write("items", scores.items)
                items = None if model.reads_documents else scores.items
                answers = scores.groups if items is None else items
                statuses += _statuses(answers)
                novelty += float(answers.columns[-1].to_numpy().sum())  # always the last column
                if self.night:
                    hashes += RowHashes.of(rows, columns)
                masses.append(self._mass(batch, inference))
                if batch.continues:
                    continue
                writers.write("groups", scores.groups)
                cut += batch.count_longer(model.max_words)
                if self.memory and batch.memory is not None and inference.counts is not None:
                    ids = contiguous(rows["group_id"]).take(batch.offsets[:-1])
                    notes.append(self.memory.to_table(model, ids, inference.counts))
                    remembered += int(batch.memory.any(1).sum())
        bucket = self.output.file(bucket_file(info.number))
        words, unknown = self._count_words(source.shard)
        return ScoreCounts(
            rows=info.rows,
            groups=info.groups,
            no_evidence=statuses["no_evidence"],
            low_confidence=statuses["low_confidence"],
            cut=cut,
            words=words,
            unknown_words=unknown,
            mass=np.sum(masses, 0).tolist(),
            remembered=remembered,
            memory_rows={info.number: write_counts(bucket, pa.concat_tables(notes))}
            if notes
            else {},
            parts=tuple(writers.parts),
            novelty=novelty,
            hashes=hashes,
        )

    def _scored(self, reader: ShardReader) -> Iterator[ScoredBatch]:
        shard, dataset, counts = reader.shard, self.source.dataset.manifest, None
        if self.memory:
            ids = contiguous(shard.groups["group_id"])
            counts = self.memory.read(
                self.predictor.model, ids, shard.info.number, dataset.shard_count
            )
        for scored in self.predictor.score_shard(reader, memory=counts):
            if self.night and not dataset.columns.id:
                scored = scored._replace(scores=self._with_dated_ids(scored.scores))
            yield scored

    def _with_dated_ids(self, scores: Scores) -> Scores:
        """Default ids are `file:row`, and every night may have a file of the same name."""

        def dated(table: pa.Table, name: str) -> pa.Table:
            ids, night = table[name].cast(pa.string()), str(self.night)
            ids = pc.if_else(
                pc.match_substring(ids, night), ids, pc.utf8_replace_slice(ids, 0, 0, f"{night}/")
            )
            return table.set_column(table.column_names.index(name), name, ids)

        groups, items = scores.groups, scores.items
        if items is not None and not self.predictor.model.reads_documents:
            items = dated(items, "item_id")
        if not self.source.dataset.manifest.columns.group:
            groups = dated(groups, "group_id")
            items = None if items is None else dated(items, "group_id")
        return Scores(groups, items, scores.kept)

    def _mass(self, batch: Batch, inference: Inference) -> Array:
        sizes, probabilities = batch.weights, inference.items
        if self.predictor.model.reads_documents or probabilities is None:
            sizes, probabilities = batch.words.lengths * batch.weights, inference.shares
        return np.asarray(sizes @ probabilities)

    def _count_words(self, shard: Shard) -> tuple[int, int]:
        """All but stop words, and those that the model does not know."""
        model = self.predictor.model
        if (
            model.vocabulary is None
            or self.source.dataset.manifest.tokeniser != model.manifest.tokeniser
        ):
            return 0, 0
        counts = shard.counts().filter(~pc.field("word").isin(model.stop_words))
        unknown = 0
        for column in range(len(model.manifest.columns.text)):
            own = counts.filter(pc.field("column") == column)
            is_unknown = model.vocabulary.lookup(column, contiguous(own["word"])) < 0
            unknown += int(own["rows"].to_numpy()[is_unknown].sum())
        return int(counts["rows"].to_numpy().sum()), unknown


def _statuses(rows: pa.Table) -> Counter[str]:
    return Counter({s["values"]: s["counts"] for s in rows["status"].value_counts().to_pylist()})
