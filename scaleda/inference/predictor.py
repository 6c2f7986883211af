"""The one object that scores rows. The commands, estimators, pyfunc, Spark and Ray all wrap it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, inverse_permutation
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.batching.source import ShardReader
from scaleda.dataset.id_types import types_of
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.errors import ScaledaError
from scaleda.inference.earlier import EarlierCounts
from scaleda.inference.explanations import attention_table
from scaleda.inference.in_memory import Block, GroupedRows
from scaleda.inference.options import ScoreOptions
from scaleda.inference.tables import Scores, TableBuilder
from scaleda.inputs.cells import restore_type
from scaleda.models.scorer import Inference
from scaleda.threads import map_in_threads

_T = TypeVar("_T")


class ScoredBatch(NamedTuple):
    """Some stored rows, the batch that they made, the model's raw output, and the result tables."""

    rows: pa.Table
    batch: Batch
    inference: Inference
    scores: Scores


@dataclass(frozen=True)
class Predictor:
    """Scores whole groups with a trained model, from a table in memory or from a dataset's shard.

    `columns` name those of the table's columns that differ from the ones used in training.
    """

    model: SavedModel
    options: ScoreOptions = field(default_factory=ScoreOptions)
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.model.scorer.move_to(self.device)

    @property
    def uses_threads(self) -> bool:
        """Whether several batches should be tokenised and scored at once.

        A pretrained network uses all cores by itself, and so does PyTorch on a CPU.
        """
        return self.model.scorer.ops.shares_cores and not self.model.embedders

    def predict(
        self, table: Any, columns: dict[str, Any], memory: EarlierCounts | None = None
    ) -> Scores:
        """Score a table. Items keep the rows' order, and groups that of their first rows."""
        grouped = GroupedRows.of_table(self.model, table, columns)
        types, ids = types_of(grouped.rows), grouped.group_ids
        if memory and not grouped.has_groups:
            raise ScaledaError("`memory` is about groups, so the rows need a column of group ids.")
        earlier = memory.of_groups(self.model, ids) if memory else None

        def score(rows: pa.Table, batch: Batch) -> Scores:
            if earlier is not None and len(batch):
                first = pc.index(ids, rows["group_id"][0]).as_py()
                batch = replace(batch, memory=earlier[first : first + len(batch)].toarray())
            return self.score_batch(rows, batch, types).scores

        scores = Scores.join(self._map(grouped, score))
        if not (grouped.is_moved and scores.items):
            return scores
        return replace(scores, items=scores.items.take(inverse_permutation(grouped.order)))

    def probabilities(self, table: Any, columns: dict[str, Any], of_labels: bool = False) -> Array:
        """A matrix with each row's topic probabilities, or a document's shares of the topics.

        With `of_labels`, it has the probabilities of the classes or tags of each row's group.
        """

        def by_row(rows: pa.Table, batch: Batch) -> Array:
            result = self.model.scorer.infer(batch, not (of_labels or self.model.reads_documents))
            by_group = result.labels if of_labels and result.labels is not None else result.shares
            return by_group[batch.groups] if result.items is None else result.items

        grouped = GroupedRows.of_table(self.model, table, columns)
        found = np.concatenate(self._map(grouped, by_row))
        return found[inverse_permutation(grouped.order)] if grouped.is_moved else found

    def attention(self, table: Any, columns: dict[str, Any]) -> pa.Table:
        """One row for each word that the model read, with the attention that it got."""

        def by_word(rows: pa.Table, batch: Batch) -> pa.Table:
            ids = contiguous(rows["group_id"]).take(batch.offsets[:-1])
            return attention_table(self.model, batch, restore_type(ids, types_of(rows)["group_id"]))

        return pa.concat_tables(
            self._map(GroupedRows.of_table(self.model, table, columns), by_word)
        )

    def _map(self, grouped: GroupedRows, work: Callable[[pa.Table, Batch], _T]) -> list[_T]:
        for embedder in self.model.embedders.values() if self.device != "cpu" else ():
            embedder.warn_if_gpu_is_idle()

        def of_block(block: Block) -> list[_T]:
            return list(starmap(work, self.model.batches(*block, self.device)))

        results = (map_in_threads if self.uses_threads else map)(of_block, grouped.blocks())
        return list(chain.from_iterable(results))

    def score_batch(self, rows: pa.Table, batch: Batch, types: dict[str, str]) -> ScoredBatch:
        """Score one batch of whole groups. Ids go out in the `types` that they came in."""
        inference = self.model.scorer.infer(
            batch, self.options.words or not self.model.reads_documents
        )
        tables = TableBuilder(self.model, types, self.options)
        return ScoredBatch(rows, batch, inference, tables.build(rows, batch, inference))

    def score_shard(
        self, shard: ShardReader, split: Split = EVERYTHING, memory: Any = None
    ) -> Iterator[ScoredBatch]:
        """Score the groups of one shard that lie in `split`, a batch at a time.

        `memory` is a sparse matrix of the groups' earlier topic counts. A group that fills several
        blocks comes in pieces, each of which has the whole group's row.
        """
        types = shard.source.dataset.manifest.types
        for run in shard.runs(split):
            if len(run.blocks) > 1:
                yield from self._score_large_group(partial(run.batches, memory), types)
            else:
                yield from (self.score_batch(*pair, types) for pair in run.batches(memory))

    def _score_large_group(
        self, pieces: Callable[[], Iterator[tuple[pa.Table, Batch]]], types: dict[str, str]
    ) -> Iterator[ScoredBatch]:
        infer = self.model.scorer.infer_streaming(lambda: (batch for _, batch in pieces()))
        tables = TableBuilder(self.model, types, self.options)
        whole = np.sum([tables.totals(batch, infer(batch)) for _, batch in pieces()], 0)
        for rows, batch in pieces():
            inference = infer(batch)
            yield ScoredBatch(rows, batch, inference, tables.build(rows, batch, inference, whole))
