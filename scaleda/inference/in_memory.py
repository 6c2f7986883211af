"""Scoring a table in memory, whose groups are taken to be complete."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from scaleda.arrays.dense import Array, contiguous, inverse_permutation
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.id_types import types_of
from scaleda.dataset.ordering import group_order
from scaleda.dataset.shard_writer import block_cuts
from scaleda.dataset.validation import RowValidator
from scaleda.inference.explanations import attention_table
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import GROUP_COLUMNS, Scorer, Scores
from scaleda.inputs.cells import restore_type
from scaleda.readers.in_memory import as_chunk, column_names

_ENCODED_BYTES = 32 << 20


class _Grouped:
    """A table's rows, sorted by group."""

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

    def batches(self) -> Iterator[tuple[pa.Table, Batch]]:
        """At least one, so that an empty table gets an answer with the right columns."""
        featuriser, embedder = self._model.featuriser, self._model.embedder
        if not len(self._rows):
            yield self._rows, featuriser.collate([], self._sizes)
        most = max(1, _ENCODED_BYTES * len(self._rows) // max(1, self._rows.nbytes))
        for first, last in pairwise(
            np.flatnonzero(np.isin(self.offsets, block_cuts(self.offsets, most)))
        ):
            rows = self._rows[self.offsets[first] : self.offsets[last]]
            if embedder:
                rows = rows.append_column("vector", embedder.embed(rows, "cpu"))
            yield from featuriser.batches(rows, self._sizes[first:last])


def score_table(
    model: SavedModel, table: Any, given: dict[str, Any], options: ScoreOptions
) -> Scores:
    """Items come in the order of the rows, and groups in that of their first rows."""
    grouped = _Grouped(model, table, given)
    scorer = Scorer(model, grouped.types, options)
    scores = Scores.join([scorer(rows, batch) for rows, batch in grouped.batches()])
    if not (grouped.is_sorted and scores.items):
        return scores
    first_rows = np.minimum.reduceat(grouped.order, grouped.offsets[:-1])
    return Scores(
        scores.groups.take(np.argsort(first_rows)),
        scores.items.take(inverse_permutation(grouped.order)),
    )


@torch.no_grad()
def probabilities(model: SavedModel, table: Any, given: dict[str, Any]) -> Array:
    """(rows, K) each row's topic probabilities; for a document, its mix of topics."""
    grouped, has_items = _Grouped(model, table, given), not model.reads_documents
    results = (model.network.infer(batch, has_items) for _, batch in grouped.batches())
    joined = torch.cat(
        [result.shares if result.items is None else result.items for result in results]
    )
    ordered: Array = joined.cpu().numpy()[inverse_permutation(grouped.order)]
    return ordered


def attention(model: SavedModel, table: Any, given: dict[str, Any]) -> pa.Table:
    grouped, parts = _Grouped(model, table, given), []
    for rows, batch in grouped.batches():
        ids = restore_type(
            contiguous(rows["group_id"]).take(batch.offsets[:-1]), grouped.types["group_id"]
        )
        parts.append(attention_table(model, batch, ids))
    return pa.concat_tables(parts)


def one_row_per_input(scores: Scores) -> pa.Table:
    """Each row's own columns, and its group's as `group_*`. A document is its own item."""
    groups, items = scores.groups, scores.items
    if items is None:
        items = groups.select(["group_id", "group_id", "topic", "confidence", "topics", "status"])
        items = items.rename_columns(["item_id", *items.column_names[1:]])
    elif len(groups) != len(items):
        groups = groups.take(pc.index_in(items["group_id"], contiguous(groups["group_id"])))
    for name in groups.column_names[1:]:
        items = items.append_column(
            f"group_{name}" if name in GROUP_COLUMNS else name, groups[name]
        )
    return items
