"""Which groups form each step: a pure function of the indexes, seed, epoch and batch size.

An epoch takes the shards a window at a time and deals each window's groups, shuffled, into
steps. Within a step the groups stand in storage order and ranks take consecutive stretches, so
that a rank keeps meeting the same few blocks of the window. For a model that reads
sequences, the groups of every few steps are dealt again by length.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.splits import Split

WINDOW_SHARDS = 8
_POOL_STEPS = 8  # more would make steps more alike in length, and so less random
_GROUP = np.dtype(
    [*((name, "i8") for name in ("shard", "start", "rows", "cost", "work")), ("key", "u8")]
)


@dataclass(frozen=True)
class Step:
    """The groups of one optimiser step, over all workers."""

    window: frozenset[int]  # the shards that the steps around this one draw from
    groups: Array  # records of `shard`, `start`, `rows`, `cost`, `work` and `key`
    progress: float  # the share of the epoch that came before

    def share(self, rank: int, workers: int) -> Array:
        """One rank's stretch of the groups, which may be empty. The largest is made smallest."""
        cuts = _even_cuts(offsets_from_lengths(self.groups["work"]), workers)
        return self.groups[cuts[rank] : cuts[rank + 1]]


@numba.njit(cache=True, nogil=True)
def _even_cuts(ends: Array, count: int) -> Array:
    """Bisects for the least work with which `count` stretches, each filled in turn, hold all."""
    cuts, low, high = np.zeros(count + 1, np.int64), -1, ends[-1]
    while True:
        most = (low + high + 1) // 2
        for part in range(count):
            cuts[part + 1] = np.searchsorted(ends, ends[cuts[part]] + most, "right") - 1
        if most == high:
            return cuts
        low, high = (low, most) if cuts[-1] == len(ends) - 1 else (most, high)


class BatchPlan:
    """Divides the groups of a split into steps, in the same way for any number of workers."""

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        budget: int,
        unit: str,
        max_words: int = 0,
        select: Callable[[pa.Table], Array] | None = None,
    ) -> None:
        """A step holds whole groups of up to `budget` in `unit`, which is "rows" or "words".

        With `max_words`, groups are sequences, and steps keep to the budget only on average.
        `select` is given a shard's index, and marks the groups that may be used.
        """
        self._max_words, self._select = max_words, select
        self._dataset, self._part, self._budget, self._unit = dataset, split, budget, unit
        self._groups_of = lru_cache(WINDOW_SHARDS)(self._read_groups)

    def steps(self, seed: int, epoch: int) -> Iterator[Step]:
        """The steps of one epoch, in order."""
        random = np.random.default_rng([seed, epoch])
        shards = random.permutation(len(self._dataset))
        done = 0
        for window in np.array_split(shards, -(-len(shards) // WINDOW_SHARDS)):
            groups = np.concatenate([self._groups_of(int(shard)) for shard in sorted(window)])
            order = random.permutation(len(groups))
            cuts = pack(groups["cost"][order], self._budget)
            if self._max_words and len(groups):
                order, cuts = _by_length(order, groups["work"], len(cuts) - 1, random)
            for start, end in pairwise(cuts):
                progress = (done + len(window) * start / len(groups)) / len(shards)
                yield Step(frozenset(window), groups[np.sort(order[start:end])], progress)
            done += len(window)

    def _read_groups(self, shard: int) -> Array:
        index = self._dataset.shard(shard).groups
        groups = np.empty(len(index), _GROUP)
        groups["shard"] = shard
        groups["rows"] = index["rows"].to_numpy()
        groups["start"] = offsets_from_lengths(groups["rows"])[:-1]
        groups["cost"] = np.clip(index[self._unit].to_numpy(), 1, self._budget)
        # About half of the words that the index counts are stop words, which are not read.
        lengths = np.clip(index["words"].to_numpy(), 1, 2 * self._max_words)
        groups["work"] = lengths if self._max_words else groups["cost"]
        groups["key"] = index["key"].to_numpy().view(np.uint64)
        inside = self._part.contains(index["key"])
        return np.compress(inside & self._select(index) if self._select else inside, groups)


def pack(costs: Array, budget: int) -> list[int]:
    """Cut into runs of at most `budget`. The last two share evenly, so that neither is tiny."""
    ends = offsets_from_lengths(costs)
    cuts = [0]
    while cuts[-1] < len(costs):
        cuts.append(int(np.searchsorted(ends, ends[cuts[-1]] + budget, "right")) - 1)
    if len(cuts) > 2:
        middle = int(np.searchsorted(ends, (ends[cuts[-3]] + ends[-1]) / 2))
        cuts[-2] = min(cuts[-2], middle)
    return cuts


def _by_length(
    order: Array, lengths: Array, count: int, random: np.random.Generator
) -> tuple[Array, list[int]]:
    """Deal into `count` steps of equally many groups, which are of similar length."""
    steps = np.arange(len(order)) * count // len(order)
    order = order[np.lexsort((lengths[order], steps // _POOL_STEPS))]
    shuffled = random.permutation(count)[steps]
    return order[np.argsort(shuffled, kind="stable")], offsets_from_lengths(
        np.bincount(shuffled)
    ).tolist()
