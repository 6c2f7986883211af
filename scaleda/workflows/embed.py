"""Embedding a dataset once, on GPUs where there are any."""

import logging
from dataclasses import dataclass

import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.embeddings import Embeddings, EmbeddingsManifest
from scaleda.dataset.label_files import LabelFiles
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.integrations.resources import Resources
from scaleda.storage.blocks import BlockIndex, write_blocks
from scaleda.storage.output import OutputFolder
from scaleda.workflows.parallel import map_shards, use_available_gpus

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _EmbedShard:
    dataset: Dataset
    embedder: Embedder
    output: OutputFolder

    def __call__(self, number: int, device: str) -> tuple[str, BlockIndex]:
        shard = self.dataset.shard(number)
        name, blocks = shard.info.name, map(shard.file.read, range(len(shard.index.blocks)))
        vectors = (
            pa.record_batch({"vector": self.embedder.embed(rows, device)}) for rows in blocks
        )
        file = self.output.file(f"{name}.arrow")
        return name, self.output.run_once(name, BlockIndex, lambda: write_blocks(file, vectors))


def embed(dataset: Dataset, embedder: Embedder | None, resources: Resources) -> Embeddings | None:
    """The vectors kept beside the shards, which are computed if they are not there yet."""
    if embedder is None:
        return None
    folder = dataset.folder / f"embeddings/{embedder.fingerprint}"
    request = dataset.manifest.fingerprint
    is_stale = (
        EmbeddingsManifest.is_at(folder) and EmbeddingsManifest.read(folder).request != request
    )
    with OutputFolder.claim(folder, EmbeddingsManifest, request, overwrite=is_stale) as output:
        if not output.is_published:
            log.info("Embedding %s rows.", f"{dataset.manifest.rows:,}")
            task = _EmbedShard(dataset, embedder, output)
            shards = dict(sorted(map_shards(task, len(dataset), use_available_gpus(resources))))
            output.publish(
                EmbeddingsManifest(embedder=embedder.fingerprint, dataset=request, shards=shards)
            )
    return Embeddings(folder, EmbeddingsManifest.read(folder))


def data_source(
    model: SavedModel, dataset: Dataset, files: LabelFiles, resources: Resources
) -> DataSource:
    """A dataset as `model` reads it. Its rows are embedded first if the model needs that."""
    return DataSource(dataset, model.featuriser, files, embed(dataset, model.embedder, resources))
