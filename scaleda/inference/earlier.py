"""The earlier topic counts of the groups in a table, which an online caller gives or points to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from scaleda.arrays.dense import contiguous
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.validation import decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inference.group_memory import inheritance
from scaleda.inputs import cells
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import match_name
from scaleda.readers.in_memory import as_chunk, column_names

_COLUMNS = "group_id", "topic", "count"


class EarlierCounts(Protocol):
    """Anything that knows the topics of some groups' earlier items."""

    def of_groups(self, model: SavedModel, group_ids: pa.Array) -> "scipy.sparse.csr_array":
        """(G, K) the counts of these distinct groups."""


@dataclass(frozen=True)
class GivenCounts:
    """A user's table of `group_id`, `topic` and `count`. A row with no count is one item."""

    group_ids: pa.Array
    topics: pa.Array
    counts: pa.Array

    @classmethod
    def of(cls, given: Any) -> "GivenCounts":
        """From such a table, or from a mapping of group ids to mappings of topics to counts."""
        if isinstance(given, Mapping) and all(isinstance(v, Mapping) for v in given.values()):
            entries = [(group, *pair) for group, own in given.items() for pair in own.items()]
            given = {name: [entry[i] for entry in entries] for i, name in enumerate(_COLUMNS)}
        names = column_names(given)
        if not all(match_name(name, names) for name in _COLUMNS[:2]):
            raise ScaledaError(
                "`memory` must be a folder of nights, a table with the columns group_id, topic and "
                "optionally count, or a mapping such as {'ann': {'sport': 12}}."
            )
        table = as_chunk(given, Columns(keep=[n for n in _COLUMNS if match_name(n, names)])).table
        ids, topics, *numbers = map(decode_column, table.columns)
        counts = np.ones(len(table))
        if numbers:
            counts = cells.as_numbers(cells.as_labels(numbers[0], "count"))
        if not (is_valid := counts >= 0).all():
            wrong = examples(numbers[0].filter(~is_valid).to_pylist())
            raise ScaledaError(f"A count in `memory` must be a number from 0 up, not {wrong}.")
        return cls(
            cells.as_ids(ids, "group_id"), cells.as_labels(topics, "topic"), pa.array(counts)
        )

    def of_groups(self, model: SavedModel, group_ids: pa.Array) -> "scipy.sparse.csr_array":
        """(G, K) the counts of these groups. A topic that the model never had is refused."""
        keys, heirs = inheritance(model)
        ids = pc.replace_substring_regex(keys, "^[^/]*/", "")
        columns = pc.index_in(self.topics, ids)
        if unknown := pc.unique(self.topics.filter(columns.is_null())).to_pylist():
            raise ScaledaError(f"`memory` has topics that the model lacks: {examples(unknown)}.")
        rows = pc.index_in(self.group_ids, contiguous(group_ids))
        counts, *places = (
            each.filter(rows.is_valid()).to_numpy() for each in (self.counts, rows, columns)
        )
        shape = len(group_ids), len(keys)
        return scipy.sparse.csr_array((counts, tuple(places)), shape, np.float32) @ heirs
