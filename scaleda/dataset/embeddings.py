"""Vectors beside a dataset's shards, block for block, under their embedder's fingerprint."""

from dataclasses import dataclass

from scaleda.storage.blocks import BlockFile, BlockIndex
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest


class EmbeddingsManifest(Manifest):
    FORMAT = "scaleda embeddings"

    embedder: str
    dataset: str
    shards: dict[str, BlockIndex]


@dataclass(frozen=True)
class Embeddings:
    folder: Location
    manifest: EmbeddingsManifest

    def file(self, shard: str) -> BlockFile:
        return BlockFile(self.folder / f"{shard}.arrow", self.manifest.shards[shard])
