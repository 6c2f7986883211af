"""Building the `items` and `groups` tables from a model's raw output."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.validation import KEEP
from scaleda.inference.explanations import top_attention_words
from scaleda.inference.options import ScoreOptions
from scaleda.inputs.cells import restore_type
from scaleda.models.base import Inference
from scaleda.ops.ranking import Ranking
from scaleda.tasks.calibration import CalibrationCurve

GROUP_COLUMNS = "n_items label confidence topic topics status labels explanation".split()
_STATUS = pa.array(["no_evidence", "ok", "low_confidence"])
_Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Scores:
    """The `groups` and `items` tables of some scored groups."""

    groups: pa.Table
    items: pa.Table | None  # a document's words are listed only on request

    @classmethod
    def join(cls, parts: "list[Scores]") -> "Scores":
        """The scores of several batches, one after the other."""
        items = None if parts[0].items is None else pa.concat_tables(part.items for part in parts)
        return cls(pa.concat_tables(part.groups for part in parts), items)

    def one_row_per_input(self) -> pa.Table:
        """Each row's own columns, and its group's as `group_*`. A document is its own item."""
        groups, items = self.groups, self.items
        if items is None:
            items = groups.select(
                ["group_id", "group_id", "topic", "confidence", "topics", "status"]
            )
            items = items.rename_columns(["item_id", *items.column_names[1:]])
        elif len(groups) != len(items):
            groups = groups.take(pc.index_in(items["group_id"], contiguous(groups["group_id"])))
        for name in groups.column_names[1:]:
            items = items.append_column(
                f"group_{name}" if name in GROUP_COLUMNS else name, groups[name]
            )
        return items


@dataclass(frozen=True)
class TableBuilder:
    """Turns a model's output into the columns that users see."""

    model: SavedModel
    types: dict[str, str]  # in which the ids came, and go out
    options: ScoreOptions

    def build(
        self, rows: pa.Table, batch: Batch, inference: Inference, whole: Array | None = None
    ) -> Scores:
        """The scores of one batch. If it is a piece of a larger group, `whole` has that group's
        sizes.
        """
        ids = {
            name: restore_type(contiguous(rows[name]), self.types[name])
            for name in ("item_id", "group_id")
        }
        kept = {
            name.removeprefix(KEEP): rows[name]
            for name in rows.column_names
            if name.startswith(KEEP)
        }
        groups = {"group_id": ids["group_id"].take(batch.offsets[:-1])}
        sizes, evidence = group_sizes(batch) if whole is None else whole
        sizes = batch.words.lengths if self.model.reads_documents else sizes
        groups |= {"n_items": sizes} | self._groups(inference, batch, evidence)
        if self.model.reads_documents:
            words = self._words(inference, ids["group_id"], batch) if self.options.words else None
            return Scores(_table(groups, kept), words)
        return Scores(pa.table(groups), _table(ids | self._items(inference, batch.weights), kept))

    def _groups(self, inference: Inference, batch: Batch, evidence: Array) -> _Columns:
        shares = Ranking.of(inference.shares.cpu().numpy(), self.options.top)
        columns = {
            "label": pa.nulls(len(batch), pa.string()),
            "confidence": shares.values[:, 0],
            "topic": shares.best(self.model.topic_ids),
            "topics": shares.listed(self.model.topic_ids, ("topic", "share")),
            "status": None,
        }
        if inference.labels is not None:
            predictions = inference.labels.cpu().numpy()
            calibration = self.model.manifest.calibration
            columns |= self.model.task.decode(
                predictions, self.model.classes, calibration, self.options.top
            )
        if self.options.explain:
            columns["explanation"] = top_attention_words(self.model, batch, inference.shares)
        return self._with_status(columns, evidence, self.model.manifest.calibration.groups)

    def _items(self, inference: Inference, evidence: Array) -> _Columns:
        assert inference.items is not None
        ranking = Ranking.of(inference.items.cpu().numpy(), self.options.top)
        columns = {
            "topic": ranking.best(self.model.topic_ids),
            "confidence": ranking.values[:, 0],
            "topics": ranking.listed(self.model.topic_ids, ("topic", "share")),
        }
        return self._with_status(columns, evidence, self.model.manifest.calibration.items)

    def _with_status(
        self, columns: _Columns, evidence: Array, curve: CalibrationCurve | None
    ) -> _Columns:
        """With the `confidence` calibrated, and the `status` that follows."""
        confidence = curve(columns["confidence"]) if curve else columns["confidence"]
        status = (evidence > 0).astype(np.int8)
        if least := self.options.least_confidence(curve):
            status[confidence < least] *= 2
        return columns | {"confidence": confidence, "status": _STATUS.take(status)}

    def _words(self, inference: Inference, documents: pa.Array, batch: Batch) -> pa.Table:
        """One row for each distinct word of a document, which is its `item_id`."""
        bags, vocabulary = inference.words, self.model.vocabulary
        assert bags is not None
        assert vocabulary is not None
        ids = {"item_id": vocabulary.words.take(bags.ids), "group_id": documents.take(bags.rows)}
        items = self._items(inference, batch.weights[bags.rows])
        return pa.table(ids | items | {"count": bags.counts.astype(np.int64)})


def group_sizes(batch: Batch) -> Array:
    """(2, G) each group's rows, and those of them that have evidence."""
    return np.diff([batch.offsets, offsets_from_lengths(batch.weights > 0)[batch.offsets]])


def _table(columns: _Columns, kept: dict[str, pa.ChunkedArray]) -> pa.Table:
    columns = dict(columns)
    for name, values in kept.items():
        columns[unused_name(name, columns)] = values
    return pa.table(columns)


def unused_name(name: str, taken: Container[str]) -> str:
    """A name for a kept column. One that is taken, such as `label`, gets the prefix `input_`."""
    return unused_name(f"input_{name}", taken) if name in taken else name
