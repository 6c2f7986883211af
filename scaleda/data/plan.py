"""Which groups form each step: a pure function of the indexes, seed, epoch and batch size.

An epoch takes the shards a window at a time and deals each window's groups, shuffled, into
steps. Within a step the groups stand in storage order and ranks take consecutive stretches, so
that a rank keeps meeting the same few blocks of the window.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from scaleda.data.dataset import Dataset
from scaleda.data.ragged import Array, offsets_of
from scaleda.data.splits import Part

WINDOW_SHARDS = 8
_GROUP = np.dtype([("shard", "i8"), ("start", "i8"), ("rows", "i8"), ("cost", "i8"), ("key", "u8")])


@dataclass(frozen=True)
class Step:
    window: frozenset[int]  # the shards that the steps around this one draw from
    groups: Array  # records of `shard`, `start`, `rows`, `cost` and `key`
    progress: float  # the share of the epoch that came before

    def share(self, rank: int, workers: int) -> Array:
        """One rank's groups: a stretch of about equal cost, which may be empty."""
        ends = offsets_of(self.groups["cost"])
        owners = (ends[:-1] + ends[1:]) * workers // max(1, 2 * ends[-1])
        mine: Array = self.groups[owners == rank]
        return mine


class Plan:
    def __init__(self, dataset: Dataset, part: Part, budget: int, unit: str) -> None:
        """A step holds whole groups of up to `budget` in `unit`, which is "rows" or "words"."""
        self._dataset, self._part, self._budget, self._unit = dataset, part, budget, unit
        self._groups_of = lru_cache(WINDOW_SHARDS)(self._read_groups)

    def steps(self, seed: int, epoch: int) -> Iterator[Step]:
        random = np.random.default_rng([seed, epoch])
        shards = random.permutation(len(self._dataset))
        done = 0
        for window in np.array_split(shards, -(-len(shards) // WINDOW_SHARDS)):
            groups = np.concatenate([self._groups_of(int(shard)) for shard in sorted(window)])
            order = random.permutation(len(groups))
            cuts = _pack(groups["cost"][order], self._budget)
            for start, end in pairwise(cuts):
                progress = (done + len(window) * start / len(groups)) / len(shards)
                yield Step(frozenset(window), groups[np.sort(order[start:end])], progress)
            done += len(window)

    def _read_groups(self, shard: int) -> Array:
        index = self._dataset.shard(shard).groups
        groups = np.empty(len(index), _GROUP)
        groups["shard"] = shard
        groups["rows"] = index["rows"].to_numpy()
        groups["start"] = offsets_of(groups["rows"])[:-1]
        groups["cost"] = np.clip(index[self._unit].to_numpy(), 1, self._budget)
        groups["key"] = index["key"].to_numpy().view(np.uint64)
        inside: Array = groups[self._part.holds(index["key"])]
        return inside


def _pack(costs: Array, budget: int) -> list[int]:
    """Cut into runs of at most `budget`. The last two share evenly, so that neither is tiny."""
    ends = offsets_of(costs)
    cuts = [0]
    while cuts[-1] < len(costs):
        cuts.append(int(np.searchsorted(ends, ends[cuts[-1]] + budget, "right")) - 1)
    if len(cuts) > 2:
        middle = int(np.searchsorted(ends, (ends[cuts[-3]] + ends[-1]) / 2))
        cuts[-2] = min(cuts[-2], middle)
    return cuts
