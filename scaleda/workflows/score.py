"""Batch scoring: a model and an input to a published folder of scores."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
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
from scaleda.inference.predictor import Predictor
from scaleda.inference.shards import Format, ScoreShard
from scaleda.integrations.resources import Resources
from scaleda.limits import LEASE_SECONDS
from scaleda.records import fingerprint
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.workflows.embed import data_source
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel
from scaleda.workflows.named_files import digests_of_named_files
from scaleda.workflows.parallel import check_shared_storage, map_shards, shared_cluster

log = logging.getLogger(__name__)
_ADDED = ("rows", "groups", "no_evidence", "low_confidence", "cut", "remembered")


@dataclass(frozen=True)
class ScoreRequest:
    """The model, the input and the options of one batch of scores."""

    loaded: LoadedModel
    input: InputSpec
    resources: Resources
    options: ScoreOptions
    format: Format = "parquet"
    memory: GroupMemory | None = None
    night: date | None = None  # goes into default ids


def score(
    request: ScoreRequest,
    out: Location,
    overwrite: bool = False,
    history: str | None = None,
    lease: Lease | None = None,
) -> ScoresManifest:
    """Score an input into the folder `out`, or finish an interrupted attempt at the same.

    A night also gives the fingerprint of its group memory as `history`, and the `lease` that it
    holds on the folder of all nights.
    """
    started, model = time.monotonic(), request.loaded.model
    files = request.input.fingerprint_for(model)
    code = digests_of_named_files(
        {k: v for k, v in model.manifest.asked.items() if k.startswith("encoder")}
    )
    key = fingerprint(
        request.loaded.name,
        model.fingerprint,
        files,
        request.options,
        request.format,
        history,
        *code,
    )
    with OutputFolder.claim(
        out, ScoresManifest, key, overwrite, lease.seconds if lease else LEASE_SECONDS
    ) as output:
        if output.is_published:
            log.info("%s already holds these scores.", out)
            return ScoresManifest.read(out)
        dataset = request.input.for_model(
            model, output.staging / "dataset", request.resources.workers, labels=False
        )
        counts = _write_scores(request, dataset, output)
        if lease:
            lease.check()
        output.publish(_manifest(request, dataset, files, counts, time.monotonic() - started))
        return ScoresManifest.read(out)


def _write_scores(request: ScoreRequest, dataset: Dataset, output: OutputFolder) -> ScoreCounts:
    model, resources = request.loaded.model, request.resources
    output.discard_if_changed(dataset.manifest.fingerprint)
    with shared_cluster(resources):
        check_shared_storage(resources, reads=dataset.folder, writes=output.staging)
        source = data_source(model, dataset, LabelFiles(), resources)
        choices = request.memory, request.format, request.night
        task = ScoreShard(Predictor(model, request.options), source, output, *choices)
        counts = reduce(add, map_shards(task, len(dataset), resources))
    for name in dataset.manifest.files:
        if name.startswith("rejected/"):
            output.file(name).write((dataset.folder / name).read())
    if request.format != "parquet":
        _export(request, task)
    return counts


def _export(request: ScoreRequest, task: ScoreShard) -> None:
    for table in ("items", "groups"):
        parts = [task.part(table, shard.name) for shard in task.source.dataset.manifest.shards]
        if parts[0].exists() and any(pq.read_metadata(p.open()).num_rows for p in parts):
            batches = (b for part in parts for b in pq.ParquetFile(part.open()).iter_batches())
            file = task.output.file(f"{table}.{request.format}")
            export(map(pa.table, batches), file, by_name=request.options.top is None)


def _manifest(
    request: ScoreRequest, dataset: Dataset, files: str, counts: ScoreCounts, seconds: float
) -> ScoresManifest:
    model, data = request.loaded.model, dataset.manifest
    shares = np.array(counts.mass) / max(sum(counts.mass), 1e-9)
    buckets = dict(sorted(counts.memory_rows.items()))
    return ScoresManifest(
        model=request.loaded.name,
        model_version=request.loaded.version,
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
        memory=MemoryBuckets(count=data.shard_count, rows=buckets) if request.memory else None,
        **{name: getattr(counts, name) for name in _ADDED},
    )
