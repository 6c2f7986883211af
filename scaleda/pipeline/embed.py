"""Embedding a dataset once, on GPUs where there are any."""

import logging
from dataclasses import dataclass

import pyarrow as pa

from scaleda.data.blocks import BlockIndex, write_blocks
from scaleda.data.dataset import Dataset
from scaleda.data.embeddings import Embeddings, EmbeddingsManifest
from scaleda.data.labels import LabelFiles
from scaleda.data.publishing import Output
from scaleda.data.source import Source
from scaleda.engines.resources import Resources
from scaleda.models.embedders import Embedder
from scaleda.pipeline.parallel import map_shards, with_any_gpus
from scaleda.scoring.saved import SavedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _EmbedShard:
    dataset: Dataset
    embedder: Embedder
    output: Output

    def __call__(self, number: int, device: str) -> tuple[str, BlockIndex]:
        shard = self.dataset.shard(number)
        name, blocks = shard.info.name, map(shard.file.read, range(len(shard.index.blocks)))
        vectors = (
            pa.record_batch({"vector": self.embedder.embed(rows, device)}) for rows in blocks
        )
        file = self.output.file(f"{name}.arrow")
        return name, self.output.once(name, BlockIndex, lambda: write_blocks(file, vectors))


def embed(dataset: Dataset, embedder: Embedder | None, resources: Resources) -> Embeddings | None:
    """The vectors kept beside the shards, which are computed if they are not there yet."""
    if embedder is None:
        return None
    folder = dataset.folder / f"embeddings/{embedder.fingerprint}"
    request = dataset.manifest.fingerprint
    is_stale = (
        EmbeddingsManifest.is_at(folder) and EmbeddingsManifest.read(folder).request != request
    )
    output = Output.claim(folder, EmbeddingsManifest, request, overwrite=is_stale)
    if not output.is_published:
        log.info("Embedding %s rows.", f"{dataset.manifest.rows:,}")
        task = _EmbedShard(dataset, embedder, output)
        shards = dict(sorted(map_shards(task, len(dataset), with_any_gpus(resources))))
        output.publish(
            EmbeddingsManifest(embedder=embedder.fingerprint, dataset=request, shards=shards)
        )
    return Embeddings(folder, EmbeddingsManifest.read(folder))


def source_for(
    model: SavedModel, dataset: Dataset, files: LabelFiles, resources: Resources
) -> Source:
    return Source(dataset, model.featuriser, files, embed(dataset, model.embedder, resources))
