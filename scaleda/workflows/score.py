"""Batch scoring: a model and an input to a published folder of scores.

Input is sharded on disk only for Ray's workers, for a pretrained network, for a night that keeps
group memory, and for a group of many megabytes. Otherwise it is read, scored and written at the
same time.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.pieces import NeedsShardsError
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inference import row_hashes
from scaleda.inference.export import check_output, export
from scaleda.inference.group_memory import GroupMemory, MemoryBuckets, bucket_file
from scaleda.inference.manifest import ScoreCounts, ScoresManifest
from scaleda.inference.options import ScoreOptions
from scaleda.inference.parts import TOTALS, Format, PartWriter
from scaleda.inference.pipeline import score_dataset
from scaleda.inference.predictor import Predictor
from scaleda.inputs.columns import Columns
from scaleda.limits import LEASE_SECONDS
from scaleda.readers.files import names_a_table
from scaleda.recipes.embed import data_source
from scaleda.records import fingerprint
from scaleda.storage import home
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.threads import thread_count
from scaleda.workflows.inputs import InputSpec, keep_rejected, shard_for
from scaleda.workflows.models import LoadedModel
from scaleda.workflows.named_files import digests_of_named_files
from scaleda.workflows.shard import FileTables
from scaleda.workflows.stream import LEAST_BYTES, score_stream

log = logging.getLogger(__name__)
Review = Callable[[ScoresManifest, row_hashes.RowHashes, InputSpec | Dataset], ScoresManifest]


@dataclass(frozen=True)
class ScoreRequest:
    """The model, the input and the options of one batch of scores."""

    loaded: LoadedModel
    input: InputSpec
    engine: Engine
    options: ScoreOptions
    format: Format = "parquet"
    memory: GroupMemory | None = None
    night: date | None = None  # goes into default ids
    is_one_table: bool = False


def score(
    request: ScoreRequest,
    out: Location,
    overwrite: bool = False,
    history: str | None = None,
    lease: Lease | None = None,
    review: Review = lambda manifest, hashes, rows: manifest,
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
        staged = _stage(request, output)
        written = _finish_files(request, staged)
        if lease:
            lease.check()
        manifest = _manifest(request, staged, files, time.monotonic() - started)
        output.publish(
            review(manifest, staged.counts.hashes, staged.shards or request.input), written
        )
        return ScoresManifest.read(out)


def is_for_file(out: Location) -> bool:
    """Whether an output is named as a table's file is, and is not a folder already."""
    return names_a_table(out) and not out.listing(recursive=False)


def score_to_file(request: ScoreRequest, file: Location, overwrite: bool) -> ScoresManifest:
    """Score an input into one file, with a row for each of its rows."""
    check_output(file, overwrite, (".csv", ".xlsx", ".parquet"))
    if request.format != "parquet" and not file.name.lower().endswith(request.format):
        raise ScaledaError(f"--format {request.format} does not suit {file.name}. Leave it out.")
    with home.scratch() as folder:
        manifest = score(replace(request, format="parquet", is_one_table=True), folder)
        parts = (folder / name for name in manifest.files if name.startswith("items/"))
        export(_tables(parts), file, by_name=request.options.top is None)
        keep_rejected(folder, manifest.files, manifest.input)
    return manifest


def _tables(parts: Iterable[Location]) -> Iterator[pa.Table]:
    return (pa.table(b) for part in parts for b in pq.ParquetFile(part.open()).iter_batches())


@dataclass(frozen=True)
class _Staged:
    """The staged parts of some scores, and what the manifest says of their input."""

    writer: PartWriter
    counts: ScoreCounts
    dataset: str
    content: str
    rejected: int
    rejected_files: list[str]
    buckets: int = 0  # of the group memory
    shards: Dataset | None = None  # unless the rows were streamed


def _stage(request: ScoreRequest, output: OutputFolder) -> _Staged:
    """Stream the input if that can be done here, and otherwise score it from shards."""
    model, engine, scratch = request.loaded.model, request.engine, output.staging / "dataset"
    if request.input.dataset():
        return _from_shards(request, request.input.for_model(model, scratch, 0, False), output)
    tables = request.input.tables_for(model, labels=False)
    # Shards are what workers divide, what keeps embeddings through an interruption, and the buckets
    # of group memory. If some were begun, an earlier attempt has found that they are needed.
    needs_shards = not engine.IS_LOCAL or model.embedders or request.memory or scratch.listing()
    if isinstance(tables, FileTables) and not needs_shards:
        with suppress(NeedsShardsError):
            return _from_stream(request, tables, output)
    workers = engine.workers
    if isinstance(tables, FileTables) and engine.IS_LOCAL:
        workers = min(thread_count(), 1 + tables.size // LEAST_BYTES)
    return _from_shards(request, shard_for(model, tables, scratch, workers), output)


def _writer(request: ScoreRequest, columns: Columns, output: OutputFolder) -> PartWriter:
    choices = request.format, request.night, request.memory, request.is_one_table
    return PartWriter(request.loaded.model, columns, output, *choices)


def _from_stream(request: ScoreRequest, tables: FileTables, output: OutputFolder) -> _Staged:
    model = request.loaded.model
    writer = _writer(request, tables.columns, output)
    predictor = Predictor(model, request.options, request.engine.device)
    counts, rejected = score_stream(tables, predictor, writer)
    content = f"{counts.content % 2**64:016x}"
    dataset = fingerprint(tables.columns, content)
    return _Staged(writer, counts, dataset, content, sum(rejected.values()), list(rejected))


def _from_shards(request: ScoreRequest, dataset: Dataset, output: OutputFolder) -> _Staged:
    model, engine, data = request.loaded.model, request.engine, dataset.manifest
    writer = _writer(request, data.columns, output)
    output.discard_if_changed(data.fingerprint)
    with engine.session():
        engine.require_shared(reads=dataset.folder, writes=output.staging)
        source = data_source(model, dataset, LabelFiles(), engine)
        predictor = Predictor(model, request.options)
        counts = reduce(
            add, score_dataset(predictor, source, writer, engine, memory=request.memory)
        )
    rejected = [name for name in data.files if name.startswith("rejected/")]
    for name in rejected:
        output.file(name).write((dataset.folder / name).read())
    facts = data.fingerprint, data.content, data.rejected
    return _Staged(writer, counts, *facts, rejected, data.shard_count, dataset)


def _finish_files(request: ScoreRequest, staged: _Staged) -> list[str]:
    """Write the files that span all parts, and give the names of all that is to be published."""
    counts, own = staged.counts, [*staged.rejected_files]
    if request.night:
        own.append(row_hashes.FILE)
        staged.writer.output.file(row_hashes.FILE).write(counts.hashes.model_dump_json().encode())
    tables = counts.parts if request.format == "parquet" else _export(request, staged)
    return [*tables, *own, *map(bucket_file, counts.memory_rows)]


def _export(request: ScoreRequest, staged: _Staged) -> Iterator[str]:
    """Join each table's parts into one file, and give its name."""
    writer, names = staged.writer, sorted(staged.counts.parts)
    writer.output.require(map(writer.file, names))
    for table in ("items", "groups"):
        parts = [writer.file(name) for name in names if name.startswith(table)]
        if any(pq.read_metadata(part.open()).num_rows for part in parts):
            file = writer.output.file(f"{table}.{request.format}")
            export(_tables(parts), file, by_name=request.options.top is None)
            yield file.name


def _manifest(request: ScoreRequest, staged: _Staged, files: str, seconds: float) -> ScoresManifest:
    model, counts = request.loaded.model, staged.counts
    shares = np.array(counts.mass) / max(sum(counts.mass), 1e-9)
    buckets = dict(sorted(counts.memory_rows.items()))
    return ScoresManifest(
        model=request.loaded.name,
        model_version=request.loaded.version,
        model_fingerprint=model.fingerprint,
        input=files,
        dataset=staged.dataset,
        dataset_content=staged.content,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(seconds, 3),
        rejected=staged.rejected,
        uncalibrated=model.uncalibrated,
        unknown_words=counts.unknown_words / counts.words if counts.words else None,
        topic_shares={t.topic: round(s, 6) for t, s in zip(model.topics, shares, strict=True)},
        lineages={topic.topic: topic.lineage for topic in model.topics},
        drift=abs(shares - [topic.size for topic in model.topics]).sum() / 2,
        novelty=round(counts.novelty / counts.rows, 6),
        memory=MemoryBuckets(count=staged.buckets, rows=buckets) if request.memory else None,
        **{name: getattr(counts, name) for name in TOTALS},
    )
