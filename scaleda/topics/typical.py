"""Choosing each topic's most typical items, from batches that stream by."""

from functools import cache

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Example
from scaleda.batching.batch import Batch
from scaleda.dataset.validation import copy_counts
from scaleda.models.scorer import Inference

_SHOWN = 5  # of each topic, unless the model keeps another number
_FULL_DOCUMENT = 30  # words; a shorter one is too easily pure to be typical
_LAST_RESORT = 1e-3


def typical_count(model: SavedModel) -> int:
    """How many items are shown of each of a model's topics."""
    return int(model.manifest.settings["typical_items"] or _SHOWN)


class TypicalItems:
    """Keeps the rows that are likeliest to have each topic, and are no copies. Each comes from
    another group, as far as there are enough groups."""

    def __init__(self, model: SavedModel) -> None:
        self._columns, self._most = model.manifest.columns, typical_count(model)
        self._best: list[list[tuple[float, Example]]] = [[] for _ in model.scorer.topics]

    def add(self, rows: pa.Table, batch: Batch, inference: Inference) -> None:
        """Consider a scored batch."""
        weights = batch.weights * (copy_counts(rows) > 0)
        if inference.words:
            weights = weights * np.minimum(1, batch.words.lengths / _FULL_DOCUMENT)
        fits = _first_of_each_group(inference.of_rows.T * weights, batch)
        best = np.argpartition(-fits, min(self._most, len(rows)) - 1)[:, : self._most]

        @cache
        def example(row: int) -> Example:
            return Example(id=rows["item_id"][row].as_py(), **self._columns.preview(rows, row))

        values = np.take_along_axis(fits, best, 1).tolist()
        for kept, own, places in zip(self._best, values, best.tolist(), strict=True):
            least = kept[-1][0] if len(kept) == self._most else 0
            kept += [(v, example(row)) for v, row in zip(own, places, strict=True) if v > least]
            kept[:] = sorted(kept, key=lambda pair: -pair[0])[: self._most]

    def of(self, topic: int) -> tuple[Example, ...]:
        """Those of the topic at this position, the most typical first."""
        return tuple(example for _, example in self._best[topic])


def _first_of_each_group(fits: Array, batch: Batch) -> Array:
    """The `fits` (K, N), far lower for every row but the best of its group."""
    if len(batch) == fits.shape[1]:
        return fits
    distinct = fits * (1 - 1e-12 * np.arange(fits.shape[1]))
    best = np.maximum.reduceat(distinct, batch.offsets[:-1], axis=1)[:, batch.groups]
    return np.where((distinct == best) & (not batch.continues), fits, _LAST_RESORT * fits)
