"""Training, validation and holdout splits, which follow from a hash of each group's id."""

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import split_position
from scaleda.records import Record


class Split(Record):
    """The groups whose `split_position` lies in [low, high).

    Validation groups lie at the bottom of [0, 1), and holdout groups at the top.
    """

    low: float = 0.0
    high: float = 1.0

    @property
    def share(self) -> float:
        """The expected share of all groups that lie in the split."""
        return self.high - self.low

    def contains(self, keys: pa.ChunkedArray | Array) -> Array:
        """A mask of the group keys that lie in the split."""
        position = split_position(np.asarray(keys).view(np.uint64))
        return (position >= self.low) & (position < self.high)


EVERYTHING = Split()
HOLDOUT = Split(low=0.95)  # fixed by the dataset format, whose word counts set it apart


def training_split(holdout: bool) -> Split:
    """The groups that a training may read, with or without a holdout set aside."""
    return Split(high=HOLDOUT.low) if holdout else EVERYTHING
