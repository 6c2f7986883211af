"""Whole groups in, rows of the `items` and `groups` tables out."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.batching.source import BlockRun
from scaleda.dataset.validation import KEEP
from scaleda.inference.answers import answer_columns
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
    groups: pa.Table
    items: pa.Table | None  # a document's words are listed only on request

    @classmethod
    def join(cls, parts: "list[Scores]") -> "Scores":
        items = None if parts[0].items is None else pa.concat_tables(part.items for part in parts)
        return cls(pa.concat_tables(part.groups for part in parts), items)


class Scored(NamedTuple):
    rows: pa.Table
    batch: Batch
    inference: Inference
    scores: Scores


@dataclass(frozen=True)
class Scorer:
    model: SavedModel
    types: dict[str, str]  # in which the ids came, and go out
    options: ScoreOptions

    def __call__(self, rows: pa.Table, batch: Batch) -> Scores:
        return self.tables(rows, batch, self.infer(batch))

    @torch.no_grad()
    def run(self, run: BlockRun, memory: Array | None = None) -> Iterator[Scored]:
        """If one group fills several blocks, each of its pieces has the whole group's row."""

        def pieces() -> Iterator[tuple[pa.Table, Batch]]:
            done = 0
            for rows, batch in run:
                first = 0 if batch.continues else done
                done = first + len(batch)
                yield rows, batch if memory is None else replace(batch, memory=memory[first:done])

        infer: Callable[[Batch], Inference] = self.infer
        whole = None
        if len(run.blocks) > 1:
            infer = self.model.network.infer_streaming(lambda: (batch for _, batch in pieces()))
            whole = np.sum([_sizes(batch) for _, batch in pieces()], 0)
        for rows, batch in pieces():
            inference = infer(batch)
            yield Scored(rows, batch, inference, self.tables(rows, batch, inference, whole))

    @torch.no_grad()
    def infer(self, batch: Batch) -> Inference:
        return self.model.network.infer(batch, self.options.words or not self.model.reads_documents)

    def tables(
        self, rows: pa.Table, batch: Batch, inference: Inference, whole: Array | None = None
    ) -> Scores:
        """`whole` has the sizes of the group that the batch is a piece of."""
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
        sizes, evidence = _sizes(batch) if whole is None else whole
        sizes = batch.words.lengths if self.model.reads_documents else sizes
        groups |= {"n_items": sizes} | self._groups(inference, batch, evidence)
        if self.model.reads_documents:
            words = self._words(inference, ids["group_id"], batch) if self.options.words else None
            return Scores(_table(groups, kept), words)
        return Scores(pa.table(groups), _table(ids | self._items(inference, batch.weights), kept))

    def _groups(self, inference: Inference, batch: Batch, evidence: Array) -> _Columns:
        shares = Ranking.of(inference.shares, self.options.top)
        columns = {
            "label": pa.nulls(len(batch), pa.string()),
            "confidence": shares.values[:, 0],
            "topic": shares.best(self.model.topic_ids),
            "topics": shares.listed(self.model.topic_ids, ("topic", "share")),
            "status": None,
        }
        if inference.labels is not None:
            columns |= answer_columns(self.model, inference.labels, self.options.top)
        if self.options.explain:
            columns["explanation"] = top_attention_words(self.model, batch, inference.shares)
        return self._judged(columns, evidence, self.model.manifest.calibration.groups)

    def _items(self, inference: Inference, evidence: Array) -> _Columns:
        assert inference.items is not None
        beliefs = Ranking.of(inference.items, self.options.top)
        columns = {
            "topic": beliefs.best(self.model.topic_ids),
            "confidence": beliefs.values[:, 0],
            "topics": beliefs.listed(self.model.topic_ids, ("topic", "share")),
        }
        return self._judged(columns, evidence, self.model.manifest.calibration.items)

    def _judged(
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


def _sizes(batch: Batch) -> Array:
    """(2, G) each group's rows, and those of them that have evidence."""
    return np.diff([batch.offsets, offsets_from_lengths(batch.weights > 0)[batch.offsets]])


def _table(columns: _Columns, kept: dict[str, pa.ChunkedArray]) -> pa.Table:
    columns = dict(columns)
    for name, values in kept.items():
        columns[unused_name(name, columns)] = values
    return pa.table(columns)


def unused_name(name: str, taken: Container[str]) -> str:
    """A kept column whose name is taken, such as the user's own `label`, gets a prefix."""
    return unused_name(f"input_{name}", taken) if name in taken else name
