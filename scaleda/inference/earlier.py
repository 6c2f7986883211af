"""The earlier topic counts of the groups in a table, which an online caller gives or points to."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from scaleda.arrays.dense import Array, to_mask
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.validation import decode_column
from scaleda.errors import ScaledaError, examples
from scaleda.inference.group_memory import inheritance
from scaleda.inputs import cells
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import match_name
from scaleda.readers.in_memory import as_chunk, column_names

log = logging.getLogger(__name__)
_COLUMNS, _MOST = ("group_id", "topic", "count"), 1e12
_OF_SCORES = "n_items", "status", "topics"
_FORMS = (
    "`memory` must be a folder of nights, a table with the columns group_id, topic and optionally "
    "count, or a mapping such as {'ann': {'sport': 12}}."
)


class EarlierCounts(Protocol):
    """Anything that knows the topics of some groups' earlier items."""

    def of_groups(self, model: SavedModel, group_ids: pa.Array) -> "scipy.sparse.csr_array":
        """(G, K) the counts of these distinct groups."""


@dataclass(frozen=True)
class GivenCounts:
    """A user's table of `group_id`, `topic` and `count`. A row with no count is one item."""

    group_ids: pa.Array
    topics: pa.Array
    counts: Array

    @classmethod
    def of(cls, given: Any, by_shares: bool) -> "GivenCounts":
        """From such a table, or from a mapping of group ids to mappings of topics to counts.

        In a table of scores, rows with no evidence do not count, and a group counts `n_items`.
        With `by_shares`, a row's count is spread over its `topics`, as a night's memory does it.
        """
        if isinstance(given, Mapping) and all(isinstance(v, Mapping) for v in given.values()):
            entries = [(group, *pair) for group, own in given.items() for pair in own.items()]
            entries = [entry for entry in entries if entry[2] is not None]  # as Parquet adds them
            given = {name: [entry[i] for entry in entries] for i, name in enumerate(_COLUMNS)}
        try:
            names = column_names(given)
        except ScaledaError:
            raise ScaledaError(_FORMS) from None
        wanted = [name for name in (*_COLUMNS, *_OF_SCORES) if match_name(name, names)]
        if tuple(wanted[:2]) != _COLUMNS[:2]:
            raise ScaledaError(_FORMS)
        table = as_chunk(given, Columns(keep=wanted)).table
        columns = {name: decode_column(table[name]) for name in wanted}
        numbers = columns.get("count", columns.get("n_items", pa.repeat(1, len(table))))
        counts = cells.as_numbers(cells.as_labels(numbers, "count"))
        if not (is_valid := (counts >= 0) & (counts <= _MOST)).all():
            wrong = examples(numbers.filter(~is_valid).to_pylist())
            raise ScaledaError(f"A count in `memory` must be from 0 to {_MOST:g}, not {wrong}.")
        if "status" in columns:
            counts *= ~to_mask(
                pc.equal(cells.as_labels(columns["status"], "status"), "no_evidence")
            )
        ids = cells.as_ids(columns["group_id"], "group_id")
        found = cls(ids, cells.as_labels(columns["topic"], "topic"), counts)
        is_spread = by_shares and "topics" in columns and _lists_shares(columns["topics"].type)
        return found._spread(columns["topics"]) if is_spread else found

    def _spread(self, listed: pa.Array) -> "GivenCounts":
        """The counts with each row's divided among its `listed` topics, by their shares.

        A row whose topic is not the first of its list, as after a correction, stays as it is.
        """
        entries, rows = listed.flatten(), listed.value_parent_indices().to_numpy()
        topics = cells.as_labels(entries.field("topic"), "topics")
        shares = entries.field("share").to_numpy(zero_copy_only=False)
        is_first = np.diff(rows, prepend=-1) > 0
        is_spread = np.zeros(len(listed), bool)
        is_spread[rows[is_first]] = to_mask(pc.equal(topics, self.topics.take(rows)))[is_first]
        shares = shares * is_spread[rows] / np.bincount(rows, shares)[rows]
        return GivenCounts(
            pa.concat_arrays([self.group_ids, self.group_ids.take(rows)]),
            pa.concat_arrays([self.topics, topics]),
            np.append(self.counts * ~is_spread, self.counts[rows] * shares),
        )

    def of_groups(self, model: SavedModel, group_ids: pa.Array) -> "scipy.sparse.csr_array":
        """(G, K) the counts of these groups. Topics that the model lacks are left out."""
        keys, heirs = inheritance(model)
        rows = pc.index_in(self.group_ids, group_ids)
        columns = pc.index_in(self.topics, pc.replace_substring_regex(keys, "^[^/]*/", ""))
        is_asked, is_known = to_mask(rows.is_valid()), to_mask(columns.is_valid())
        if unknown := pc.unique(self.topics.filter(is_asked & ~is_known)).to_pylist():
            log.warning("`memory` has topics that the model lacks: %s.", examples(unknown))
        kept = is_asked & is_known
        places = tuple(each.filter(kept).to_numpy() for each in (rows, columns))
        shape = len(group_ids), len(keys)
        return scipy.sparse.csr_array((self.counts[kept], places), shape, np.float32) @ heirs


def _lists_shares(kind: pa.DataType) -> bool:
    """Whether a column is of ranked topics, as in scores that were not saved as CSV."""
    return {"topic", "share"} <= set(getattr(getattr(kind, "value_type", None), "names", ()))
