"""Batch scoring: a model and an input to a published folder of scores."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.inference import row_hashes
from scaleda.inference.export import export
from scaleda.inference.group_memory import GroupMemory, MemoryBuckets, bucket_file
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
Review = Callable[[ScoresManifest, row_hashes.RowHashes], ScoresManifest]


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
    review: Review = lambda manifest, hashes: manifest,
) -> ScoresManifest:
    """Score an input into the folder `out`, or finish an interrupted attempt at the same.

    A night also gives the fingerprint of its group memory as `history`, the `lease` that it
    holds on the folder of all nights, and a `review` that may add to the manifest or refuse it.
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
        counts, written = _write_scores(request, dataset, output)
        if lease:
            lease.check()
        manifest = _manifest(request, dataset, files, counts, time.monotonic() - started)
        output.publish(review(manifest, counts.hashes), written)
        return ScoresManifest.read(out)


def _write_scores(
    request: ScoreRequest, dataset: Dataset, output: OutputFolder
) -> tuple[ScoreCounts, list[str]]:
    """Stage the scores, and give their counts and the names of their files."""
    model, resources = request.loaded.model, request.resources
    output.discard_if_changed(dataset.manifest.fingerprint)
    with shared_cluster(resources):
        check_shared_storage(resources, reads=dataset.folder, writes=output.staging)
        source = data_source(model, dataset, LabelFiles(), resources)
        choices = request.memory, request.format, request.night
        task = ScoreShard(Predictor(model, request.options), source, output, *choices)
        counts = reduce(add, map_shards(task, len(dataset), resources))
    own = [name for name in dataset.manifest.files if name.startswith("rejected/")]
    for name in own:
        output.file(name).write((dataset.folder / name).read())
    if request.night:
        own.append(row_hashes.FILE)
        output.file(row_hashes.FILE).write(counts.hashes.model_dump_json().encode())
    tables = counts.parts if request.format == "parquet" else _export(request, task, counts.parts)
    return counts, [*tables, *own, *map(bucket_file, counts.memory_rows)]


def _export(request: ScoreRequest, task: ScoreShard, names: tuple[str, ...]) -> Iterator[str]:
    """Join each table's parts into one file, and give its name."""
    task.output.require(map(task.part, names))
    for table in ("items", "groups"):
        parts = [task.part(name) for name in sorted(names) if name.startswith(table)]
        if any(pq.read_metadata(part.open()).num_rows for part in parts):
            batches = (b for part in parts for b in pq.ParquetFile(part.open()).iter_batches())
            file = task.output.file(f"{table}.{request.format}")
            export(map(pa.table, batches), file, by_name=request.options.top is None)
            yield file.name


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
        novelty=round(counts.novelty / counts.rows, 6),
        memory=MemoryBuckets(count=data.shard_count, rows=buckets) if request.memory else None,
        **{name: getattr(counts, name) for name in _ADDED},
    )
