"""Scoring one shard of a dataset into the scores' folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.data.batch import Batch
from scaleda.data.publishing import Manifest, Output
from scaleda.data.ragged import Array, single
from scaleda.data.shard import Shard, write_parquet
from scaleda.data.source import ShardSource, Source
from scaleda.models.protocol import Inference
from scaleda.records import Record
from scaleda.scoring.memory import Buckets, Memory, bucket_file, write_counts
from scaleda.scoring.scorer import Scorer, Scores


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


@dataclass(frozen=True)
class ScoreShard:
    scorer: Scorer
    source: Source
    output: Output
    memory: Memory | None = None

    def __call__(self, number: int, device: str) -> Counts:
        shard = ShardSource(self.source, number)
        self.scorer.model.network.to(device)
        return self.output.once(shard.shard.info.name, Counts, lambda: self._score(shard))

    def _score(self, source: ShardSource) -> Counts:
        model, info = self.scorer.model, source.shard.info
        parts, notes, masses, cut, remembered = [], [], [], 0, 0
        for rows, batch in self._batches(source):
            inference = self.scorer.infer(batch)
            parts.append(self.scorer.tables(rows, batch, inference))
            masses.append(self._mass(batch, inference))
            cut += batch.count_longer(model.max_words)
            if self.memory and batch.memory is not None and inference.counts is not None:
                ids = single(rows["group_id"]).take(batch.offsets[:-1])
                notes.append(self.memory.note(model, ids, inference.counts.cpu().numpy()))
                remembered += int(batch.memory.any(1).sum())
        tables = {name: t for name, t in vars(Scores.join(parts)).items() if t is not None}
        for name, table in tables.items():
            write_parquet(self.output.file(f"{name}/{info.name}.parquet"), table)
        file = self.output.file(bucket_file(info.number))
        status = tables["groups" if model.reads_documents else "items"]["status"]
        words, unknown = self._count_words(source.shard)
        return Counts(
            rows=info.rows,
            groups=info.groups,
            no_evidence=pc.sum(pc.equal(status, "no_evidence")).as_py(),
            low_confidence=pc.sum(pc.equal(status, "low_confidence")).as_py(),
            cut=cut,
            words=words,
            unknown_words=unknown,
            mass=np.sum(masses, 0).tolist(),
            remembered=remembered,
            memory_rows={info.number: write_counts(file, pa.concat_tables(notes))} if notes else {},
        )

    def _batches(self, source: ShardSource) -> Iterator[tuple[pa.Table, Batch]]:
        if not self.memory:
            yield from source.whole_groups()
            return
        shard, shards = source.shard, self.source.dataset.manifest.shard_count
        ids, done = single(shard.groups["group_id"]), 0
        counts = self.memory.recall(self.scorer.model, ids, shard.info.number, shards)
        for rows, batch in source.whole_groups():
            yield rows, replace(batch, memory=counts[done : done + len(batch)].toarray())
            done += len(batch)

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
