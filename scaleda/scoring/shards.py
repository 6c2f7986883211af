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

from scaleda.data.batch import Batch
from scaleda.data.publishing import Manifest, Output
from scaleda.data.ragged import Array, single
from scaleda.data.shard import Shard
from scaleda.data.source import ShardSource, Source
from scaleda.data.storage import Location
from scaleda.models.protocol import Inference
from scaleda.records import Record
from scaleda.scoring.memory import Buckets, Memory, bucket_file, write_counts
from scaleda.scoring.scorer import Scored, Scorer, Scores

Format = Literal["parquet", "csv", "xlsx"]
_FILTERED = ["item_id", "group_id", "topic", "label", "confidence", "status"]
_REPEATING = ["topic", "label", "status", "topics.list.element.topic", "labels.list.element.label"]


class Counts(Record):
    """Of one shard. They add up."""

    rows: int
    groups: int
    no_evidence: int  # rows
    low_confidence: int  # rows
    cut: int  # groups that were longer than the model reads
    words: int  # but stop words, each once in a row
    unknown_words: int
    mass: tuple[float, ...]  # of each topic
    remembered: int  # groups that had a memory
    memory_rows: dict[int, int]  # that were written, by bucket

    def __add__(self, other: "Counts") -> "Counts":
        sums = {name: v + getattr(other, name) for name, v in self if isinstance(v, int)}
        mass, written = np.add(self.mass, other.mass).tolist(), self.memory_rows | other.memory_rows
        return Counts.model_construct(None, **sums, mass=mass, memory_rows=written)


class ScoresManifest(Manifest):
    FORMAT = "scaleda scores"

    model: str  # a folder, or models:/NAME/VERSION
    model_version: str | None
    model_fingerprint: str
    input: str  # the fingerprint of its files
    dataset: str
    dataset_content: str
    created: str
    seconds: float
    rows: int  # that were scored; with `rejected`, all of the input
    groups: int
    no_evidence: int
    low_confidence: int
    cut: int
    rejected: int
    uncalibrated: tuple[str, ...]  # the tables whose confidence is a raw probability
    unknown_words: float | None  # as a share
    topic_shares: dict[str, float]
    drift: float  # the total variation between those and the training data's
    remembered: int
    memory: Buckets | None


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
    source: Source
    output: Output
    memory: Memory | None = None
    format: Format = "parquet"

    def part(self, table: str, shard: str) -> Location:
        """Parts are Parquet. For another format they stay unpublished, and are joined later."""
        name = f"{table}/{shard}.parquet"
        return self.output.file(name) if self.format == "parquet" else self.output.staging / name

    def __call__(self, number: int, device: str) -> Counts:
        shard = ShardSource(self.source, number)
        self.scorer.model.network.to(device)
        return self.output.once(shard.shard.info.name, Counts, lambda: self._score(shard))

    def _score(self, source: ShardSource) -> Counts:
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
                    ids = single(rows["group_id"]).take(batch.offsets[:-1])
                    notes.append(self.memory.note(model, ids, inference.counts.cpu().numpy()))
                    remembered += int(batch.memory.any(1).sum())
        bucket = self.output.file(bucket_file(info.number))
        words, unknown = self._count_words(source.shard)
        return Counts(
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

    def _scored(self, source: ShardSource) -> Iterator[Scored]:
        shard, shards, counts = source.shard, self.source.dataset.manifest.shard_count, None
        if self.memory:
            ids = single(shard.groups["group_id"])
            counts = self.memory.recall(self.scorer.model, ids, shard.info.number, shards)
        for run in source.runs():
            yield from self.scorer.run(
                run, None if counts is None else counts[run.groups].toarray()
            )

    def _mass(self, batch: Batch, inference: Inference) -> Array:
        sizes, beliefs = batch.weights, inference.items
        if self.scorer.model.reads_documents or beliefs is None:
            sizes, beliefs = batch.words.lengths * batch.weights, inference.shares
        return np.asarray(sizes @ beliefs.cpu().numpy())

    def _count_words(self, shard: Shard) -> tuple[int, int]:
        """All but stop words, and those that the model does not know."""
        model = self.scorer.model
        if model.vocabulary is None:
            return 0, 0
        counts = shard.counts().filter(~pc.field("word").isin(model.stop_words))
        unknown = 0
        for column in range(len(model.manifest.columns.text)):
            own = counts.filter(pc.field("column") == column)
            is_unknown = model.vocabulary.lookup(column, single(own["word"])) < 0
            unknown += int(own["rows"].to_numpy()[is_unknown].sum())
        return int(counts["rows"].to_numpy().sum()), unknown


def _statuses(scores: Scores, are_documents: bool) -> Counter[str]:
    rows = scores.groups if are_documents or scores.items is None else scores.items
    return Counter({s["values"]: s["counts"] for s in rows["status"].value_counts().to_pylist()})
