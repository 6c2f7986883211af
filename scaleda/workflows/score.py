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

from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.inference.export import export
from scaleda.inference.group_memory import GroupMemory, MemoryBuckets
from scaleda.inference.manifest import ScoreCounts, ScoresManifest
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Scorer
from scaleda.inference.shards import Format, ScoreShard
from scaleda.integrations.resources import Resources
from scaleda.records import fingerprint
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.workflows.embed import data_source
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel
from scaleda.workflows.parallel import check_shared_storage, map_shards, shared_cluster

log = logging.getLogger(__name__)
_ADDED = ("rows", "groups", "no_evidence", "low_confidence", "cut", "remembered")


@dataclass(frozen=True)
class Scoring:
    loaded: LoadedModel
    input: InputSpec
    resources: Resources
    options: ScoreOptions
    format: Format = "parquet"
    memory: GroupMemory | None = None

    def run(
        self,
        out: Location,
        overwrite: bool = False,
        context: object = None,
        before_publishing: Callable[[], None] = lambda: None,
    ) -> ScoresManifest:
        """`context` is whatever else decides the result, as JSON."""
        started, model = time.monotonic(), self.loaded.model
        files = self.input.fingerprint_for(model)
        choices = self.options, self.format, context
        request = fingerprint(self.loaded.name, model.fingerprint, files, *choices)
        output = OutputFolder.claim(out, ScoresManifest, request, overwrite)
        if output.is_published:
            log.info("%s already holds these scores.", out)
            return ScoresManifest.read(out)

        scratch = output.staging / "dataset"
        dataset = self.input.for_model(model, scratch, self.resources.workers, labels=False)
        output.discard_if_changed(dataset.manifest.fingerprint)
        with shared_cluster(self.resources):
            check_shared_storage(self.resources, reads=dataset.folder, writes=output.staging)
            source = data_source(model, dataset, LabelFiles(), self.resources)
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
        self, dataset: Dataset, files: str, counts: ScoreCounts, seconds: float
    ) -> ScoresManifest:
        model, data = self.loaded.model, dataset.manifest
        shares = np.array(counts.mass) / max(sum(counts.mass), 1e-9)
        buckets = dict(sorted(counts.memory_rows.items()))
        return ScoresManifest(
            model=self.loaded.name,
            model_version=self.loaded.version,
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
            memory=MemoryBuckets(count=data.shard_count, rows=buckets) if self.memory else None,
            **{name: getattr(counts, name) for name in _ADDED},
        )
