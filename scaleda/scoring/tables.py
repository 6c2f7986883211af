"""Scoring a table in memory, whose groups are taken to be complete."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.data.memory import as_chunk, column_names
from scaleda.data.ragged import offsets_of
from scaleda.data.readers.chunk import match_name
from scaleda.data.rows import Conformer, group_order, types_of
from scaleda.data.shard import block_cuts
from scaleda.scoring.compatibility import scoring_columns
from scaleda.scoring.saved import SavedModel
from scaleda.scoring.scorer import Scorer, Scores

_BATCH_BYTES = 8 << 20


def score_table(
    model: SavedModel, table: Any, given: dict[str, Any], top: int | None, words: bool = False
) -> Scores:
    """Items come in the order of the rows, and groups in that of their first rows."""
    names = column_names(table)
    columns = scoring_columns(model, given, lambda name: match_name(name, names) is not None)
    rows, _ = Conformer(columns, model.manifest.shape.vector_length)(as_chunk(table, columns))
    scorer = Scorer(model, types_of(rows), top, words)
    if columns.group:
        order, sizes = group_order(rows)
        rows = rows.take(order)
    else:
        order, sizes = np.arange(len(rows)), np.ones(len(rows), np.int64)
    offsets = offsets_of(sizes)
    cuts = block_cuts(offsets, max(1, _BATCH_BYTES * len(rows) // max(1, rows.nbytes)))
    firsts = np.flatnonzero(np.isin(offsets, cuts))
    parts = []
    for first, last in zip(firsts, firsts[1:], strict=False):
        some = rows[offsets[first] : offsets[last]]
        parts.append(scorer(some, model.featuriser.collate([model.featuriser.encode(some)], sizes[first:last])))
    parts = parts or [scorer(rows, model.featuriser.collate([], sizes))]

    groups = pa.concat_tables(part.groups for part in parts)
    items = None if parts[0].items is None else pa.concat_tables(part.items for part in parts)
    if columns.group and len(rows):
        assert items is not None
        groups = groups.take(np.argsort(np.minimum.reduceat(order, offsets[:-1])))
        items = items.take(np.argsort(order))
    return Scores(groups, items)


def one_row_per_input(scores: Scores) -> pa.Table:
    """Each row's own columns, and its group's as `group_*`. A document is its own item."""
    groups, items = scores.groups, scores.items
    if items is None:
        items = groups.select(["group_id", "group_id", "topic", "confidence", "topics", "status"])
        items = items.rename_columns(["item_id", *items.column_names[1:]])
    elif len(groups) != len(items):
        groups = groups.take(pc.index_in(items["group_id"], groups["group_id"].combine_chunks()))
    for name in groups.column_names[1:]:
        is_ours = name in ("n_items", "label", "confidence", "topic", "topics", "status", "labels")
        items = items.append_column(f"group_{name}" if is_ours else name, groups[name])
    return items
