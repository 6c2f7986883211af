"""Validation, training and holdout groups: stretches of [0, 1), where a hash puts each group."""

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import split_position
from scaleda.records import Record


class Split(Record):
    """Validation groups lie at the bottom and holdout groups at the top."""

    low: float = 0.0
    high: float = 1.0

    @property
    def share(self) -> float:
        return self.high - self.low

    def contains(self, keys: pa.ChunkedArray) -> Array:
        position = split_position(keys.to_numpy().view(np.uint64))
        return (position >= self.low) & (position < self.high)


EVERYTHING = Split()
HOLDOUT = Split(low=0.95)  # fixed by the dataset format, whose word counts set it apart
