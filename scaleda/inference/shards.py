"""Scoring one shard of a dataset into the scores' folder."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import contiguous
from scaleda.batching.source import DataSource, ShardReader
from scaleda.dataset.shard import Shard
from scaleda.inference.group_memory import GroupMemory, bucket_file, write_counts
from scaleda.inference.manifest import ScoreCounts
from scaleda.inference.parts import PartWriter, count_words
from scaleda.inference.predictor import Predictor, ScoredBatch


@dataclass(frozen=True)
class ScoreShard:
    """The task that scores one shard, and writes its scores and its share of the group memory."""

    predictor: Predictor
    source: DataSource
    writer: PartWriter
    memory: GroupMemory | None = None

    def __call__(self, number: int, device: str) -> ScoreCounts:
        reader, output = ShardReader(self.source, number), self.writer.output
        task = replace(self, predictor=replace(self.predictor, device=device))
        return output.run_once(reader.shard.info.name, ScoreCounts, lambda: task._score(reader))

    def _score(self, reader: ShardReader) -> ScoreCounts:
        model, shard, earlier = self.predictor.model, reader.shard, None
        if self.memory:
            ids, shards = (
                contiguous(shard.groups["group_id"]),
                self.source.dataset.manifest.shard_count,
            )
            earlier = self.memory.read(model, ids, shard.info.number, shards)
        notes, totals = list[pa.Table](), self._count_words(shard)

        def noted() -> Iterator[ScoredBatch]:
            for scored in self.predictor.score_shard(reader, memory=earlier):
                rows, batch, own = scored.rows, scored.batch, scored.inference.counts
                if (
                    self.memory
                    and batch.memory is not None
                    and own is not None
                    and not batch.continues
                ):
                    ids = contiguous(rows["group_id"]).take(batch.offsets[:-1])
                    notes.append(self.memory.to_table(model, ids, own))
                    totals["remembered"] += int(batch.memory.any(1).sum())
                yield scored

        counts, written = self.writer.write(shard.info.name, noted()), {}
        if notes:
            bucket = self.writer.output.file(bucket_file(shard.info.number))
            written = {shard.info.number: write_counts(bucket, pa.concat_tables(notes))}
        return counts.model_copy(update={**totals, "memory_rows": written})

    def _count_words(self, shard: Shard) -> Counter[str]:
        model, totals = self.predictor.model, Counter[str]()
        if model.vocabulary and self.source.dataset.manifest.tokeniser == model.manifest.tokeniser:
            counts = shard.counts()
            for column in np.unique(counts["column"]):
                own = counts.filter(counts["column"].to_numpy() == column)
                ids = model.vocabulary.lookup(column, words := contiguous(own["word"]))
                totals += count_words(model, words, ids, own["rows"].to_numpy())
        return totals
