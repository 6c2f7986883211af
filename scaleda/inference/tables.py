"""Building the `items` and `groups` tables from a model's raw output."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, sigmoid
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.parents import topic_parents
from scaleda.dataset.validation import KEEP, SPAN
from scaleda.inference.explanations import explain_items, key_items, top_attention_words
from scaleda.inference.options import ScoreOptions
from scaleda.inputs.cells import restore_type
from scaleda.models.scorer import Inference
from scaleda.ops.cpu.ranking import Ranking
from scaleda.tasks.calibration import Calibration, Level
from scaleda.tasks.parents import Backoff, sibling_shares

NOVELTY = "novelty", "model_novelty"  # the second, if the user keeps a column of the first name
PARENT = "parent", "parent_confidence"
_OF_ITEMS = "topic", "confidence", "topics", "status", *PARENT, *NOVELTY
_STATUS = "no_evidence", "ok", "low_confidence", "parent_only"
_Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Scores:
    """The `groups` and `items` tables of some scored groups."""

    groups: pa.Table
    items: pa.Table | None  # a document's words are listed only on request
    kept: tuple[str, ...] = ()  # the user's own columns among those of `groups`
    has_passages: bool = False  # the items are parts of the input's rows, which are the groups

    @classmethod
    def join(cls, parts: "list[Scores]") -> "Scores":
        """The scores of several batches, one after the other."""
        items = None if parts[0].items is None else pa.concat_tables(part.items for part in parts)
        return replace(parts[0], groups=pa.concat_tables(p.groups for p in parts), items=items)

    def one_row_per_input(self) -> pa.Table:
        """Each row's own columns, and its group's as `group_*`. A document is its own item."""
        groups, items = self.groups, self.items
        if items is None or self.has_passages:
            own = [n for n in _OF_ITEMS if n in groups.column_names and n not in self.kept]
            items = groups.select(["group_id", "group_id", *own])
            items = items.rename_columns(["item_id", *items.column_names[1:]])
        elif len(groups) != len(items):
            groups = groups.take(pc.index_in(items["group_id"], contiguous(groups["group_id"])))
        for name in groups.column_names[1:]:
            items = items.append_column(
                name if name in self.kept else f"group_{name}", groups[name]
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
        `totals`.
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
        novelty = self._novelty(batch, inference)
        sizes, evidence, novel, weight = _totals(batch, novelty) if whole is None else whole
        sizes = batch.words.lengths if self.model.reads_documents else sizes.astype(np.int64)
        earlier = np.zeros(len(batch)) if batch.memory is None else batch.memory.sum(1)
        heard = np.column_stack([sizes, earlier])
        groups |= {"n_items": sizes} | self._groups(inference, batch, evidence, heard)
        if not self.model.reads_documents:
            items = ids | {
                name: contiguous(rows[name]) for name in SPAN if name in rows.column_names
            }
            items |= self._items(inference, batch.weights, heard[batch.groups])
            items |= self._item_tags(inference)
            if self.options.explain and self.model.explains_items:
                items |= explain_items(self.model, batch, inference)
                groups["key_items"] = key_items(self.model, batch, inference, ids["item_id"])
            is_split = self.model.manifest.stats.has_passages
            own = {name: v.take(batch.offsets[:-1]) for name, v in kept.items() if is_split}
            table = _table(groups, own, (novel / weight).astype(np.float32))
            return Scores(
                table,
                _table(items, kept, novelty),
                tuple(table.column_names[len(groups) : -1]),
                is_split,
            )
        table, words = _table(groups, kept, novelty), None
        if self.options.words:
            words = self._words(inference, ids["group_id"], batch, heard, novelty)
        return Scores(table, words, tuple(table.column_names[len(groups) : -1]))

    def totals(self, batch: Batch, inference: Inference) -> Array:
        """Sums over each group's rows, which add up across the pieces of a large group."""
        return _totals(batch, self._novelty(batch, inference))

    def _novelty(self, batch: Batch, inference: Inference) -> Array:
        """(N,) from 0 to 1. A model that has kept nothing of its rows can only say its doubt."""
        if self.model.novelty:
            return sigmoid(self.model.novelty(batch))
        return np.asarray(1 - inference.of_rows.max(1)).clip(0)

    def _groups(
        self, inference: Inference, batch: Batch, evidence: Array, heard: Array
    ) -> _Columns:
        shares = Ranking.of(inference.shares, self.options.top)
        columns = {
            "label": pa.nulls(len(batch), pa.string()),
            "confidence": shares.values[:, 0],
            "topic": shares.best(self.model.topic_ids),
            "topics": shares.listed(self.model.topic_ids, ("topic", "share")),
            "status": None,
        }
        if inference.labels is not None:
            predictions = inference.labels
            calibration = self.model.manifest.calibration
            columns |= self.model.task.decode(
                predictions, self.model.classes, calibration, self.options.top
            )
        if self.options.explain and self.model.explains_groups:
            columns["explanation"] = top_attention_words(self.model, batch, inference.shares)
        has_classes = inference.labels is not None and self.model.manifest.stats.parents
        probabilities = cast(Array, inference.labels if has_classes else inference.shares)
        return self._with_status("groups", columns, probabilities, evidence, heard)

    def _items(self, inference: Inference, evidence: Array, heard: Array) -> _Columns:
        assert inference.items is not None
        ranking = Ranking.of(inference.items, self.options.top)
        columns = {
            "topic": ranking.best(self.model.topic_ids),
            "confidence": ranking.values[:, 0],
            "topics": ranking.listed(self.model.topic_ids, ("topic", "share")),
        }
        return self._with_status("items", columns, inference.items, evidence, heard)

    def _item_tags(self, inference: Inference) -> _Columns:
        """Each item's own tags, as `label`. Unlike a group, it may have none."""
        model = self.model
        if inference.item_tags is None or "group_label" not in model.manifest.settings:
            return {}  # the scores of an earlier release's model keep their columns
        calibration = model.manifest.calibration
        tags = calibration.tags.model_copy(update={"at_least_one": False})
        found = model.task.decode(
            inference.item_tags, model.classes, Calibration(tags=tags), self.options.top
        )
        return {name: found[name] for name in ("label", "labels")}

    def _with_status(
        self, level: Level, columns: _Columns, probabilities: Array, evidence: Array, heard: Array
    ) -> _Columns:
        """With the calibrated `confidence`, the `status`, and any parent of the likeliest topic.

        `heard` (answers, 2) counts the rows of each one's group: here, and in its memory.
        """
        model, calibration = self.model, self.model.manifest.calibration
        own = calibration.confidence(level, columns["confidence"], *heard.T)
        found, status = {"confidence": own}, (evidence > 0).astype(np.int8)
        if least := self.options.least_confidence(getattr(calibration, level)):
            status[own < least] *= _STATUS.index("low_confidence")
        columns = columns | {"status": None}
        if model.parents is not None:
            columns["parent"] = model.parents.take(probabilities.argmax(1))
        if parents := model.manifest.stats.parents:
            shares = sibling_shares(probabilities, topic_parents(parents, probabilities.shape[1]))
            backoff = calibration.parents.get(level, Backoff())
            found["parent_confidence"] = broader = backoff.confidence(own, shares)
            is_sure = broader >= self.options.least_parent_confidence(backoff, least)
            status[is_sure & (status > _STATUS.index("ok"))] = _STATUS.index("parent_only")
        if level == "items" and calibration.hides_items:
            found = dict.fromkeys(found, pa.nulls(len(status), pa.float32()))
        return columns | found | {"status": pa.array(_STATUS, pa.string()).take(status)}

    def _words(
        self, inference: Inference, documents: pa.Array, batch: Batch, heard: Array, novelty: Array
    ) -> pa.Table:
        """One row for each distinct word of a document, which has the document's novelty."""
        bags, vocabulary = inference.words, self.model.vocabulary
        assert bags is not None
        assert vocabulary is not None
        ids = {"item_id": vocabulary.words.take(bags.ids), "group_id": documents.take(bags.rows)}
        items = self._items(inference, batch.weights[bags.rows], heard[bags.rows])
        return _table(ids | items | {"count": bags.counts.astype(np.int64)}, {}, novelty[bags.rows])


def _totals(batch: Batch, novelty: Array) -> Array:
    """(4, G) each group's rows, those that have evidence, their weighted novelty, and the weight.

    A row with no evidence counts only if its group has no other.
    """
    has_evidence = batch.weights > 0
    weights = np.maximum(has_evidence, 1e-6)
    terms = np.ones(len(weights)), has_evidence, weights * novelty, weights
    return np.array([np.bincount(batch.groups, term, len(batch)) for term in terms])


def _table(columns: _Columns, kept: dict[str, pa.ChunkedArray], novelty: Array) -> pa.Table:
    columns = dict(columns)
    for name, values in kept.items():
        columns[unused_name(name, columns)] = values
    return pa.table(columns | {unused_name(NOVELTY[NOVELTY[0] in columns], columns): novelty})


def unused_name(name: str, taken: Container[str]) -> str:
    """A name for a kept column. One that is taken, such as `label`, gets the prefix `input_`."""
    return unused_name(f"input_{name}", taken) if name in taken else name


def topic_mass(batch: Batch, inference: Inference, model: SavedModel) -> Array:
    """(K,) how many of a batch's items each topic has, each counted by its probability."""
    sizes, probabilities = batch.weights, inference.items
    if model.reads_documents or probabilities is None:
        sizes, probabilities = batch.words.lengths * batch.weights, inference.shares
    return np.asarray(sizes.astype(np.float32) @ probabilities)
