"""A published dataset: shards and their manifest."""

from dataclasses import dataclass

from scaleda.dataset.shard import Shard, ShardInfo
from scaleda.inputs.columns import Columns
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest


class DatasetManifest(Manifest):
    FORMAT = "scaleda dataset"

    fingerprint: str  # of the content: the same from either engine
    columns: Columns
    types: dict[str, str]  # in which ids and labels came
    tokeniser: int
    vector_length: int
    rejected: int
    shard_count: int  # that groups were hashed into
    shards: tuple[ShardInfo, ...]  # those that got any

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def groups(self) -> int:
        return sum(shard.groups for shard in self.shards)

    @property
    def words(self) -> int:
        return sum(shard.words for shard in self.shards)

    @property
    def content(self) -> str:
        """The same for any two datasets of the same groups, however labelled or sharded."""
        return f"{sum(shard.content for shard in self.shards) % 2**64:016x}"


@dataclass(frozen=True)
class Dataset:
    folder: Location
    manifest: DatasetManifest

    @classmethod
    def open(cls, folder: Location) -> "Dataset":
        return cls(folder, DatasetManifest.read(folder))

    def __len__(self) -> int:
        return len(self.manifest.shards)

    def shard(self, number: int) -> Shard:
        return Shard(self.folder, self.manifest.shards[number])
