"""Validating a table in memory and batching it by group. Its groups count as complete."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.id_types import types_of
from scaleda.dataset.ordering import group_order
from scaleda.dataset.shard_writer import block_cuts
from scaleda.dataset.validation import RowValidator
from scaleda.readers.in_memory import as_chunk, column_names

_ENCODED_BYTES = 32 << 20


class GroupedTable:
    """A user's table, validated for a model and sorted by group. `order` is that sorting."""

    def __init__(self, model: SavedModel, table: Any, given: dict[str, Any]) -> None:
        self._model = model
        columns = scoring_columns(model, given, column_names(table))
        rows, _ = RowValidator(columns, model.raw_vector_length)(as_chunk(table, columns))
        self.types, self.is_sorted = types_of(rows), bool(columns.group and len(rows))
        self.order, self._sizes = np.arange(len(rows)), np.ones(len(rows), np.int64)
        if self.is_sorted:
            self.order, self._sizes = group_order(rows)
        self._rows = rows.take(self.order) if self.is_sorted else rows
        self.offsets = offsets_from_lengths(self._sizes)

    def batches(self, device: str) -> Iterator[tuple[pa.Table, Batch]]:
        """The rows in batches, and at least one, so that an empty table gets an empty answer."""
        if not len(self._rows):
            yield self._rows, self._model.featuriser.collate([], self._sizes)
        most = max(1, _ENCODED_BYTES * len(self._rows) // max(1, self._rows.nbytes))
        for first, last in pairwise(
            np.flatnonzero(np.isin(self.offsets, block_cuts(self.offsets, most)))
        ):
            rows = self._rows[self.offsets[first] : self.offsets[last]]
            yield from self._model.batches(rows, self._sizes[first:last], device)
