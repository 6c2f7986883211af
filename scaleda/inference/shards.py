"""Scoring one shard of a dataset into the scores' folder."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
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
from scaleda.inference.predictor import Scored, Scorer, Scores
from scaleda.models.base import Inference
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder

Format = Literal["parquet", "csv", "xlsx"]
_FILTERED = ["item_id", "group_id", "topic", "label", "confidence", "status"]
_REPEATING = ["topic", "label", "status", "topics.list.element.topic", "labels.list.element.label"]


class _Writers(ExitStack):
    """A Parquet file for each table, which is opened when its first rows come."""

    def __init__(self, file_of: Callable[[str], Location]) -> None:
        super().__init__()
        self._file_of, self._open = file_of, dict[str, pq.ParquetWriter]()

    def write(self, name: str, rows: pa.Table) -> None:
        if name not in self._open:
            file = self.enter_context(self._file_of(name).writer())
            self._open[name] = self.enter_context(
                pq.ParquetWriter(
                    file, rows.schema, use_dictionary=_REPEATING, write_statistics=_FILTERED
                )
            )
        self._open[name].write_table(rows)


@dataclass(frozen=True)
class ScoreShard:
    scorer: Scorer
    source: DataSource
    output: OutputFolder
    memory: GroupMemory | None = None
    format: Format = "parquet"

    def part(self, table: str, shard: str) -> Location:
        """Parts are Parquet. For another format they stay unpublished, and are joined later."""
        name = f"{table}/{shard}.parquet"
        return self.output.file(name) if self.format == "parquet" else self.output.staging / name

    def __call__(self, number: int, device: str) -> ScoreCounts:
        shard = ShardReader(self.source, number)
        self.scorer.model.network.to(device)
        return self.output.run_once(shard.shard.info.name, ScoreCounts, lambda: self._score(shard))

    def _score(self, source: ShardReader) -> ScoreCounts:
        model, info = self.scorer.model, source.shard.info
        notes, masses, statuses, cut, remembered = [], [], Counter[str](), 0, 0
        with _Writers(lambda table: self.part(table, info.name)) as writers:
            for rows, batch, inference, scores in self._scored(source):
                if scores.items is not None:
                    writers.write("items", scores.items)
                statuses += _statuses(scores, model.reads_documents)
                masses.append(self._mass(batch, inference))
                if batch.continues:
                    continue
                writers.write("groups", scores.groups)
                cut += batch.count_longer(model.max_words)
                if self.memory and batch.memory is not None and inference.counts is not None:
                    ids = contiguous(rows["group_id"]).take(batch.offsets[:-1])
                    notes.append(self.memory.to_table(model, ids, inference.counts.cpu().numpy()))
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
        )

    def _scored(self, source: ShardReader) -> Iterator[Scored]:
        shard, shards, counts = source.shard, self.source.dataset.manifest.shard_count, None
        if self.memory:
            ids = contiguous(shard.groups["group_id"])
            counts = self.memory.read(self.scorer.model, ids, shard.info.number, shards)
        for run in source.runs():
            yield from self.scorer.run(
                run, None if counts is None else counts[run.groups].toarray()
            )

    def _mass(self, batch: Batch, inference: Inference) -> Array:
        sizes, probabilities = batch.weights, inference.items
        if self.scorer.model.reads_documents or probabilities is None:
            sizes, probabilities = batch.words.lengths * batch.weights, inference.shares
        return np.asarray(sizes @ probabilities.cpu().numpy())

    def _count_words(self, shard: Shard) -> tuple[int, int]:
        """All but stop words, and those that the model does not know."""
        model = self.scorer.model
        if model.vocabulary is None:
            return 0, 0
        counts = shard.counts().filter(~pc.field("word").isin(model.stop_words))
        unknown = 0
        for column in range(len(model.manifest.columns.text)):
            own = counts.filter(pc.field("column") == column)
            is_unknown = model.vocabulary.lookup(column, contiguous(own["word"])) < 0
            unknown += int(own["rows"].to_numpy()[is_unknown].sum())
        return int(counts["rows"].to_numpy().sum()), unknown


def _statuses(scores: Scores, are_documents: bool) -> Counter[str]:
    rows = scores.groups if are_documents or scores.items is None else scores.items
    return Counter({s["values"]: s["counts"] for s in rows["status"].value_counts().to_pylist()})
