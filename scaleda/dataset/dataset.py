"""A published dataset: shards and their manifest.

    manifest.json             columns, types, the tokeniser's version, counts and a fingerprint
    shards/part-N.arrow       one row for each input row, in blocks of about 4 MB
    index/part-N.parquet      each group's id, key, label and size; each block's place and CRC-32
    counts/part-N.parquet     the rows that hold each word
    rejected/part-N.parquet   file, row, item_id and reason
    embeddings/FINGERPRINT/   an embedder's vectors, block for block

A group's `key` is the FNV-1a hash of its id, or of the content of a row that has neither group nor
id. Its shard and its split follow from that alone, so they depend on neither the order of the rows
nor the engine. No group spans shards. A dataset keeps all words, so that any model can use it.
"""

from dataclasses import dataclass

from pydantic import Field

from scaleda.dataset.shard import Shard, ShardInfo
from scaleda.inputs.columns import Columns
from scaleda.records import is_empty
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest


class DatasetManifest(Manifest):
    """A dataset's columns, the types of its ids and labels, and a summary of each shard."""

    FORMAT = "scaleda dataset"

    fingerprint: str  # of the content: the same from either engine
    columns: Columns
    types: dict[str, str]  # in which ids and labels came
    tokeniser: int
    vector_length: int
    rejected: int
    shard_count: int  # that groups were hashed into
    shards: tuple[ShardInfo, ...]  # those that got any
    label_names: dict[str, str] = Field({}, exclude_if=is_empty)  # if the labels are codes

    @property
    def rows(self) -> int:
        """The number of rows, without the rejected ones."""
        return sum(shard.rows for shard in self.shards)

    @property
    def groups(self) -> int:
        """The number of groups."""
        return sum(shard.groups for shard in self.shards)

    @property
    def words(self) -> int:
        """The number of words in all texts, stop words included."""
        return sum(shard.words for shard in self.shards)

    @property
    def content(self) -> str:
        """A hash that is equal for two datasets of the same groups, however labelled or sharded."""
        return f"{sum(shard.content for shard in self.shards) % 2**64:016x}"


@dataclass(frozen=True)
class Dataset:
    """A folder of shards that `scaleda shard` wrote. Its length is the number of shards."""

    folder: Location
    manifest: DatasetManifest

    @classmethod
    def open(cls, folder: Location) -> "Dataset":
        """Read the manifest of the dataset in `folder`."""
        return cls(folder, DatasetManifest.read(folder))

    @property
    def whole(self) -> "Dataset":
        """The dataset with all its stored rows, of which this one may be a subset."""
        return self

    def __len__(self) -> int:
        return len(self.manifest.shards)

    def shard(self, number: int) -> Shard:
        """A reader for one shard, counted from 0."""
        return Shard(self.folder, self.manifest.shards[number])
