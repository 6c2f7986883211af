"""Embedding a dataset once, in pieces that workers share and that an interruption keeps."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import rich.progress

from scaleda.arrays.dense import contiguous
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.embeddings import Embeddings, EmbeddingsManifest
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.validation import EMBEDDING
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.storage.blocks import BlockIndex, write_blocks
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder

log = logging.getLogger(__name__)

PIECE_ROWS = 512
_MOST_PIECES = 2000  # beyond this, pieces grow
_GPU_TASK_ROWS = 32_768  # a single piece would be too little for a GPU
_Stretch = tuple[int, int, int]  # a shard, the first row and the end
PROGRESS_SECONDS = 10.0  # at least, between two lines of progress
_MOST_LINES = 20


def embed(
    dataset: Dataset, embedders: dict[str, Embedder], engine: Engine
) -> dict[str, Embeddings]:
    """Each embedder's vectors beside the shards, which are computed if they are not there yet."""
    return {
        EMBEDDING + kind: _embed(dataset.whole, each, engine) for kind, each in embedders.items()
    }


def data_source(
    model: SavedModel, dataset: Dataset, files: LabelFiles, engine: Engine
) -> DataSource:
    """A dataset as `model` reads it. Its rows are embedded first if the model needs that."""
    engine.require_shared(reads=dataset.folder)
    return DataSource(dataset, model.featuriser, files, embed(dataset, model.embedders, engine))


def _embed(dataset: Dataset, embedder: Embedder, engine: Engine) -> Embeddings:
    folder = dataset.folder / f"embeddings/{embedder.fingerprint}"
    request = dataset.manifest.fingerprint
    is_stale = (
        EmbeddingsManifest.is_at(folder) and EmbeddingsManifest.read(folder).request != request
    )
    with (
        OutputFolder.claim(folder, EmbeddingsManifest, request, overwrite=is_stale) as output,
        engine.session(),
    ):
        if not output.is_published:
            pieces = _Pieces(dataset, output)
            if missing := pieces.missing():
                _embed_pieces(pieces, missing, embedder, engine)
            output.require(pieces.file(shard, start) for shard, start, _ in missing)
            joiners = engine if len(dataset) > engine.workers else Engine()
            shards = dict(sorted(joiners.map(pieces.join, len(dataset))))
            output.publish(
                EmbeddingsManifest(embedder=embedder.fingerprint, dataset=request, shards=shards),
                (f"{name}.arrow" for name in shards),
            )
    return Embeddings(folder, EmbeddingsManifest.read(folder))


@dataclass(frozen=True)
class _Pieces:
    """The staged vectors of equally long stretches of each shard's rows."""

    dataset: Dataset
    output: OutputFolder

    @cached_property
    def size(self) -> int:
        return max(PIECE_ROWS, self.dataset.manifest.rows // _MOST_PIECES)

    def file(self, shard: int, start: int) -> Location:
        return self.output.staging / f"pieces/{shard}-{start}.arrow"

    def missing(self) -> list[_Stretch]:
        """The pieces that have no file yet."""
        done = (self.output.staging / "pieces").listing()
        return [
            (shard, start, min(start + self.size, info.rows))
            for shard, info in enumerate(self.dataset.manifest.shards)
            for start in range(0, info.rows, self.size)
            if self.file(shard, start).name not in done
        ]

    def join(self, number: int, device: str) -> tuple[str, BlockIndex]:
        """Write a shard's vectors in the same blocks as its rows."""
        shard = self.dataset.shard(number)

        def blocks() -> Iterator[pa.RecordBatch]:
            for start, end in pairwise(shard.block_offsets.tolist()):
                starts = range(start - start % self.size, end, self.size)
                pieces = (
                    pa.ipc.open_stream(self.file(number, s).read()).read_all() for s in starts
                )
                rows = pa.concat_tables(pieces).slice(start % self.size, end - start)
                yield pa.record_batch({"vector": contiguous(rows["vector"])})

        return shard.info.name, write_blocks(self.output.file(f"{shard.info.name}.arrow"), blocks())


def _embed_pieces(
    pieces: _Pieces, missing: list[_Stretch], embedder: Embedder, engine: Engine
) -> None:
    """This machine's GPU is used even unasked, but then in 32 bits, so that no answer changes."""
    if engine.gpu:
        embedder.warn_if_gpu_is_idle()
    used, stretches = engine.with_local_gpu(), missing[:1]
    most = min(_GPU_TASK_ROWS, pieces.dataset.manifest.rows // used.workers) if used.gpu else 0
    for shard, start, end in missing[1:]:
        before, first, last = stretches[-1]
        if (before, last) == (shard, start) and end - first <= most:
            stretches[-1] = shard, first, end
        else:
            stretches.append((shard, start, end))
    done = used.map(_EmbedTask(pieces, embedder, stretches, engine.gpu), len(stretches))
    _show_progress(
        done, sum(end - start for _, start, end in missing), pieces.dataset.manifest.rows
    )


@dataclass(frozen=True)
class _EmbedTask:
    """Embeds one of the `stretches`, each of which is one or several pieces."""

    pieces: _Pieces
    embedder: Embedder
    stretches: list[_Stretch]
    in_16_bits: bool

    def __call__(self, stretch: int, device: str) -> int:
        number, start, end = self.stretches[stretch]
        shard, size = self.pieces.dataset.shard(number), self.pieces.size
        offsets, parts = shard.block_offsets, []
        for block in np.flatnonzero((offsets[1:] > start) & (offsets[:-1] < end)).tolist():
            rows = shard.file.read(block)[max(0, start - offsets[block]) : end - offsets[block]]
            parts.append(self.embedder.embed(rows, device, self.in_16_bits))
        vectors = pa.table({"vector": pa.chunked_array(parts)})
        for first in range(0, end - start, size):
            with (
                self.pieces.file(number, start + first).writer() as file,
                pa.ipc.new_stream(file, vectors.schema) as writer,
            ):
                writer.write_table(vectors[first : first + size])
        return end - start


def _show_progress(finished: Iterable[int], wanted: int, total: int) -> None:
    """Go through the sizes of the finished pieces, and now and then say how long is left."""
    earlier = f", of which an earlier run did {total - wanted:,}" if wanted < total else ""
    log.info("Embedding %s rows%s.", f"{total:,}", earlier)
    progress = rich.progress.Progress(disable=True, speed_estimate_period=math.inf)
    number, due = progress.add_task("", total=total, completed=total - wanted), PROGRESS_SECONDS
    task = progress.tasks[number]
    progress.advance(number, 0)  # the speed is measured from here
    for rows in finished:
        progress.advance(number, rows)
        if task.time_remaining and task.elapsed and task.elapsed >= due:
            left, done = timedelta(seconds=task.time_remaining), f"{task.completed:,}"
            log.info("Embedded %s of %s rows, %s left.", done, f"{total:,}", left)
            due = task.elapsed + max(PROGRESS_SECONDS, (task.elapsed + left.seconds) // _MOST_LINES)
