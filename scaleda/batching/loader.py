"""Reading the groups of a training step from their shards."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import offsets_from_lengths, ranges
from scaleda.batching.batch import Batch
from scaleda.batching.featuriser import FeaturisedRows, RowSelection
from scaleda.batching.plan import Step
from scaleda.batching.source import DataSource, ShardReader


class BatchLoader:
    """Reads the batch of each step. It caches only the blocks of the current window of shards."""

    def __init__(self, source: DataSource) -> None:
        self._source = source
        self._open: dict[int, tuple[ShardReader, dict[int, FeaturisedRows]]] = {}

    def load(self, step: Step, groups: Array, most_rows: int, seed: int) -> Batch:
        """The batch of some of a step's `groups`. A group of over `most_rows` rows is sampled, and
        its rows weigh more to make up for that.
        """
        self._open = {shard: held for shard, held in self._open.items() if shard in step.window}
        rows, sizes = _rows_of(groups, most_rows, seed)
        offsets = offsets_from_lengths(sizes)
        shards, firsts = np.unique(groups["shard"], return_index=True)
        stretches = np.split(rows, offsets[firsts[1:]]) if len(shards) else []
        pieces = [
            piece
            for shard, stretch in zip(shards.tolist(), stretches, strict=True)
            for piece in self._take(shard, stretch)
        ]
        return self._source.featuriser.collate(pieces, sizes, groups["rows"] / sizes)

    def pick(self, whole: Batch, groups: Array, most_rows: int, seed: int) -> Batch:
        """As `load`, but from a `whole` batch that has all the dataset's rows in their order."""
        rows, sizes = _rows_of(groups, most_rows, seed)
        rows += self._first_rows[groups["shard"]].repeat(sizes)
        batch = whole.take_rows(whole.groups[rows[sizes.cumsum() - sizes]], rows, sizes)
        scales = (groups["rows"] / sizes).astype(np.float32)
        return replace(batch, weights=batch.weights * scales.repeat(sizes))

    @cached_property
    def _first_rows(self) -> Array:
        return offsets_from_lengths(
            np.array([s.rows for s in self._source.dataset.manifest.shards])
        )

    def _take(self, shard: int, rows: Array) -> list[RowSelection]:
        if shard not in self._open:
            self._open[shard] = ShardReader(self._source, shard), {}
        source, blocks = self._open[shard]
        starts = source.shard.block_offsets
        bounds = np.searchsorted(rows, starts)
        pieces = []
        for block in np.flatnonzero(np.diff(bounds)).tolist():
            if block not in blocks:
                blocks[block] = source.encode(source.rows(block))
            pieces.append((blocks[block], rows[bounds[block] : bounds[block + 1]] - starts[block]))
        return pieces


def _rows_of(groups: Array, most_rows: int, seed: int) -> tuple[Array, Array]:
    """The rows to read of the groups, each counted within its shard, and each group's number."""
    sizes = np.minimum(groups["rows"], most_rows)
    rows, offsets = ranges(groups["start"], sizes), offsets_from_lengths(sizes)
    for large in np.flatnonzero(sizes < groups["rows"]):
        group = groups[large]
        sample = np.random.default_rng([seed, group["key"]]).choice(group["rows"], most_rows, False)
        rows[offsets[large] : offsets[large + 1]] = group["start"] + np.sort(sample)
    return rows, sizes
