"""Drawing a bounded random sample of each discovered topic's rows, a batch at a time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import ranges
from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.validation import copy_counts
from scaleda.inputs.text import text_columns
from scaleda.models.scorer import Inference

_ROWS, _CELLS = 15_000, 3_000_000  # in all: rows, and numbers in their vectors
_LEAST_ROWS, _MOST_ROWS = 20, 500  # of one topic
_CHARACTERS = 1000  # of one text


class RowSampler:
    """Keeps each topic's rows with the lowest hashes, whatever the order of the batches.

    The labelled and seeded topics count as one, at position 0. Their rows serve only as a contrast.
    """

    def __init__(self, model: SavedModel, scale: int = 1) -> None:
        """With a `scale` above 1, the sample is that many times larger than a model keeps."""
        self._named, count = model.scorer.named, len(model.scorer.topics)
        rows = min(_ROWS, _CELLS // max(1, model.manifest.stats.vector_length))
        self._most = scale * np.clip(rows // max(1, count - self._named), _LEAST_ROWS, _MOST_ROWS)
        self._counts = np.zeros(count)
        self._keys = np.zeros((0, 2), np.uint64)  # of each kept row, and of its group
        self._kept: RowSample | None = None

    def add(self, rows: pa.Table, batch: Batch, inference: Inference) -> None:
        """Consider those of a batch's rows that have evidence, and are no copies."""
        chosen = np.flatnonzero(batch.weights * copy_counts(rows))
        if not len(chosen) or self._named == len(self._counts):
            return
        topics = inference.of_rows.argmax(1)
        topics[topics < self._named] = 0
        self._counts += np.bincount(topics[chosen], minlength=len(self._counts))
        chosen = chosen[self._lowest(topics[chosen], batch.keys[chosen])]
        columns = {"item_id": rows["item_id"].take(chosen)} | {
            name: pc.utf8_slice_codeunits(rows[name].take(chosen), 0, _CHARACTERS)
            for name in text_columns(rows)
        }
        texts = pa.table(columns).cast(pa.schema(dict.fromkeys(columns, pa.string())))
        new = RowSample(texts, batch.vectors[chosen], topics[chosen], np.ones(len(chosen)))
        both = self._kept.join(new) if self._kept else new
        keys = np.vstack([self._keys, np.c_[batch.keys, batch.group_keys[batch.groups]][chosen]])
        lowest = self._lowest(both.topics, keys[:, 0])
        self._kept, self._keys = both.take(lowest), keys[lowest]

    def sample(self) -> RowSample | None:
        """The sample so far; None if it is empty, or if the model has no discovered topic."""
        if not (kept := self._kept):
            return None
        votes = one_vote_a_group(kept.topics, self._keys[:, 1])
        weights = votes * self._counts[kept.topics] / np.bincount(kept.topics, votes)[kept.topics]
        return replace(kept, weights=weights)

    def _lowest(self, topics: Array, keys: Array) -> Array:
        counts = np.bincount(topics)
        ranks = ranges(np.zeros_like(counts), counts)
        return np.asarray(np.lexsort((keys, topics))[ranks < self._most])


def one_vote_a_group(topics: Array, groups: Array) -> Array:
    """(N,) weights with which no group counts for more in a topic than its usual group does."""
    weights = np.ones(len(topics))
    for topic in np.unique(topics):
        _, places, sizes = np.unique(
            groups[topics == topic], return_inverse=True, return_counts=True
        )
        weights[topics == topic] = np.minimum(1, np.median(sizes) / sizes)[places]
    return weights
