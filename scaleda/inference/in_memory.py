"""Validating a table in memory and sorting it by group. Its groups count as complete."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.ordering import arrival_order
from scaleda.dataset.shard_writer import block_cuts
from scaleda.dataset.validation import RowValidator
from scaleda.inputs.columns import Columns
from scaleda.readers.in_memory import as_chunk, column_names

Block = tuple[pa.Table, Array]  # whole groups, and their sizes
_BLOCK_BYTES = 2 << 20


class GroupedRows:
    """Validated rows with each group's brought together, by the permutation `order`."""

    def __init__(self, model: SavedModel, rows: pa.Table, columns: Columns) -> None:
        self.has_groups = bool(columns.group)
        self.order, self._sizes = np.arange(len(rows)), np.ones(len(rows), np.int64)
        if self.has_groups and len(rows) > 1:  # TAM reads a group's texts in the order of their ids
            self.order, self._sizes = arrival_order(rows, bool(columns.id or model.max_words))
        self.is_moved = self.has_groups and bool((self.order[1:] < self.order[:-1]).any())
        self.rows = rows.take(self.order) if self.is_moved else rows
        self.offsets = offsets_from_lengths(self._sizes)

    @classmethod
    def of_table(cls, model: SavedModel, table: Any, given: dict[str, Any]) -> Self:
        """A user's table. `given` names the columns that differ from those used in training."""
        columns = scoring_columns(model, given, column_names(table))
        rows, _ = RowValidator(columns, model.raw_vector_length)(as_chunk(table, columns))
        return cls(model, rows, columns)

    @property
    def group_ids(self) -> pa.Array:
        """The id of each group, in order."""
        return contiguous(self.rows["group_id"]).take(self.offsets[:-1])

    def blocks(self) -> Iterator[Block]:
        """The groups in blocks that take little memory to encode. There is at least one."""
        if self.rows.get_total_buffer_size() <= _BLOCK_BYTES or not len(self.rows):
            yield self.rows, self._sizes
            return
        cuts = block_cuts(self.offsets, max(1, _BLOCK_BYTES * len(self.rows) // self.rows.nbytes))
        for first, last in pairwise(np.flatnonzero(np.isin(self.offsets, cuts))):
            yield self.rows[self.offsets[first] : self.offsets[last]], self._sizes[first:last]
