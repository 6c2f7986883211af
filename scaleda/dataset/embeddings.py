"""The vectors that an embedder gave a dataset's rows, stored beside the shards."""

from dataclasses import dataclass

from scaleda.storage.blocks import BlockFile, BlockIndex
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest


class EmbeddingsManifest(Manifest):
    """The fingerprints of the embedder and the dataset, and each shard's blocks of vectors."""

    FORMAT = "scaleda embeddings"

    embedder: str
    dataset: str
    shards: dict[str, BlockIndex]


@dataclass(frozen=True)
class Embeddings:
    """A folder with one vector for each row of a dataset, in the same shards and blocks."""

    folder: Location
    manifest: EmbeddingsManifest

    def file(self, shard: str) -> BlockFile:
        """The vectors of the shard with this name."""
        return BlockFile(self.folder / f"{shard}.arrow", self.manifest.shards[shard])
