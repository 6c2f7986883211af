"""Scoring one shard of a dataset into the scores' folder."""

from dataclasses import dataclass

import pyarrow.compute as pc

from scaleda.data.publishing import Manifest, Output
from scaleda.data.shard import write_parquet
from scaleda.data.source import ShardSource, Source
from scaleda.records import Record
from scaleda.scoring.scorer import Scorer, Scores


class Counts(Record):
    rows: int
    groups: int
    no_evidence: int  # rows
    cut: int  # groups that were longer than the model reads


class ScoresManifest(Manifest):
    FORMAT = "scaleda scores"

    model: str  # a folder, or models:/NAME/VERSION
    model_version: str | None
    model_fingerprint: str
    dataset: str
    created: str
    seconds: float
    rows: int  # that were scored; with `rejected`, all of the input
    groups: int
    no_evidence: int
    cut: int
    rejected: int


@dataclass(frozen=True)
class ScoreShard:
    scorer: Scorer
    source: Source
    output: Output

    def __call__(self, number: int, device: str) -> Counts:
        shard = ShardSource(self.source, number)
        self.scorer.model.network.to(device)
        return self.output.once(shard.shard.info.name, Counts, lambda: self._score(shard))

    def _score(self, shard: ShardSource) -> Counts:
        parts, cut = [], 0
        for rows, batch in shard.whole_groups():
            parts.append(self.scorer(rows, batch))
            cut += batch.count_longer(self.scorer.model.max_words)
        scores = Scores.join(parts)
        tables = {name: table for name, table in vars(scores).items() if table is not None}
        info = shard.shard.info
        for name, table in tables.items():
            write_parquet(self.output.file(f"{name}/{info.name}.parquet"), table)
        rows = tables["groups" if self.scorer.model.manifest.shape.kind == "document" else "items"]
        silent = pc.sum(pc.equal(rows["status"], "no_evidence")).as_py()
        return Counts(rows=info.rows, groups=info.groups, no_evidence=silent, cut=cut)
