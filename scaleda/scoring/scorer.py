"""Whole groups in, rows of the `items` and `groups` tables out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from scaleda.data.batch import Batch
from scaleda.data.cells import restore
from scaleda.data.ragged import Array, single, sums
from scaleda.data.rows import KEEP
from scaleda.errors import ScaledaError
from scaleda.models.protocol import Inference
from scaleda.records import Record
from scaleda.scoring.answers import answer_columns
from scaleda.scoring.explanations import heaviest_words
from scaleda.scoring.ranking import Ranking
from scaleda.scoring.saved import SavedModel

DEFAULT_TOP = 3
GROUP_COLUMNS = "n_items label confidence topic topics status labels explanation".split()
_STATUS = pa.array(["no_evidence", "ok"])


def parse_top(top: int | str) -> int | None:
    """How many topics to list; None for all."""
    if top == "all":
        return None
    if not str(top).isdigit() or int(top) < 1:
        raise ScaledaError(f"`top` must be a whole number above 0, or all, not {top!r}.")
    return int(top)


class Options(Record):
    """What the scores hold."""

    top: int | None = DEFAULT_TOP  # None lists every topic
    words: bool = False
    explain: bool = False


def check_options(model: SavedModel, options: Options) -> None:
    """Fail before any input is read."""
    if options.explain:
        model.network.attend(model.featuriser.collate([], np.zeros(0, np.int64)))


@dataclass(frozen=True)
class Scores:
    groups: pa.Table
    items: pa.Table | None  # a document's words are listed only on request

    @classmethod
    def join(cls, parts: "list[Scores]") -> "Scores":
        items = None if parts[0].items is None else pa.concat_tables(part.items for part in parts)
        return cls(pa.concat_tables(part.groups for part in parts), items)


@dataclass(frozen=True)
class Scorer:
    model: SavedModel
    types: dict[str, str]  # in which the ids came, and go out
    options: Options

    @torch.no_grad()
    def __call__(self, rows: pa.Table, batch: Batch) -> Scores:
        is_document = self.model.manifest.shape.kind == "document"
        inference = self.model.network.infer(batch, items=self.options.words or not is_document)
        ids = {
            name: restore(single(rows[name]), self.types[name]) for name in ("item_id", "group_id")
        }
        kept = {
            name.removeprefix(KEEP): rows[name]
            for name in rows.column_names
            if name.startswith(KEEP)
        }
        groups = {"group_id": ids["group_id"].take(batch.offsets[:-1])}
        sizes = batch.words.lengths if is_document else np.diff(batch.offsets)
        groups |= {"n_items": sizes} | self._groups(inference, batch)
        if is_document:
            words = self._words(inference, ids["group_id"], batch) if self.options.words else None
            return Scores(_table(groups, kept), words)
        return Scores(pa.table(groups), _table(ids | self._items(inference, batch.weights), kept))

    def _groups(self, inference: Inference, batch: Batch) -> dict[str, pa.Array]:
        shares = Ranking.of(inference.shares, self.options.top)
        columns = {"label": pa.nulls(len(batch), pa.string()), "confidence": shares.values[:, 0]}
        columns |= self._topic_columns(shares, sums(batch.weights, batch.offsets))
        if inference.labels is not None:
            columns |= answer_columns(self.model, inference.labels, self.options.top)
        if self.options.explain:
            columns["explanation"] = heaviest_words(self.model, batch, inference.shares)
        return columns

    def _items(self, inference: Inference, evidence: Array) -> dict[str, pa.Array]:
        assert inference.items is not None
        beliefs = Ranking.of(inference.items, self.options.top)
        columns = self._topic_columns(beliefs, evidence)
        return {"topic": columns.pop("topic"), "confidence": beliefs.values[:, 0]} | columns

    def _topic_columns(self, ranking: Ranking, evidence: Array) -> dict[str, pa.Array]:
        return {
            "topic": ranking.best(self.model.topic_ids),
            "topics": ranking.listed(self.model.topic_ids, ("topic", "share")),
            "status": _STATUS.take((evidence > 0).astype(np.int8)),
        }

    def _words(self, inference: Inference, documents: pa.Array, batch: Batch) -> pa.Table:
        """One row for each distinct word of a document, which is its `item_id`."""
        bags, vocabulary = inference.words, self.model.vocabulary
        assert bags is not None
        assert vocabulary is not None
        ids = {"item_id": vocabulary.words.take(bags.ids), "group_id": documents.take(bags.rows)}
        items = self._items(inference, batch.weights[bags.rows])
        return pa.table(ids | items | {"count": bags.counts.astype(np.int64)})


def _table(columns: dict[str, pa.Array], kept: dict[str, pa.ChunkedArray]) -> pa.Table:
    """A kept column whose name is taken, such as the user's own `label`, gets a prefix."""
    return pa.table(columns | {f"input_{n}" if n in columns else n: v for n, v in kept.items()})
