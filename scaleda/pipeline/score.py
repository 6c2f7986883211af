"""Batch scoring: a model and an input to a published folder of scores."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.data.dataset import Dataset
from scaleda.data.labels import LabelFiles
from scaleda.data.publishing import Output
from scaleda.data.storage import Location
from scaleda.engines.resources import Resources
from scaleda.pipeline.embed import source_for
from scaleda.pipeline.inputs import Input
from scaleda.pipeline.models import Opened
from scaleda.pipeline.parallel import check_shared, map_shards, one_cluster
from scaleda.records import fingerprint
from scaleda.scoring.export import export
from scaleda.scoring.memory import Buckets, Memory
from scaleda.scoring.options import Options
from scaleda.scoring.scorer import Scorer
from scaleda.scoring.shards import Counts, Format, ScoreShard, ScoresManifest

log = logging.getLogger(__name__)
_ADDED = ("rows", "groups", "no_evidence", "low_confidence", "cut", "remembered")


@dataclass(frozen=True)
class Scoring:
    opened: Opened
    input: Input
    resources: Resources
    options: Options
    format: Format = "parquet"
    memory: Memory | None = None

    def run(
        self,
        out: Location,
        overwrite: bool = False,
        context: object = None,
        before_publishing: Callable[[], None] = lambda: None,
    ) -> ScoresManifest:
        """`context` is whatever else decides the result, as JSON."""
        started, model = time.monotonic(), self.opened.model
        files = self.input.fingerprint_for(model)
        choices = self.options, self.format, context
        request = fingerprint(self.opened.name, model.fingerprint, files, *choices)
        output = Output.claim(out, ScoresManifest, request, overwrite)
        if output.is_published:
            log.info("%s already holds these scores.", out)
            return ScoresManifest.read(out)

        scratch = output.staging / "dataset"
        dataset = self.input.for_model(model, scratch, self.resources.workers, labels=False)
        output.keep_only(dataset.manifest.fingerprint)
        with one_cluster(self.resources):
            check_shared(self.resources, reads=dataset.folder, writes=output.staging)
            source = source_for(model, dataset, LabelFiles(), self.resources)
            scorer = Scorer(model, dataset.manifest.types, self.options)
            task = ScoreShard(scorer, source, output, self.memory, self.format)
            counts = reduce(add, map_shards(task, len(dataset), self.resources))
        for name in dataset.manifest.files:
            if name.startswith("rejected/"):
                output.file(name).write((dataset.folder / name).read())
        if self.format != "parquet":
            self._export(task)
        before_publishing()
        output.publish(self._manifest(dataset, files, counts, time.monotonic() - started))
        return ScoresManifest.read(out)

    def _export(self, task: ScoreShard) -> None:
        for table in ("items", "groups"):
            parts = [task.part(table, shard.name) for shard in task.source.dataset.manifest.shards]
            if parts[0].exists() and any(pq.read_metadata(p.open()).num_rows for p in parts):
                batches = (b for part in parts for b in pq.ParquetFile(part.open()).iter_batches())
                file = task.output.file(f"{table}.{self.format}")
                export(map(pa.table, batches), file, by_name=self.options.top is None)

    def _manifest(
        self, dataset: Dataset, files: str, counts: Counts, seconds: float
    ) -> ScoresManifest:
        model, data = self.opened.model, dataset.manifest
        shares = np.array(counts.mass) / max(sum(counts.mass), 1e-9)
        buckets = dict(sorted(counts.memory_rows.items()))
        return ScoresManifest(
            model=self.opened.name,
            model_version=self.opened.version,
            model_fingerprint=model.fingerprint,
            input=files,
            dataset=data.fingerprint,
            dataset_content=data.content,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(seconds, 3),
            rejected=data.rejected,
            uncalibrated=model.uncalibrated,
            unknown_words=counts.unknown_words / counts.words if counts.words else None,
            topic_shares={t.topic: round(s, 6) for t, s in zip(model.topics, shares, strict=True)},
            drift=abs(shares - [topic.size for topic in model.topics]).sum() / 2,
            memory=Buckets(count=data.shard_count, rows=buckets) if self.memory else None,
            **{name: getattr(counts, name) for name in _ADDED},
        )
