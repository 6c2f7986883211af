"""Some rows of a dataset, which read like a dataset of their own, from the same files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.shard import Shard, ShardInfo
from scaleda.dataset.splits import HOLDOUT
from scaleda.storage.blocks import BlockFile
from scaleda.storage.location import Location
from scaleda.text.tokeniser import Tokens


@dataclass(frozen=True)
class Subset(Dataset):
    """For each shard of the `stored` dataset, a table of the rows that are kept.

    Its column `row` has their places in the shard. Its other columns are given to the rows.
    """

    stored: Dataset
    kept: tuple[pa.Table, ...]

    @classmethod
    def of(cls, dataset: Dataset, rows: Array, **columns: Array) -> "Subset":
        """These `rows`, which are counted through all shards, each with its value in `columns`.

        Rows may change places only within a group and a block.
        """
        whole, kept, infos = dataset.whole, [], []
        starts = offsets_from_lengths(np.array([info.rows for info in dataset.manifest.shards]))
        cuts = offsets_from_lengths(
            np.bincount(starts.searchsorted(rows, "right"), None, len(starts))
        )
        for number, info in enumerate(whole.manifest.shards):
            own = slice(cuts[number + 1], cuts[number + 2])
            table = pa.table({"row": (rows[own] - starts[number]).astype(np.int32)})
            table = (
                dataset.kept[number].take(table["row"]) if isinstance(dataset, Subset) else table
            )
            kept.append(_with_columns(table, {name: v[own] for name, v in columns.items()}))
            groups = _SubsetShard(whole.folder, info, kept[-1]).groups
            sizes = {name: int(groups[name].to_numpy().sum()) for name in ("rows", "words")}
            infos.append(info.model_copy(update=sizes | {"groups": len(groups)}))
        manifest = whole.manifest.model_copy(update={"shards": tuple(infos)})
        return cls(whole.folder, manifest, whole, tuple(kept))

    @classmethod
    def sample(cls, dataset: Dataset, rows: int) -> "Subset":
        """At most so many rows at random, from the first shards, which hold random groups."""
        ends = np.cumsum([shard.rows for shard in dataset.manifest.shards])
        order = np.random.default_rng(0).permutation(ends[ends[:-1].searchsorted(rows)])
        return cls.of(dataset, np.sort(order[:rows]))

    @property
    def whole(self) -> Dataset:
        return self.stored

    def shard(self, number: int) -> Shard:
        return _SubsetShard(self.folder, self.manifest.shards[number], self.kept[number])


class _SubsetShard(Shard):
    def __init__(self, folder: Location, info: ShardInfo, kept: pa.Table) -> None:
        super().__init__(folder, info)
        self._stored, self._rows = Shard(folder, info), kept["row"].to_numpy()
        self._columns = {name: kept[name] for name in kept.column_names[1:]}

    @cached_property
    def groups(self) -> pa.Table:
        """The words and the labelled items of a group that has lost rows are estimates."""
        index = self._stored.groups
        before = index["rows"].to_numpy()
        rows = np.bincount(segment_ids(offsets_from_lengths(before))[self._rows], None, len(index))
        counts = {
            "rows": rows,
            "words": index["words"].to_numpy() * rows // before,
            "labelled_items": np.minimum(index["labelled_items"].to_numpy(), rows),
        }
        index = _with_columns(index, counts).filter(rows > 0)
        if "key" not in self._columns:
            return index
        firsts = offsets_from_lengths(rows[rows > 0])[:-1]
        return _with_columns(index, {"key": self._columns["key"].take(firsts)})

    @cached_property
    def block_offsets(self) -> Array:
        return np.asarray(self._rows.searchsorted(self._stored.block_offsets))

    def read(self, block: int, vectors: Mapping[str, BlockFile] | None = None) -> pa.Table:
        own = slice(*self.block_offsets[block : block + 2])
        rows, places = super().read(block, vectors), self._places(block)
        rows = rows if np.array_equal(places, np.arange(len(rows))) else rows.take(places)
        return _with_columns(rows, {name: v[own] for name, v in self._columns.items()})

    def counts(self) -> pa.Table:
        counts = super().counts()
        totals = np.array([counts["rows"].to_numpy(), counts["holdout_rows"].to_numpy()])
        for column, (name, words) in enumerate(self.file.dictionaries.items()):
            lost = np.zeros((2, len(words)), np.int64)
            for block in np.flatnonzero(np.diff(self.block_offsets) < self.index.rows).tolist():
                rows = self.file.read(block)
                is_lost = np.bincount(self._places(block), None, len(rows)) == 0
                tokens = Tokens(Ragged.from_arrow(rows[name]), words)
                lost[0] += tokens.rows_holding(is_lost)
                lost[1] += tokens.rows_holding(is_lost & HOLDOUT.contains(rows["key"]))
            own = counts["column"].to_numpy() == column
            totals[:, own] -= lost[:, pc.index_in(contiguous(counts["word"]).filter(own), words)]
        counts = _with_columns(counts, {"rows": totals[0], "holdout_rows": totals[1]})
        return counts.filter(totals[0] > 0)

    def _places(self, block: int) -> Array:
        """The places in a stored block of its rows that are kept."""
        start, end = self.block_offsets[block : block + 2]
        return np.asarray(self._rows[start:end] - self._stored.block_offsets[block])


def _with_columns(table: pa.Table, columns: Mapping[str, Array | pa.ChunkedArray]) -> pa.Table:
    own = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(own | dict(columns), metadata=table.schema.metadata)
