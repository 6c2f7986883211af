"""Choosing each topic's most typical items, from batches that stream by."""

from functools import cache

import numpy as np
import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Example
from scaleda.batching.batch import Batch
from scaleda.dataset.validation import copy_counts
from scaleda.models.scorer import Inference

_SHOWN = 5  # of each topic, unless the model keeps another number
_FULL_DOCUMENT = 30  # words; a shorter one is too easily pure to be typical


def typical_count(model: SavedModel) -> int:
    """How many items are shown of each of a model's topics."""
    return int(model.manifest.settings["typical_items"] or _SHOWN)


class TypicalItems:
    """Keeps the rows that are likeliest to have each topic, and are no copies."""

    def __init__(self, model: SavedModel) -> None:
        self._columns, self._most = model.manifest.columns, typical_count(model)
        self._best: list[list[tuple[float, Example]]] = [[] for _ in model.scorer.topics]

    def add(self, rows: pa.Table, batch: Batch, inference: Inference) -> None:
        """Consider a scored batch."""
        weights = batch.weights * (copy_counts(rows) > 0)
        if inference.words:
            weights = weights * np.minimum(1, batch.words.lengths / _FULL_DOCUMENT)
        fits = inference.of_rows.T * weights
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
