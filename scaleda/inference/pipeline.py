"""Scoring as a pipeline: a source of whole groups, the `Predictor`, and a sink.

A sink is a function of a part and its scored batches. `PartWriter` writes files and group memory,
and `evaluation` has those that count. This module has the ones that give tables in memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous, inverse_permutation
from scaleda.batching.source import DataSource
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inference.earlier import EarlierCounts
from scaleda.inference.explanations import attention_table
from scaleda.inference.group_memory import GroupMemory
from scaleda.inference.predictor import Predictor, ScoredBatch
from scaleda.inference.sources import Run, ShardSource, TableSource
from scaleda.inference.tables import Scores
from scaleda.inputs.cells import restore_type

_T = TypeVar("_T")
Sink = Callable[[ShardSource, Iterator[ScoredBatch]], _T]


def score_dataset(
    predictor: Predictor,
    data: DataSource,
    sink: Sink[_T],
    engine: Engine,
    split: Split = EVERYTHING,
    memory: GroupMemory | None = None,
) -> Iterator[_T]:
    """The sink's result for each shard, in any order. The engine's workers divide the shards."""
    task = partial(_score_shard, predictor, data, sink, split, memory)
    return engine.map(task, len(data.dataset), engine.gpu or not predictor.model.scorer.needs_torch)


def _score_shard(
    predictor: Predictor,
    data: DataSource,
    sink: Sink[_T],
    split: Split,
    memory: GroupMemory | None,
    number: int,
    device: str,
) -> _T:
    source = ShardSource(predictor.model, data, number, split)

    def batches() -> Iterator[ScoredBatch]:  # a sink that has its result already reads nothing
        earlier = source.recall(memory) if memory else None
        yield from replace(predictor, device=device).score(source, earlier)

    return sink(source, batches())


def score_table(
    predictor: Predictor, table: Any, columns: dict[str, Any], memory: EarlierCounts | None = None
) -> Scores:
    """The scores of a user's table, whose `columns` may have other names than in training.

    Items keep the order of the rows, and groups that of their first rows.
    """
    source = TableSource.of_table(predictor.model, table, columns)
    if memory and not source.has_groups:
        raise ScaledaError("`memory` is about groups, so the rows need a column of group ids.")
    earlier = memory.of_groups(predictor.model, source.group_ids) if memory else None
    scores = Scores.join([each.scores for each in predictor.score(source, earlier, True)])
    if not (source.is_moved and scores.items):
        return scores
    return replace(scores, items=scores.items.take(inverse_permutation(source.order)))


def probabilities(
    predictor: Predictor, table: Any, columns: dict[str, Any], of_labels: bool = False
) -> Array:
    """A matrix with each row's topic probabilities, or a document's shares of the topics.

    With `of_labels`, it has the probabilities of the classes or tags of each row's group.
    """
    model = predictor.model

    def by_row(run: Run) -> Iterator[Array]:
        for _, batch in run.batches():
            result = model.scorer.infer(batch, not (of_labels or model.reads_documents))
            by_group = result.labels if of_labels and result.labels is not None else result.shares
            if model.manifest.stats.has_passages:
                yield by_group
            else:
                yield by_group[batch.groups] if result.items is None else result.items

    source = TableSource.of_table(model, table, columns)
    found = np.concatenate(list(predictor.over_runs(by_row, source, True)))
    return found[inverse_permutation(source.order)] if source.is_moved else found


def attention(predictor: Predictor, table: Any, columns: dict[str, Any]) -> pa.Table:
    """One row for each word that the model read, with the attention that it got."""
    source = TableSource.of_table(predictor.model, table, columns)

    def by_word(run: Run) -> Iterator[pa.Table]:
        for rows, batch in run.batches():
            ids = contiguous(rows["group_id"]).take(batch.offsets[:-1])
            yield attention_table(
                predictor.model, batch, restore_type(ids, source.types["group_id"])
            )

    return pa.concat_tables(predictor.over_runs(by_word, source, True))
