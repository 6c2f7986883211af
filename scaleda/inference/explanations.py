"""Why a model answers as it does: the words and the items that weighed most."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, one_hot
from scaleda.arrays.ragged import offsets_from_lengths, segment_ids, sums
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.models.scorer import AttentionWeights, Inference

_WORDS, _ITEMS = 10, 3


def top_attention_words(model: SavedModel, batch: Batch, shares: Array) -> pa.ListArray:
    """Each group's words with the most attention, their share of it, and their topic."""
    return _top_words(model, model.scorer.attend(batch), shares)


def explain_items(model: SavedModel, batch: Batch, inference: Inference) -> dict[str, Any]:
    """Each item's words for its topic, and how much of that topic's probability its group gave."""
    topics, rows = inference.of_rows.argmax(1), np.arange(len(batch.keys))
    columns, chosen = dict[str, Any](), one_hot(topics, len(model.topics)).toarray().astype("f")
    if attention := model.scorer.attend_rows(batch, chosen):
        columns["explanation"] = _top_words(model, attention, chosen)
    if inference.item_tags is not None:  # which owe nothing to the group
        return columns
    gains = inference.of_rows[rows, topics] - _alone(model, batch)[rows, topics]
    return columns | {"from_group": gains}


def key_items(model: SavedModel, batch: Batch, inference: Inference, ids: pa.Array) -> pa.ListArray:
    """The items that carry each group's topic, each with its probability of that on its own."""
    topics = inference.shares.argmax(1)
    if inference.labels is not None and model.task.classes:
        topics = inference.labels.argmax(1)
    weights = _alone(model, batch)[np.arange(len(ids)), topics[batch.groups]] * batch.weights
    kept, offsets = _largest(weights, batch.groups, len(batch), _ITEMS)
    fields = {"item_id": ids.take(kept), "weight": weights[kept]}
    return pa.ListArray.from_arrays(offsets, pa.record_batch(fields).to_struct_array())


def _alone(model: SavedModel, batch: Batch) -> Array:
    """(N, K) each item's probabilities if it had no group."""
    alone = model.scorer.infer(replace(batch.apart(), memory=None), items=True)
    return alone.of_rows if alone.item_tags is None else alone.item_tags


def _largest(weights: Array, owners: Array, count: int, most: int) -> tuple[Array, Array]:
    """The places of the `most` largest weights of each of `count` owners, and their offsets."""
    sizes = np.bincount(owners, minlength=count)
    ranks = np.arange(len(owners)) - offsets_from_lengths(sizes)[owners]
    offsets = offsets_from_lengths(np.minimum(sizes, most)).astype(np.int32)
    return np.lexsort((-weights, owners))[ranks < most], offsets


def _top_words(model: SavedModel, attention: AttentionWeights, shares: Array) -> pa.ListArray:
    """A word's topic is the one with the largest product of its attention and its `shares`."""
    assert model.vocabulary is not None
    size = len(model.vocabulary)
    owners, heft = segment_ids(attention.words.offsets), abs(attention.weights)
    pairs, places = np.unique(owners * size + attention.words.values, return_inverse=True)
    groups, words = np.divmod(pairs, size)
    weights = np.bincount(places, heft) / sums(heft, attention.words.offsets)[groups].clip(1e-30)
    by_topic = one_hot(places, len(pairs)).T @ (attention.by_topic * shares[owners])

    kept, offsets = _largest(weights, groups, len(shares), _WORDS)
    fields = {
        "word": model.vocabulary.words.take(words[kept]),
        "topic": model.topic_ids.take(by_topic[kept].argmax(1)),
        "weight": weights[kept].astype(np.float32),
    }
    return pa.ListArray.from_arrays(offsets, pa.record_batch(fields).to_struct_array())


def attention_table(model: SavedModel, batch: Batch, group_ids: pa.Array) -> pa.Table:
    """One row for each word that the model read, in order."""
    assert model.vocabulary is not None
    attention = model.scorer.attend(batch)
    owners, by_topic = segment_ids(attention.words.offsets), attention.by_topic
    return pa.table(
        {
            "group_id": group_ids.take(owners),
            "position": attention.words.positions,
            "word": model.vocabulary.words.take(attention.words.values),
            "weight": attention.weights,
            "attention": pa.FixedSizeListArray.from_arrays(by_topic.ravel(), by_topic.shape[1]),
        }
    )
