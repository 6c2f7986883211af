"""Turning a column of categories or numbers into a few numbers from -1 to 1 for each row."""

from typing import Self

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.hashing import hash_bytes
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.labels import folded
from scaleda.inputs.cells import as_numbers
from scaleda.inputs.feature import feature_columns
from scaleda.records import Record

_SAMPLE_ROWS, _MOST_CATEGORIES, _LEAST_ROWS = 200_000, 200, 5
_STEPS, _NUMERIC_SHARE = 8, 0.9


class FeatureCoding(Record):
    """A category is one-hot. A number rises through a few steps, which lie between quantiles.

    A value that is blank, unseen or rare gives zeros, and so says nothing.
    """

    categories: tuple[int, ...] = ()  # as hashes, since they may be names
    knots: tuple[float, ...] = ()

    @classmethod
    def fit(cls, values: pa.Array) -> Self:
        """The coding of a sample of a stored column."""
        values = values.drop_null()
        numbers = (numbers := as_numbers(values))[~np.isnan(numbers)]
        if len(numbers) >= _NUMERIC_SHARE * len(values) and len(np.unique(numbers)) > 2:
            return cls(
                knots=np.unique(np.quantile(numbers, np.linspace(0, 1, _STEPS + 1))).tolist()
            )
        hashes, counts = np.unique(hash_bytes(folded(values)), return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        return cls(categories=hashes[common[counts[common] >= _LEAST_ROWS]].tolist())

    @property
    def width(self) -> int:
        """How many numbers a row gets."""
        return len(self.categories) or max(0, len(self.knots) - 1)

    def __call__(self, values: pa.Array) -> Array:
        """(N, width) for a stored column."""
        if not self.knots:
            hashes = hash_bytes(folded(values).fill_null(""))
            return np.asarray(hashes[:, None] == np.array(self.categories, np.uint64), np.float32)
        knots = np.array(self.knots)
        steps = (as_numbers(values)[:, None] - knots[:-1]) / np.diff(knots)
        return np.asarray(np.nan_to_num(steps.clip(0, 1) - 0.5), np.float32)


def fit_codings(dataset: Dataset) -> tuple[FeatureCoding, ...]:
    """The coding of each of a dataset's features, from its first rows, which are at random."""
    sample = list[pa.Table]()
    for number in range(len(dataset) if dataset.manifest.columns.feature else 0):
        sample += (rows.select(feature_columns(rows)) for rows in dataset.shard(number).blocks())
        if sum(map(len, sample)) >= _SAMPLE_ROWS:
            break
    columns = pa.concat_tables(sample).columns if sample else []
    return tuple(FeatureCoding.fit(contiguous(column)) for column in columns)
